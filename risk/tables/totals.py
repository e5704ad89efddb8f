"""Decide whether a row labelled Total is a sum to leave out, or data such as a firm of that name."""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from risk.tables.cells import RawTable
from risk.tables.numbers import read_numbers

_WORD = r"(grand |sub-? ?)?(totals?|sum|summe|gesamt)"
_LABEL = re.compile(rf"^{_WORD}\b|\b(sub)?total:?$", re.IGNORECASE)
_BARE_LABEL = re.compile(rf"{_WORD}:?|.*\b(sub)?total:?", re.IGNORECASE)
_NEVER_A_NAME = re.compile(r"(grand |sub-? ?)totals?:?|totals?:", re.IGNORECASE)


def has_total_label(text: str) -> bool:
    return _LABEL.search(text) is not None


class Totals:
    """Finds the totals among a table's `rows`. Call `is_total` on each of the `labelled` rows, from the top down."""

    def __init__(self, raw: RawTable, rows: np.ndarray, labelled: Sequence[int]) -> None:
        self._raw, self._rows, self._labelled = raw, rows, labelled
        self._found: list[int] = []
        self._running: dict[tuple[int, str], tuple[np.ndarray, np.ndarray]] = {}

    @cached_property
    def _last_of_data(self) -> int:
        return int(np.setdiff1d(self._rows, self._labelled, assume_unique=True).max(initial=-1))

    def is_below_data(self, row: int) -> bool:
        return row > self._last_of_data

    def is_total(self, row: int, record: Sequence[str], kinds: Sequence[str]) -> bool:
        """Whether the row lacks the dates and texts of a data row, or is the sum of the rows above.

        `kinds` has the `cell_kind` of each cell of a typical data row.
        """
        at, label = next((at, cell) for at, cell in enumerate(record) if cell)
        lacking = sum(kind in ("date", "text") and not cell for kind, cell in zip(kinds, record, strict=True))
        lacks_terms = _BARE_LABEL.fullmatch(label) is not None and lacking >= (1 if self.is_below_data(row) else 2)
        cannot_be_a_name = kinds[at] in ("date", "number") or _NEVER_A_NAME.fullmatch(label) is not None
        # Two equal amounts in a row are common, so one row makes a sum only under a label such as "FX Total".
        least_rows = 1 if lacking or (" " in label and _BARE_LABEL.fullmatch(label)) else 2
        columns = [column for column in range(at + 1, len(record)) if record[column]]
        sums = (self._adds_up(row, column, record[column], least_rows) for column in columns)
        if lacks_terms or cannot_be_a_name or any(sums):
            self._found.append(row)
            return True
        return False

    def _adds_up(self, row: int, column: int, cell: str, least_rows: int) -> bool:
        """Whether the cell is the sum of its column from the top or from an earlier total, but for rounding."""
        *earlier, at = np.searchsorted(self._rows, [*self._found, row])
        starts = np.array([0, *(position + 1 for position in earlier)])
        counts = at - starts
        for mark in ".", ",":
            values, running = self._sums(column, mark)
            totals_above = np.cumsum([0.0, *values[earlier]])
            sums = running[at] - running[starts] - (totals_above[-1] - totals_above)
            last_digit = 10.0 ** -len(re.sub(r"\D", "", cell.partition(mark)[2]))
            rounding = np.minimum(last_digit * np.sqrt(counts), 1e-3 * abs(values[at])) + 1e-9 * abs(values[at])
            if values[at] and ((counts >= least_rows) & (np.abs(sums - values[at]) <= rounding)).any():
                return True
        return False

    def _sums(self, column: int, mark: str) -> tuple[np.ndarray, np.ndarray]:
        """A column's numbers under a decimal mark, with 0 for other cells, and the sum above each row."""
        if (column, mark) not in self._running:
            cells = self._raw.columns[column].take(self._rows)
            values = np.nan_to_num(read_numbers(cells, "decimal", mark, self._raw.separator, set).values)
            self._running[column, mark] = values, np.concatenate([[0.0], np.cumsum(values)])
        return self._running[column, mark]
