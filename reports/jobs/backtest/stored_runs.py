"""The backtest of reported figures: the VaR of stored runs against actual or hypothetical P&L."""

import datetime
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from reports import store
from reports.result import Result
from risk.book import TOTAL, BookTree, book_spellings
from risk.market.history import History
from risk.problems import InputError, Problem
from risk.tables import ReadOptions, Table, read_table
from scenarios.var.settings import PARAMETRIC

PNL_COLUMNS = ("pnl", "actual", "actual_pnl")
HYPOTHETICAL_COLUMNS = ("hypothetical", "hypothetical_pnl")


@dataclass(frozen=True)
class ActualPnl:
    """The user's P&L, as frames of dates x books. `hypothetical` is empty unless the file gives it."""

    table: Table
    pnl: pd.DataFrame
    hypothetical: pd.DataFrame


def read_actual(source: Path | str | pd.DataFrame, books: list[str], options: ReadOptions | None) -> ActualPnl:
    """Rows of date, book and pnl, or a date and one column for each book. A book that is not given is summed."""
    expected = ["date", "book", *PNL_COLUMNS, *HYPOTHETICAL_COLUMNS, *books]
    total = {} if "Total" in books else {"Total": TOTAL}
    table = read_table(source, options, expect=expected, synonyms={"P&L": "pnl", **total})
    amounts = next((name for name in PNL_COLUMNS if name in table), None)
    wide = [] if amounts else [name for name in table.columns if name != "date"]
    if "date" not in table or not len(table) or not (amounts or {*wide} & {*books}):
        remedy = "give rows with the columns date, book and pnl (a loss is negative), or date and one for each book"
        raise InputError([*table.problems, Problem(f"holds no P&L that can be read; {remedy}", table.name)])
    dates, known = table.dates("date"), f"the stored runs have {', '.join(books[:12])}"
    names = table.text("book").map(book_spellings(table.codes("book")[1], books)) if "book" in table else TOTAL
    keys = pd.DataFrame({"date": dates, "book": names}).replace({"book": total})
    table.refuse(np.isnat(dates), "date", "is missing; give the day on which the P&L was made")
    table.refuse(~keys["book"].isin(books).to_numpy(), "book", lambda row: f"'{keys['book'][row]}' is no book; {known}")
    table.refuse(keys.duplicated().to_numpy(), "date", "is given twice for this book; keep one row")
    table.problems += [Problem(f"is no book; {known}", table.name, column=name) for name in wide if name not in books]
    columns = {name: table.numbers(name) for name in (*wide, *PNL_COLUMNS, *HYPOTHETICAL_COLUMNS) if name in table}
    table.raise_problems()

    def by_book(name: str | None) -> pd.DataFrame:
        return (
            keys.assign(pnl=columns[name]).pivot(index="date", columns="book", values="pnl") if name else pd.DataFrame()
        )

    given = by_book(amounts) if amounts else pd.DataFrame(columns, dates)
    hypothetical = by_book(next((name for name in HYPOTHETICAL_COLUMNS if name in table), None))
    return ActualPnl(table, _with_parents(given, books), _with_parents(hypothetical, books))


def _with_parents(pnl: pd.DataFrame, books: list[str]) -> pd.DataFrame:
    """Add each parent book whose children are all given, as their sum. A day that a child lacks stays missing."""
    found = dict(pnl.items())
    for parent in reversed(books):
        children = [book for book in books[1:] if (book.rpartition("/")[0] or TOTAL) == parent]
        if parent not in found and children and all(child in found for child in children):
            found[parent] = sum(found[child] for child in children)
    return pd.DataFrame(found, pnl.index)


