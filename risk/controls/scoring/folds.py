"""Cross-validation folds by group, by time or at random, and target encoding. Folds never depend on the labels."""

import heapq
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from risk.controls.scoring.columns import FeatureColumn, row_codes

FOLDS = 5
PERIODS = 6
FIRST_PERIODS = 2  # have too little before them to learn from and calibrate on
MOST_LINES = 5  # rows for each value, on average, of a column that names a document
LEAST_DISTINCT_ROWS = 20
MOST_IN_UNIT = 0.2  # of the inspected rows

Blocks = tuple[int, ...]


@dataclass(frozen=True)
class Folds:
    """Each inspected row's `block` (its fold or period) and its `unit` (a group, or copies), which is never split.

    `splits` pairs the blocks that a model is trained on with those that it scores.
    """

    block: np.ndarray
    unit: np.ndarray
    splits: list[tuple[Blocks, Blocks]]
    is_forward: bool = False
    last_days: tuple[float, ...] = ()
    """By time, the last day of each block."""

    def rows(self, blocks: Blocks) -> np.ndarray:
        return np.flatnonzero(np.isin(self.block, blocks))

    def through(self, last: int) -> "Folds":
        """The periods up to `last`, with the one split that scores it."""
        kept = self.block <= last
        unit = np.unique(self.unit[kept], return_inverse=True)[1]
        return Folds(self.block[kept], unit, [(tuple(range(last)), (last,))], is_forward=True)

    def within(self, blocks: Blocks) -> list[tuple[Blocks, Blocks]]:
        """The inner splits of nested cross-validation, on which the model of `blocks` is calibrated."""
        if self.is_forward:
            return [(blocks[:end], blocks[end : end + 1]) for end in range(1, len(blocks))]
        return _each_left_out(blocks)

    @property
    def measured(self) -> np.ndarray:
        """The rows on which the model is judged: by time, only those that were scored from their past."""
        return self.block >= (FIRST_PERIODS if self.is_forward else 0)


def copies_and_documents(columns: list[FeatureColumn], inspected: np.ndarray) -> np.ndarray:
    """A code for each inspected row, shared by rows that must stay in one fold: copies, invoice lines."""
    size = np.count_nonzero(inspected)
    units = np.arange(size)
    if compared := [column for column in columns if column.kind != "reference"]:
        copies = row_codes(compared)[inspected]
        distinct = np.unique(copies, return_index=True)[1]
        # Coarse columns make rows equal by chance. If they allow far more rows than there are, equal rows are copies.
        possible = sum(np.log(len(np.unique(column.codes[inspected]))) for column in compared)
        is_fine = len(distinct) >= LEAST_DISTINCT_ROWS and (
            possible > np.log(10 * len(distinct)) or any(column.levels > len(distinct) / 2 for column in compared)
        )
        if 2 * len(distinct) > size or is_fine:
            units = np.unique(copies, return_inverse=True)[1]
    for column in columns:
        codes = column.codes[inspected]
        if column.kind in ("category", "reference") and np.count_nonzero(column.codes) <= MOST_LINES * column.levels:
            links = (units[codes > 0], size + codes[codes > 0])
            graph = sparse.coo_array((np.ones(len(links[0])), links), shape=(size + column.levels + 1,) * 2)
            joined = sparse.csgraph.connected_components(graph, directed=False)[1][units]
            if np.bincount(joined).max() <= MOST_IN_UNIT * size:
                units = np.unique(joined, return_inverse=True)[1]
    return units


def _each_left_out(blocks: Blocks) -> list[tuple[Blocks, Blocks]]:
    return [(tuple(other for other in blocks if other != block), (block,)) for block in blocks]


def _shuffled(codes: np.ndarray, seed: int) -> np.ndarray:
    distinct, codes = np.unique(codes, return_inverse=True)
    return np.random.default_rng(seed).permutation(len(distinct))[codes]


def folds_by_unit(codes: np.ndarray, seed: int) -> Folds:
    """Deal whole units into folds: the largest first, each to the fold with the fewest rows."""
    unit = _shuffled(codes, seed)
    sizes = np.bincount(unit)
    folds, fold_of = [(0, fold) for fold in range(min(FOLDS, len(sizes)))], np.empty(len(sizes), int)
    for each in np.argsort(-sizes, kind="stable").tolist():
        rows, fold_of[each] = lightest = folds[0]
        heapq.heapreplace(folds, (rows + int(sizes[each]), lightest[1]))
    return Folds(fold_of[unit], unit, _each_left_out(tuple(range(len(folds)))))


def folds_by_time(days: np.ndarray, codes: np.ndarray) -> Folds | None:
    """Periods of whole days and about equal size, each scored from those before it; None with too few days.

    The first periods are scored from the later ones, and are not measured.
    """
    distinct, day, counts = np.unique(np.floor(days), return_inverse=True, return_counts=True)
    period = np.unique((np.cumsum(counts) - counts / 2) * PERIODS // len(days), return_inverse=True)[1]
    blocks = tuple(range(period.max() + 1))
    if len(blocks) < 2 * FIRST_PERIODS:
        return None
    forward = [(blocks[:block], (block,)) for block in blocks[FIRST_PERIODS:]]
    splits = [(blocks[FIRST_PERIODS:], blocks[:FIRST_PERIODS]), *forward]
    last_days = tuple(float(distinct[period == block][-1]) for block in blocks)
    return Folds(period[day], np.unique(codes, return_inverse=True)[1], splits, is_forward=True, last_days=last_days)


def out_of_fold_encoding(codes: np.ndarray, labels: np.ndarray, part: np.ndarray, prior_rows: float) -> np.ndarray:
    """For each row, `target_encoding` of its code among the rows outside its own part."""
    found = np.zeros(len(codes))
    for each in np.unique(part):
        own = part == each
        found[own] = target_encoding(codes[~own], labels[~own], codes.max() + 1, prior_rows)[codes[own]]
    return found


def target_encoding(codes: np.ndarray, labels: np.ndarray, size: int, prior_rows: float) -> np.ndarray:
    """Each code's log odds of being positive, less those of all rows, shrunk to 0 (Micci-Barreca, 2001)."""
    overall = (labels.sum() + 0.5) / (len(labels) + 1)
    positives, counts = np.bincount(codes, labels, size), np.bincount(codes, minlength=size)
    return np.log((positives / overall + prior_rows) / ((counts - positives) / (1 - overall) + prior_rows))
