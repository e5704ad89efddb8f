"""`mrisk text`: the words, sentiment and classes of free text."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from reports import store
from reports.jobs.text.labels import read_labels
from reports.jobs.text.page import text_page
from reports.result import Result
from reports.table_jobs import missing_columns, rows_named, table_manifest
from risk.controls.text.frequencies import Corpus
from risk.controls.text.pretrained import DEFAULT_MODEL, MULTILINGUAL_MODEL, Encoder, SentimentModel
from risk.controls.text.sentiment import listed_sentiment
from risk.controls.text.tokens import is_foreign, plain, tokens
from risk.extras import require_learn
from risk.problems import InputError, Problem, first_few
from risk.tables import ReadOptions, Table, read_table
from risk.tables.names import name_key, quoted

NO_MODEL = "none"
MOST_CHARACTERS = 20_000_000  # in the different texts
MOST_CLASSED = 100_000  # different texts
FEW_LABELS = 50
FOREIGN_SHARE = 0.1  # of the texts, from which an English model is the wrong one


def text(
    source: str | Path | pd.DataFrame,
    *,
    text: str,
    label: str | None = None,
    model: str | Path | None = None,
    sentiment_model: str | Path | None = None,
    ignore: Sequence[str] | str = (),
    options: ReadOptions | None = None,
    out: str | Path | None = None,
) -> Result:
    """Read the column `text`, and learn its classes from the column `label`. Results are written only with `out`.

    `model` is a pretrained encoder's name or folder, or "none"; by default E5-small, if the `learn` extra is installed.
    `sentiment_model` takes the place of the word list. The words in `ignore` are not counted.
    The tables are `texts`, `words`, `phrases` and `pairs`, and with labels `classes`, `confusions`, `calibration` and
    `doubtful`.
    """
    if model and not label and model != NO_MODEL:
        raise InputError("--model serves only to learn classes; add --label, or use --sentiment-model for sentiment")
    table = _read(source, options, text, label)
    ignored = tokens(ignore if isinstance(ignore, str) else " ".join(ignore))
    settings = {"text": text, "label": label, "ignore": ignored}
    manifest = table_manifest("text", table, options, settings, warnings=table.notes, rows=len(table))
    manifest |= {"not_run": [], "models": {}}
    has_text = ~table.blank(text)
    texts = pd.DataFrame({"row": table.rows, "text": table.text(text)})
    codes, distinct = _distinct(texts["text"][has_text], table.name, is_classed=bool(label))
    if not has_text.all():
        manifest["warnings"].append(f"No text, and so no result, in {rows_named(table.rows[~has_text])}")
    if label:
        labels, notes = read_labels(table, label, _typed(source, label))
        manifest["warnings"] += notes
        _refuse_too_few(labels[has_text], table.name, label)
    encoder = _encoder(model, manifest) if label else None
    judge = _noted(SentimentModel(str(sentiment_model)), "sentiment", manifest) if sentiment_model else None

    corpus = Corpus(list(map(tokens, distinct)), np.bincount(codes), ignored)
    tables = {"words": corpus.words(), "phrases": corpus.phrases(), "pairs": corpus.pairs()}
    tones = (judge(distinct) if judge else listed_sentiment(corpus.texts)).take(codes).set_index(texts.index[has_text])
    if (unjudged := tones["sentiment"].isna().to_numpy()).any():
        where = rows_named(table.rows[has_text][unjudged])
        manifest["not_run"].append(
            f"sentiment of {where}, with no words or not in English; --sentiment-model may serve"
        )
    findings = []
    if label:
        from risk.controls.text.classes import LEAST_TO_DOUBT, learn_classes  # scikit-learn is slow to import

        if encoder and encoder.name == DEFAULT_MODEL and np.mean(list(map(is_foreign, corpus.texts))) > FOREIGN_SHARE:
            manifest["warnings"].append(
                f"Many texts are not English, as the model is; try --model {MULTILINGUAL_MODEL}"
            )
        taught = labels[has_text].remove_unused_categories()
        found = learn_classes(corpus, codes, taught, table.rows[has_text], encoder(distinct) if encoder else None)
        texts["label"] = labels.categories.array.take(labels.codes, allow_fill=True)
        texts = texts.join(found.rows.set_index(tones.index))
        texts = texts.fillna({"reasons": "no text"}).assign(doubtful=texts["doubtful"].eq(True))
        tables |= found.tables | {"doubtful": _doubtful(texts)}
        manifest |= found.accuracy
        manifest["versions"]["scikit-learn"] = version("scikit-learn")
        manifest["warnings"] += _weaknesses(tables["classes"], found.accuracy, len(set(codes[taught.notna()])))
        if len(few := tables["classes"].loc[tables["classes"]["labelled"].between(2, LEAST_TO_DOUBT - 1), "class"]):
            names = first_few([quoted(str(name)) for name in few])
            manifest["not_run"].append(f"the check of the labels {names}: it takes {LEAST_TO_DOUBT} rows of a class")
        if len(doubted := tables["doubtful"]["row"].to_numpy()):
            findings.append(f"The label is in doubt in {rows_named(doubted)}")
    result = Result({"texts": texts.join(tones)} | tables, manifest, findings)
    return result if out is None else store.publish(result, out, {"text.html": text_page(result).render()})


def _read(source: str | Path | pd.DataFrame, options: ReadOptions | None, text: str, label: str | None) -> Table:
    if label and name_key(label) == name_key(text):
        raise InputError(f"--text and --label both name {quoted(text)}; give the column of classes to --label")
    asked = {"text": text} | ({"label": label} if label else {})
    table = read_table(source, options, expect=list(asked.values()), prose=text)
    if problems := table.problems + missing_columns(table, asked.items()):
        raise InputError(problems)
    if table.blank(text).all():
        raise InputError(Problem("holds no text; name a column that does", table.name, column=text))
    return table


def _typed(source: str | Path | pd.DataFrame, label: str) -> pd.Series | None:
    """A DataFrame's own column of labels, which `label` may spell in another case."""
    if not isinstance(source, pd.DataFrame):
        return None
    return next((cells for name, cells in source.items() if name_key(str(name)) == name_key(label)), None)


