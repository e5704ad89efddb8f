"""Target leakage: columns that were filled in after the inspection, or from which the label was worked out."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import combinations, islice, permutations

import numpy as np
import pandas as pd
from scipy import special

from risk.controls.scoring.columns import FeatureColumn
from risk.controls.scoring.folds import out_of_fold_encoding
from risk.controls.scoring.measures import auc

LEAKING_AUC = 0.99
NEARLY_ALL = 0.999
LEAST_ROWS = 30  # fewer cannot show that nearly all rows have one value
LEAST_SHARE = 0.2  # of a class, that must differ from the uninspected rows for a leak
FEW_VALUES, LEAST_MARKED = 10, 10  # a status has few values; so many rows with one of them are more than chance
LEAST_PARTIAL = 0.05  # of a class: a partial leak on fewer rows hardly moves the AUC
BY_CHANCE = 1e-5  # the p-value under which marked rows are too many to be all of one class by chance
MOST_PAIRED = 12  # pairs of one kind whose differences are screened
SLICES = 32
MOST_UNEXPLAINED = 1e-4  # of a leak's variance, if a formula of two columns gives it
MOST_SAMPLED = 5_000  # rows, to look for such a formula in


@dataclass(frozen=True)
class Screening:
    """The AUC of a column alone, and in words why it leaks; "" if it does not.

    `doubt` says why it might leak, where an honest test would look just the same.
    """

    auc: float
    leak: str
    doubt: str = ""


def screen(
    columns: list[FeatureColumn], labels: np.ndarray, part: np.ndarray, positive: str, kept: Collection[str] = ()
) -> dict[str, Screening]:
    """Test each column. Two whose sum or product is a leak would rebuild it, so they leak too, unless it is `kept`.

    `labels` has NaN for rows that were not inspected, and `part` the fold of each of the others.
    """
    found = {column.name: _screen_alone(column, labels, part, positive) for column in columns}
    numbers = [column for column in columns if column.kind == "number"]
    others = [column for column in numbers if not found[column.name].leak]
    for leak in [column for column in numbers if found[column.name].leak and column.name not in kept]:
        for one, other in permutations(_ingredients(leak, others, np.flatnonzero(np.isfinite(labels))), 2):
            found[one] = Screening(found[one].auc, f"with {other} it gives {leak.name}, which leaks")
    for first, second in _revision_pairs([column for column in columns if not found[column.name].leak]):
        if not (found[first.name].leak or found[second.name].leak):
            gap = FeatureColumn(second.name, "number", np.round(second.values - first.values, 6))
            if why := _screen_alone(gap, labels, part, positive).leak:
                found[second.name] = Screening(found[second.name].auc, f"less {first.name}, {why}")
    return found


def _revision_pairs(columns: list[FeatureColumn]) -> Iterator[tuple[FeatureColumn, FeatureColumn]]:
    """Pairs whose second may be a revision of the first: a later date, or a smaller amount that is mostly the same."""
    for kind, sign in ("date", 1), ("number", -1):
        alike = [column for column in columns if column.kind == kind and column.levels > FEW_VALUES]
        step = len(columns[0].values) // MOST_SAMPLED + 1 if alike else 1
        alike.sort(key=lambda column: (sign * np.nanmean(column.values), column.name))
        pairs = (
            (first, second)
            for first, second in combinations(alike, 2)
            if kind == "date" or _mostly_equal(first.values[::step], second.values[::step])
        )
        yield from islice(pairs, MOST_PAIRED)


def _mostly_equal(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether half the amounts are the same. Zeros do not count, or any two sparse columns would be a pair."""
    is_amount = first != 0
    return bool(np.count_nonzero(is_amount & (first == second)) >= is_amount.sum() / 2)


