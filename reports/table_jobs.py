"""What the jobs that take a table and no config share: their columns, their unreadable cells and their manifest."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from reports import store
from reports.wording import counted
from risk.problems import InputError, Problem, first_few
from risk.tables import ReadOptions, Table, TimeSeries
from risk.tables.names import name_key, quoted, suggestion

MOST_ROWS_NAMED = 5


def table_manifest(
    command: str, read: Table | TimeSeries, options: ReadOptions | None, settings: Mapping[str, Any], **more: Any
) -> dict[str, Any]:
    """The manifest of a job whose one input was `read` with these `options`."""
    stated = options.model_dump(exclude_none=True) if options else {}
    return store.new_manifest(command, settings={**settings, **stated}, inputs={read.name: read.sha256}, **more)


def refuse_bad_seed(seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise InputError(f"the seed is {seed}; give a whole number from 0 to {2**32 - 1:,}")


def column_named(table: Table, name: str) -> str:
    """The table's own spelling of a column's name, whatever its case and punctuation; "" if there is none."""
    known = {name_key(column): column for column in table.columns}
    return name if name in table else known.get(name_key(name), "")


def missing_columns(table: Table, asked: Iterable[tuple[str, str]]) -> list[Problem]:
    """A problem for each (option, name) that names no column."""
    return [
        Problem(f"has no column {quoted(name)} for --{option}; {suggestion(name, table.columns)}", table.name)
        for option, name in asked
        if not column_named(table, name)
    ]


def rows_named(rows: np.ndarray) -> str:
    """Row numbers in words: "row 7", or "2 rows (7, 9)"."""
    return f"{counted(len(rows), 'row')} ({first_few(list(map(str, rows)))})" if len(rows) > 1 else f"row {rows[0]}"


def unclear_cells(table: Table, column: str) -> list[Problem]:
    """The problems of a column's ambiguous cells, such as a date that could be day first or month first."""
    own = (each for each in table.problems if each.column == column)
    return [each for each in own if "is ambiguous" in each.message or "does not fit" in each.message]


def unread_cells(table: Table, column: str, values: np.ndarray) -> str:
    """How many filled cells gave no value, and the first of them with their rows; "" if there are none."""
    bad = np.flatnonzero(np.isnan(values) & ~table.blank(column))
    first = table.take(bad[:MOST_ROWS_NAMED])
    cells = [f"row {row}: {quoted(cell)}" for row, cell in zip(first.rows, first.text(column), strict=True)]
    return f"{bad.size:,} ({', '.join(cells)}{', ...' * (bad.size > MOST_ROWS_NAMED)})" * bool(bad.size)


def are_day_numbers(values: np.ndarray) -> bool:
    """Whether numbers could all be dates: 20250131, or a spreadsheet's count of days."""
    days = values[np.isfinite(values)]
    is_in_range = ((days > 19e6) & (days < 22e6)).all() or ((days > 2e4) & (days < 8e4)).all()
    return bool(days.size and is_in_range and (days == days.round()).all())
