"""A table made from the rows of a user's table. Its faults are reported at the cells that the user typed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from risk.tables.cells import TEXT, Column
from risk.tables.table import Table


@dataclass(frozen=True)
class FromColumn:
    """Stands for the cell that the same row has in another column."""

    name: str


@dataclass(frozen=True)
class Rows:
    """Copies of the rows at `positions`, with some cells replaced: by one value, an array, or a `FromColumn`."""

    positions: np.ndarray
    cells: Mapping[str, Any]


class DerivedTable(Table):
    """Row i comes from row `origin[i]` of `source`, and is refused if that row is."""

    def __init__(
        self, cells: Table, source: Table, origin: np.ndarray, part_of: np.ndarray, parts: Sequence[Rows]
    ) -> None:
        super().__init__(cells._whole, cells._positions)
        self.source, self.origin, self._part_of, self._parts = source, origin, part_of, parts

    @classmethod
    def of(cls, source: Table, parts: Sequence[Rows]) -> "DerivedTable":
        """The rows of all the parts, in the order of the source and then of the parts."""
        origin = np.concatenate([part.positions for part in parts])
        order = np.argsort(origin, kind="stable")
        names = dict.fromkeys([*source.columns, *(name for part in parts for name in part.cells)])
        columns = {name: _column(source, name, parts, origin[order], order) for name in names}
        whole = replace(source._whole, rows=source.rows[origin[order]], columns=columns, readings={})
        whole.sample = source._whole.sample  # the file's own cells show its decimal mark and its order of dates
        part_of = np.repeat(np.arange(len(parts)), [len(part.positions) for part in parts])
        return cls(Table(whole), source, origin[order], part_of[order], parts)

    def take(self, positions: np.ndarray) -> "DerivedTable":
        cells = super().take(positions)
        if cells is self:
            return self
        return DerivedTable(cells, self.source, self.origin[positions], self._part_of[positions], self._parts)

    def refuse(
        self, mask: np.ndarray, column: str | None, message: str | Callable[[int], str], *, once: bool = False
    ) -> None:
        if not np.any(mask):
            return
        cells = (part.cells.get(column or "") for part in self._parts)
        typed_in = np.array([cell.name if isinstance(cell, FromColumn) else column for cell in cells], object)
        for name in dict.fromkeys(typed_in):
            rows = np.flatnonzero(mask & (typed_in == name)[self._part_of])
            origins, first = np.unique(self.origin[rows], return_index=True)
            own = message if isinstance(message, str) else lambda at, rows=rows[first]: message(rows[at])
            self.source.take(origins).refuse(np.ones(len(origins), bool), name, own, once=once)

    @property
    def refused(self) -> np.ndarray:
        return self.source.refused[self.origin]

    def reasons(self) -> np.ndarray:
        return self.source.reasons()[self.origin]


def _column(source: Table, name: str, parts: Sequence[Rows], origin: np.ndarray, order: np.ndarray) -> Column:
    if not any(name in part.cells for part in parts):
        return source._column(name).take(source._in_whole(origin))
    pieces = [_cells(source, part.positions, part.cells.get(name, FromColumn(name))) for part in parts]
    if all(piece.is_numeric for piece in pieces):
        return Column(pa.concat_arrays([piece.cells.cast(pa.float64(), safe=False) for piece in pieces]).take(order))
    stored = np.concatenate([piece.stored_numbers() for piece in pieces])[order]
    texts = pa.concat_arrays([piece.texts for piece in pieces]).take(order)
    column = Column.of_mixed(texts, stored, any(piece.has_date_cells for piece in pieces))
    column.texts = texts  # they are trimmed already
    return column


def _cells(source: Table, positions: np.ndarray, given: Any) -> Column:
    if isinstance(given, FromColumn):
        return source._column(given.name).take(source._in_whole(positions))
    if isinstance(given, str):
        return Column(pa.repeat(pa.scalar(given, TEXT), len(positions))) if given else Column.blank(len(positions))
    values = np.ascontiguousarray(np.broadcast_to(given, len(positions)))
    return Column(pa.array(values, TEXT if values.dtype.kind in "OU" else None, from_pandas=True))
