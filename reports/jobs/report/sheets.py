"""Tables as Excel sheets: real numbers and dates, and text that is never read as a formula or a link."""

import math
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from xlsxwriter import Workbook
from xlsxwriter.worksheet import Worksheet

SHEET_ROWS = 1_048_575  # Excel's limit, less the header
CELL_CHARACTERS = 32_767
NAME_CHARACTERS = 31
MOST_MESSAGES = 200
DATE, DAY_ZERO = "yyyy-mm-dd", np.datetime64("1899-12-30")


class _SheetColumn(NamedTuple):
    """A column's values, the function that writes one into a cell, their number format and their width."""

    values: np.ndarray
    write: Callable[..., Any]
    format: str  # "" for text
    characters: int


class Sheets:
    """Adds tables to a workbook, and makes each cell style once."""

    def __init__(self, workbook: Workbook) -> None:
        self.workbook = workbook
        self.style = cache(lambda **properties: workbook.add_format(properties))

    def heading(self, is_number: bool) -> Any:
        align = "right" if is_number else "left"
        return self.style(bold=True, bg_color="#e3edf9", bottom=1, indent=2 * is_number, align=align)

    def add(self, name: str, frame: pd.DataFrame, formats: Mapping[str, str]) -> list[str]:
        """Write `frame`, over several sheets if one cannot hold it, and return their names."""
        starts = range(0, max(len(frame), 1), SHEET_ROWS)
        suffixes = ["", *(f" ({part})" for part in range(2, len(starts) + 1))]
        names = [name[: NAME_CHARACTERS - len(suffix)] + suffix for suffix in suffixes]
        for title, start in zip(names, starts, strict=True):
            self._fill(self.workbook.add_worksheet(title), frame[start : start + SHEET_ROWS], formats)
        return names

    def _fill(self, sheet: Worksheet, frame: pd.DataFrame, formats: Mapping[str, str]) -> None:
        columns = []
        for place, (header, values) in enumerate(frame.items()):
            header, column = str(header), _column(values)
            write_words(sheet, 0, place, header, self.heading(bool(column.format)))
            sheet.set_column(place, place, min(max(column.characters + 2, len(header) + 5), 60))
            style = self.style(num_format=formats.get(header, column.format)) if column.format else None
            columns.append((column.values, column.write, style))
        for row, filled in enumerate(frame.notna().to_numpy()):  # in order of rows, as `constant_memory` needs
            for place in np.flatnonzero(filled).tolist():
                cells, write, style = columns[place]
                write(sheet, row + 1, place, cells.item(row), style)
        sheet.freeze_panes(1, 1)
        sheet.autofilter(0, 0, len(frame), max(frame.shape[1] - 1, 0))


def capped(lines: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """As many findings and warnings, each with its tone, as a Summary sheet lists."""
    more = len(lines) - MOST_MESSAGES
    return lines[:MOST_MESSAGES] + [(f"... and {more:,} more in manifest.json", "plain")] * (more > 0)


def write_words(sheet: Worksheet, row: int, place: int, words: str, style: Any = None) -> None:
    """Write text as typed, cut to what a cell can hold."""
    if len(words) > CELL_CHARACTERS:
        words = f"{words[: CELL_CHARACTERS - 50]}… ({len(words):,} characters)"
    if words.startswith("<r>") and words.endswith("</r>"):  # xlsxwriter would pass this on as rich-text XML
        sheet.write_rich_string(row, place, words[0], words[1], words[2:])
    elif words:
        sheet.write_string(row, place, words, style)


def _write_number(sheet: Worksheet, row: int, place: int, number: float, style: Any) -> None:
    if math.isinf(number):  # Excel has no such number
        sheet.write_string(row, place, str(number), style)
    else:
        sheet.write_number(row, place, number, style)


def _column(values: pd.Series) -> _SheetColumn:
    kind = pd.api.types.infer_dtype(values)
    if kind in ("datetime64", "date"):
        return _SheetColumn(
            (values.to_numpy("M8[s]") - DAY_ZERO) / np.timedelta64(1, "D"), _write_number, DATE, len(DATE)
        )
    if kind not in ("boolean", "integer", "floating", "mixed-integer-float"):
        texts = values.astype("str").to_numpy(object, na_value="")
        return _SheetColumn(texts, write_words, "", max(map(len, texts[:200]), default=0))
    numbers = values.to_numpy(float, na_value=np.nan)
    sizes = np.abs(numbers[numbers == numbers])
    largest = sizes.max(initial=0)
    if kind == "boolean":
        return _SheetColumn(numbers, Worksheet.write_boolean, "", len("FALSE"))
    if kind == "integer":
        return _SheetColumn(numbers, _write_number, "0", len(f"{largest:.0f}") + bool((numbers < 0).any()))
    are_amounts = largest >= 1e4 and 4 * ((sizes > 0) & (sizes < 100)).sum() < np.count_nonzero(sizes)
    # Too narrow a column shows ####.
    return _SheetColumn(numbers, _write_number, "#,##0" if are_amounts else "#,##0.00####", len(f"{largest:,.6f}") + 1)
