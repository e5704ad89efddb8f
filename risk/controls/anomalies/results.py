"""The result of anomaly detection on one series, and its anomalies grouped into episodes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from risk.controls.anomalies.steps import LevelShift

KINDS = ["", "point", "stretch", "step", "swing"]
NONE, POINT, STRETCH, STEP, SWING = range(len(KINDS))


@dataclass(frozen=True)
class Verdict:
    """A detector's `expected` value, `score` and `kind` at each grid point.

    `change` is the size of each step, and NaN elsewhere. `habitual` counts the values that pass the basic threshold,
    but are not flagged because the series has so many like them.
    """

    expected: np.ndarray
    score: np.ndarray
    kind: np.ndarray
    change: np.ndarray
    periods: tuple[float, ...]
    threshold: float
    habitual: int
    note: str = ""
    steps: tuple[LevelShift, ...] = ()


@dataclass(frozen=True)
class Anomalies:
    """`points` has a row for each value, in the order given. Its `score` is above 1 exactly where `anomaly` is true.

    `gaps` has the `start`, `end` and number `missing` of each run of dates that lack a value.
    """

    points: pd.DataFrame
    gaps: pd.DataFrame
    step: str = ""
    periods: tuple[float, ...] = ()
    threshold: float = np.nan
    habitual: int = 0
    note: str = ""


def episodes(points: pd.DataFrame) -> pd.DataFrame:
    """Each unbroken run of anomalies of one kind in one series' `points`, in time order, with its farthest value."""
    kinds = points["kind"].cat.codes.to_numpy()
    edges = np.flatnonzero(np.diff(kinds, prepend=NONE, append=NONE))
    is_odd = kinds[edges[:-1]] != NONE
    starts, ends = edges[:-1][is_odd], edges[1:][is_odd]
    miss = (points["value"] - points["expected"]).abs().to_numpy()
    scores = points["score"].to_numpy()
    spans = list(zip(starts, ends, strict=True))
    worst = points.iloc[[start + miss[start:end].argmax() for start, end in spans]].reset_index(drop=True)
    times = points["time"].to_numpy()
    return (
        worst[["series", "kind"]]
        .astype("str")
        .assign(
            start=times[starts],
            end=times[ends - 1],
            points=ends - starts,
            score=np.array([scores[start:end].max() for start, end in spans], float),
            worst_time=worst["time"],
            value=worst["value"],
            expected=worst["expected"],
            change=worst["change"].fillna(worst["value"] - worst["expected"]),
        )
    )
