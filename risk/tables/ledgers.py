"""A ledger, which has a row for each payment or entry, as time series of its totals."""

import re
from collections.abc import Collection
from typing import Literal

import numpy as np
import pandas as pd

from risk.codes import combined
from risk.problems import InputError, Problem, first_few
from risk.tables.cells import check_size
from risk.tables.names import name_key, quoted, suggestion
from risk.tables.series import NO_DATES, TimeSeries, column_kinds, date_columns
from risk.tables.series_names import field_kind, telling_apart
from risk.tables.table import Table

Period = Literal["day", "week", "month"]
PERIODS: dict[str, str] = {"day": "D", "week": "W", "month": "M"}

MANY_REPEATS = 0.2  # of the rows; fewer are taken for faults in a series
SHORT_SERIES = 8
ROUNDING = 1e-14  # of the amounts that a total adds up
_AMOUNT = re.compile(r".*(amount|amt|betrag|montant|importe|importo|bedrag|debit|credit|spend).*")
_LABEL = re.compile(r".*(id|no|nr|num|number|nummer|code|ref|reference)|year|month|period|line|vendor|supplier|invoice")
_LEVEL = re.compile(r".*(balance|saldo|solde|price|rate)|fx.*")  # numbers that make no sense added up
_CURRENCY = re.compile(r".*(currency|ccy|währung|waehrung|devise)(code)?|curr?")


