"""`mrisk anomalies`: odd points, odd stretches and lasting steps in any time series."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from reports import store
from reports.jobs.anomalies.page import anomalies_page
from reports.jobs.anomalies.remarks import findings, not_run, warnings
from reports.result import Result
from reports.table_jobs import refuse_bad_seed, table_manifest
from risk import progress
from risk.controls.anomalies.detection import detect
from risk.controls.anomalies.results import Anomalies, episodes
from risk.extras import require_learn
from risk.kernel import threads
from risk.problems import InputError, Problem
from risk.tables import ReadOptions, TimeSeries, read_table
from risk.tables.ledgers import Ledger, Period
from risk.tables.names import suggestion
from risk.tables.series import series_in

AnomalyMethod = Literal["seasonal", "autoencoder"]


def anomalies(
    source: str | Path | pd.DataFrame | pd.Series,
    *,
    values: Sequence[str] | str | None = None,
    method: AnomalyMethod = "seasonal",
    seed: int = 0,
    total: Period | None = None,
    by: str | None = None,
    options: ReadOptions | None = None,
    out: str | Path | None = None,
) -> Result:
    """Score each series of a table with dates, or those that `values` names. Results are written only with `out`.

    A ledger is totalled by day, or by the period `total`, and apart for each text in the column `by`. `seed` is the
    autoencoder's. The tables are `anomalies` (every value), `episodes` (each run of anomalies), `series` (what was
    found in each) and `gaps` (the dates that lack a value).
    """
    _check(method, seed, total)
    wanted = {name: name for name in ([values] if isinstance(values, str) else values or ())}
    read, total, incomplete = _read(source, wanted, total, by, options)
    frame = read.frame
    times = pd.DatetimeIndex(frame.index)
    points, runs, gaps, summary = [], [], [], []
    with progress.task("Looking for anomalies", frame.shape[1]) as advance:
        for name, found in zip(frame.columns, _detected(frame, method, seed), strict=True):
            scored = pd.DataFrame({"series": name, "time": times, "value": frame[name].to_numpy()}).join(found.points)
            scored = _without_partial_period_flags(scored[scored["value"].notna()], incomplete)
            points.append(scored.drop(columns="change"))
            runs.append(episodes(scored))
            gaps.append(found.gaps.assign(series=name))
            counts = {"series": name, "values": len(scored), "episodes": len(runs[-1])}
            counts["anomalies"] = int(scored["anomaly"].sum())
            summary.append(counts | _summary(found) | {"last": scored["time"].max()})
            advance()
    tables = {
        "anomalies": pd.concat(points, ignore_index=True).astype({"kind": "str"}),
        "episodes": pd.concat(runs).sort_values("score", ascending=False, kind="stable", ignore_index=True),
        "series": pd.DataFrame(summary),
        "gaps": pd.concat(gaps, ignore_index=True)[["series", "start", "end", "missing"]],
    }
    chosen = {"method": method, "seed": seed if method == "autoencoder" else None, "total": total, "by": by}
    settings = {"values": list(frame.columns)} | {name: value for name, value in chosen.items() if value is not None}
    notes = read.notes + warnings(tables, times.max(), is_ledger=total is not None)
    manifest = table_manifest("anomalies", read, options, settings, warnings=notes, not_run=not_run(tables["series"]))
    result = Result(tables, manifest, findings(tables))
    return result if out is None else store.publish(result, out, {"anomalies.html": anomalies_page(result).render()})


def _check(method: str, seed: int, total: str | None) -> None:
    for name, given, known in ("method", method, get_args(AnomalyMethod)), ("total", total or "day", get_args(Period)):
        if given not in known:
            raise InputError(f"{name} {given!r} is not known; {suggestion(str(given), known)}")
    refuse_bad_seed(seed)
    if method == "autoencoder":
        require_learn("torch", "--method autoencoder")


def _read(
    source: str | Path | pd.DataFrame | pd.Series,
    wanted: dict[str, str],
    total: Period | None,
    by: str | None,
    options: ReadOptions | None,
) -> tuple[TimeSeries, Period | None, pd.DatetimeIndex]:
    """The series and, if the table is a ledger, the period by which they were totalled and its incomplete ones."""
    if isinstance(source, pd.Series):
        source = source.to_frame("value" if source.name is None else source.name)
    table = read_table(source, options, series=wanted)
    ledger = Ledger(table, wanted)
    if len(table) and (total or by or ledger.is_likely()):
        return ledger.totals(total or "day", by), total or "day", ledger.incomplete(total or "day")
    read = series_in(table, wanted, split=True)
    if read.problems:
        other_way = "for the same date; keep one, or add them up with --total day"
        clash = "for the same date; keep one"
        raise InputError(replace(one, message=one.message.replace(clash, other_way)) for one in read.problems)
    if read.frame.columns.empty:
        raise InputError(Problem("has no column of numbers beside its dates; add one", read.name))
    return read, None, pd.DatetimeIndex([])


def _without_partial_period_flags(scored: pd.DataFrame, incomplete: pd.DatetimeIndex) -> pd.DataFrame:
    """Unflag an incomplete week or month that is only smaller than a whole one."""
    is_part = scored["time"].isin(incomplete) & (scored["value"] / scored["expected"]).between(0, 1)
    scored.loc[is_part & scored["kind"].eq("point"), ["score", "anomaly", "kind"]] = 0.0, False, ""
    return scored


def _detected(frame: pd.DataFrame, method: AnomalyMethod, seed: int) -> Iterator[Anomalies]:
    times = pd.DatetimeIndex(frame.index)
    if method == "seasonal":
        return threads.in_order(lambda name: detect(times, frame[name].to_numpy()), frame.columns)
    from risk.controls.anomalies import autoencoder

    # In turn, because torch has one random generator for all threads.
    return (autoencoder.detect(times, frame[name].to_numpy(), seed) for name in frame.columns)


def _summary(found: Anomalies) -> dict[str, Any]:
    periods = [*sorted(found.periods, reverse=True), np.nan, np.nan]
    seasons = {"step": found.step, "period": float(periods[0]), "second_period": float(periods[1])}
    return {
        **seasons,
        "threshold": found.threshold,
        "note": found.note,
        "habitual": found.habitual,
        "missing": int(found.gaps["missing"].sum()),
    }
