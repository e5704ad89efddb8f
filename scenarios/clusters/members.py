"""The tables of a clustering: each cluster's centre, how well each series fits, and its position on a map."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd
from scipy.linalg import eigh
from scipy.spatial.distance import cdist

from risk.kernel.arrays import Array, Indices
from risk.problems import InputError, first_few
from scenarios.clusters.correlations import LEAST_MOVES, MOST_IN_WALK, Ranks
from scenarios.clusters.spectral import ALONE, MOST_CLUSTERS, SEED, Clustering, blocks, cluster

MOST_SERIES, MOST_MOVES = 50_000, 50_000_000  # the second is series x days
MOST_ANCHORS = 500  # series that are laid out on the map against each other; the rest stand by their neighbours
LAYOUT_ROUNDS = 150
MEMBERS_NAMED = 12
FIGURES = ["cluster", "fit", "sign", "nearest", "correlation", "x", "y"]


def refuse_too_many(series: int, days: int) -> None:
    if series > MOST_SERIES:
        raise InputError(f"there are {series:,} series, and at most {MOST_SERIES:,} can be clustered; leave some out")
    if series * days > MOST_MOVES:
        raise InputError(f"{series:,} series can be clustered on at most {MOST_MOVES // series:,} moves; set --window")


def cluster_tables(
    moves: pd.DataFrame,
    count: int | None,
    *,
    either_sign: bool = True,
    left_out: Mapping[str, str] | None = None,
    leaders: Collection[str] = (),
) -> dict[str, pd.DataFrame]:
    """The tables `clusters`, `members` and `counts`. `moves` has a column a series, with NaN where it has no move.

    Cluster 0 holds what is in no cluster, each series with its reason. `left_out` gives some of those reasons.
    A cluster's centre is the series that fits it best: of the `leaders`, if it holds any.
    """
    if count is not None and not 1 <= count <= MOST_CLUSTERS:
        raise InputError(f"the count of clusters is {count}; give one from 1 to {MOST_CLUSTERS}")
    moves = moves.sort_index(axis=1)  # so that the order of a file's columns changes nothing
    sizes, reasons = moves.count(), pd.Series("", moves.columns, dtype="str")
    reasons[moves.max() == moves.min()] = "does not move"
    reasons[sizes < LEAST_MOVES] = f"has fewer than {LEAST_MOVES} moves"
    reasons.update(pd.Series(left_out or {}, dtype="str"))
    names = moves.columns[reasons == ""]
    if len(names) < 2:
        raise InputError(
            f"clustering needs two series with {LEAST_MOVES} moves or more that are not all equal, and there "
            f"{'is one' if len(names) else 'is none'}; add series or history"
        )
    ranks = Ranks(moves[names], either_sign=either_sign)
    found = cluster(ranks, count)
    members = (
        _members(ranks, found, names, names.isin(leaders)).reindex(moves.columns).fillna({"cluster": 0, "nearest": ""})
    )
    members = members.astype({"cluster": int}).assign(moves=sizes).rename_axis("series").reset_index()
    order = np.lexsort((-members["fit"], ~members["series"].isin(leaders), members["cluster"]))
    members = members.iloc[order]
    members = pd.concat([members[members["cluster"] > 0], members[members["cluster"] == 0]], ignore_index=True)
    members["reason"] = [reasons[row.series] or _reason(row, len(names)) for row in members.itertuples()]
    return {"clusters": _clusters(members), "members": members, "counts": found.counts}


def _members(ranks: Ranks, found: Clustering, names: pd.Index, leads: np.ndarray) -> pd.DataFrame:
    """`fit` is the mean strength of a series' correlations in its cluster, and `sign` is against its centre."""
    labels, everything = found.labels, np.arange(len(ranks))
    others = found.walked if len(found.walked) else everything[:MOST_ANCHORS]
    anchors = _anchors(found)
    places, at = _map_positions(ranks, anchors, labels[anchors]), np.searchsorted(others, anchors)
    fit, correlation, sign = (np.full(len(ranks), np.nan) for _ in range(3))
    nearest, position = np.zeros(len(ranks), int), np.full((len(ranks), 2), np.nan)
    for rows in blocks(everything):
        correlations = ranks.correlations(rows, others)
        strength, is_peer = correlations.strength, (labels[rows, None] == labels[others]) & (rows[:, None] != others)
        is_peer &= (correlations.overlap >= LEAST_MOVES) & (labels[rows, None] != ALONE)
        fit[rows] = (strength * is_peer).sum(axis=1) / np.where(is_peer.any(axis=1), is_peer.sum(axis=1), np.nan)
        best = np.arange(len(rows)), (sure := correlations.lower_bound()).argmax(axis=1)
        nearest[rows], correlation[rows] = (
            others[best[1]],
            np.where(sure[best] > 0, correlations.correlation[best], np.nan),
        )
        pull = (strength[:, at].astype(float) ** 16 + 1e-30) * (labels[rows, None] == labels[anchors])
        position[rows] = pull @ places / np.where(pull.any(axis=1), pull.sum(axis=1), np.nan)[:, None]
    position[anchors] = places
    numbers = np.zeros(len(ranks), int)
    for number, label in enumerate(pd.Series(labels[labels != ALONE]).value_counts().index, 1):
        rows = np.flatnonzero(labels == label)
        centre = rows[[(np.nan_to_num(fit[rows]) + leads[rows]).argmax()]]
        numbers[rows], sign[rows] = number, np.where(ranks.correlations(rows, centre).correlation[:, 0] < 0, -1, 1)
    neighbours = names[nearest].where(np.isfinite(correlation), "")
    columns = numbers, fit, sign, neighbours, correlation, *position.T
    return pd.DataFrame(dict(zip(FIGURES, columns, strict=True)), names)


