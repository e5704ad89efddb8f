"""Spectral clustering, by the eigenvectors of a random walk on correlations (Meila and Shi 2001; Ng et al. 2002).

The walk steps from one series to another in proportion to their affinity. It stays long in a group that moves
together, and each such group gives it an eigenvalue near 1.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import eigh, qr
from sklearn.cluster import KMeans

from risk.kernel.arrays import Array, Indices
from risk.problems import InputError
from scenarios.clusters.correlations import MOST_IN_WALK, Correlations, Ranks

ROWS_AT_ONCE = 1_000
SAMPLE_ROUNDS = 15
USUAL_CLUSTERS, MOST_CLUSTERS = 200, 1_000  # eigenvalues past the first count are found only if they may matter
SEPARATE = 0.8  # an eigenvalue that stands for a group of its own
SMALL_COUNTS, WIDEST_GAPS = 12, 6  # the counts tried: all up to the first, and those at the widest eigenvalue gaps
LEAST_EIGENVALUE = 0.1  # with a second eigenvalue below this, the walk mixes at once: there is one cluster
SEED = 0
ALONE = -1


@dataclass(frozen=True)
class Clustering:
    """`labels` has each series' cluster from 0, or `ALONE`. `walked` are the series that the walk was built on.

    `counts` has a row for each eigenvalue, with the `spread` and `silhouette` of the counts that were tried.
    """

    labels: Indices
    walked: Indices
    counts: pd.DataFrame


def blocks(rows: Indices) -> Iterator[Indices]:
    return (rows[first : first + ROWS_AT_ONCE] for first in range(0, len(rows), ROWS_AT_ONCE))


def affinity(correlations: Correlations) -> Array:
    """The walk's weights. The fourth power favours a few strong correlations; the floor keeps it connected."""
    return np.square(np.square(correlations.lower_bound())) + 1e-4 * np.square(correlations.strength)


def cluster(ranks: Ranks, count: int | None = None) -> Clustering:
    """Cluster the series that correlate with some other. Without `count`, the best silhouette decides."""
    drawn = _sample(ranks)
    walked = np.concatenate(
        [rows[ranks.correlations(rows, drawn).are_significant().any(axis=1)] for rows in blocks(drawn)]
    )
    labels = np.full(len(ranks), ALONE)
    most = min(len(walked), MOST_CLUSTERS)
    if count and count > most:
        raise InputError(f"only {most} series correlate with another, so ask for at most {most} clusters")
    if not len(walked):
        return Clustering(labels, walked, _counts(np.zeros(0), {}, 0))
    steps, distance = (np.empty((len(walked), len(walked)), np.float32) for _ in range(2))
    for rows in blocks(np.arange(len(walked))):
        correlations = ranks.correlations(walked[rows], walked)
        steps[rows], distance[rows] = affinity(correlations), 1 - correlations.strength
    np.fill_diagonal(distance, 0)
    values, vectors = _spectrum(steps, max(USUAL_CLUSTERS, count or 0) + 1)
    if values[-1] > SEPARATE and not count:
        values, vectors = _spectrum(steps, MOST_CLUSTERS + 1)
        if values[-1] > SEPARATE:
            raise InputError(f"the series fall into more than {MOST_CLUSTERS:,} separate groups; cluster fewer at once")
    fits = {tried: _k_means(vectors[:, :tried]) for tried in _candidates(values, count)}
    scores = {tried: _spread_and_silhouette(distance, fit.labels_) for tried, fit in fits.items()}
    count = count or (1 if values[1] < LEAST_EIGENVALUE else max(scores, key=lambda tried: scores[tried][1]))
    labels[walked] = fits[count].labels_
    for rows in blocks(np.setdiff1d(np.arange(len(ranks)), drawn)):  # Nystrom's extension: one step of the walk
        correlations = ranks.correlations(rows, walked)
        stepped = affinity(correlations) @ vectors[:, :count] / np.maximum(values[:count], 1e-3)
        labels[rows] = np.where(
            correlations.are_significant().any(axis=1), fits[count].predict(_unit_rows(stepped)), ALONE
        )
    return Clustering(labels, walked, _counts(values, scores, count))


