"""Find the anomalies of one dated series by either method: put it on an even grid, score it, and list its gaps."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from risk.controls.anomalies import seasonal
from risk.controls.anomalies.results import KINDS, Anomalies, Verdict
from risk.controls.anomalies.seasons import Season
from risk.controls.anomalies.spells import with_temporary_levels
from risk.controls.anomalies.timeline import DAY, YEAR, gaps, timeline
from risk.controls.robust import robust_z_scores, z_scores

LEAST_VALUES = 8
TOO_SHORT_FOR_A_SEASON = "too short to show a yearly season"

Detector = Callable[[np.ndarray, Sequence[Season]], Verdict]


def detect(
    times: pd.DatetimeIndex, values: np.ndarray, method: Detector = seasonal.judge, least: int = LEAST_VALUES
) -> Anomalies:
    """Find the spacing, the seasons and the thresholds, then score each value. NaN is a gap, and has no score."""
    order = np.flatnonzero(np.isfinite(values))
    order = order[np.argsort(times.to_numpy()[order], kind="stable")]
    known = values[order]

    def table(expected: np.ndarray, score: np.ndarray, kind: np.ndarray, change: np.ndarray) -> pd.DataFrame:
        columns = {"score": score, "expected": expected}
        columns["z"] = z_scores(known) if known.size else known
        columns["robust_z"] = robust_z_scores(known) if known.size else known
        points = pd.DataFrame(columns | {"change": change}, index=order, dtype=float).reindex(range(len(values)))
        kinds = np.zeros(len(values), int)
        kinds[order] = kind
        points.insert(1, "anomaly", kinds > 0)
        points.insert(2, "kind", pd.Categorical.from_codes(kinds, KINDS))
        return points

    line = timeline(times[order])
    missing = gaps(times[order], line)
    if note := _nothing_to_judge(known, least):
        return Anomalies(table(known * np.nan, known * 0.0, known * 0.0, known * np.nan), missing, line.step, note=note)
    grid = np.full(line.slots[-1] + 1, np.nan)
    grid[line.slots] = known
    found = method(grid, line.calendar)
    if line.interval >= DAY and line.step != "row":
        found = with_temporary_levels(found, min(1.25 * YEAR / line.interval, len(grid) / 4))
    points = table(*(column[line.slots] for column in (found.expected, found.score, found.kind, found.change)))
    note = found.note
    if not found.periods and line.step in ("month", "quarter") and len(known) < 2.5 * {"month": 12}.get(line.step, 4):
        note = "; ".join(filter(None, [note, TOO_SHORT_FOR_A_SEASON]))
    return Anomalies(points, missing, line.step, found.periods, found.threshold, found.habitual, note)


def _nothing_to_judge(values: np.ndarray, least: int) -> str:
    if not values.size:
        return "empty: it has no values"
    if values.min() == values.max() and values.size > 1:
        return f"constant: every value is {values[0]:g}"
    return f"too short: {values.size} of the {least} values needed" if values.size < least else ""