class Ledger:
    """A table that may be a ledger. `wanted` names its columns of amounts, if the user did."""

    def __init__(self, table: Table, wanted: Collection[str]) -> None:
        self.table, self.wanted = table, wanted
        self.kinds = column_kinds(table, wanted) if len(table) else {}
        self.date = next(filter(None, date_columns(table, self.kinds).values()), None) if self.kinds else None
        numbers = [column for column, kind in self.kinds.items() if kind == "number" and column != self.date]
        named = [column for column in numbers if name_key(column) in map(name_key, wanted)]
        self.summable = [column for column in named or numbers if _can_be_summed(column)]
        self.amounts = [column for column in self.summable if _AMOUNT.fullmatch(name_key(column))]

    def is_likely(self) -> bool:
        """Whether the table looks like a ledger: its dates repeat, and not just once for each book or other series."""
        if self.date is None or not self.summable:
            return False
        table, times = self.table, self.table.times(self.date, periods=True)
        dated = ~np.isnat(times)
        dates = pd.factorize(times.view(np.int64))[0]
        if not pd.Index(times[dated].astype("M8[D]") if self.amounts else times[dated]).has_duplicates:
            return False
        codes = [table.codes(column)[0] for column in self._telling_apart()]
        series = combined(codes or [np.zeros(len(table), int)])
        rows = pd.DataFrame({"series": series, "time": times, "value": table.codes(self.summable[0])[0]})[dated]
        rows = rows.drop_duplicates().sort_values("time")  # a file that was pasted twice is no ledger
        gaps = rows.groupby("series")["time"].diff().dt.total_seconds()
        regular = (gaps / gaps.groupby(rows["series"]).transform("median")).between(0.85, 1.15).sum()
        per_date = len(rows) / (dates.max() + 1)
        if (gaps == 0).mean() >= MANY_REPEATS:
            return True
        has_no_series = per_date >= 1.5 and len(rows) < SHORT_SERIES * (series.max() + 1)
        return bool(regular < (len(rows) - per_date) / 2 and (self.amounts or has_no_series))

    def _telling_apart(self) -> list[str]:
        """The columns of text that tell apart the rows of one date."""
        dates = pd.factorize(self.table.times(self.date or "", periods=True).view(np.int64))[0]
        return telling_apart(self.table, [column for column, kind in self.kinds.items() if kind == "text"], [], dates)

    def _series_names(self) -> list[str]:
        """The columns that name the series of a table with a row for each date and book; none for any other table."""
        dates = len(np.unique(self.table.times(self.date or "", periods=True)))
        return self._telling_apart() if len(self.table) >= 1.5 * dates and not self.is_likely() else []

    def totals(self, period: Period, by: str | None) -> TimeSeries:
        """Each column of amounts, added up by period, and apart for each currency and each text in the column `by`.

        Without `by`, a table of regular series, such as each book's P&L, keeps them apart.
        """
        table = self.table
        if self.date is None:
            raise InputError([*table.problems, Problem(NO_DATES, table.name)])
        columns = [self._named(name, "--value") for name in self.wanted] or self.amounts or self.summable
        if not columns:
            raise InputError(Problem("has no column of amounts to total; name one with --value", table.name))
        groups = [self._named(by, "--by")] if by else self._series_names()
        groups += [c for c in table.columns if _CURRENCY.fullmatch(name_key(c)) and table.text(c).nunique() > 1]
        groups = list(dict.fromkeys(groups))
        days = pd.DatetimeIndex(table.dates(self.date, periods=True))
        amounts = pd.DataFrame({column: table.numbers(column) for column in columns})
        has_amount = amounts.notna().any(axis=1).to_numpy()
        table.refuse(days.isna() & has_amount, self.date, "the date is missing; fill it in")
        table.raise_problems()

        starts = days.to_period(PERIODS[period]).start_time.rename("date")
        labels = [table.text(column).replace("", "(blank)").to_numpy() for column in groups]
        sums, gross = (part.groupby([starts, *labels]).sum(min_count=1) for part in (amounts, amounts.abs()))
        sums = sums.mask(sums.abs() < ROUNDING * gross, 0.0)  # or a balanced journal's rounding errors would be judged
        if groups:
            check_size(table.name, starts.nunique(), len(columns) * sums.index.droplevel(0).nunique())
            sums = sums.unstack(list(range(1, len(groups) + 1)))
            sums.columns = [".".join([*own, *[column] * (len(columns) > 1)]) for column, *own in sums.columns]
        apart = f", apart for each {' and '.join(groups)}" * bool(groups)
        notes = [
            f"{table.name}: totalled {first_few(columns)} of {len(table):,} rows by {period} of {self.date}{apart}"
        ]
        if blank := np.count_nonzero(~has_amount):
            notes.append(f"{table.name}: rows with no amount, which add nothing: {blank:,}")
        if len(self.incomplete(period)):
            span = f"{days.min():%Y-%m-%d} to {days.max():%Y-%m-%d}"
            notes[0] += f". Its dates run from {span}, and an incomplete {period} is not flagged for being small"
        return TimeSeries(sums, np.zeros(sums.shape, np.int32), table.name, table.sha256, [], table.notes + notes)

    def incomplete(self, period: Period) -> pd.DatetimeIndex:
        """The start of the first and of the last period, if the dates leave out more of it than they usually skip."""
        days = pd.DatetimeIndex(self.table.dates(self.date or "", periods=True)).dropna().unique().sort_values()
        ends = days[[0, -1]].to_period(PERIODS[period])
        left_out = [days[0] - ends[0].start_time, ends[1].end_time.normalize() - days[-1]]
        usual = pd.Series(days[1:] - days[:-1]).quantile(0.9, "lower")
        return ends.start_time[[span >= usual for span in left_out]]

    def _named(self, name: str, option: str) -> str:
        for column in self.table.columns:
            if name_key(column) == name_key(name):
                return column
        near = suggestion(name, self.table.columns)
        raise InputError(
            Problem(f"is read as a ledger, and has no column {quoted(name)} for {option}; {near}", self.table.name)
        )


def _can_be_summed(column: str) -> bool:
    key = name_key(column)
    if _AMOUNT.fullmatch(key) or key.endswith("paid"):
        return not key.endswith(("id", "no", "number")) or key.endswith("paid")
    return field_kind(column) in ("", "value", "volume") and not (_LABEL.fullmatch(key) or _LEVEL.fullmatch(key))