def _sample(ranks: Ranks) -> Indices:
    """All the series, or of too many a sample that has at least two of each group if it can.

    It is drawn in rounds, as k-means++ draws its starts: a series is likelier if it lacks two close ones in the sample.
    """
    everything, random = np.arange(len(ranks)), np.random.default_rng(SEED)
    if len(everything) <= MOST_IN_WALK:
        return everything
    closest, is_drawn = np.zeros((len(ranks), 2)), np.zeros(len(ranks), bool)
    for _ in range(SAMPLE_ROUNDS):
        chance = (1.001 - closest[:, 0]) ** 4 * ~is_drawn
        drawn = random.choice(everything, MOST_IN_WALK // SAMPLE_ROUNDS, replace=False, p=chance / chance.sum())
        is_drawn[drawn] = True
        for rows in blocks(everything):
            closest[rows] = np.partition(np.hstack([closest[rows], ranks.correlations(rows, drawn).strength]), -2)[
                :, -2:
            ]
    return everything[is_drawn]


def _spectrum(steps: np.ndarray, count: int) -> tuple[Array, Array]:
    """The walk's largest eigenvalues and their eigenvectors, from its symmetric form."""
    scale, size = 1 / np.sqrt(steps.sum(axis=1)), len(steps)
    values, vectors = eigh(steps * scale * scale[:, None], subset_by_index=[max(size - count, 0), size - 1])
    return values[::-1].astype(float), vectors[:, ::-1].astype(float) * scale[:, None]


def _candidates(values: Array, count: int | None) -> list[int]:
    most = max(int((values[:MOST_CLUSTERS] > 0).sum()), 1)  # an eigenvalue below 0 splits series that belong together
    gaps = -np.diff(values)[1:most]
    widest = np.argsort(-gaps, kind="stable")[:WIDEST_GAPS]
    at_gaps = widest[gaps[widest] >= gaps.max(initial=0) / 4] + 2
    return sorted({*range(1, min(most, SMALL_COUNTS) + 1), *at_gaps.tolist(), count or 1})


def _unit_rows(vectors: Array) -> Array:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-300)


def _k_means(vectors: Array) -> KMeans:
    """k-means on the rows' directions, from the rows that a pivoted QR picks (Damle, Minden and Ying 2019).

    Random starts would, among many clusters, put two in one and none in another.
    """
    points, count = _unit_rows(vectors), vectors.shape[1]
    starts = qr(points.T, mode="r", pivoting=True)[1][:count]
    return KMeans(count, init=points[starts], n_init=1).fit(points)


def _spread_and_silhouette(distance: np.ndarray, labels: Indices) -> tuple[float, float]:
    """The mean distance to the rest of one's own cluster, and the mean silhouette (Rousseeuw 1987).

    Both come from one product of matrices, which is several times as quick as scikit-learn's silhouette alone.
    """
    labels = pd.factorize(labels)[0]
    sizes, rows = np.bincount(labels), np.arange(len(labels))
    sums = distance @ np.eye(len(sizes), dtype=np.float32)[labels]
    own = sums[rows, labels] / np.maximum(sizes[labels] - 1, 1)
    if len(sizes) == 1:
        return float(own.mean()), 0.0
    sums[rows, labels] = np.inf
    nearest = (sums / sizes).min(axis=1)
    silhouette = np.where(sizes[labels] > 1, (nearest - own) / np.maximum(np.maximum(nearest, own), 1e-6), 0)
    return float(own.mean()), float(silhouette.mean())


def _counts(values: Array, scores: dict[int, tuple[float, float]], chosen: int) -> pd.DataFrame:
    table = pd.DataFrame({"count": np.arange(1, len(values) + 1), "eigenvalue": values})
    measured = pd.DataFrame(list(scores.values()), pd.Index(scores, dtype=int), ["spread", "silhouette"], float)
    return table.join(measured, on="count").assign(chosen=table["count"] == chosen)
