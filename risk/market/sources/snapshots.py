"""The day of a snapshot, which is a file of one day's quotes.

Its name, its sheet, its title and its cells may each state that day, and they must agree. Otherwise yesterday's file,
copied under today's name, would pass for today's market.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from risk.market.settings import MarketSource
from risk.market.sources.days import EVENING
from risk.problems import InputError, Problem
from risk.tables import ReadOptions, read_table
from risk.tables.series import SeriesFile
from risk.tables.series_names import DATES, headed

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_SHORT_YEAR = r"\d\d?/\d\d?/\d\d|(?<![-.])\d\d[-.]\d\d[-.]\d\d(?![-.]\d)"
_DATE_SHAPES = (
    r"(?:19|20)\d\d([-_./]?)\d\d\1\d\d(?=\d{4}(?:\d\d)?(?!\d)|(?!\d))",  # perhaps with a time, as in 202509171700
    r"\d\d?([-_./])\d\d?\2(?:19|20)\d\d(?!\d)",
    r"(?:19|20)\d\d([-./])\d\d?\3\d\d?(?!\d)",
    rf"\d\d?(?:st|nd|rd|th)?[-_ ]?{_MONTH}[-_, ]{{0,2}}(?:\d\d){{1,2}}(?!\d)",
    rf"(?<![a-z]){_MONTH}\.?[-_ ]\d\d?(?:st|nd|rd|th)?[-_, ]{{1,2}}(?:19|20)\d\d(?!\d)",
    rf"(?:{_SHORT_YEAR})(?!\d)",
)
_DATE = re.compile(rf"(?<!\d)(?:{'|'.join(_DATE_SHAPES)})", re.IGNORECASE)
_DATE_AS_FOLDERS = re.compile(r"(?<!\d)(?:19|20)\d\d/\d\d/\d\d(?!\d)")
_UNCLEAR_DATE = re.compile(rf"\d{{4}}|\d\d[-_.]\d\d|{_MONTH}[-_ ]?\d", re.IGNORECASE)
# The words before a date say what it is: the day of the quotes, when the file was made, or a term of a contract.
_OF_QUOTES = re.compile(r"\bas.?(of|at)|\bcob\b|clos(es|ing|e of)", re.IGNORECASE)
_OF_FILE = re.compile(r"print|generat|export|extract|creat|download|updat|publish|\brun\b|report date", re.IGNORECASE)
_OF_CONTRACT = re.compile(r"(expir\w*|matur\w*|delivery|(spot|value|settle\w*) date)( on)?\W*$", re.IGNORECASE)
UNRELATED = np.timedelta64(31, "D")  # an unlabelled date this far from the file's day is about something else


class StatedDay(NamedTuple):
    """A date that a file states somewhere. `days` has every way to read it, as 09/10/2025 has two."""

    where: str
    days: frozenset[np.datetime64]
    is_firm: bool = True  # and not a folder's date, or one in a text that does not call it the day of the quotes
    may_be_later: bool = False  # than the quotes, as a printing date may


def date_snapshot(file: SeriesFile, source: MarketSource) -> None:
    """Give a table without dates the day that its file states, if any. Refuse a snapshot that states two days."""
    table, has_dates = file.table, None not in file.times
    if any(len(one.positions) > 1 for one in file.series) and has_dates:
        return  # a history: its name and title may well give the day of the export
    path = Path(table.name.removesuffix(f"[{table.sheet}]"))
    stated = []
    if source.dated_by != "contents":
        stated += _in_path(path, source)
    if source.dated_by != "name":
        stated += _in_contents(file, source)
    unreadable, stated = [one.where for one in stated if not one.days], [one for one in stated if one.days]
    if has_dates:
        _agreed_days([*stated, *_in_cells(file, source, stated)], table.name)
    elif len(days := _agreed_days(stated, table.name)) > 1:
        remedy = "keep one date, and write it like 2025-09-17 or set `date_order`"
        raise InputError(Problem(f"has no column of dates, and could be of {_listed(days)}; {remedy}", table.name))
    elif days:
        file.times[None][:] = min(days)
    elif unreadable or (source.dated_by != "contents" and _UNCLEAR_DATE.search(path.stem)):
        where = unreadable[0] if unreadable else "name"
        message = f"has no dates, and the one in its {where} is unclear; write it like 2025-09-17"
        raise InputError(Problem(message, table.name))


def _agreed_days(stated: list[StatedDay], name: str) -> frozenset[np.datetime64]:
    """The days that fit all that the file states. Raises InputError if two statements contradict each other."""
    if not stated:
        return frozenset()
    if firm := [day for one in stated if one.is_firm for day in one.days]:
        stated = [one for one in stated if any(abs(day - other) <= UNRELATED for day in one.days for other in firm)]
    first, *others = sorted(stated, key=lambda one: (one.may_be_later, min(one.days) if one.may_be_later else 0))
    days = first.days
    for other in others:
        fitting = frozenset(day for day in days if day in other.days or (other.may_be_later and day < max(other.days)))
        if not fitting:
            message = (
                f"its {first.where} says {_listed(days)}, but its {other.where} says {_listed(other.days)}; "
                "export the right day's quotes, or correct the wrong date. If such files are always named after "
                "another day, add `dated_by: contents` to their entry under `market`; if their titles are, `name`"
            )
            raise InputError(Problem(message, name))
        days = fitting
    return days


def _in_path(path: Path, source: MarketSource) -> list[StatedDay]:
    """The date in the file's name, or else in its folders'. A dated folder may hold the files of many days."""
    folders = path.parent.name, *_DATE_AS_FOLDERS.findall(path.as_posix()), path.parent.parent.name
    for where, text in (("name", path.name), *(("folder", folder) for folder in folders)):
        if _DATE.search(text):
            return [StatedDay(where, _days_in(text, source), is_firm=where == "name")]
    return []


def _in_contents(file: SeriesFile, source: MarketSource) -> list[StatedDay]:
    """The dates in the sheet's name and the texts around the table. One "as of" overrules the texts' other dates."""
    table, found = file.table, []
    # A lone column of quotes may be headed by their date, and that header is then read as its first cell.
    columns = {one.column for one in file.series} if None in file.times else set()
    header = [[column, table.text(column)[0]] for column in columns if len(columns) == 1]
    for where, rows in (("title", table.above()), ("header", header), ("footnote", table.below())):
        for text in (", ".join(filter(None, row)) for row in rows):
            label, start = "", 0
            for date in _DATE.finditer(text):
                words, start = text[start : date.start()], date.end()
                label = label if re.fullmatch(r"\W*(and|to)?\W*", words) else words  # a list shares its label
                if not _OF_CONTRACT.search(label):
                    is_firm, days = bool(_OF_QUOTES.search(label)), _readings(date[0], source.date_order)
                    found.append(StatedDay(where, days, is_firm, not is_firm and bool(_OF_FILE.search(label))))
    sheet = StatedDay(f"sheet or inner file {table.sheet!r}", _days_in(table.sheet, source))
    return [sheet] * bool(_DATE.search(table.sheet)) + ([one for one in found if one.is_firm] or found)


def _in_cells(file: SeriesFile, source: MarketSource, stated: list[StatedDay]) -> Iterator[StatedDay]:
    """The latest date in the cells, as written and as a trading day. A closed centre's quote may be older."""
    dated = {column: times[~np.isnat(times)].max() for column, times in file.times.items() if not np.isnat(times).all()}
    if not dated or not stated:
        return
    column = max(dated, key=dated.__getitem__)
    day, hour = dated[column].astype("M8[D]"), pd.Timestamp(dated[column]).hour
    days = {day, day + (source.stamps == "opening" or (source.stamps is None and hour >= EVENING))}
    if shift := source.shift_days:
        days.add(np.busday_offset(max(days), shift, roll="backward" if shift > 0 else "forward"))
    if column and not headed(file.table, DATES, [column]) and min(days) > (last := max(stated[0].days)):
        remedy = "head it `expiry` if it is no quote's date, or else `date`"
        message = f"has dates after {last}, the day in the file's {stated[0].where}, up to {day}; {remedy}"
        raise InputError(Problem(message, file.table.name, column=column))
    yield StatedDay(f"column {column}", frozenset(days))


def _days_in(text: str, source: MarketSource) -> frozenset[np.datetime64]:
    return frozenset(day for date in _DATE.finditer(text) for day in _readings(date[0], source.date_order))


@lru_cache(maxsize=2**14)  # a backfill reads the same names for each day
def _readings(date: str, date_order: str | None) -> frozenset[np.datetime64]:
    """The days that a date may stand for: one if it is clear or `date_order` decides, and none if it is no date."""

    def read(order: str | None) -> frozenset[np.datetime64]:
        cell = pd.DataFrame({"day": [date.replace("_", "-")]})
        days = read_table(cell, ReadOptions.model_validate({"date_order": order})).dates("day")
        return frozenset(days[~np.isnat(days)])

    if (date_order or not re.fullmatch(_SHORT_YEAR, date)) and (days := read(date_order)):
        return days
    return read("day_first") | read("month_first") | read("year_first")


def _listed(days: frozenset[np.datetime64]) -> str:
    return " or ".join(map(str, sorted(days)))
