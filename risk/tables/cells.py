"""Cells as a file holds them, before anything is known about headers or types."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from risk.problems import InputError, Problem
from risk.tables.options import MAX_CELLS, MAX_COLUMNS, MAX_ROWS

TEXT = pa.large_string()
FEW_ROWS = 20  # such a table is read by rows, as a day's snapshot may have thousands of columns
MISSING_MARKS = ("", ".", "..", "-", "--", "\u2013", "\u2014", "na", "n/a", "n.a.", "nd", "nan", "nat", "null", "none")
_PADDING = " \t\r\n\0\x1a\xa0\u2009\u200b\u202f\u3000\ufeff"
_SPELT = [case(mark).encode() for mark in MISSING_MARKS[1:] for case in (str, str.upper, str.title)] + [b"NaN", b"NaT"]
_MARKS, _LONGEST_MARK = pa.array(_SPELT, TEXT), max(map(len, _SPELT))
_STARTS_A_MARK = np.bincount([mark[0] for mark in _SPELT], minlength=256) > 0


def as_mask(condition: pa.Array) -> np.ndarray:
    return (condition.fill_null(False) if condition.null_count else condition).to_numpy(zero_copy_only=False)


def is_missing(texts: pa.Array) -> np.ndarray:
    """Which texts are empty or a mark such as N/A. For speed, only short ones that start like a mark are looked up."""
    starts, content = _buffers(texts)
    lengths = np.diff(starts)
    missing, short = lengths == 0, np.flatnonzero((lengths > 0) & (lengths <= _LONGEST_MARK))
    if len(likely := short[_STARTS_A_MARK[content[starts[short]]]]):
        missing[likely] = as_mask(pc.is_in(texts.take(likely), _MARKS))
    return missing


def cast_whole(texts: pa.Array, blank: np.ndarray, kind: pa.DataType) -> np.ndarray | None:
    """Convert a whole column to `kind`; None if any cell fails. Arrow is slow to fail, so the top is tried first."""
    is_given = np.packbits(np.append(np.zeros(texts.offset, bool), ~blank), bitorder="little")
    given = pa.Array.from_buffers(TEXT, len(texts), [pa.py_buffer(is_given), *texts.buffers()[1:]], -1, texts.offset)
    try:
        given[:100].cast(kind)
        return given.cast(kind).to_numpy(zero_copy_only=False, writable=True)
    except pa.ArrowInvalid:
        return None


def text_bytes(texts: pa.Array) -> np.ndarray:
    """The bytes of all the texts, end to end."""
    starts, content = _buffers(texts)
    return content[starts[0] : starts[-1]]


def _buffers(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Arrow's storage of the texts: the offset of each, and the bytes that the offsets point into."""
    _, offsets, content = texts.buffers()
    if not len(texts) or not content:
        return np.zeros(len(texts) + 1, np.int64), np.zeros(0, np.uint8)
    return np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset), np.frombuffer(content, np.uint8)


def check_size(name: str, rows: int, columns: int, cells: int = MAX_CELLS) -> None:
    sizes = {"rows": (rows, MAX_ROWS), "columns": (columns, MAX_COLUMNS), "cells": (rows * columns, cells)}
    for what, (size, limit) in sizes.items():
        if size > limit:
            raise InputError(Problem(f"has {size:,} {what}, and the limit is {limit:,}; split it or trim it", name))


class Shown(float):
    """A spreadsheet's number, with the text that its format makes of it."""

    text: str

    def __new__(cls, value: float, text: str) -> "Shown":
        shown = super().__new__(cls, value)
        shown.text = text
        return shown


def cell_text(value: Any) -> str:
    """A typed cell as a person would write it: 12 for 12.0, and dates in ISO form."""
    if isinstance(value, str):
        return value
    if value is None or value is pd.NA or value is pd.NaT:
        return ""
    if isinstance(value, Shown):
        return value.text
    if isinstance(value, float):
        return "" if value != value else str(int(value)) if value.is_integer() else str(value)
    return str(value).removesuffix(" 00:00:00")


