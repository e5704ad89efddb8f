"""A user's table: typed columns on demand, and every fault noted with its file, row and column."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from risk.problems import InputError, Problem
from risk.tables.cells import MISSING_MARKS, TEXT, Column, as_mask
from risk.tables.dates import orders_shown, read_times
from risk.tables.location import TableLocation, cell_kind
from risk.tables.names import name_key, quoted, suggestion
from risk.tables.numbers import AMBIGUOUS, Unit, marks_shown, plain_numbers, read_numbers, unproven_thousands
from risk.tables.options import ReadOptions
from risk.tables.plain import plain_texts
from risk.tables.readings import Reading

_STR = pd.StringDtype("pyarrow", np.nan)
_LISTED_ROWS = 1000
_EVIDENCE_ROWS = 5000
_FLAGS = dict.fromkeys(("yes", "y", "true", "t", "1", "1.0"), 1.0) | dict.fromkeys(
    ("no", "n", "false", "f", "0", "0.0"), 0.0
)


@dataclass
class WholeTable:
    """What a table shares with the views that are taken of it."""

    location: TableLocation
    options: ReadOptions
    rows: np.ndarray
    notes: list[str]
    sha256: Callable[[], str]
    columns: dict[str, Column] = field(default_factory=dict)
    headers: dict[str, list[str]] = field(default_factory=dict)
    places: dict[str, int] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    readings: dict[tuple[Any, ...], Reading] = field(default_factory=dict)
    refused: dict[str | None, np.ndarray] = field(default_factory=dict)
    reasons: list[tuple[np.ndarray, str | None, list[str]]] = field(default_factory=list)
    ragged: np.ndarray | None = None
    harmless: set[str] = field(default_factory=set)

    @cached_property
    def absent(self) -> Column:
        return Column.blank(len(self.rows))

    @cached_property
    def sample(self) -> pa.Array:
        """The distinct texts at the top of all columns, as evidence of the file's conventions."""
        tops = [column.take(slice(0, _EVIDENCE_ROWS)) for column in self.columns.values() if not column.is_numeric]
        texts = [top.texts if top.stored is None else top.texts.filter(np.isnan(top.stored)) for top in tops]
        return pc.unique(pa.chunked_array(texts, TEXT))

    @cached_property
    def marks(self) -> set[str]:
        """The decimal marks that the file's numbers show."""
        return marks_shown(self.sample)

    @cached_property
    def orders(self) -> set[str]:
        """The orders of day and month that the file's dates show."""
        return orders_shown(self.sample)


