"""Dates and times as people write them."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from risk.tables.cells import Column, as_mask, cast_whole, is_missing
from risk.tables.readings import Reading, evidence, settle

_CLOCK = (
    r"^(?P<day>.*?)(?:(?:t|,? +)(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:[.,]\d+)?)? ?"
    r"(?P<half>[ap]m)? ?(?:z|utc|gmt)? ?(?:(?P<zone_hour>[-+]\d\d?):?(?P<zone_minute>\d\d)?)?)?$"
)
# After _normalised, each shape of date has a few formats that it may be in.
_SHAPES = {
    r"\d{4}-\d\d?-\d\d?": ["%Y-%m-%d"],
    r"(19|20|21)\d{6}": ["%Y%m%d"],
    r"\d\d?-[a-z]{3}-\d{4}": ["%d-%b-%Y"],
    r"\d\d?-[a-z]{3}-\d\d": ["%d-%b-%y"],
    r"[a-z]{3}-\d\d?-\d\d(\d\d)?": ["%b-%d-%Y", "%b-%d-%y"],
    r"\d{4}-[a-z]{3}-\d\d?": ["%Y-%b-%d"],
}
_PERIODS = {r"\d{4}-\d\d": ["%Y-%m"], r"[a-z]{3}-\d\d(\d\d)?": ["%b-%Y", "%b-%y"], r"(18|19|20)\d\d": ["%Y"]}
_ORDERS = {"day_first": "%d-%m-", "month_first": "%m-%d-"}
_SERIAL_ORIGIN = np.datetime64("1899-12-30", "s")
_SERIAL_RANGE = (20_000, 80_000)  # 1954 to 2119
_NOT_A_TIME = np.datetime64("NaT", "s")
_SETTING = "set `date_order` to day_first or month_first, or write dates like 2025-01-31"


def read_times(
    column: Column, order: str | None, orders_elsewhere: Callable[[], set[str]], *, utc: bool, periods: bool
) -> Reading:
    """Read a column of dates as datetime64[s].

    With `utc`, zones become UTC; without, they are ignored. With `periods`, a month or a year stands for its first day.
    """
    if (times := cast_whole(column.texts, column.empty, pa.timestamp("s"))) is not None:
        return _in_range(Reading.of(times))
    codes, texts = column.distinct
    parts = pc.extract_regex(pc.utf8_lower(pc.utf8_normalize(texts, "NFKC")), _CLOCK).flatten()
    day_codes, days = Column(parts[0]).distinct
    reading = _read_days(days, order, orders_elsewhere, periods)
    if column.has_date_cells:
        _fail_swapped(reading, _normalised(days))
    reading = reading.take(day_codes)
    seconds = _seconds(*parts[1:], utc=utc)
    reading.values += np.nan_to_num(seconds).astype("m8[s]")
    unread = (np.isnat(reading.values) | np.isnan(seconds)) & ~is_missing(texts)
    reading.fail(unread, "is not a date; write it like 2025-01-31")
    return _in_range(reading).take(codes)


def orders_shown(texts: pa.Array) -> set[str]:
    """The orders of day and month that these cells prove, as 25/12/2025 proves day_first."""
    days = pc.extract_regex(texts, r"^(?P<day>\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?)(?: |$)").flatten()[0].drop_null()
    return set(evidence(_by_order(_normalised(days))))


def _in_range(reading: Reading) -> Reading:
    outside = (reading.values < np.datetime64("1700")) | (reading.values > np.datetime64("2260"))
    reading.fail(outside, "is not between the years 1700 and 2260; correct it, or leave the cell empty")
    return reading


def _read_days(days: pa.Array, order: str | None, orders_elsewhere: Callable[[], set[str]], periods: bool) -> Reading:
    normal = _normalised(days)
    candidates = _by_order(normal)
    year_first = _parsed(normal, r"\d\d-\d\d?-\d\d?", ["%y-%m-%d"])
    if order == "year_first":
        reading = Reading.of(year_first)
    else:
        dotted = as_mask(pc.match_substring_regex(days, r"^\d\d?\.\d\d?\.\d")).any()  # nobody puts the month first so
        reading = settle(
            candidates,
            order,
            lambda: orders_elsewhere() or ({"day_first"} if dotted else set()),
            ambiguous=f"is ambiguous: the day or the month could be first; {_SETTING}",
            contrary=f"does not fit the date order {'that is set' if order else 'of the other rows'}; {_SETTING}",
        )
        if order is None and _closer_together(year_first, reading.values):
            reading.fail(~np.isnat(year_first), "is ambiguous: the year could be first or last; set `date_order`")
    for shape, formats in (_SHAPES | _PERIODS if periods else _SHAPES).items():
        reading.values = np.fmax(reading.values, _parsed(normal, shape, formats))
    months = pc.extract_regex(normal, r"^(?P<month>[a-z]{3})-\d\d$").flatten()[0]
    if pc.any(pc.equal(months[1:], months[:-1])).as_py():
        reading.fail(
            as_mask(months.is_valid()), "is ambiguous: it could end in a day or a year; write the year in full"
        )
    serial = _as_number(days, r"\d{5}([.,]\d+)?")
    is_serial = (serial >= _SERIAL_RANGE[0]) & (serial < _SERIAL_RANGE[1])
    reading.values[is_serial] = _SERIAL_ORIGIN + np.round(serial[is_serial] * 86_400).astype("m8[s]")
    unix = _as_number(days, r"(1\d|[3-9])\d{8}(\d{3}){0,3}([.,]\d+)?")  # 1979 to 2033, in seconds to nanoseconds
    counts = unix[~np.isnan(unix)]
    reading.values[~np.isnan(unix)] = (counts // 1000 ** ((np.log10(counts) - 8) // 3)).astype("M8[s]")
    return reading


def _as_number(texts: pa.Array, shape: str) -> np.ndarray:
    """The texts of this shape as numbers, such as serial dates and Unix times; NaN for the others."""
    numbers = pc.if_else(pc.match_substring_regex(texts, f"^{shape}$"), pc.replace_substring(texts, ",", "."), None)
    return numbers.cast(pa.float64()).to_numpy(zero_copy_only=False)


def _fail_swapped(reading: Reading, normal: pa.Array) -> None:
    """Refuse date cells whose day and month a spreadsheet may have swapped.

    One that expects the other order turns 03/04 into the wrong date, and leaves 25/04 as text.
    """
    one, other = (~np.isnat(times) for times in _by_order(normal).values())
    cells = pd.DatetimeIndex(_parsed(normal, r"\d{4}-\d\d-\d\d", ["%Y-%m-%d"]))
    if (one | other).any() and not (one & other).any() and not (cells.day > 12).any():
        reading.fail(
            cells.notna() & (cells.day != cells.month),
            "is ambiguous: the spreadsheet kept other dates as text, so it may have swapped day and month here; "
            "use the file from before it was opened, or make every cell of the column a date",
        )


def _closer_together(year_first: np.ndarray, year_last: np.ndarray) -> bool:
    """Whether the dates span less time with the year first: 25/09/17 and 25/09/18 are likely two days of 2025."""
    read = ~np.isnat(year_last)
    if not read.any() or np.isnat(year_first[read]).any():
        return False
    return bool(np.ptp(year_first[read]) < np.ptp(year_last[read]))


def _normalised(days: pa.Array) -> pa.Array:
    """'wed, september 17th, 2025' becomes 'sep-17-2025'."""
    for pattern, replacement in (
        (r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+", ""),
        (r"(\d)(st|nd|rd|th)\b", r"\1"),
        (r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(r?uary|t?ember|ober|ust|ch|il|e|y|t)?", r"-\1-"),
        (r"[-/., 年月日]+", "-"),
    ):
        days = pc.replace_substring_regex(days, pattern, replacement)
    return pc.utf8_trim(days, "-")


def _by_order(normal: pa.Array) -> dict[str, np.ndarray]:
    shape = r"\d\d?-\d\d?-\d\d(\d\d)?"
    return {order: _parsed(normal, shape, [f"{start}%Y", f"{start}%y"]) for order, start in _ORDERS.items()}


def _parsed(normal: pa.Array, shape: str, formats: Sequence[str]) -> np.ndarray:
    times = np.full(len(normal), _NOT_A_TIME)
    fits = as_mask(pc.match_substring_regex(normal, f"^{shape}$"))
    for form in formats:
        if (left := fits & np.isnat(times)).any():
            texts = normal.filter(left).to_numpy(zero_copy_only=False)
            times[left] = pd.to_datetime(texts, format=form, errors="coerce", cache=False).to_numpy("M8[s]")
    return times


def _seconds(*parts: pa.Array, utc: bool) -> np.ndarray:
    """Seconds from the written day's midnight to the time; NaN for a time that does not exist."""
    hour, minute, second, zone_hour, zone_minute = (
        pc.if_else(pc.equal(part, ""), None, part).cast(pa.float64()).fill_null(0).to_numpy()
        for part in (*parts[:3], *parts[4:])
    )
    morning, afternoon = (as_mask(pc.equal(parts[3], half)) for half in ("am", "pm"))
    clock_hour = np.where(morning | afternoon, hour % 12 + 12 * afternoon, hour)
    zone = zone_hour * 3600 + np.copysign(zone_minute * 60, zone_hour)
    return np.where(hour < 24, clock_hour * 3600 + minute * 60 + second - zone * utc, np.nan)
