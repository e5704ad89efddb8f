"""The market's files as one table of daily quotes, with where each quote came from."""

import datetime
import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from risk.market.conventions import Conventions
from risk.market.dates import Calendars, Days, as_days, holidays
from risk.market.delta_vols import is_delta_vol, spreads
from risk.market.factors import face_each_other, factor, matches
from risk.market.kinds import KINDS, Kind
from risk.market.settings import MarketSettings, MarketSource
from risk.market.sources import overrides
from risk.market.sources.files import MarketFile, Origin, dated_path, read_files
from risk.market.sources.listing import FileListing, listing
from risk.market.sources.merging import MergedQuotes, check_curve_quotes, infer_point_sizes
from risk.problems import InputError, Problem
from risk.tables import read_table


@dataclass
class Quotes:
    """`table` has a column per factor, up to and including the as-of date. Rates and vols are decimals."""

    conventions: Conventions
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    origins: dict[str, list[Origin]] = field(default_factory=dict)
    hashes: dict[str, str] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    fixed: dict[str, str] = field(default_factory=dict)  # factor: where its level is from
    proxies: dict[str, str] = field(default_factory=dict)  # factor: the one whose moves it borrows
    borrowed_levels: set[str] = field(default_factory=set)
    carried: dict[str, str] = field(default_factory=dict)  # factor: the date of the quote that stands in as today's
    overrides: list[dict[str, str]] = field(default_factory=list)  # factor, date, was, value and reason
    files: list[FileListing] = field(default_factory=list)
    is_past: bool = False  # the table was cut at an earlier day, whose missing quotes can no longer be asked for
    last_day: np.datetime64 | None = None  # of the files, which may go on after the as-of date
    read_until: "Callable[[datetime.date], Quotes] | None" = None  # reads the same files up to another day

    @property
    def as_of(self) -> np.datetime64:
        return self.table.index.to_numpy()[-1].astype("datetime64[D]")

    def digest(self, names: Iterable[str], first: str, last: str) -> str:
        """The SHA-256 of these factors' quotes over these days, by which a later run can tell that one was revised."""
        part = self.table.loc[first:last].reindex(columns=sorted(names)).dropna(how="all")
        days = part.index.to_numpy().astype("datetime64[D]")
        return hashlib.sha256(days.tobytes() + np.nan_to_num(part.to_numpy(float), nan=np.inf).tobytes()).hexdigest()

    def source(self, name: str) -> MarketSource:
        return self.origins[name][0].source if name in self.origins else MarketSource(file=Path())

    def problem(self, name: str, message: str, day: np.datetime64 | None = None) -> Problem:
        """A problem placed at the factor's file and, given a day, at that day's row."""
        origins = self.origins.get(name, [])
        for _, series, column, *_ in origins if day is not None else ():
            if day in series.frame.index:
                row = series.rows[series.frame.index.get_loc(day), series.frame.columns.get_loc(column)]
                if row:
                    return Problem(message, series.name, int(row), column)
        return Problem(message, origins[0].series.name, column=origins[0].column) if origins else Problem(message)

    def refuse(self, name: str, message: str, day: np.datetime64 | None = None) -> None:
        self.problems.append(self.problem(name, message, day))

    def is_accepted(self, name: str, day: np.datetime64 | None = None) -> bool:
        accepted = (one for one in self.conventions.settings.accept if one.factor and matches(name, one.factor))
        return any(one.date is None or np.datetime64(one.date) == day for one in accepted)