def _ingredients(leak: FeatureColumn, others: list[FeatureColumn], rows: np.ndarray) -> list[str]:
    """Two columns whose regression fits the leak, or its log, almost exactly and far better than either alone."""
    rows = rows[:: len(rows) // MOST_SAMPLED + 1]
    table = pd.DataFrame(np.column_stack([column.values[rows] for column in (leak, *others)]))
    for scaled in (table, np.log(table.where(table > 0))) if len(others) > 1 else ():
        together = scaled.corr(min_periods=max(len(rows) // 2, LEAST_ROWS)).to_numpy()
        first, second, between = together[0, 1:, None], together[0, None, 1:], together[1:, 1:]
        with np.errstate(all="ignore"):
            left = np.abs(1 - (first**2 + second**2 - 2 * first * second * between) / (1 - between**2))
        fits = left < np.minimum(MOST_UNEXPLAINED, (1 - np.maximum(first**2, second**2)) / 100)
        if fits.any():
            return [others[at].name for at in np.unravel_index(np.where(fits, left, 1).argmin(), left.shape)]
    return []


def _screen_alone(column: FeatureColumn, labels: np.ndarray, part: np.ndarray, positive: str) -> Screening:
    inspected = np.isfinite(labels)
    known, codes = labels[inspected], column.codes[inspected]
    if column.kind == "reference":  # only whether it is filled in could reach the model
        codes = np.minimum(codes, 1)
    candidates = [out_of_fold_encoding(codes, known, part, 1.0)]
    if column.kind in ("number", "date"):
        edges = np.quantile(codes, np.arange(1, SLICES) / SLICES)
        sliced = np.where(codes > 0, 1 + np.searchsorted(edges, codes), 0)
        blanks_last = np.where(codes > 0, codes, codes.max() + 1)
        candidates += [out_of_fold_encoding(sliced, known, part, 1.0), codes, -codes, blanks_last, -blanks_last]
    alone = max(auc(scores, known) for scores in candidates)
    partial, doubt = _partial_leak(column, labels, positive)
    leak = _filled_in_later(column, labels, positive) or partial
    if alone >= LEAKING_AUC:
        leak = _threshold(column, labels, positive) or leak or f"alone it tells the label, with an AUC of {alone:.4f}"
    return Screening(alone, leak, doubt)


def _threshold(column: FeatureColumn, labels: np.ndarray, positive: str) -> str:
    """The rule in words, if one cut of a number parts the classes exactly."""
    if column.kind == "number":
        negatives, positives = column.values[labels == 0], column.values[labels == 1]
        for sign, side in (1, "above"), (-1, "below"):
            if (low := np.max(sign * negatives)) < (high := np.min(sign * positives)):
                cuts = (np.ceil(low / 10.0**power) * 10.0**power for power in range(12, -7, -1))
                roundest = next((cut for cut in cuts if cut < high), low)
                return f"the label is {positive} exactly where it is {side} {sign * roundest + 0:,.12g}"
    return ""


def _partial_leak(column: FeatureColumn, labels: np.ndarray, positive: str) -> tuple[str, str]:
    """A leak and a doubt, in words, for a column that marks some rows of one class and none of the other.

    Rows that await inspection decide: they have an honest mark too. With too few of them, it is only a doubt
    if the mark is a flag, a small count or a category, or is on clean rows, as a purchase order may honestly be.
    """
    codes, is_waiting = column.codes, np.isnan(labels)
    if column.kind == "number" and column.levels > 2:
        codes = np.where(column.values == 0, 0, codes)
    for label, which in (1, "is"), (0, "is not"):
        default = np.bincount(codes[labels == 1 - label]).argmax()
        if count := _count_if_one_class(is_marked := codes != default, labels, label):
            words = f"it is filled in on {count:,} inspected rows, and only where the label {which} {positive}"
            expected_waiting = is_marked[~is_waiting].mean() * is_waiting.sum()
            is_known_before = np.count_nonzero(is_marked & is_waiting) > expected_waiting / 10
            is_blank_elsewhere = np.median(column.codes[labels == 1 - label]) == 0
            has_few_marks = len(np.unique(codes[is_marked])) <= min(FEW_VALUES, count / 2)
            is_flag = not is_blank_elsewhere and (has_few_marks or column.kind == "category")
            is_leak = not is_known_before and (expected_waiting >= LEAST_MARKED or (label == 1 and not is_flag))
            return (words, "") if is_leak else ("", words)
    if column.kind == "category" and column.levels <= FEW_VALUES:
        for code in np.setdiff1d(codes, codes[is_waiting]):
            if count := _count_if_one_class(codes == code, labels, 1):
                return "", f"{count:,} rows share a value in it, and all were inspected and are {positive}"
    return "", ""


def _count_if_one_class(is_marked: np.ndarray, labels: np.ndarray, label: int) -> int:
    """How many marked rows have `label`, if the other class has next to none and that is beyond chance; else 0."""
    own, other = is_marked[labels == label], is_marked[labels == 1 - label]
    count, strays = np.count_nonzero(own), np.count_nonzero(other)
    if own.mean() < LEAST_PARTIAL or strays > max((1 - NEARLY_ALL) * len(other), 1) or strays > count / 20:
        return 0
    p_value = special.bdtr(strays, count + strays, len(other) / (len(own) + len(other)))  # a binomial test
    return int(count) if p_value < BY_CHANCE else 0


def _filled_in_later(column: FeatureColumn, labels: np.ndarray, positive: str) -> str:
    """Whether only inspected rows differ from a default, or only one class has anything in the column."""
    codes = column.codes
    if len(waiting := codes[np.isnan(labels)]) >= LEAST_ROWS:
        default = np.bincount(waiting).argmax()
        differing = max(np.mean(codes[labels == label] != default) for label in (0, 1))
        by_chance = np.mean(codes[np.isfinite(labels)] == default) ** len(waiting)  # a rare flag may miss a few rows
        if np.mean(waiting == default) >= NEARLY_ALL and differing >= LEAST_SHARE and by_chance < 1e-6:
            return (
                f"it is {'the same' if default else 'blank'} on the rows that were not inspected, but not on the rest"
            )
        marks = [codes != default] if column.levels > FEW_VALUES else [codes == code for code in np.unique(codes)]
        for is_marked in marks:  # a status that only a finding gets, however few of them
            count = np.count_nonzero(is_marked)
            if (
                (labels[is_marked] == 1).all()
                and count >= LEAST_MARKED
                and np.mean(np.isfinite(labels)) ** count < 0.01
            ):
                return f"{count:,} rows stand apart in it, and all were inspected and are {positive}"
    is_empty = codes == 0
    if column.kind == "number" and column.levels > 2:  # such as a sum recovered; a flag of 0 or 1 may be a fair test
        is_empty = is_empty | (column.values == 0)
    for label, which in (1, "is"), (0, "is not"):
        own, other = is_empty[labels == label], is_empty[labels == 1 - label]
        if len(other) >= LEAST_ROWS and other.mean() >= NEARLY_ALL and own.mean() <= 0.5:
            return f"it is filled in only where the label {which} {positive}"
    return ""
