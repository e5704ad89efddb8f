"""Read the files of the market's sources: single files, folders and patterns."""

import datetime
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from risk.market.conventions import Conventions
from risk.market.dates import Days, as_days
from risk.market.factors import RiskFactor, factor
from risk.market.settings import MarketSource
from risk.market.sources.columns import EMPTY, INTENDED, NO_FACTORS, ColumnReader, LeftOut
from risk.market.sources.days import assign_trading_days
from risk.market.sources.snapshots import date_snapshot
from risk.market.sources.tickers import Ticker, with_year
from risk.problems import InputError, Problem, first_few
from risk.tables import TimeSeries, read_table
from risk.tables.numbers import Unit
from risk.tables.paths import files_named
from risk.tables.series import NO_DATES, SeriesFile
from risk.tables.series_names import Series

UNQUOTED = "without any quote"


class Origin(NamedTuple):
    """One column of quotes as it was read. `source` has its unit and kind of rate, which its ticker may decide."""

    source: MarketSource
    series: TimeSeries
    column: str
    quoted: RiskFactor
    ticker: Ticker
    divisor: float  # of the file's numbers: 100 for percent or cents
    numbers: np.ndarray  # as in the file, on the days of `series`


@dataclass
class MarketFile:
    """A file's columns, as they were read and left out. `entry` is the path that the config gives."""

    entry: str
    source: MarketSource
    opened: SeriesFile
    series: TimeSeries
    chosen: dict[str, list[Series]]
    origins: list[Origin] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)

    @property
    def days(self) -> Days:
        return as_days(self.series.frame.index)


@dataclass
class MarketFiles:
    """The files that were read, with their problems and notes."""

    files: list[MarketFile] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    is_whole: bool = True  # every file could be read

    def refuse(self, error: InputError) -> None:
        self.problems += error.problems
        self.is_whole = False

    def add(self, other: "MarketFiles") -> None:
        self.files += other.files
        self.problems += other.problems
        self.notes += other.notes
        self.is_whole &= other.is_whole


ReadOnce: TypeAlias = dict[tuple[str, int], Any]
_read_once: ContextVar[ReadOnce | None] = ContextVar("read_once", default=None)


@contextmanager
def reading_once(read: ReadOnce) -> Iterator[None]:
    """Inside the block, sources that do not depend on the as-of date are read once and cached in `read`."""
    token = _read_once.set(read)
    try:
        yield
    finally:
        _read_once.reset(token)


def dated_path(path: Path, as_of: datetime.date | None) -> str:
    if "{as_of}" in str(path) and as_of is None:
        raise InputError(Problem("the path holds {as_of}; give as_of in the config or with --as-of", str(path)))
    return str(path).replace("{as_of}", str(as_of))


def read_files(
    conventions: Conventions,
    as_of: datetime.date | None,
    folder: Path,
    frames: Sequence[pd.DataFrame],
    *,
    unit: Unit = None,
) -> MarketFiles:
    """Read `frames`, or else the settings' files. A table without any date holds the quotes of the last day.

    `unit` is that of the columns for which neither a ticker nor their source gives one.
    """
    market, opened, known = MarketFiles(), [], _read_once.get()
    known = {} if known is None or frames else known
    given = [MarketSource(file=Path(f"market frame {n + 1}")) for n in range(len(frames))]
    for number, source in enumerate(given or conventions.settings.market):
        found = known.get(("opened", number)) or _opened(source, as_of, folder, frames[number] if given else None)
        market.add(found.remarks)
        if found.files is not None:
            opened.append((number, source, found))
            if "{as_of}" not in str(source.file) and not any(map(_is_undated, found.files)):
                known["opened", number] = found
    _date_as_today(market, [file for *_, found in opened for file in found.files or ()], as_of)
    for number, source, found in opened:
        read = known.get(("read", number)) or _read(found, source, conventions, unit, is_frame=bool(given))
        if ("opened", number) in known and _read_once.get() is not None:
            known["read", number] = read
            read = deepcopy(read) if conventions.settings.overrides else read  # overrides change what was read
        market.add(read)
    return market