@dataclass
class Column:
    """One column of cells. `stored` has the numbers that a mixed column holds as numbers, and NaN elsewhere."""

    cells: pa.Array
    stored: np.ndarray | None = None
    has_date_cells: bool = False

    @classmethod
    def of_objects(cls, values: Sequence[Any]) -> "Column":
        stored = np.array([value if isinstance(value, float) else np.nan for value in values], float)
        has_date_cells = any(issubclass(kind, date) for kind in set(map(type, values)))
        return cls.of_mixed(pa.array(list(map(cell_text, values)), TEXT), stored, has_date_cells)

    @classmethod
    def of_mixed(cls, texts: pa.Array, stored: np.ndarray, has_date_cells: bool = False) -> "Column":
        return cls(texts, None if np.isnan(stored).all() else stored, has_date_cells)

    @classmethod
    def blank(cls, length: int) -> "Column":
        column = cls(pa.nulls(length, pa.float64()))
        column.texts = pa.repeat(pa.scalar("", TEXT), length)
        column.distinct = np.zeros(length, np.intp), column.texts[:1]
        return column

    def take(self, positions: np.ndarray | slice) -> "Column":
        stored = None if self.stored is None else self.stored[positions]
        is_text = "texts" in vars(self) and self.cells.type == TEXT
        taken = Column(_taken(self.texts if is_text else self.cells, positions), stored, self.has_date_cells)
        if "texts" in vars(self):
            taken.texts = taken.cells if is_text else _taken(self.texts, positions)
        return taken

    @property
    def is_numeric(self) -> bool:
        return pa.types.is_floating(self.cells.type) or pa.types.is_integer(self.cells.type)

    def stored_numbers(self) -> np.ndarray:
        """The cells that are held as numbers, in which no decimal mark need be sought; NaN for the others."""
        if self.is_numeric:
            return self.cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        return np.full(len(self.cells), np.nan) if self.stored is None else self.stored

    @cached_property
    def texts(self) -> pa.Array:
        """Every cell as trimmed text, with "" for a blank."""
        cells = self.cells
        texts = cells if cells.type == TEXT else cells.cast(TEXT)
        if pa.types.is_floating(cells.type):
            values = self.stored_numbers()
            whole = (values == np.floor(values)) & (np.abs(values) < 2**63)
            texts = pc.if_else(whole, pa.array(np.where(whole, values, 0).astype(np.int64)).cast(TEXT), texts)
            texts = pc.if_else(np.isnan(values), None, texts)
        elif pa.types.is_timestamp(cells.type):
            texts = pc.replace_substring_regex(texts, r" 00:00:00(\.0+)?$", "")
        texts = texts.fill_null("") if texts.null_count else texts
        content = text_bytes(texts)
        if content.max(initial=0) > 127:
            accented = pc.invert(pc.string_is_ascii(texts))
            composed = [unicodedata.normalize("NFC", text) for text in texts.filter(accented).to_pylist()]
            texts = pc.replace_with_mask(texts, accented, pa.array(composed, TEXT))
        elif content.min(initial=255) > 32:
            return texts
        return pc.utf8_trim(texts, _PADDING)

    @cached_property
    def distinct(self) -> tuple[np.ndarray, pa.Array]:
        """The code of each cell, and the distinct texts in order of first appearance."""
        encoded = self.texts.dictionary_encode()
        return encoded.indices.to_numpy().astype(np.intp), encoded.dictionary

    @cached_property
    def missing(self) -> np.ndarray:
        return self.empty if self.is_numeric else is_missing(self.texts)

    @cached_property
    def empty(self) -> np.ndarray:
        if self.is_numeric:
            return np.asarray(pc.is_null(self.cells, nan_is_null=True))
        return np.diff(_buffers(self.texts)[0]) == 0


@dataclass
class RawTable:
    """All the cells of a sheet, text file or DataFrame, titles and footnotes included.

    Parquet files and DataFrames come with a `header`. A text file has `widths`, the number of cells in each row.
    """

    name: str
    columns: list[Column]
    header: list[list[str]] | None = None
    widths: np.ndarray | None = None
    separator: str | None = None
    sheet: str = ""  # or the file within a zip archive

    def __len__(self) -> int:
        return len(self.columns[0].cells) if self.columns else 0

    def records(self, positions: np.ndarray | slice) -> list[tuple[str, ...]]:
        """The rows at these positions, as trimmed text."""
        if len(self) < FEW_ROWS:
            return [self._all[row] for row in np.arange(len(self))[positions]]
        if not self.columns:
            return []
        texts = pa.concat_arrays(_taken(self._texts, positions).columns).to_pylist()
        count = len(texts) // len(self.columns)
        return [tuple(texts[row::count]) for row in range(count)]

    @cached_property
    def _texts(self) -> pa.RecordBatch:
        return pa.record_batch([column.texts for column in self.columns], [""] * len(self.columns))

    @cached_property
    def _all(self) -> list[tuple[str, ...]]:
        cells = Column(pa.concat_arrays([c.cells if c.cells.type == TEXT else c.texts for c in self.columns])).texts
        texts = cells.to_pylist()
        return [tuple(texts[row :: len(self)]) for row in range(len(self))]


def _taken(cells: pa.Array | pa.RecordBatch, positions: np.ndarray | slice) -> Any:
    return cells[positions] if isinstance(positions, slice) else cells.take(positions)