class StoredRuns:
    """The one-day figures and the P&L that the days under `output` hold, up to `end`.

    A day that cannot be read is named in `warnings`, and is then like one whose run is missing.
    """

    def __init__(self, output: Path, end: datetime.date, currency: str) -> None:
        self.warnings: list[str] = []
        self.days = pd.DatetimeIndex([day for day in store.days(output) if day <= end])
        found = {
            day: store.load_or_skip(output / str(day.date()), ["var", "daily_pnl"], self.warnings) for day in self.days
        }
        self.runs: dict[pd.Timestamp, Result] = {day: run for day, run in found.items() if run is not None}
        if not self.runs:
            remedy = "store some with mrisk run --from DATE --to DATE, or backtest today's book without them"
            raise InputError(
                [*map(Problem, self.warnings), Problem(f"no runs are stored up to {end}; {remedy}", str(output))]
            )
        for run in self.runs.values():
            if run.manifest["currency"] != currency:
                message = f"is in {run.manifest['currency']}, and the config in {currency}; run that day again"
                raise InputError(Problem(message, str(run.folder)))
        self.var = self._joined("var").query("horizon == 1")
        if self.var.empty:
            raise InputError(
                Problem("no stored run has a one-day VaR; add 1 to var.horizon and run again", str(output))
            )
        self.books = BookTree([book for book in self.var["book"].unique() if book != TOTAL]).nodes

    def _joined(self, table: str) -> pd.DataFrame:
        frames = [run[table].assign(run=day) for day, run in self.runs.items() if table in run]
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()

    def calendar(self, history: History, actual: ActualPnl | None, end: datetime.date) -> pd.DataFrame:
        """Each date to test, with the run before it. A run is due on every scenario day."""
        due = self.days.union(pd.DatetimeIndex(history.scenario_days))
        dates = due.union(actual.pnl.index) if actual else due
        last = min(pd.Timestamp(end), max([*self.runs, *(actual.pnl.index if actual else ())]))
        dates = dates[(dates > min(self.runs)) & (dates <= last)]
        return pd.DataFrame({"date": dates, "run": due[due.searchsorted(dates) - 1]})

    def rows(self, calendar: pd.DataFrame, actual: ActualPnl | None, es_confidence: float) -> pd.DataFrame:
        """The table `backtest`. A method or book is tested from its first stored VaR to its last.

        What is missing in between is NaN. A book that had no trades in a run had a VaR of zero, and needs no P&L.
        """
        keys, var = ["method", "book", "confidence"], self.var[self.var["measure"] == "var"]
        var = var[var["book"].isin(actual.pnl.columns)] if actual else var
        spans = var.groupby(keys, sort=False)["run"].agg(["min", "max"]).reset_index()
        spans.loc[spans["max"] == max(self.runs), "max"] = calendar["run"].max()
        rows = spans.merge(calendar, how="cross").query("min <= run <= max")
        rows = rows.merge(var[[*keys, "run", "value"]].rename(columns={"value": "var"}), how="left")
        es = self.var[(self.var["measure"] == "es") & (self.var["confidence"] == es_confidence)]
        es = es[["method", "book", "run", "value", "threshold"]].rename(
            columns={"value": "es", "threshold": "es_threshold"}
        )
        rows, ours = rows.merge(es, how="left"), self._joined("daily_pnl")
        modelled = ["hypothetical", "risk_theoretical"]
        if len(ours):
            rows = rows.merge(
                ours.rename(columns={"run": "date", "since": "run"})[["book", "date", "run", *modelled]], how="left"
            )
        has_book = pd.MultiIndex.from_frame(rows[["book", "run"]]).isin(
            pd.MultiIndex.from_frame(self.var[["book", "run"]])
        )
        is_empty = rows["run"].isin(self.var["run"]).to_numpy() & ~has_book
        rows = rows.reindex(
            columns=["method", "book", "date", "var", "pnl", "confidence", "es", "es_threshold", *modelled]
        )
        rows.loc[rows["method"].isin(PARAMETRIC), "risk_theoretical"] = np.nan
        if actual and not actual.hypothetical.empty:
            rows["hypothetical"] = _looked_up(actual.hypothetical, rows)
        rows["pnl"] = _looked_up(actual.pnl, rows) if actual else rows["hypothetical"]
        rows.loc[is_empty, ["var", "es", "es_threshold"]] = 0.0
        return rows[~(is_empty & rows["pnl"].isna())].reset_index(drop=True)


def _looked_up(pnl: pd.DataFrame, rows: pd.DataFrame) -> np.ndarray:
    return pnl.stack().reindex(pd.MultiIndex.from_frame(rows[["date", "book"]])).to_numpy()