class Table:
    """A user's table, whose columns are read as text, numbers or dates on request.

    An absent column reads as blank. An unreadable cell records a problem and reads as blank.
    A problem without a row concerns the whole file, and is in `problems` but not in `refused`.
    """

    def __init__(self, whole: WholeTable, positions: np.ndarray | None = None) -> None:
        self._whole = whole
        self._positions = positions
        self.name, self.sheet = whole.location.raw.name, whole.location.raw.sheet
        self.columns = list(whole.columns)
        self.headers = whole.headers
        """Each column's header cells as typed."""
        self.problems = whole.problems
        self.notes = whole.notes
        """The rows that were left out, such as totals: show these to the user."""
        self.harmless = whole.harmless
        """The columns that the user has declared to need no reading."""
        self.rows = self._own(whole.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, column: str) -> bool:
        return column in self._whole.columns

    @property
    def sha256(self) -> str:
        return self._whole.sha256()

    def take(self, positions: np.ndarray) -> "Table":
        """A view of the rows at these positions, or under this mask."""
        positions = np.asarray(positions)
        if positions.dtype == bool and positions.all():
            return self
        return Table(self._whole, self._in_whole(np.flatnonzero(positions) if positions.dtype == bool else positions))

    def with_texts(self, column: str, texts: np.ndarray) -> "Table":
        """Set or add a column of the whole table, before it is read. Cells stay where `texts` has None."""
        old, new = self._column(column), pa.array(texts, TEXT)
        stored = np.where(as_mask(new.is_null()), old.stored_numbers(), np.nan)
        self._whole.columns[column] = Column.of_mixed(pc.coalesce(new, old.texts), stored)
        self.headers.setdefault(column, [])
        return Table(self._whole)

    def renamed(self, column: str, name: str) -> "Table":
        """Rename a column. Call it on the whole table, before any column is read."""
        self._whole.columns = {name if old == column else old: cells for old, cells in self._whole.columns.items()}
        self.headers[name] = self.headers.pop(column)
        return Table(self._whole)

    def text(self, column: str) -> pd.Series:
        """Trimmed text, "" for an empty cell. Marks such as N/A stay as typed."""
        texts = self._column(column).texts
        texts = texts if self._positions is None else texts.take(self._positions)
        return pd.Series(pd.arrays.ArrowStringArray(texts, dtype=_STR), name=column, copy=False)

    def codes(self, column: str) -> tuple[np.ndarray, np.ndarray]:
        """Each row's code, and the distinct texts of these rows in order of first appearance."""
        codes, texts = self._column(column).distinct
        if self._positions is not None:
            codes, used = pd.factorize(codes[self._positions])
            texts = texts.take(used)
        return codes, texts.to_numpy(zero_copy_only=False)

    def blank(self, column: str) -> np.ndarray:
        """Which cells are empty or hold a mark such as N/A or a dash. Where NA may be a name, test `text` instead."""
        return self._own(self._column(column).missing).copy()

    def starts_with(self, column: str, prefix: str) -> np.ndarray:
        cells = self._column(column)
        return np.zeros(len(self), bool) if cells.is_numeric else self.text(column).str.startswith(prefix).to_numpy()

    def numbers(self, column: str, *, unit: Unit = None) -> np.ndarray:
        """The column as floats. 5% is 5 if `unit` is "percent", 0.05 if it is "decimal", and otherwise refused."""
        return self._reported(column, self._number_reading(column, unit))

    def quotes(self, column: str, *, unit: Unit = None, missing: str = "") -> np.ndarray:
        """As `numbers`, for market quotes.

        Quotes often have three decimals, so 147.250 is read as thousands only if these same rows show the decimal mark.
        """
        values, whole = self._reported(column, self._number_reading(column, unit), missing), self._whole
        if not (whole.options.decimal or whole.location.raw.separator == "," or self._column(column).is_numeric):
            texts = self._column(column).texts.take(self._in_whole(np.arange(len(self))))
            unproven = unproven_thousands(texts, values)
            self.refuse(unproven, column, lambda row: f"{quoted(texts[row].as_py())} {AMBIGUOUS}")
            values[unproven] = np.nan
        return values

    def numbers_of(self, parts: Sequence[tuple[str, np.ndarray, Unit]], *, are_quotes: bool = False) -> np.ndarray:
        """Read several (column, positions, unit) at once into one array. #N/A, a terminal's holiday, is missing."""
        whole = self._whole
        runs = [(self._column(name), [at for _, at, _ in run]) for name, run in groupby(parts, itemgetter(0))]
        if all(one.stored is None and one.cells.type == TEXT for one, _ in runs):
            cells = [
                one.cells if (len(at), len(at[0])) == (1, len(self)) else one.cells.take(np.concatenate(at))
                for one, at in runs
            ]
            texts = Column(pa.concat_arrays(cells)).texts
            stacked = Column(pc.if_else(pc.starts_with(texts, "#N/A"), None, texts))
            values = plain_numbers(stacked, whole.options.decimal, whole.location.raw.separator, lambda: whole.marks)
            if values is not None and not np.isinf(values).any():
                return values
        if are_quotes:
            return np.concatenate([self.take(at).quotes(name, unit=unit, missing="#N/A") for name, at, unit in parts])
        read = (self.take(at)._reported(name, self._number_reading(name, unit), "#N/A") for name, at, unit in parts)
        return np.concatenate(list(read))

    def dates(self, column: str, *, periods: bool = False) -> np.ndarray:
        """The day as written. With `periods`, a month or a year stands for its first day."""
        return self.times(column, periods=periods, utc=False).astype("M8[D]")

    def times(self, column: str, *, periods: bool = False, utc: bool = True) -> np.ndarray:
        """The column as dates with times. A time with a zone is given in UTC, or else as it is written."""
        return self._reported(column, self._time_reading(column, utc, periods), "#N/A" * periods)

    def flags(self, column: str) -> np.ndarray:
        return self.choice(column, _FLAGS, np.nan)

    def choice(self, column: str, spellings: Mapping[str, Any], default: Any = None) -> np.ndarray:
        """Look each cell up in `spellings`. The array is numeric if the values and `default` all are."""
        codes, texts = self.codes(column)
        known = {_spelling_key(spelling): value for spelling, value in spellings.items()}
        keys = list(map(_spelling_key, texts))
        unknown = np.array(
            [key not in known and text.lower() not in MISSING_MARKS for key, text in zip(keys, texts, strict=True)],
            bool,
        )
        if unknown.any():
            near = {text: suggestion(text, spellings, slips_only=True) for text in texts[unknown][:_LISTED_ROWS]}
            self.refuse(
                unknown[codes],
                column,
                lambda row: f"{quoted(text := texts[codes[row]])} is not known; {near.get(text, 'correct it')}",
            )
        options = [default, *spellings.values()]
        numeric = all(isinstance(value, int | float | np.number) for value in options)
        values = (known.get(key, default) for key in keys)
        return np.fromiter(values, np.array(options).dtype if numeric else object, len(keys))[codes]

    def kind(self, column: str) -> str:
        """What most filled cells look like: "number", "date" or "text"; "blank" if there are none."""
        cells = self._column(column)
        filled = np.flatnonzero(~self.blank(column))
        if cells.is_numeric or not len(filled):
            return "number" if len(filled) else "blank"
        sample = cells.texts.take(self._in_whole(filled[:: len(filled) // 50 + 1])).to_pylist()
        kinds = list(map(cell_kind, sample))
        return max(("date", "number", "text"), key=kinds.count) if set(kinds) != {"blank"} else "blank"

    def ends(self) -> dict[str, tuple[str, ...]]:
        """Each column's first and last cell."""
        records = self._whole.location.raw.records(self.rows[[0, -1]] - 1)
        return {column: (records[0][place], records[1][place]) for column, place in self._whole.places.items()}

    def above(self) -> list[tuple[str, ...]]:
        """The rows above the data: the titles and the header."""
        return self._whole.location.raw.records(slice(0, self._whole.location.start))

    def below(self) -> list[tuple[str, ...]]:
        """The rows below the data, such as footnotes."""
        return self._whole.location.raw.records(slice(int(self._whole.rows[-1]), None))

    def refuse(
        self, mask: np.ndarray, column: str | None, message: str | Callable[[int], str], *, once: bool = False
    ) -> None:
        """Record a problem for each row under the mask, unless that cell has one. A callable gets its position.

        With `once`, for a fault that one setting mends, only the first row is listed and the rest are counted.
        """
        if not np.any(mask):
            return
        positions, whole = np.flatnonzero(mask), self._whole
        seen = whole.refused.setdefault(column, np.zeros(len(whole.rows), bool))
        new = ~seen[self._in_whole(positions)] if column else np.ones(len(positions), bool)
        positions = positions[new if whole.ragged is None else new & ~whole.ragged[self._in_whole(positions)]]
        messages = [message] * len(positions) if isinstance(message, str) else list(map(message, positions.tolist()))
        seen[self._in_whole(positions)] = True
        whole.reasons.append((self._in_whole(positions), column, messages))
        listed = 1 if once or (messages and "is ambiguous" in messages[0]) else _LISTED_ROWS
        messages = messages[:listed]
        if (more := len(positions) - listed) > 0:
            messages[-1] += f" (and {more:,} more row{'s' * (more > 1)})"
        rows = self.rows[positions[:listed]].tolist()
        self.problems += [Problem(text, self.name, row, column) for text, row in zip(messages, rows, strict=True)]

    @property
    def refused(self) -> np.ndarray:
        return self._own(np.any([np.zeros(len(self._whole.rows), bool), *self._whole.refused.values()], axis=0))

    def reasons(self) -> np.ndarray:
        """Each row's problems as one text; "" for a sound row."""
        reasons = np.full(len(self._whole.rows), "", object)
        for positions, column, messages in self._whole.reasons:
            before = reasons[positions]
            before[before != ""] += " | "
            reasons[positions] = before + (f"{column}: " if column else "") + np.array(messages, object)
        return self._own(reasons)

    def raise_problems(self) -> None:
        if self.problems:
            raise InputError(sorted(self.problems, key=lambda problem: problem.row or 0))

    def to_frame(self, respell: Collection[str] = ()) -> pd.DataFrame:
        """The input, with numbers and dates where a whole column holds them. Ids stay text. Records no problem.

        A column with an unreadable cell stays text. If it is in `respell`, its other cells are written so that they
        mean the same without the rest of the file: 04/03/2026 as 2026-03-04.
        """
        columns = {column: self._typed(column, column in respell) for column in self.columns}
        return pd.DataFrame(columns, index=pd.RangeIndex(len(self)))

    def _typed(self, column: str, respell: bool) -> np.ndarray | pd.Series:
        cells, kind = self._column(column), self.kind(column)
        if pa.types.is_boolean(cells.cells.type) or (cells.is_numeric and self._whole.location.raw.header):
            return self._own(cells.cells.to_numpy(zero_copy_only=False))
        named_id = column.lower().replace(" ", "_").rpartition("_")[2] in ("id", "ref", "book")
        if respell and kind == "text" and (refused := self._whole.refused.get(column)) is not None:
            kind = self.take(~self._own(refused)).kind(column)  # most cells of a short file may be unreadable
        if kind == "number" and not named_id and not _has_codes(cells.texts):
            reading = self._number_reading(column, "decimal")
        elif kind == "date" and not named_id:
            reading = self._time_reading(column, True, False)
        else:
            return self.text(column)
        values = self._own(reading.values)
        if not self._own(reading.faults).any():
            return values.copy()
        if not respell:
            return self.text(column)
        plain = plain_texts(pa.array(values, from_pandas=True), self._whole.options.decimal)
        return self.text(column).where(pd.isna(values), pd.arrays.ArrowStringArray(plain, dtype=_STR))

    def _own(self, values: np.ndarray) -> np.ndarray:
        return values if self._positions is None else values[self._positions]

    def _in_whole(self, positions: np.ndarray) -> np.ndarray:
        positions = positions.astype(np.intp, copy=False)
        return positions if self._positions is None else self._positions[positions]

    def _column(self, column: str) -> Column:
        return self._whole.columns.get(column) or self._whole.absent

    def _number_reading(self, column: str, unit: Unit) -> Reading:
        whole = self._whole
        if (key := (column, unit)) not in whole.readings:
            decimal, separator = whole.options.decimal, whole.location.raw.separator
            whole.readings[key] = read_numbers(self._column(column), unit, decimal, separator, lambda: whole.marks)
        return whole.readings[key]

    def _time_reading(self, column: str, utc: bool, periods: bool) -> Reading:
        whole = self._whole
        if column not in self:
            return Reading.of(np.full(len(whole.rows), np.datetime64("NaT", "s")))
        if (key := (column, utc, periods)) not in whole.readings:
            cells, order = self._column(column), whole.options.date_order
            whole.readings[key] = read_times(cells, order, lambda: whole.orders, utc=utc, periods=periods)
        return whole.readings[key]

    def _reported(self, column: str, reading: Reading, missing: str = "") -> np.ndarray:
        """The values, with a problem for each unreadable cell unless it starts with the mark `missing`."""
        faults = self._own(reading.faults)
        if faults.any():
            faults = np.where(self.starts_with(column, missing), 0, faults) if missing else faults
            codes, texts = self.codes(column)
            for fault, message in enumerate(reading.messages[1:], 1):
                self.refuse(faults == fault, column, lambda row, why=message: f"{quoted(texts[codes[row]])} {why}")  # type: ignore[misc]
        return reading.values.copy() if self._positions is None else reading.values[self._positions]


def _has_codes(texts: pa.Array) -> bool:
    """Whether some numbers are really codes: they have leading zeros, or more digits than a float holds."""
    suspects = texts.filter(pc.or_(pc.starts_with(texts, "0"), pc.greater(pc.binary_length(texts), 15)))
    return bool(pc.any(pc.match_substring_regex(suspects, r"^0\d|^\d{16,}$")).as_py())


def _spelling_key(spelling: str) -> str:
    """Like `name_key`, but a leading sign counts, so that -1 is not 1."""
    return "-" * spelling.startswith("-") + name_key(spelling.replace("+", "plus") if spelling == "+" else spelling)
