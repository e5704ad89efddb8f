"""The tables of learned classes: each row's class and reasons, and how far the classes can be trusted."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from risk.controls.text.classifier import UNLABELLED, classify, memberships
from risk.controls.text.frequencies import Corpus
from risk.controls.text.similarity import Similarity

DOUBTFUL = 0.9  # the confidence in another class, from which a label is in doubt
LEAST_TO_DOUBT = 5  # labelled rows of a class; with fewer, the others say too little about it
CONFIDENCE_BANDS = 0, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99, 1


@dataclass(frozen=True)
class Classes:
    """Each row's predicted class and reasons, the summary tables, and the leave-one-out `accuracy`."""

    rows: pd.DataFrame
    tables: dict[str, pd.DataFrame]
    accuracy: dict[str, float]


def learn_classes(
    corpus: Corpus, texts: np.ndarray, labels: pd.Categorical, rows: np.ndarray, embeddings: np.ndarray | None = None
) -> Classes:
    """Class the rows numbered `rows`, whose `texts` are places in the corpus. A missing label is one to predict."""
    codes, names = labels.codes.astype(int), labels.categories
    found = classify(Similarity(corpus.texts, embeddings), texts, codes)
    known, members = codes != UNLABELLED, memberships(texts, codes)
    sizes, is_right = members.sum(axis=0), found.predicted == codes
    similar = _rows_of(found.nearest, found.predicted, texts, codes, rows)
    words = corpus.telling_words(members, texts, found.predicted, codes)
    likeness = np.where(found.nearest == texts, "same text as", "nearest to")
    examples = [f"{how} row {row}" if row else "" for how, row in zip(likeness, similar, strict=True)]
    table = pd.DataFrame(
        {
            "predicted": names.take(found.predicted),
            "confidence": found.confidence,
            "reasons": ["; ".join(filter(None, parts)) for parts in zip(words, examples, strict=True)],
            "similar_row": pd.arrays.IntegerArray(similar, similar == 0),
            "doubtful": known & ~is_right & (found.confidence >= DOUBTFUL) & (sizes[codes] >= LEAST_TO_DOUBT),
        }
    )

    def count(which: np.ndarray) -> np.ndarray:
        return np.bincount(found.predicted[which], minlength=len(names))

    classes = pd.DataFrame({"class": names, "labelled": sizes, "filled": count(~known)})
    classes["precision"] = pd.Series(count(is_right)) / count(known)
    classes["recall"] = count(is_right) / sizes
    classes["words"] = corpus.marking_words(members)
    missed = pd.DataFrame({"label": names.take(codes), "predicted": table["predicted"]})[known & ~is_right]
    tables = {
        "classes": classes.sort_values("labelled", ascending=False, kind="stable", ignore_index=True),
        "confusions": missed.value_counts().reset_index(name="rows"),
        "calibration": _calibration(found.confidence, known, is_right),
    }
    each_once = 1 / members.sum(axis=1)[texts[known]]
    accuracy = {
        "accuracy": is_right[known].mean(),
        "accuracy_on_new_texts": np.average((found.as_new == codes)[known], weights=each_once),
        "accuracy_of_commonest_class": sizes.max() / sizes.sum(),
    }
    return Classes(table, tables, {name: float(value) for name, value in accuracy.items()})


def _rows_of(
    nearest: np.ndarray, predicted: np.ndarray, texts: np.ndarray, labels: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """The number of another row that has the nearest text and the predicted class as its label, or 0."""
    ends = pd.Series(rows).groupby([texts, labels]).agg(["first", "last"])
    first, last = ends.reindex(pd.MultiIndex.from_arrays([nearest, predicted]), fill_value=0).to_numpy().T
    return np.where(first == rows, last, first)


def _calibration(confidence: np.ndarray, known: np.ndarray, is_right: np.ndarray) -> pd.DataFrame:
    """By band of confidence: how many labelled rows there are and how often they are right, and the blanks filled."""
    rows = pd.DataFrame({"confidence": confidence, "accuracy": is_right.astype(float)})
    rows.loc[~known] = np.nan
    bands = np.digitize(confidence, CONFIDENCE_BANDS[1:-1])
    grouped = rows.assign(labelled=known, filled=~known).groupby(bands)
    table = grouped.agg({"labelled": "sum", "confidence": "mean", "accuracy": "mean", "filled": "sum"})
    table.insert(0, "from", np.take(CONFIDENCE_BANDS, table.index))
    table.insert(1, "to", np.take(CONFIDENCE_BANDS, table.index + 1))
    return table[::-1].reset_index(drop=True)