class _Opened(NamedTuple):
    entry: str
    files: list[SeriesFile] | None  # None if the source is refused
    remarks: MarketFiles


def _opened(source: MarketSource, as_of: datetime.date | None, folder: Path, frame: pd.DataFrame | None) -> _Opened:
    market = MarketFiles()
    try:
        entry = dated_path(source.file, as_of)
        tables: Sequence[tuple[str, Path | pd.DataFrame]] = (
            files_named(entry, folder, market.notes) if frame is None else [(entry, frame)]
        )
        files = list(_open(market, source, tables))
        market.notes += assign_trading_days(files, source, entry) if files else []
        return _Opened(entry, files, market)
    except InputError as error:
        market.refuse(error)
        return _Opened("", None, market)


def _read(
    opened: _Opened, source: MarketSource, conventions: Conventions, unit: Unit, *, is_frame: bool
) -> MarketFiles:
    market, reader = MarketFiles(), _SourceReader(opened.entry, source, conventions, unit, is_frame=is_frame)
    for file in opened.files or ():
        try:
            market.files.append(read := reader.read(file))
            if not (read.chosen or source.columns or source.skip or read.series.problems):
                raise InputError(_nothing_read(read.series.name, read.left_out))
        except InputError as error:
            market.refuse(error)
    market.problems += filter(None, reader.columns.unused.values())
    market.notes += _left_out_notes(opened.entry, market.files)
    return market


def _is_undated(file: SeriesFile) -> bool:
    return None in file.times and bool(np.isnat(file.times[None][0]))


def _open(
    market: MarketFiles, source: MarketSource, tables: Sequence[tuple[str, Path | pd.DataFrame]]
) -> Iterator[SeriesFile]:
    for name, table in tables:
        try:
            wanted = source.columns or ()
            file = SeriesFile(read_table(table, source, name=name, series=wanted), wanted, utc=False)
            if None in file.times and any(len(one.positions) > 1 for one in file.series[:1]):
                raise InputError([*file.table.problems, Problem(NO_DATES, name)])
            date_snapshot(file, source)
            yield file
        except InputError as error:
            market.refuse(error)


def _date_as_today(market: MarketFiles, files: list[SeriesFile], as_of: datetime.date | None) -> None:
    """Give files without any date the as-of date. Refused in a run for a past day, as they may be today's."""
    undated = [file for file in files if _is_undated(file)]
    if not undated:
        return
    days = as_days(np.concatenate([times for file in files for times in file.times.values()]))
    last = max(days[np.is_busday(days)], default=None)
    for file in undated:
        if (as_of is None and last is None) or (as_of and last is not None and last > np.datetime64(as_of)):
            remedy = "put its day in its name, like 2025-09-17, or add a column headed `date`"
            raise InputError(
                [*market.problems, Problem(f"has no dates, so its day is not known; {remedy}", file.table.name)]
            )
        file.times[None][:] = np.datetime64(as_of) if as_of else last
        market.notes.append(f"{file.table.name} has no date, in its name either, so it is taken as today's")


def _left_out_notes(entry: str, files: list[MarketFile]) -> list[str]:
    by_reason: dict[str, dict[str, None]] = {}
    read = {origin.column for file in files for origin in file.origins}
    for one in (one for file in files for one in file.left_out):
        if one.why not in INTENDED and not (one.why == UNQUOTED and one.column in read):
            by_reason.setdefault(one.why, {})[one.column] = None
    return [f"{entry}: {why}, so left out: {first_few(list(names), 12)}" for why, names in by_reason.items()]


