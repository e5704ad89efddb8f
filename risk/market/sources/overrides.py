"""Corrections of single quotes, from a file of their own, so that no source is edited."""

import datetime
from collections.abc import Sequence

import numpy as np
import pandas as pd

from risk.market.factors import RiskFactor, factor, inverted, matches
from risk.market.sources.files import MarketFile, Origin
from risk.market.sources.tickers import Ticker
from risk.problems import Problem, first_few
from risk.tables import Table, TimeSeries
from risk.tables.names import quoted, suggestion

COLUMNS = ("factor", "date", "value", "reason")
DROP = "drop"

Found = list[tuple[MarketFile, Origin]]


def apply_overrides(
    table: Table, files: Sequence[MarketFile], as_of: datetime.date | None
) -> tuple[list[Origin], list[dict[str, str]]]:
    """Take the overridden quotes out of `files`. Returns the quotes that replace them, and a record of each change.

    Faults are added to `table.problems`. A row dated after `as_of` is not applied.
    """
    if lacking := [column for column in COLUMNS if column not in table]:
        table.problems.append(Problem(f"has no column {', '.join(lacking)}; it needs {', '.join(COLUMNS)}", table.name))
        return [], []
    names, days, values, reasons = table.text("factor"), table.dates("date"), table.text("value"), table.text("reason")
    table.refuse(table.blank("factor"), "factor", "is missing; name a risk factor, or a column of a market file")
    table.refuse(np.isnat(days), "date", "is missing; give the day of the quote")
    table.refuse(table.blank("value"), "value", f"is missing; give the right quote, or write {DROP}")
    table.refuse(table.blank("reason"), "reason", "is missing; say why, as the report shows it")
    known_days = np.unique(np.concatenate([file.days for file in files]))
    added, records, done = [], [], dict[tuple[RiskFactor, np.datetime64], int]()
    for position in np.flatnonzero(~table.refused & ~(days > np.datetime64(as_of or "NaT", "D"))):
        row, day, is_drop = table.take(np.array([position])), days[position], values[position].lower() == DROP
        found, like = _named(names[position], files, is_drop=is_drop)
        keys = {(origin.quoted, day) for _, origin in found}
        if like is None:
            near = suggestion(names[position], (str(origin.quoted) for file in files for origin in file.origins))
            _refuse(row, "factor", f"{quoted(names[position])} is in no market file; {near}")
        elif day not in known_days:
            _refuse(row, "date", f"no market file has a row for {day}; check the date")
        elif twins := keys & done.keys():
            _refuse(row, "factor", f"this quote is already overridden in row {done[twins.pop()]}; keep one")
        elif not is_drop and like.ticker == Ticker() and "%" not in values[position] and _units_differ(found):
            _refuse(row, "value", "could be in percent or a decimal, as its files differ; write it like 4.35%")
        else:
            done |= dict.fromkeys(keys, int(row.rows[0]))
            was = [text for file, origin in found for text in _take_out(file, origin, day)]
            if not is_drop:
                added.append(_replacement(row, like, day))
            value = DROP if is_drop else values[position]
            name = str(like.quoted) if like.ticker == Ticker() else like.column
            name = names[position] if "*" in names[position] else name
            records.append(
                {
                    "factor": name,
                    "date": str(day),
                    "was": first_few(was, 3),
                    "value": value,
                    "reason": reasons[position],
                }
            )
    return added, records


def _refuse(row: Table, column: str, message: str) -> None:
    row.refuse(np.ones(1, bool), column, message)


def _named(name: str, files: Sequence[MarketFile], *, is_drop: bool) -> tuple[Found, Origin | None]:
    """Every column that holds the named factor, and one whose units the new value is in.

    Under a ticker the value is as its file would show it, in cents or as an outright. Under a factor's name it is not.
    """
    every = [(file, origin) for file in files for origin in file.origins]
    if is_drop and "*" in name:
        found = [(file, origin) for file, origin in every if matches(str(origin.quoted), name)]
        return found, found[0][1] if found else None
    like = next((origin for _, origin in every if origin.ticker.vendor and origin.column.upper() == name.upper()), None)
    try:
        wanted = like.quoted if like else factor(name)
    except ValueError:
        like = next((origin for _, origin in every if origin.column.upper() == name.upper()), None)
        wanted = like.quoted if like else RiskFactor("", "")
    same = (
        {wanted, wanted._replace(subject=inverted(wanted.subject))} if wanted.kind and wanted.is_fx_spot else {wanted}
    )
    found = [(file, origin) for file, origin in every if origin.quoted in same]
    if found and not like:
        first = found[0][1]
        like = first._replace(quoted=wanted, ticker=Ticker(), divisor=1 if first.ticker.is_in_cents else first.divisor)
    return found, like


def _units_differ(found: Found) -> bool:
    return not found[0][1].quoted.is_price and len({origin.divisor for _, origin in found}) > 1


def _take_out(file: MarketFile, origin: Origin, day: np.datetime64) -> list[str]:
    """Remove one quote, and any problem with its cell. Returns the cell as it was, with its file."""
    if day not in file.days:
        return []
    table, series, cells = file.opened.table, origin.series, []
    for one in file.chosen[origin.column]:
        at = one.positions[file.opened.times[file.opened.date_of[one.column]][one.positions] == day]
        places = {(int(row), one.column) for row in table.rows[at]}
        series.problems[:] = [problem for problem in series.problems if (problem.row, problem.column) not in places]
        cells += [text for text in table.text(one.column).iloc[at] if text]
    slot = np.searchsorted(file.days, day)
    series.rows[slot, series.frame.columns.get_loc(origin.column)] = 0
    without = origin._replace(numbers=np.where(file.days == day, np.nan, origin.numbers))
    file.origins[:] = [without if one is origin else one for one in file.origins]
    return [f"{' / '.join(cells)} ({origin.column} in {series.name})"] * bool(cells)


def _replacement(row: Table, like: Origin, day: np.datetime64) -> Origin:
    is_percent = like.divisor == 100 and not like.quoted.is_price
    numbers = row.quotes(
        "value", unit=("percent" if is_percent else "decimal") if like.quoted.rules.unit == "decimal" else None
    )
    frame = pd.DataFrame({"value": numbers}, pd.DatetimeIndex([day], name="date"))
    series = TimeSeries(frame, row.rows[:, None], row.name, row.sha256, [], [])
    return like._replace(series=series, column="value", numbers=numbers)