def _distinct(cells: pd.Series, file: str, *, is_classed: bool) -> tuple[np.ndarray, list[str]]:
    """Each row's place among the different texts, and those. They are sorted, so the file's order has no effect."""
    codes, typed = pd.factorize(cells)
    remedy = "split the file, or take a sample"
    if (size := sum(map(len, typed))) > MOST_CHARACTERS:
        raise InputError(
            Problem(f"has {size:,} characters of text, and the most is {MOST_CHARACTERS:,}; {remedy}", file)
        )
    merged, distinct = pd.factorize(typed.map(plain), sort=True)
    if is_classed and len(distinct) > MOST_CLASSED:
        most = f"the most for --label is {MOST_CLASSED:,}"
        raise InputError(Problem(f"has {len(distinct):,} different texts, and {most}; {remedy}", file))
    return merged[codes], list(distinct)


def _refuse_too_few(labels: pd.Categorical, file: str, column: str) -> None:
    if len(used := labels.remove_unused_categories().categories) < 2:
        has = f"only the label {quoted(str(used[0]))}" if len(used) else "no label"
        remedy = "label some rows of at least two classes, or leave out --label"
        raise InputError(Problem(f"has {has} beside a text; {remedy}", file, column=column))


def _encoder(model: str | Path | None, manifest: dict[str, Any]) -> Encoder | None:
    """The model that was asked for, or else the default if the extra is there."""
    if model == NO_MODEL:
        return None
    if not model:
        try:
            require_learn("sentence_transformers", "it")
        except InputError as missing:
            manifest["not_run"].append(f"the pretrained model, which makes classes more accurate: {missing}")
            return None
    return _noted(Encoder(str(model or DEFAULT_MODEL)), "classes", manifest)


def _noted(model: Any, use: str, manifest: dict[str, Any]) -> Any:
    manifest["models"][use] = {"name": model.name, "revision": model.revision}
    manifest["versions"] |= {package: version(package) for package in ("torch", "transformers")}
    return model


def _doubtful(texts: pd.DataFrame) -> pd.DataFrame:
    """The rows whose label is in doubt, the surest first, each beside the text that speaks for the other class."""
    doubted = texts[texts["doubtful"]].drop(columns="doubtful")
    doubted["similar_text"] = doubted["similar_row"].map(texts.set_index("row")["text"]).astype("str")
    return doubted.sort_values("confidence", ascending=False, kind="stable", ignore_index=True)


def _weaknesses(classes: pd.DataFrame, accuracy: dict[str, float], different: int) -> list[str]:
    """What limits the trust in the classes. `different` counts the different texts that have a label."""
    notes, labelled = [], classes["labelled"].sum()
    if labelled < FEW_LABELS:
        notes.append(f"With only {labelled} labelled rows, the accuracy and the confidences are rough")
    guess = accuracy["accuracy_of_commonest_class"]
    if accuracy["accuracy"] <= guess + 2 * np.sqrt(guess * (1 - guess) / labelled):
        figures = f"{accuracy['accuracy']:.1%} against {guess:.1%}"
        notes.append(f"The predictions are not clearly better than always naming the commonest class: {figures}")
    elif (on_new := accuracy["accuracy_on_new_texts"]) < min(
        accuracy["accuracy"] - 0.1, guess + 2 * np.sqrt(guess * (1 - guess) / different)
    ):
        notes.append(f"The accuracy comes from repeated texts; on new wording it is {on_new:.1%}, which may be chance")
    if len(lone := classes.loc[classes["labelled"] == 1, "class"]):
        names = first_few([quoted(str(name)) for name in lone])
        notes.append(f"Classes with one labelled row, which no other row can confirm: {names}")
    return notes
