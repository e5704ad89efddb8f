"""Clusters of the series in any table."""

from pathlib import Path
from typing import get_args

import pandas as pd

from reports.arguments import DateLike, as_date
from reports.jobs.clusters.wording import summary_notes, weak_proxies
from reports.result import Result
from reports.table_jobs import table_manifest
from reports.wording import counted
from risk import progress
from risk.problems import InputError, Problem, first_few
from risk.tables import ReadOptions, Table, read_table
from risk.tables.series import series_in
from scenarios.clusters import series
from scenarios.clusters.correlations import LEAST_MOVES
from scenarios.clusters.members import cluster_tables, refuse_too_many
from scenarios.clusters.move_kinds import MoveKind, kinds_of_move

KINDS_IN_WORDS = {"log": "log changes", "absolute": "differences", "given": "the values as given"}


def table_clusters(
    source: str | Path | pd.DataFrame,
    count: int | None,
    window: int | None,
    kind: str | None,
    base: str | None,
    options: ReadOptions | None,
    as_of: DateLike | None,
) -> Result:
    """Read a table of dated series, turn its levels into moves, and cluster them."""
    if kind is not None and kind not in get_args(MoveKind):
        raise InputError(f"--moves {kind} is not known; use one of {', '.join(get_args(MoveKind))}")
    table = read_table(source, options, series=())
    read = series_in(table, {}, split=True)
    if read.problems:
        raise InputError(read.problems)
    dated = read.frame.loc[: str(as_date(as_of, "--as-of"))] if as_of else read.frame
    warnings = list(read.notes)
    if kind in (None, "log") and len(zeroed := series.zeros_for_blanks(dated)):
        dated = dated.mask((dated == 0) & dated.columns.isin(zeroed))
        warnings.append(
            f"Zeros count as no quote in {first_few(zeroed.tolist())}; if they are values, give --moves absolute"
        )
    levels = series.common_days(dated)
    if sparse := len(dated.dropna(how="all")) - len(levels):
        warnings.append(f"Dates on which most series have no value, which the moves step over: {sparse:,}")
    if kind != "given" and (repeated := series.repeated_days(levels)).any() and (~repeated).sum() > LEAST_MOVES:
        levels = levels[~repeated]
        warnings.append(f"Dates on which no series moves, which are stepped over: {repeated.sum():,}")
    if len(levels) < LEAST_MOVES:
        remedy = "add history" + ", or give a later --as-of" * bool(as_of)
        raise InputError(
            Problem(f"has {counted(len(levels), 'date')}, too few for {LEAST_MOVES} moves; {remedy}", read.name)
        )
    levels = levels.iloc[-window - 1 :] if window else levels
    refuse_too_many(levels.shape[1], len(levels) - 1)
    if base is None and kind in (None, "log"):
        base = series.evident_base(levels)
        if base is None and series.are_currencies(levels.columns):
            warnings.append("If these are rates against one currency, name it with --base to find its satellites")
    base = None if base is None or base.lower() == "none" else base.upper()
    headers = {name: ["exchange rate"] for name in levels} if base else _headers(table, levels.columns)
    kinds = pd.Series(kind, levels.columns) if kind else kinds_of_move(levels, headers)
    moves = series.moves_of(levels, kinds).iloc[-(window or len(levels)) :]
    if base:
        _refuse_bad_base(base, moves, kinds)
    with progress.task("Clustering"):
        if base:
            restated = series.against_basket(moves, base)
            tables = cluster_tables(restated, count, either_sign=False, leaders=[base, "USD", "EUR"])
        else:
            tables = cluster_tables(moves, count)
        tables["proxies"] = series.late_series_proxies(levels, moves, kinds)
    quoted = levels.loc[:, levels.notna().any()]
    ends = {"first": quoted.notna().idxmax(), "last": quoted[::-1].notna().idxmax(), "move": kinds}
    tables["members"] = tables["members"].join(pd.DataFrame(ends), on="series")
    basis = _basis(kinds[quoted.columns], base)
    settings = {"count": count, "window": window, "moves": kind, "base": base, "as_of": as_of and str(as_of)}
    manifest = table_manifest(
        "clusters",
        read,
        options,
        settings,
        warnings=warnings + summary_notes(tables, len(moves), window) + weak_proxies(tables["proxies"]),
        period=[str(day).removesuffix(" 00:00:00") for day in moves.index[[0, -1]]],
        moves=len(moves),
        basis=basis,
    )
    return Result(tables, manifest)


def _headers(table: Table, names: pd.Index) -> dict[str, list[str]]:
    """Each series' header cells. In a long table they are those of its one column of numbers, such as `yield`."""
    if any(name in table for name in names):
        return table.headers
    numbers = [column for column in table.columns if table.kind(column) == "number"]
    return dict.fromkeys(names, table.headers[numbers[0]]) if len(numbers) == 1 else {}


def _refuse_bad_base(base: str, moves: pd.DataFrame, kinds: pd.Series) -> None:
    if base in moves and moves[base].abs().max() > 0:
        raise InputError(
            f"--base {base} is one of the series and moves; name the currency that they are quoted against"
        )
    if len(others := kinds.index[(kinds != "log") & moves.notna().any()]):
        raise InputError(
            f"--base needs positive prices and log moves, which {first_few(others.tolist())} lack; leave it out"
        )


def _basis(kinds: pd.Series, base: str | None) -> str:
    if base:
        return f"Rates against {base}, restated as log changes against a basket of them all, with {base} added"
    usual, *others = kinds.value_counts().index
    exceptions = (f"; {KINDS_IN_WORDS[kind]} for {first_few(kinds.index[kinds == kind].tolist())}" for kind in others)
    return f"Moves are {KINDS_IN_WORDS[usual]}{''.join(exceptions)}"
