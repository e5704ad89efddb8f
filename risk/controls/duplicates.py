"""Rows that repeat an earlier row, exactly or nearly.

Texts are compared only with their neighbours in sorted order, within blocks (Hernandez and Stolfo's sorted
neighbourhood, 1995), so the work grows as n log n. Columns come as codes from 0, equal where the cells are equal.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from rapidfuzz import process
from rapidfuzz.distance import OSA, Indel, Levenshtein

from risk.codes import combined
from risk.kernel import threads

NEIGHBOURS = 4  # texts compared on each side, in sorted order
LEAST_SIMILARITY = 0.8
LONGEST_TEXT = 200  # characters compared; the cost of a pair is the product of their lengths
SERIAL_STEP = 100  # numbers closer than this may come from one counter
_MONTHS = ["jan(uary)?", "feb(ruary)?", "mar(ch)?", "apr(il)?", "may", "june?", "july?", "aug(ust)?"]
_MONTHS += ["sep(t|tember)?", "oct(ober)?", "nov(ember)?", "dec(ember)?"]
_BY_BLOCK_AND_WORDS = [("block", "ascending"), ("words", "ascending")]


def first_positions(key: np.ndarray) -> np.ndarray:
    """For each row, the position of the first row with its code."""
    first = np.empty(key.max(initial=0) + 1, np.int64)
    first[key[::-1]] = np.arange(len(key))[::-1]
    return first[key]


def repeats(key: np.ndarray) -> pd.DataFrame:
    """Each row that has an earlier row's code (`position`), with the first of them (`original`)."""
    first = first_positions(key)
    later = np.flatnonzero(first != np.arange(len(key)))
    return pd.DataFrame({"position": later, "original": first[later]})


@dataclass(frozen=True)
class Texts:
    """A text column. `codes` has an entry a row; the others have one for each distinct text."""

    codes: np.ndarray
    typed: pa.Array
    plain: pa.Array
    """Without case, spaces and punctuation."""
    digits: pa.Array
    """Without leading zeros. A month's name counts as its number, since June's rent is not July's."""
    number: np.ndarray
    """A code for its `digits`."""
    wordy: np.ndarray
    """More letters than digits: a name or an address, not a reference."""
    filled: np.ndarray

    @property
    def in_any_case(self) -> np.ndarray:
        """A code for each row, equal where the texts differ at most in letter case."""
        return pc.dictionary_encode(pc.utf8_lower(self.typed)).indices.to_numpy().astype(np.int64)[self.codes]

    @classmethod
    def of(cls, codes: np.ndarray, distinct: np.ndarray) -> "Texts":
        typed = pc.utf8_slice_codeunits(pa.array(distinct, pa.large_string()), 0, LONGEST_TEXT)
        lower = pc.utf8_lower(typed)
        plain = pc.replace_substring_regex(lower, r"[^\pL\pN]+", "")
        digits = pc.replace_substring_regex(plain, r"\D+", "")
        length = pc.utf8_length(plain).to_numpy()
        wordy = length > 2 * pc.utf8_length(digits).to_numpy()
        dated = pc.match_substring_regex(lower, _as_word("|".join(_MONTHS)))
        numbered = lower.filter(dated)
        for month, name in enumerate(_MONTHS, 1):
            numbered = pc.replace_substring_regex(numbered, _as_word(name), rf"\1 {month} ")
        digits = pc.replace_with_mask(digits, dated, pc.replace_substring_regex(numbered, r"\D+", ""))
        digits = pc.utf8_ltrim(digits, "0")
        number = pc.dictionary_encode(digits).indices.to_numpy().astype(np.int64)
        return cls(codes, typed, plain, digits, number, wordy, length > 0)


def _as_word(pattern: str) -> str:
    return rf"(^|\PL)(?:{pattern})(?:\PL|$)"


def is_mistyped(one: str, other: str, *, same_day: bool, in_series: bool) -> bool:
    """Whether two different runs of digits are one number and a typo of it, rather than two serial numbers.

    A typo is one edit. Serial numbers also differ by one digit, so a changed digit counts only if the numbers are far
    apart and of the same day. `in_series` means three or more such numbers, as a rent has; then any typo needs one day.
    """
    if not (one and other):
        return same_day or not in_series
    if OSA.distance(one, other) > 1 or abs(int(one) - int(other)) < 9:  # swapped digits differ by 9 or more
        return False
    if len(one) == len(other) and sorted(one) != sorted(other):
        return same_day and abs(int(one) - int(other)) >= SERIAL_STEP
    return same_day or not in_series