def read_quotes(
    conventions: Conventions,
    as_of: datetime.date | None = None,
    folder: Path = Path(),
    frames: Sequence[pd.DataFrame] = (),
) -> Quotes:
    """Read `frames` (in decimals) or else the settings' files. Raises InputError only if nothing can be read."""
    market = read_files(conventions, as_of, folder, frames)
    quotes = Quotes(
        conventions, problems=market.problems, warnings=market.notes, files=list(map(listing, market.files))
    )
    replacements = _overridden(quotes, market.files, as_of, folder) if market.is_whole and market.files else []
    for file in market.files:
        if not (as_of and len(file.days) and file.days[0] > np.datetime64(as_of)):  # a later snapshot is no input
            quotes.hashes[file.series.name] = file.series.sha256
            quotes.problems += file.series.problems
            quotes.warnings += file.series.notes
    if (currency := conventions.settings.currency) not in conventions.currencies:
        raise InputError([*quotes.problems, Problem(f"currency: {conventions.unknown_currency(currency)}")])
    origins = [origin for file in market.files for origin in file.origins]
    if not market.is_whole or not origins:
        remedy = "; ".join(quotes.warnings[:3]) or ("check its files" if market.files else "name a file under `market`")
        raise InputError(quotes.problems or f"there is no market data; {remedy}")
    merged = MergedQuotes(quotes, _trading_days(quotes, market.files, replacements, as_of))
    days = np.concatenate([file.days for file in market.files])
    quotes.last_day = days[np.is_busday(days)].max(initial=merged.days[-1])
    quotes.read_until = partial(_read_anew, conventions.settings, folder.absolute(), frames)
    infer_point_sizes(conventions, origins)
    merged.add_all([*origins, *replacements])
    if any(map(is_delta_vol, merged.columns)):
        for quoted, levels, call in list(spreads(quotes, dict(merged.frame().items()))):
            merged.add(
                quoted, np.searchsorted(merged.days, as_days(levels.index)), levels.to_numpy(), quotes.origins[call][0]
            )
        merged.columns = {name: levels for name, levels in merged.columns.items() if not is_delta_vol(name)}
    if not merged.columns:
        raise InputError(quotes.problems or "the market has no quotes left; check the overrides")
    check_curve_quotes(quotes, list(merged.columns))
    quotes.table = merged.frame()
    if calendar := conventions.settings.history.calendar:  # a business day without any row is a hole, too
        index, days = quotes.table.index, np.arange(as_days(quotes.table.index[0]), quotes.as_of)
        business_days = pd.DatetimeIndex(days[np.is_busday(days, holidays=holidays(calendar))], name=index.name)
        quotes.table = quotes.table.reindex(index.union(business_days.as_unit(index.unit)))
    _apply_fixed_and_proxies(quotes)
    if by_delta := list(filter(is_delta_vol, quotes.table)):  # from the config's `fixed`
        made = {
            str(one.quoted): one.levels for one in spreads(quotes, {name: quotes.table[name] for name in quotes.table})
        }
        quotes.table = quotes.table.drop(columns=by_delta).assign(**made)
        quotes.fixed |= dict.fromkeys(made, "what the config's call and put vols give")
    for pair in conventions.settings.pairs:
        if not conventions.is_pair(pair):
            quotes.problems.append(Problem(f"pairs: {pair} is no pair of known currencies; check its spelling"))
    for pattern in conventions.settings.shocks:
        if not any(matches(name, pattern) for name in quotes.table):
            quotes.warnings.append(f"shocks: {pattern} matches no factor of the market, so it changes nothing")
    return quotes


def _read_anew(settings: MarketSettings, folder: Path, frames: Sequence[pd.DataFrame], as_of: datetime.date) -> Quotes:
    return read_quotes(Conventions(settings), as_of, folder, frames)


def _overridden(quotes: Quotes, files: list[MarketFile], as_of: datetime.date | None, folder: Path) -> list[Origin]:
    """Apply the file of overrides, if there is one, and return the quotes that it gives."""
    if (source := quotes.conventions.settings.overrides) is None:
        return []
    try:
        name = dated_path(source.file, as_of)
        table = read_table(folder / name, source, expect=overrides.COLUMNS, name=name)
    except InputError as error:
        quotes.problems += error.problems
        return []
    replacements, quotes.overrides = overrides.apply_overrides(table, files, as_of)
    quotes.hashes[name] = table.sha256
    quotes.problems += table.problems
    quotes.warnings += table.notes
    if count := len(quotes.overrides):
        last = max(quotes.overrides, key=lambda one: one["date"])
        latest = f"{last['factor']} on {last['date']} ({last['reason']})"
        quotes.warnings.append(f"{name} overrides {count:,} quote{'s' * (count > 1)}, the latest {latest}")
    return replacements


def _trading_days(
    quotes: Quotes, files: list[MarketFile], replacements: list[Origin], as_of: datetime.date | None
) -> Days:
    """The weekdays with some quote, up to the as-of date. A weekend row is a stub or repeats Friday, and no close."""
    quoted = [file.days[~np.isnan([one.numbers for one in file.origins]).all(axis=0)] for file in files if file.origins]
    days = np.unique(np.concatenate([*quoted, *(as_days(one.series.frame.index) for one in replacements)]))
    is_weekday = np.is_busday(days)
    if not len(days):
        raise InputError([*quotes.problems, Problem("the market has no quotes left; check the overrides")])
    today = np.datetime64(as_of or (days[is_weekday] if is_weekday.any() else days)[-1], "D")
    dropped = as_days([one["date"] for one in quotes.overrides])
    if as_of is None and len(later := dropped[(dropped > today) & np.is_busday(dropped)]):
        remedy = f"give that day a quote, or set as_of to {today} to run the day before"
        raise InputError([*quotes.problems, Problem(f"overrides: no quote of {later.max()} is left; {remedy}")])
    if today not in days:
        remedy = f"the last day before it is {days[days < today][-1]}" if (days < today).any() else "it starts later"
        message = f"the market data has no quote on {today}; {remedy}. Add that day's quotes or change as_of"
        raise InputError([*quotes.problems, Problem(message, ", ".join(dict.fromkeys(file.entry for file in files)))])
    if weekend := (~is_weekday & (days != today) & ((days < today) | (as_of is None))).sum():
        quotes.warnings.append(f"{weekend:,} weekend days are left out, as their quotes are no day's close")
    return days[(is_weekday & (days < today)) | (days == today)]


