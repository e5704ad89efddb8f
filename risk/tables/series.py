"""Read a table as time series, with one column for each series on the dates of them all."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from risk.problems import InputError, Problem
from risk.tables.cells import check_size
from risk.tables.headers import matching_columns
from risk.tables.location import cell_kind, header_keys
from risk.tables.names import name_key, suggestion
from risk.tables.numbers import Unit
from risk.tables.opening import Source, read_table
from risk.tables.options import ReadOptions
from risk.tables.series_names import DATES, Series, default_field, field_kind, find_series, headed
from risk.tables.table import Table

# Dates of an instrument, not of its quote.
_TERM_DATES = re.compile(r"exp(?!ort)|settle|valuedate|issue|.*(expir|matur|deliver|dlv|notice|tradeable|firsttrad)")
_GROUPS = ("book", "bookid", "desk", "portfolio", "account", "entity")  # names, even where they are numbers
_DECIMAL = r"[-+(]?\d*[.,]\d[\d.,]*\W*$"
_CLOCK = r"\d\d?:\d\d[\d:.]*( ?[A-Za-z]+)?$"
_CELLS_AT_ONCE = 50_000
NO_DATES = "has no column of dates; add one headed `date`"


@dataclass(frozen=True)
class TimeSeries:
    """`frame` has a float column for each series on ascending, unique dates. NaN is a missing value."""

    frame: pd.DataFrame
    rows: np.ndarray
    """The file row of each value, in the shape of `frame`; 0 where there is none."""
    name: str
    sha256: str
    problems: list[Problem]
    notes: list[str]
    """The rows and columns that were left out: show these to the user."""


class SeriesFile:
    """A table's `series`, found but not yet read, and the `times` in each of its columns of dates.

    A table without dates has None for its column of dates, and NaT for its times.
    """

    def __init__(self, table: Table, wanted: Collection[str], *, utc: bool, split: bool = False) -> None:
        if not len(table):
            raise InputError(Problem("has no rows of data; check that the export finished", table.name))
        self.table, kinds = table, column_kinds(table, wanted)
        self.date_of = date_columns(table, kinds)
        self.times = {c: table.times(c or "", periods=True, utc=utc) for c in dict.fromkeys(self.date_of.values())}
        first, *more = self.times.values()
        is_long = not more and (None in self.times or pd.Index(first).dropna().has_duplicates)
        kinds = {column: kind for column, kind in kinds.items() if column not in self.times}
        self.series = find_series(table, kinds, pd.factorize(first.view(np.int64))[0] if is_long else None, split)

    @cached_property
    def _names(self) -> list[list[str]]:
        return [[*s.cells, s.field, s.column, *(f"{cell}.{s.field}" for cell in s.cells)] for s in self.series]

    def all_fields(self, name: str) -> list[Series]:
        """The series that `name` names: by any of their cells, by their field, or by both joined with a dot."""
        return [self.series[index] for index in matching_columns(self._names, name)]

    def named(self, name: str, field: str | None = None) -> list[Series]:
        """The series that `name` names, in this `field` or the default one. With only one field, that one is taken."""
        sides = [s for s in self.series if field_kind(s.field) in ("bid", "ask")] if field_kind(name) == "mid" else []
        found = self.all_fields(name) or sides * (len(sides) == 2)
        return default_field(found, field) or found * (len({one.field for one in found}) == 1)

    def lacks(self, name: str, ours: str) -> Problem:
        """The problem to report when no series goes by `name`."""
        near = suggestion(name, (cell for one in self.series for cell in (*one.cells, one.field) if cell))
        if found := self.all_fields(name):
            near = f"it has no last, close or mid, so name a field, as in '{name}.{found[0].field}'"
        return Problem(f"there is no column {name!r} to read as {ours}; {near}", self.table.name)

    def read(
        self, chosen: Mapping[str, Sequence[Series]], units: Mapping[str, Unit], *, are_quotes: bool = False
    ) -> TimeSeries:
        """A column for each name. Its series must agree where they share a date, but a bid and an ask are averaged."""
        table, names = self.table, list(chosen)
        index, all_slots = np.unique(np.concatenate(list(self.times.values())), return_inverse=True)
        index = index[~np.isnat(index)]
        slots, dated = all_slots.reshape(len(self.times), -1), {date: row for row, date in enumerate(self.times)}
        parts, asks = [], list[int]()
        for place, (name, series) in enumerate(chosen.items()):
            is_mean = len(series) > 1 and {field_kind(one.field) for one in series} == {"bid", "ask"}
            spare = len(names) + len(asks) if is_mean else place  # where the asks wait to be averaged
            parts += [(spare if field_kind(one.field) == "ask" else place, name, one) for one in series]
            asks += [place] * is_mean
        check_size(table.name, len(index), len(names))
        values = np.full((len(names) + len(asks), len(index)), np.nan)
        rows, step = np.zeros(values.shape, np.int32), _CELLS_AT_ONCE // len(table) + 1
        for batch in (parts[start : start + step] for start in range(0, len(parts), step)):
            sizes = [len(one.positions) for *_, one in batch]
            cells = [(one.column, one.positions, units[name]) for _, name, one in batch]
            numbers = table.numbers_of(cells, are_quotes=are_quotes)
            part, at = np.repeat(np.arange(len(batch)), sizes), np.concatenate([one.positions for *_, one in batch])
            days = slots[np.repeat([dated[self.date_of[one.column]] for *_, one in batch], sizes), at]
            for cell in np.flatnonzero((days == len(index)) & ~np.isnan(numbers)):
                date = self.date_of[batch[part[cell]][2].column]
                table.take(at[[cell]]).refuse(np.ones(1, bool), date, "the date is missing; fill it in")
            given = np.flatnonzero((days < len(index)) & ~np.isnan(numbers))[::-1]  # reversed, so that the first stands
            places = (np.repeat([place for place, *_ in batch], sizes) * len(index) + days)[given]
            new = np.isnan(values.take(places))
            values.flat[places[new]], rows.flat[places[new]] = numbers[given[new]], table.rows[at[given[new]]]
            for clash in np.flatnonzero(values.take(places) != numbers[given])[::-1][:1000]:
                cell, place = given[clash], places[clash]
                _, name, one = batch[part[cell]]
                message = f"{name} is {numbers[cell]:.10g} here but {values.flat[place]:.10g} in row {rows.flat[place]}"
                table.take(at[[cell]]).refuse(np.ones(1, bool), one.column, f"{message}, for the same date; keep one")
        values[asks] = (values[asks] + values[len(names) :]) / 2
        frame = pd.DataFrame(values[: len(names)].T, pd.DatetimeIndex(index, name="date"), names, copy=False)
        return TimeSeries(frame, rows[: len(names)].T, table.name, table.sha256, table.problems, table.notes)


def read_series(
    source: Source,
    options: ReadOptions | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    unit: Unit = None,
    daily: bool = False,
    split: bool = False,
    name: str | None = None,
) -> TimeSeries:
    """Read every series, or those that `columns` maps from the file's names to ours.

    `unit` is as in Table.numbers. With `daily`, times of day are dropped. With `split`, a table with a row for each
    date and book, say, gives a series for each book and column of numbers. Raises InputError if there are no dates.
    """
    columns = columns or {}
    return series_in(read_table(source, options, name=name, series=columns), columns, unit, daily=daily, split=split)


def series_in(
    table: Table, columns: Mapping[str, str], unit: Unit = None, *, daily: bool = False, split: bool = False
) -> TimeSeries:
    """`read_series`, for a table that is already open."""
    file = SeriesFile(table, columns, utc=not daily, split=split)
    if None in file.times:
        raise InputError([*file.table.problems, Problem(NO_DATES, file.table.name)])
    if daily:
        file.times = {date: times.astype("M8[D]").astype("M8[s]") for date, times in file.times.items()}
    chosen: dict[str, list[Series]] = {}
    if columns and not (split and any(len(one.positions) < len(file.table) for one in file.series)):
        for theirs, ours in columns.items():
            if found := file.named(theirs):
                chosen.setdefault(ours, []).extend(found)
            else:
                file.table.problems.append(file.lacks(theirs, ours))
    else:
        chosen = _by_name(file, columns)
    return file.read(chosen, dict.fromkeys(chosen, unit))


def _by_name(file: SeriesFile, wanted: Collection[str]) -> dict[str, list[Series]]:
    """Each ticker's default field, or else each of its fields. `wanted` narrows them to some columns and tickers."""
    named = {name: file.all_fields(name) for name in wanted}
    if unknown := [name for name in named if not named[name]]:
        raise InputError(file.lacks(name, "a series") for name in unknown)
    subjects = [name for name in named if not matching_columns(list(file.table.headers.values()), name)]
    columns = {one.column for name in named if name not in subjects for one in named[name]}
    picked = {id(one) for name in subjects for one in named[name]}
    series = [one for one in file.series if one.column in columns or not columns]
    alike, chosen = defaultdict(list), defaultdict(list)
    for one in series:
        alike[one.name].append(one)
    best = {name: {x.field for x in default_field(own) if field_kind(x.field)} for name, own in alike.items()}
    for one in (one for one in series if id(one) in picked or not picked):
        if len({x.field for x in alike[one.name]}) > 1 and (columns or not best[one.name]):
            chosen[f"{one.name}.{one.field}"].append(one)
        elif one.field in (best[one.name] or {one.field}):
            chosen[one.name].append(one)
    return chosen


