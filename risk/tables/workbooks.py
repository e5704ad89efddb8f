"""Excel and OpenDocument workbooks.

Calamine reads the values. It does not tell an .xlsx cell's format, or that a formula was never calculated, so those
are read from the XML. openpyxl would tell them, but cannot open Excel's "Strict Open XML" files.
"""

import io
import re
import zipfile
from decimal import Decimal
from functools import cached_property
from itertools import zip_longest
from typing import Any
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum
from xlsxwriter.utility import xl_cell_to_rowcol

from risk.problems import InputError, Problem
from risk.tables.cells import Column, RawTable, Shown, check_size
from risk.tables.options import MAX_SHEET_CELLS

_BUILT_IN_FORMATS = {"9": "0%", "10": "0.00%"}
_UNCALCULATED = "#UNCALCULATED"


class Workbook:
    """An open workbook: the names of its sheets, and the cells of each."""

    def __init__(self, data: bytes, name: str) -> None:
        self.name = name
        try:
            self.book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        except CalamineError as error:
            raise self._unreadable(error) from None
        self.sheets = self.book.sheet_names
        self.visible = [sheet.name for sheet in self.book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        archive = zipfile.ZipFile(io.BytesIO(data)) if data.startswith(b"PK") else None
        self.xlsx = _Xlsx(archive) if archive and "xl/workbook.xml" in archive.namelist() else None

    def read(self, sheet: str) -> RawTable:
        name = self.name if len(self.sheets) == 1 else f"{self.name}[{sheet}]"
        try:
            special = self.xlsx.special_cells(sheet, name) if self.xlsx else {}
            cells = self.book.get_sheet_by_name(sheet, load_merged_cells=self.xlsx is not None)
            check_size(name, cells.total_height, cells.total_width, MAX_SHEET_CELLS)
            records: list[list[Any]] = cells.to_python(skip_empty_area=False, preserve_errors=True)
        except (CalamineError, ElementTree.ParseError, KeyError) as error:
            raise self._unreadable(error) from None
        for (row, column), code in special.items():
            if code == _UNCALCULATED:
                _put(records, row, column, code)
            elif row < len(records) and column < len(records[row]):
                records[row][column] = _as_shown(records[row][column], code)
        if self.xlsx:
            for (top, left), (bottom, right) in cells.merged_cell_ranges:
                if left == right and top < len(records) and left < len(records[top]):
                    for row in range(top + 1, min(bottom + 1, len(records))):
                        _put(records, row, left, records[top][left])
        return RawTable(
            name, [Column.of_objects(values) for values in zip_longest(*records, fillvalue="")], sheet=sheet
        )

    def _unreadable(self, error: Exception) -> InputError:
        remedy = "save it again as .xlsx or CSV, without a password"
        return InputError(Problem(f"cannot be opened as a workbook ({error}); {remedy}", self.name))


class _Xlsx:
    """The parts of an .xlsx archive (ECMA-376, part 1, section 18)."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive

    def _part(self, path: str) -> ElementTree.Element:
        return ElementTree.fromstring(self.archive.read(path))

    def _sheet_path(self, name: str) -> str:
        targets = {link.get("Id"): link.attrib["Target"] for link in self._part("xl/_rels/workbook.xml.rels")}
        sheet = next(each for each in self._part("xl/workbook.xml").iterfind(".//{*}sheet") if each.get("name") == name)
        target = targets[next(value for key, value in sheet.items() if key.endswith("}id"))]
        return target[1:] if target.startswith("/") else f"xl/{target}"

    @cached_property
    def formats(self) -> dict[str, str]:
        """The number format of each style that shows a percentage or leading zeros."""
        if "xl/styles.xml" not in self.archive.namelist():
            return {}
        styles = self._part("xl/styles.xml")
        own = {each.get("numFmtId", ""): each.get("formatCode", "") for each in styles.iterfind("{*}numFmts/*")}
        codes = _BUILT_IN_FORMATS | own
        used = [codes.get(style.get("numFmtId", ""), "") for style in styles.iterfind("{*}cellXfs/*")]
        bare = [re.sub(r'"[^"]*"|[\\_*].', " ", code) for code in used]  # without literal text
        return {str(style): code for style, code in enumerate(bare) if "%" in code or re.fullmatch("00+", code)}

    def special_cells(self, sheet: str, name: str) -> dict[tuple[int, int], str]:
        """By row and column from 0, the cells that have one of `formats` or a formula that was never calculated."""
        special, row, width = {}, -1, 0
        for _, element in ElementTree.iterparse(self.archive.open(self._sheet_path(sheet))):
            if element.tag.rpartition("}")[2] != "row":
                continue
            row, prefix = int(element.get("r", row + 2)) - 1, element.tag.removesuffix("row")
            filled = [(place, cell) for place, cell in enumerate(element) if len(cell)]
            for place, cell in filled:
                if cell[0].tag == f"{prefix}f" and not cell.findtext(f"{prefix}v") and cell.get("t") != "str":
                    special[row, _column_of(cell, place)] = _UNCALCULATED
                elif code := self.formats.get(cell.get("s", "0")):
                    special[row, _column_of(cell, place)] = code
            if filled:  # Calamine lays out every cell up to the farthest, so one stray cell could exhaust the memory
                width = max(width, _column_of(cell, place) + 1)
                check_size(name, row + 1, width, MAX_SHEET_CELLS)
            element.clear()
        return special


def _column_of(cell: ElementTree.Element, place_in_row: int) -> int:
    return xl_cell_to_rowcol(cell.attrib["r"])[1] if "r" in cell.attrib else place_in_row


def _as_shown(value: Any, format: str) -> Any:
    """A cell that shows 4.5% holds 0.045, and one that shows 00123 holds 123. The user means what it shows."""
    if isinstance(value, float) and "%" in format:
        return Shown(value, f"{Decimal(repr(value)).scaleb(2):f}%")
    if isinstance(value, float) and value.is_integer():
        return Shown(value, f"{value:0{len(format)}.0f}")
    return value


def _put(records: list[list[Any]], row: int, column: int, value: Any) -> None:
    records += [[] for _ in range(row + 1 - len(records))]
    records[row] += [""] * (column + 1 - len(records[row]))
    records[row][column] = value