def _apply_fixed_and_proxies(quotes: Quotes) -> None:
    """Apply the config's `fixed`, `proxies` and `stale_days`, and record each use."""
    settings, table = quotes.conventions.settings, quotes.table
    added: dict[str, pd.Series | float] = {}
    fixed = settings.fixed if isinstance(settings.fixed, dict) else dict.fromkeys(settings.fixed)
    for pattern, level in fixed.items():
        for name in _named_by(quotes, pattern, "fixed", may_be_new=level is not None):
            last = table[name].last_valid_index() if level is None else None
            added[name] = table.loc[last, name] if level is None else level
            quotes.fixed[name] = f"its quote of {last:%Y-%m-%d}" if level is None else f"{level:g}, from the config"
    for pattern, proxy in settings.proxies.items():
        owners = [name for name in table if matches(name, pattern)]
        lenders = _named_by(quotes, proxy, "proxies", may_be_new=False)
        if pattern.count("*") > 1 or proxy.count("*") > pattern.count("*"):
            quotes.problems.append(Problem(f"proxies: {pattern}: {proxy} needs the same one * on both sides"))
        elif owners:
            wanted = {name: _substitute(name, pattern, proxy) for name in owners}
            quotes.proxies |= {name: lender for name, lender in wanted.items() if lender in lenders}
        elif any(kind.includes(pattern) for kind in Kind if KINDS[kind].unit == "decimal"):
            for lender in lenders:
                for name in _named_by(quotes, _substitute(lender, proxy, pattern), "proxies", may_be_new=True):
                    added[name] = -table[lender] if face_each_other(name, lender) else table[lender]
                    quotes.proxies[name] = lender
                    quotes.origins[name] = quotes.origins[lender]
                    quotes.borrowed_levels.add(name)
        else:
            quotes.problems.append(Problem(f"proxies: {pattern} has no quote; a price needs its own level for today"))
    for name, lender in quotes.proxies.items():
        if (
            factor(name).default_shock != factor(lender).default_shock
            or factor(name).is_price != factor(lender).is_price
        ):
            quotes.problems.append(Problem(f"proxies: {lender} cannot stand in for {name}; name a factor of its kind"))
    if added:
        table = pd.concat([table.drop(columns=list(added), errors="ignore"), pd.DataFrame(added, table.index)], axis=1)
    for name in table.columns[table.iloc[-1].isna()]:
        last = table[name].last_valid_index()
        is_recent = (table.index[-1] - last).days <= settings.history.stale_days
        if is_recent and not np.isnan(quote := table.loc[last].get(_named_then(quotes, name, last), np.nan)):
            table.loc[table.index[-1], name] = quote
            quotes.carried[name] = f"{last:%Y-%m-%d}"
    quotes.table = table.astype(float)


def _named_then(quotes: Quotes, name: str, day: pd.Timestamp) -> str:
    """What today's factor was called on an earlier day: before a roll, M1 was M2."""
    if not (quoted := factor(name)).is_nearby:
        return name
    last_days = Calendars(quotes.conventions).contracts(quoted.subject)[1]
    rolls = np.searchsorted(last_days, quotes.as_of) - np.searchsorted(last_days, as_days(day))
    return str(quoted._replace(tenor=f"M{int(quoted.tenor[1:]) + rolls}"))


def _named_by(quotes: Quotes, pattern: str, key: str, *, may_be_new: bool) -> list[str]:
    if names := [name for name in quotes.table if matches(name, pattern)]:
        return names
    message = f"{pattern} matches no factor of the market; check its spelling and which way up the pair is quoted"
    try:
        if (name := str(factor(pattern))) in quotes.table or may_be_new:
            return [name]
    except ValueError as error:
        message = message if "*" in pattern else str(error)
    quotes.problems.append(Problem(f"{key}: {message}"))
    return []


def _substitute(name: str, pattern: str, other: str) -> str:
    """`other`, with its * replaced by what the * of `pattern` stands for in `name`."""
    before, _, after = pattern.partition("*")
    return other.replace("*", name[len(before) : len(name) - len(after)])