def column_kinds(table: Table, wanted: Collection[str]) -> dict[str, str]:
    """Whether each column holds numbers, dates or text.

    One that is `wanted` or has any decimals counts as numbers, so that a stray text in it is refused.
    """
    ends, asked = table.ends(), set(map(name_key, wanted))
    kinds = {c: "number" if set(map(cell_kind, ends[c])) == {"number"} else table.kind(c) for c in ends}
    for column in [column for column in kinds if kinds[column] == "text"]:
        if asked & header_keys(table.headers[column]) or table.text(column).str.match(_DECIMAL).any():
            kinds[column] = "number"
    return kinds | {column: "text" for column in kinds if name_key(column) in _GROUPS}


def date_columns(table: Table, kinds: Mapping[str, str]) -> dict[str, str | None]:
    """For each column, the column that holds its dates. Series set side by side each have their own."""
    clocks = [c for c in table.columns if kinds[c] == "text" and table.text(c).str.match(_CLOCK).any()]
    by_header = headed(table, DATES, [column for column in table.columns if column not in clocks])
    has_labels = "text" in kinds.values()
    dated = [c for c in table.columns if kinds[c] == "date" and not (has_labels and _TERM_DATES.match(name_key(c)))]
    date = first = by_header if by_header in dated else next(iter(dated), by_header)
    word = [key for key in DATES if first and headed(table, [key], [first])][:1]  # it also marks serial or blank dates
    date_of, is_labelled = {}, False
    for before, column in pairwise([first or "", *table.columns]):
        is_dates = column in dated and not is_labelled and not _TERM_DATES.match(name_key(column))
        may_be_dates = kinds[column] == "blank" or kinds[first or column] == "number"
        if before != date and (is_dates or (may_be_dates and headed(table, word, [column]))):
            date = column
        date_of[column], is_labelled = date, is_labelled or (kinds[column] == "text" and column != first)
    return date_of
