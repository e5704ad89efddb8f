"""Gradient-boosted trees on the features, calibrated on rows that they did not learn from."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from scipy import optimize, special
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import ThreadpoolController

from risk.controls.scoring.columns import FeatureColumn
from risk.controls.scoring.features import Feature
from risk.controls.scoring.folds import FOLDS, Blocks, Folds, out_of_fold_encoding, target_encoding
from risk.kernel import threads

BINS = 128
BLANK = BINS  # the bin of a missing value
RATE_EDGES = np.linspace(-4, 4, 33)[:-1] + 0.125  # in log odds
PRIOR_ROWS = 20.0
MOST_OF_A_CLASS = 25_000  # rows that one model learns from
ROWS_AT_A_TIME = 8192
LEAST_SLOPE = 0.3  # with less, the folds' slightly different base rates would decide the ranking
_AS_FLOAT = np.append(np.arange(BINS, dtype=float), np.nan)


@cache
def _openmp_pools() -> Any:
    return ThreadpoolController().select(user_api="openmp")


@dataclass(frozen=True)
class Training:
    """The training data: binned features of every row, and the positions and `labels` of the `inspected` rows."""

    bins: np.ndarray
    categories: list[FeatureColumn]
    inspected: np.ndarray
    labels: np.ndarray
    seed: int


def binned(values: np.ndarray, inspected: np.ndarray) -> np.ndarray:
    """A byte for each value: its place among quantiles of the inspected rows' values."""
    sample = np.sort(values[inspected].astype(np.float32))  # single precision hides the noise of a sum's order
    sample = sample[np.isfinite(sample)]
    edges = np.unique(sample)
    if len(edges) > BINS:
        edges = np.unique(np.append(sample[np.arange(BINS - 1) * len(sample) // (BINS - 1)], sample[-1]))
    bins = np.searchsorted(edges[:-1] / 2 + edges[1:] / 2, values.astype(np.float32), side="right")
    return np.where(np.isnan(values), BLANK, bins).astype(np.uint8)


def binned_features(features: Iterable[Feature], inspected: np.ndarray) -> list[tuple[Feature, np.ndarray]]:
    """The features that differ among the inspected rows, each with its bins."""
    with np.errstate(over="ignore"):
        pairs = [(feature, binned(feature.values, inspected)) for feature in features]
    return [(feature, bins) for feature, bins in pairs if np.ptp(bins[inspected])]


@dataclass(frozen=True)
class Model:
    """Boosted trees and their Platt calibration. The inputs are binned features, then target-encoded categories.

    Without `trees`, as when its rows were all of one class, it gives every row the same score.
    """

    training: Training
    rate_bins: list[np.ndarray]
    trees: Any
    read: np.ndarray
    """The inputs that differed among its rows."""
    offset: float
    slope: float = 1.0
    intercept: float = 0.0

    def inputs(self, positions: np.ndarray) -> np.ndarray:
        pairs = zip(self.training.categories, self.rate_bins, strict=True)
        return np.column_stack([self.training.bins[positions], *(bins[each.codes[positions]] for each, bins in pairs)])

    def log_odds(self, inputs: np.ndarray) -> np.ndarray:
        def of_part(start: int) -> np.ndarray:
            with _openmp_pools().limit(limits=1):
                return self.trees.decision_function(
                    _AS_FLOAT[inputs[start : start + ROWS_AT_A_TIME].take(self.read, 1)]
                )

        raw = np.zeros(len(inputs))
        if self.trees is not None and len(inputs):
            raw = np.concatenate(list(threads.in_order(of_part, range(0, len(inputs), ROWS_AT_A_TIME))))
        return self.intercept + self.slope * (raw + self.offset)


def fit(training: Training, rows: np.ndarray, units: np.ndarray) -> Model:
    """Train on these of the inspected rows. A row's target encoding leaves out the labels of its own unit."""
    positions, labels = training.inspected[rows], training.labels[rows]
    rate_bins, own_rates = [], []
    for category in training.categories:
        codes = category.codes[positions]
        rate_bins.append(_rate_bins(target_encoding(codes, labels, category.levels + 1, PRIOR_ROWS)))
        own_rates.append(_rate_bins(out_of_fold_encoding(codes, labels, units[rows] % FOLDS, PRIOR_ROWS)))
    random = np.random.default_rng(training.seed)
    classes = [np.flatnonzero(labels == label) for label in (0, 1)]
    kept = [random.permutation(each)[:MOST_OF_A_CLASS] for each in classes]
    sample = np.sort(np.concatenate(kept))
    inputs = np.column_stack([training.bins[positions], *own_rates])[sample]
    read = np.flatnonzero(np.ptp(inputs, axis=0))
    if not (len(read) and all(map(len, classes))):
        return Model(training, rate_bins, None, read, float(np.log((len(classes[1]) + 1) / (len(classes[0]) + 1))))
    trees = HistGradientBoostingClassifier(
        learning_rate=0.12,
        max_iter=int(np.clip(np.sqrt(len(sample)), 30, 80)),
        max_leaf_nodes=int(np.clip(min(map(len, kept)) // 20, 4, 14)),
        min_samples_leaf=int(np.clip(min(map(len, kept)) // 20, 3, 20)),
        l2_regularization=1.0,
        max_features=0.4,
        max_bins=BINS,
        early_stopping=False,
        random_state=training.seed,
    )
    with _openmp_pools().limit(limits=1):  # OpenMP would add up in an order that depends on its threads
        trees.fit(_AS_FLOAT[inputs[:, read]], labels[sample])
    offset = np.log(len(classes[1]) / len(kept[1]) * len(kept[0]) / len(classes[0]))  # undoes the sampling
    return Model(training, rate_bins, trees, read, float(offset))


def _rate_bins(log_odds: np.ndarray) -> np.ndarray:
    return np.searchsorted(RATE_EDGES, log_odds).astype(np.uint8)


def platt_scaling(log_odds: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """The slope and intercept that make log odds fit the labels, with Platt's (1999) softened targets."""
    positives, negatives = labels.sum(), len(labels) - labels.sum()
    targets = np.where(labels == 1, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    centred = log_odds - log_odds.mean()

    def loss(line: np.ndarray) -> tuple[float, np.ndarray]:
        fitted = line[0] * centred + line[1]
        error = special.expit(fitted) - targets
        return np.mean(np.logaddexp(0, fitted) - targets * fitted), np.array([np.mean(error * centred), error.mean()])

    start, bounds = [1.0, log_odds.mean()], [(LEAST_SLOPE, 4.0), (None, None)]
    slope, level = optimize.minimize(loss, start, jac=True, bounds=bounds, tol=1e-12).x
    return float(slope), float(level - slope * log_odds.mean())


def calibrated_models(
    training: Training, folds: Folds, wanted: list[Blocks], advance: Callable[[], None]
) -> list[Model]:
    """A model for each set of blocks, whose calibration too knows no label outside those blocks."""
    needed = models_needed(folds, wanted)
    models = {}
    # Each fit swaps the process's warning filters. On threads that can leave them empty, which scikit-learn warns of.
    with warnings.catch_warnings(record=True) as caught:
        warnings.resetwarnings()
        fitted = threads.in_order(lambda blocks: fit(training, folds.rows(blocks), folds.unit), needed)
        for blocks, model in zip(needed, fitted, strict=True):
            models[blocks] = model
            advance()
    for each in caught:
        if "sklearn.utils.parallel" not in str(each.message):
            warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)

    def calibrated(blocks: Blocks) -> Model:
        held_out = [(models[seen], folds.rows(unseen)) for seen, unseen in folds.within(blocks)]
        log_odds = np.concatenate([model.log_odds(model.inputs(training.inspected[at])) for model, at in held_out])
        slope, intercept = platt_scaling(log_odds, np.concatenate([training.labels[at] for _, at in held_out]))
        return replace(models[blocks], slope=slope, intercept=intercept)

    return list(threads.in_order(calibrated, wanted))


def models_needed(folds: Folds, wanted: list[Blocks]) -> list[Blocks]:
    """Two folds' calibrations share the model that saw neither, so five folds need 15 models and not 25."""
    return list(dict.fromkeys([*wanted, *(seen for blocks in wanted for seen, _ in folds.within(blocks))]))