def near_repeats(texts: Texts, blocks: np.ndarray, days: np.ndarray | None = None) -> pd.DataFrame:
    """Rows whose text is like that of an earlier row in their block, but for a typo. `days` has a code for each date.

    A block with many texts is a run of serial numbers, all alike; there two texts must also have the same digits.
    """
    rows = np.flatnonzero(np.bincount(blocks)[blocks] > 1)
    rows = rows[np.unique(combined([blocks[rows], texts.codes[rows]]), return_index=True)[1]]
    block = blocks[rows]
    crowded = np.bincount(block)[block] > NEIGHBOURS + 1
    number = texts.number[texts.codes[rows]]
    pairs = _alike(texts, rows, combined([block, np.where(crowded, number, 0)]))
    numbers_in_block = np.bincount(block[np.unique(combined([block, number]), return_index=True)[1]])
    is_kept = pairs["same_digits"].to_numpy(copy=True)
    later, earlier = (pairs[side].to_numpy()[~is_kept] for side in ("position", "original"))
    same_day = np.zeros(len(later), bool) if days is None else days[later] == days[earlier]
    digits = (texts.digits.take(texts.codes[side]).to_pylist() for side in (later, earlier))
    is_kept[~is_kept] = [
        is_mistyped(one, other, same_day=same, in_series=count > 2)
        for one, other, same, count in zip(*digits, same_day, numbers_in_block[blocks[later]], strict=True)
    ]
    if days is not None:  # a counter may run through letters too, as in 2875-C and 2875-D
        later, earlier = (pairs[side].to_numpy() for side in ("position", "original"))
        one, other = (texts.plain.take(texts.codes[side]) for side in (later, earlier))
        is_lettered = pc.and_(pc.not_equal(one, other), pc.equal(pc.utf8_length(one), pc.utf8_length(other)))
        is_next = np.asarray(is_lettered, bool) & pairs["same_digits"].to_numpy() & ~texts.wordy[texts.codes[later]]
        is_kept &= ~is_next | (days[later] == days[earlier])
    return pairs[is_kept]


def spelling_variants(texts: Texts) -> pd.DataFrame:
    """The first rows of names and addresses that look like an earlier one and have the same digits."""
    rows = np.flatnonzero((first_positions(texts.codes) == np.arange(len(texts.codes))) & texts.wordy[texts.codes])
    return _alike(texts, rows, texts.number[texts.codes[rows]])


def _alike(texts: Texts, rows: np.ndarray, blocks: np.ndarray) -> pd.DataFrame:
    """For each of `rows`, the most similar earlier one among its neighbours, if that is similar enough."""
    size = len(texts.codes)
    shared = (np.bincount(blocks)[blocks] > 1) & texts.filled[texts.codes[rows]]
    rows, blocks = rows[shared], blocks[shared]
    plain = texts.plain.take(texts.codes[rows])
    candidates = []
    for words in plain, pc.utf8_reverse(plain):  # a typo at either end leaves two texts neighbours in one order
        order = pc.sort_indices(pa.table({"block": blocks, "words": words}), _BY_BLOCK_AND_WORDS).to_numpy()
        row, block = rows[order], blocks[order]
        for step in range(1, NEIGHBOURS + 1):
            together = block[step:] == block[:-step]
            one, other = row[step:][together], row[:-step][together]
            candidates.append(np.maximum(one, other) * size + np.minimum(one, other))
    later, earlier = np.divmod(pd.unique(np.concatenate(candidates)), max(size, 1))

    def measure(scorer: Any, words: pa.Array, dtype: type) -> np.ndarray:
        sides = (words.take(texts.codes[side]).to_numpy(zero_copy_only=False) for side in (later, earlier))
        return process.cpdist(*sides, scorer=scorer, dtype=dtype, workers=threads.count())

    likeness = measure(Indel.normalized_similarity, texts.plain, np.float64)
    kept = np.flatnonzero(likeness >= LEAST_SIMILARITY - 1e-9)
    same_digits = texts.number[texts.codes[later[kept]]] == texts.number[texts.codes[earlier[kept]]]
    order = np.lexsort((earlier[kept], -likeness[kept], ~same_digits, later[kept]))
    best = order[np.diff(later[kept][order], prepend=-1) != 0]
    later, earlier = later[kept][best], earlier[kept][best]
    return pd.DataFrame(
        {
            "position": later,
            "original": earlier,
            "distance": measure(Levenshtein.distance, texts.typed, np.int32),
            "similarity": measure(Indel.normalized_similarity, texts.typed, np.float64),
            "same_digits": same_digits[best],
        }
    )
