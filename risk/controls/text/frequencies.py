"""The commonest words and phrases, the words that go together, and the words that mark each class."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import xlogy

from risk.controls.text.tokens import NEGATIONS, STOP_WORDS, is_word

LONGEST_PHRASE = 4  # words
PAIRED_WORDS = 3000  # the commonest, among which pairs are sought
LEAST_TOGETHER = 3  # different texts
SIGNIFICANT = 10.83  # G² at p = 0.001
MOST_PAIRS = 10_000
MARKING_WORDS, TELLING_WORDS = 8, 3  # for a class, and for a row


class Corpus:
    """The distinct texts as tokens, each with the number of `rows` that hold it. `ignored` words are not counted."""

    def __init__(self, texts: Sequence[Sequence[str]], rows: np.ndarray, ignored: Collection[str] = ()) -> None:
        self.texts, self.rows, self.stop_words = texts, rows, STOP_WORDS.union(ignored)

    def _counts(self, token: str) -> bool:
        return is_word(token) and token not in self.stop_words and (len(token) > 1 or not token.isascii())

    @cached_property
    def _matrix(self) -> tuple[sparse.csr_array, np.ndarray]:
        """The document-term matrix of counts, and its words."""
        kept = [list(filter(self._counts, text)) for text in self.texts]
        columns, words = pd.factorize(np.array([word for text in kept for word in text], object))
        at = np.repeat(np.arange(len(kept)), [len(text) for text in kept])
        return sparse.csr_array((np.ones(len(at), int), (at, columns)), (len(kept), len(words))), words

    def words(self) -> pd.DataFrame:
        """Each word with its `count`, the `rows` that have it, and their `share` of the rows with text."""
        matrix, words = self._matrix
        return self._ranked("word", words, self.rows @ matrix, self.rows @ matrix.sign())

    def phrases(self) -> pd.DataFrame:
        """Runs of words that are in two rows or more. One that only occurs inside a longer one is left out."""
        counts, rows = Counter[tuple[str, ...]](), Counter[tuple[str, ...]]()
        for text, repeats in zip(self.texts, self.rows.tolist(), strict=True):
            for phrase, count in Counter(self._phrases_in(text)).items():
                counts[phrase] += count * repeats
                rows[phrase] += repeats
        common = [phrase for phrase, count in rows.items() if count > 1]
        inside = {
            part
            for phrase in common
            for part in self._phrases_in(phrase)
            if part != phrase and counts[part] == counts[phrase]
        }
        kept = [phrase for phrase in common if phrase not in inside]
        return self._ranked("phrase", list(map(" ".join, kept)), [counts[p] for p in kept], [rows[p] for p in kept])

    def _phrases_in(self, text: Sequence[str]) -> Iterator[tuple[str, ...]]:
        """A phrase spans no sign or number, and has no stop word at either end."""
        counted = list(map(self._counts, text))
        for start in (place for place, counts in enumerate(counted) if counts):
            for end in range(start + 1, min(start + LONGEST_PHRASE, len(text))):
                if not is_word(text[end]):
                    break
                if counted[end] and text[end] not in NEGATIONS:
                    yield tuple(text[start : end + 1])

    def _ranked(
        self, name: str, terms: Collection[str], counts: Collection[int], rows: Collection[int]
    ) -> pd.DataFrame:
        table = pd.DataFrame({name: terms, "count": counts, "rows": rows})
        table = table.astype({name: "str", "count": int, "rows": int})
        table["share"] = table["rows"] / self.rows.sum()
        return table.sort_values(["rows", "count", name], ascending=[False, False, True], ignore_index=True)

    def pairs(self) -> pd.DataFrame:
        """Words that share more texts than chance would give them, wherever in the text they stand.

        A repeated text counts once, or every two words of a stock comment would rank first.
        """
        matrix, words = self._matrix
        spread = matrix.sign().sum(axis=0)
        common = np.argsort(-spread, kind="stable")[:PAIRED_WORDS]
        has, words, spread = matrix.sign()[:, common], words[common], spread[common]
        shared = sparse.triu(has.T @ has, 1, "coo")
        first, second, both = shared.row, shared.col, shared.data
        table = pd.DataFrame({"first": words[first], "second": words[second]}, dtype="str").assign(texts=both)
        table["expected"] = spread[first] * spread[second] / len(self.texts)
        table["lift"] = both / table["expected"]
        table["g2"] = log_likelihood_ratio(both, spread[first], spread[second], len(self.texts))
        table = table[(both >= LEAST_TOGETHER) & (table["lift"] > 1) & (table["g2"] >= SIGNIFICANT)]
        order = ["g2", "first", "second"]
        return table.sort_values(order, ascending=[False, True, True], ignore_index=True).head(MOST_PAIRS)

    def marking_words(self, members: sparse.csr_array) -> list[str]:
        """For each class, the words that most set it apart. `members` counts each text's rows in each class."""
        matrix, words = self._matrix
        both = (members.sign().T @ matrix.sign()).tocoo()
        sizes, spread = members.sign().sum(axis=0), both.sum(axis=0)
        strength = log_likelihood_ratio(both.data, sizes[both.row], spread[both.col], sizes.sum())
        marks = (both.data > 1) & (both.data * sizes.sum() > sizes[both.row] * spread[both.col])
        table = pd.DataFrame({"class": both.row, "word": words[both.col], "g2": strength})[marks]
        top = table.sort_values(["g2", "word"], ascending=[False, True]).groupby("class").head(MARKING_WORDS)
        listed = top.groupby("class")["word"].agg(", ".join)
        return [listed.get(each, "") for each in range(len(sizes))]

    def telling_words(
        self, members: sparse.csr_array, texts: np.ndarray, predicted: np.ndarray, labels: np.ndarray
    ) -> np.ndarray:
        """For each row, its words that most point to its predicted class, as in "taxi (41 of 43)".

        That is: of the 43 other labelled rows with the word, 41 have the class. A label of -1 is none.
        """
        matrix, words = self._matrix
        (text, chosen, label), case_of = np.unique([texts, predicted, labels], axis=1, return_inverse=True)
        case, word = matrix[text].nonzero()
        if not len(case):
            return np.full(len(texts), "", object)
        by_class, sizes = (members.T @ matrix.sign()).tocsr(), members.sum(axis=0)
        is_labelled, is_member = label[case] >= 0, label[case] == chosen[case]
        both, spread = by_class[chosen[case], word] - is_member, by_class.sum(axis=0)[word] - is_labelled
        size, total = sizes[chosen[case]] - is_member, sizes.sum() - is_labelled
        table = pd.DataFrame({"case": case, "word": words[word], "both": both, "spread": spread})
        table["g2"] = log_likelihood_ratio(both, size, spread, total)
        table = table[both * total > size * spread].sort_values(["g2", "word"], ascending=[False, True])
        listed = np.full(len(text), "", object)
        for at, name, count, among, _ in table.groupby("case").head(TELLING_WORDS).itertuples(index=False):
            listed[at] += f"{', ' if listed[at] else ''}{name} ({count:,} of {among:,})"
        return listed[case_of]


def log_likelihood_ratio(
    both: np.ndarray, first: np.ndarray, second: np.ndarray, total: np.ndarray | int
) -> np.ndarray:
    """G² of 2-by-2 tables: of `total` texts, `first` have one trait, `second` the other, and `both` have both.

    Dunning (1993), Accurate methods for the statistics of surprise and coincidence.
    """
    cells = both, first - both, second - both, total - first - second + both
    margins = first, total - first, second, total - second
    return 2 * (sum(xlogy(n, n) for n in cells) - sum(xlogy(n, n) for n in margins) + xlogy(total, total))