def _anchors(found: Clustering) -> Indices:
    """Series taken from the clusters in turn: `MOST_ANCHORS`, or one of each cluster if that is more."""
    shuffled = np.random.default_rng(SEED).permutation(found.walked)
    turn = pd.Series(shuffled).groupby(found.labels[shuffled]).cumcount().to_numpy()
    return np.sort(shuffled[np.argsort(turn, kind="stable")[: max(MOST_ANCHORS, (turn == 0).sum())]])


def _map_positions(ranks: Ranks, rows: Indices, labels: Indices) -> Array:
    """Multidimensional scaling to distances of about 1 - correlation, halved within a cluster.

    Classical scaling starts it, and Guttman's transform (SMACOF) improves it.
    """
    if not len(rows):
        return np.zeros((0, 2))
    distance = (1.05 - ranks.correlations(rows, rows).strength) * np.where(labels[:, None] == labels, 0.5, 1.0)
    np.fill_diagonal(distance, 0)
    centred = distance**2 - (distance**2).mean(axis=0)
    values, vectors = eigh((centred.mean(axis=1, keepdims=True) - centred) / 2)
    places = vectors[:, :-3:-1] * np.sqrt(np.abs(values[:-3:-1]))
    places += np.random.default_rng(SEED).normal(0, 1e-3, places.shape)  # points that coincide would never part
    for _ in range(LAYOUT_ROUNDS):
        ratio = distance / np.maximum(cdist(places, places), 1e-9)
        places = (ratio.sum(axis=1, keepdims=True) * places - ratio @ places) / len(rows)
    return places


def _reason(row: pd.Series, count: int) -> str:
    closest = f"closest to {row.nearest} ({row.correlation:+.2f})"
    if row.cluster == 0:
        return "no correlation beyond chance" + " with the sample" * (count > MOST_IN_WALK)
    return f"moves against its cluster's centre; {closest}" if row.sign < 0 else closest


def _clusters(members: pd.DataFrame) -> pd.DataFrame:
    grouped = members[members["cluster"] > 0].groupby("cluster", as_index=False)
    named = "series", lambda series: first_few(series.tolist(), MEMBERS_NAMED)
    table = grouped.agg(centre=("series", "first"), size=("series", "size"), cohesion=("fit", "mean"), members=named)
    return table.astype({"centre": "str", "members": "str"})