class _SourceReader:
    """Reads the files of one source."""

    def __init__(
        self, entry: str, source: MarketSource, conventions: Conventions, unit: Unit, *, is_frame: bool
    ) -> None:
        defaults = {"unit": "decimal", "quotes": "zero"} if is_frame else {"unit": source.unit or unit}
        self.entry, self.source, self.conventions = entry, source.model_copy(update=defaults), conventions
        self.columns = ColumnReader(source, conventions)
        self.stated = {key for key in source.model_fields_set if getattr(source, key)}
        self._sources: dict[tuple[object, ...], MarketSource] = {}
        self._read: dict[Ticker, tuple[RiskFactor, MarketSource, float] | str] = {}

    def read(self, file: SeriesFile) -> MarketFile:
        columns, name = self.columns.read(file), file.table.name
        unit = self.source.unit
        units = {
            column: "percent" if ticker.vendor and "unit" not in self.stated else unit
            for column, ticker in columns.tickers.items()
        }
        series = file.read(columns.chosen, units, are_quotes=True)
        read = MarketFile(self.entry, self.source, file, series, columns.chosen, left_out=columns.left_out)
        numbers = series.frame.to_numpy().T
        for (column, ticker), own, is_empty in zip(
            columns.tickers.items(), numbers, np.isnan(numbers).all(axis=1), strict=True
        ):
            if is_empty:
                read.left_out.append(LeftOut(column, "", UNQUOTED if ticker.vendor else EMPTY))
                continue
            if "?" in ticker.factor:
                ticker = ticker._replace(factor=with_year(ticker.factor, series.frame.index[~np.isnan(own)][-1].year))
            try:
                terms = self._read.get(ticker) or self._read.setdefault(ticker, self._terms(ticker))
            except ValueError as error:
                if isinstance(error, InputError):
                    raise InputError([*series.problems, *error.problems]) from None
                series.problems.append(Problem(str(error), name, column=column))
                continue
            if isinstance(terms, str):
                read.left_out.append(LeftOut(column, "", terms))
            else:
                read.origins.append(Origin(terms[1], series, column, terms[0], ticker, terms[2], own))
        return read

    def _terms(self, ticker: Ticker) -> tuple[RiskFactor, MarketSource, float] | str:
        """A column's factor, its conventions and the divisor of its numbers; or why it is left out."""
        quoted, conventions = factor(ticker.factor), self.conventions
        codes = quoted.currencies or (
            [quoted.subject[:3], quoted.subject[3:]] if ticker.vendor and quoted.is_vol else []
        )
        if unknown := [code for code in codes if code not in conventions.currencies]:
            return conventions.unknown_currency(unknown[0])
        brought: dict[str, object] = {"unit": "percent"} if ticker.vendor else {}
        if ticker.quotes:
            day_count = conventions.currencies[quoted.subject].day_count
            brought |= {"quotes": ticker.quotes, "coupons_per_year": 1, "day_count": day_count}
        brought = {key: value for key, value in brought.items() if key not in self.stated}
        if (key := tuple(brought.items())) not in self._sources:
            self._sources[key] = self.source.model_copy(update=brought) if brought else self.source
        source = self._sources[key]
        if conventions.in_percent(quoted) and source.unit is None:
            message = "holds rates or vols; add `unit: percent` or `unit: decimal` to its entry under `market`"
            raise InputError(Problem(message, self.entry))
        return (
            quoted,
            source,
            100 if ticker.is_in_cents or (conventions.in_percent(quoted) and source.unit == "percent") else 1,
        )


def _nothing_read(name: str, left_out: list[LeftOut]) -> Problem:
    if not left_out:
        return Problem("has no column of numbers; check that the export finished", name)
    remedy = "name its columns like FX.EURUSD or by their tickers, or map them under `columns` in the config"
    names = list(dict.fromkeys(one.column for one in left_out))
    reasons = "".join(f" ({why})" for why in dict.fromkeys(one.why for one in left_out) if why != NO_FACTORS)
    return Problem(f"none of {first_few(names, 8)} is a risk factor{reasons}; {remedy}", name)
