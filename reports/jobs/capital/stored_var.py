"""The older Basel charge from VaR and stressed VaR, taken from the stored runs, with a note on whatever they lack."""

from typing import NamedTuple

import pandas as pd

from reports import store
from reports.day import Day, folder_for
from reports.jobs.backtest.stored_runs import StoredRuns
from risk.problems import InputError
from scenarios.backtest.exceptions import is_exception
from scenarios.backtest.statistics import BASEL_CONFIDENCE, BASEL_DAYS, multiplier_for
from scenarios.capital.var_charge import AVERAGE_DAYS, FEWEST_STRESSED_DAYS, HORIZON, STRESSED, ten_day_var, var_charge

NO_CHARGE = "the older charge from VaR"


class VarCharge(NamedTuple):
    """The table `var_charge`, what it rests on in words, warnings, and why there is no charge if there is none."""

    table: pd.DataFrame
    basis: dict[str, str]
    warnings: list[str]
    not_run: list[str]


def charge_from_stored_runs(day: Day) -> VarCharge:
    books, nothing = day.book.tree.nodes, pd.DataFrame()
    method = next((name for name in day.config.var.methods if name != STRESSED), "historical")
    try:
        runs = StoredRuns(day.output, day.as_of, day.config.currency)
    except InputError as error:
        has_runs = any(stored <= day.as_of for stored in store.days(day.output))
        why = str(error.problems[-1]) if has_runs else _too_few(0, method)
        return VarCharge(var_charge(nothing, nothing, pd.Series(dtype=float), books), {}, [], [f"{NO_CHARGE}: {why}"])
    recent = sorted(runs.runs)[-AVERAGE_DAYS:]
    stored = pd.concat([runs.runs[run]["var"].assign(run=run) for run in recent])
    var, stressed = ten_day_var(stored, method), ten_day_var(stored, STRESSED)
    multipliers, backtest, notes = _multipliers(day, runs, method)
    horizons = stored[stored["method"].isin([method, STRESSED])].groupby("run")["horizon"]
    is_scaled = not horizons.agg(lambda days: HORIZON in days.to_numpy()).all()
    basis = {
        "Runs": f"{len(recent)}, from {recent[0]:%Y-%m-%d} to {recent[-1]:%Y-%m-%d}",
        "VaR": f"{method} at 99%, " + ("scaled to ten days by root time" if is_scaled else "over ten days"),
        "Multiplier": backtest,
    }
    table = var_charge(var, stressed, multipliers, books)
    if len(var) < AVERAGE_DAYS:
        return VarCharge(table, basis, runs.warnings, [f"{NO_CHARGE}: {_too_few(len(var), method)}"])
    if len(stressed) < FEWEST_STRESSED_DAYS:
        needed = f"{len(stressed)} of the last {AVERAGE_DAYS} runs have a stressed VaR, and it is due weekly"
        remedy = f"add {STRESSED} to var.methods and run those days again"
        return VarCharge(table, basis, runs.warnings, [f"{NO_CHARGE}: {needed}; {remedy}"])
    return VarCharge(table, basis, [*runs.warnings, *notes, *_gaps(day, runs, recent)], [])


def _too_few(days: int, method: str) -> str:
    return (
        f"too few stored days, as it averages {AVERAGE_DAYS} and {days} have {method} VaR at 99%; store them "
        f"with `mrisk run --from DATE --to DATE`, with {STRESSED} among var.methods"
    )


def _gaps(day: Day, runs: StoredRuns, recent: list[pd.Timestamp]) -> list[str]:
    due = pd.DatetimeIndex(day.history.scenario_days)
    days = {
        "leaves out the days without a stored run": due[due >= recent[0]].difference(recent),
        "includes incomplete runs": [run for run in recent if not runs.runs[run].manifest["complete"]],
    }
    return [
        f"The charge from VaR {words}: {len(dates):,}, the last on {dates[-1]:%Y-%m-%d}"
        for words, dates in days.items()
        if len(dates)
    ]


def _multipliers(day: Day, runs: StoredRuns, method: str) -> tuple[pd.Series, str, list[str]]:
    """Each book's multiplier, its source in words, and warnings.

    The day's `mrisk backtest` comes first, as it may have had actual P&L. Otherwise the stored runs are tested here.
    """
    notes: list[str] = []
    folder, books = folder_for(day.setup, "backtest", day.as_of, None), day.book.tree.nodes
    backtest = store.load_or_skip(folder, ["backtest_tests"], notes) if store.command_in(folder) == "backtest" else None
    calendar = runs.calendar(day.history, None, day.as_of).tail(BASEL_DAYS)
    rows = runs.rows(calendar, None, day.config.var.es_confidence[0])
    rows = rows[(rows["method"] == method) & (rows["confidence"] == BASEL_CONFIDENCE)]
    exceptions = pd.Series(is_exception(rows["pnl"], rows["var"])).groupby(rows["book"].to_numpy()).sum()
    multipliers = exceptions.reindex(books, fill_value=0).map(multiplier_for)
    days = rows["date"].nunique()
    if backtest is not None and backtest.manifest["period"][1] == str(day.as_of):
        tests = backtest["backtest_tests"].dropna(subset="multiplier")
        if len(tests := tests[tests["method"] == method]):
            source = f"mrisk backtest, of {backtest.manifest['basis']}"
            source += "; for other books, the stored runs" * (not {*books} <= {*tests["book"]})
            return tests.set_index("book")["multiplier"].combine_first(multipliers), source, notes
    if unknown := rows.loc[rows[["pnl", "var"]].isna().any(axis=1), "date"].nunique():
        notes.append(f"The multiplier counts as exceptions {unknown:,} days that lack a stored VaR or P&L")
    if days < BASEL_DAYS:
        notes.append(
            f"The charge from VaR may be too low: its multiplier rests on {days} of the backtest's {BASEL_DAYS} days; "
            "store more, or run `mrisk backtest` first"
        )
    return multipliers, f"exceptions of the stored runs against their hypothetical P&L, in {days} days", notes
