"""CSV and other delimited text, parsed by Arrow."""

import io
import re
from collections import defaultdict
from itertools import groupby
from statistics import median_high

import numpy as np
import pyarrow as pa
from pyarrow import csv

from risk.problems import InputError, Problem
from risk.tables.cells import TEXT, Column, RawTable, check_size
from risk.tables.location import cell_kind
from risk.tables.options import ReadOptions

_SAMPLE_CHARACTERS = 2**18
_BLOCK_BYTES = 2**24  # Arrow's unit of work, which no row may exceed


def read_delimited(data: bytes, name: str, options: ReadOptions) -> RawTable:
    """Every row of a text file, titles and footnotes included."""
    text = _decoded(data, name, options.encoding or "UTF-8")
    if re.match(r"\s*<(\?xml|!doctype|html|table|head|meta)", text, re.IGNORECASE):
        raise InputError(Problem("is a web page or XML; open it in a spreadsheet and save it as .xlsx or CSV", name))
    if "\0" in text[:100]:
        raise InputError(Problem("is not plain text; save it as CSV UTF-8, or set `encoding`", name))
    sample = text[: max(_SAMPLE_CHARACTERS, 4 * text.find("\n"))]
    lines = [line for line in re.sub(r'"[^"]*"', "_", sample).split("\n") if line.strip()] or [""]
    separator = options.separator or _separator(text, lines)
    if separator == " ":  # any run of spaces, and none at a line's ends
        text = re.sub(r'("[^"]*")|(?m:^ +| +$)|( ) *', r"\1\2", text)
        lines = [" ".join(line.split()) for line in lines]
    width = 1 + median_high(line.count(separator) for line in lines)
    line_count = text.count("\n") + (not text.endswith("\n"))
    check_size(name, line_count, width)
    # Arrow takes a quotation mark for text if its cell starts with a space.
    if (
        '"' in text
        and separator != " "
        and (text.startswith(' "') or any(f'{before} "' in text for before in (separator, "\n", " ")))
    ):
        text = _quoted_cells(separator).sub(r"\g<cell>", text)
    try:
        # With an empty line added, a quotation mark left open in the last row also shows as a cell that spans lines.
        cells, widths = _parse(text + ("\n" if text.endswith("\n") else "\n\n"), separator, width, name)
    except pa.ArrowInvalid as error:
        _refuse_open_quote(text, separator, width, name)
        raise InputError(Problem(f"cannot be read as a table ({error}); check its quotation marks", name)) from None
    if len(cells) <= line_count:
        _refuse_open_quote(text, separator, width, name)
    columns = [Column(column.chunk(0)) for column in cells.combine_chunks().columns]
    return RawTable(name, columns, widths=widths, separator=separator)


def _decoded(data: bytes, name: str, encoding: str) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding).read().removeprefix("\ufeff")
    except UnicodeError as error:
        row = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        remedy = "save it as CSV UTF-8, or set `encoding` (cp1252 for Excel's plain CSV, utf-16 for its Unicode text)"
        raise InputError(Problem(f"is not {encoding} text; {remedy}", name, row)) from None
    except LookupError:
        raise InputError(Problem(f"the encoding {encoding!r} is unknown; use a name such as cp1252", name)) from None


def _separator(text: str, lines: list[str]) -> str:
    """The one that a `sep=` line states, or else the one that splits the most lines in a row.

    A decimal comma loses because the header has none. The sniffers of csv, DuckDB and CleverCSV are misled by decimal
    commas, titles, footnotes or spaces within cells.
    """
    if stated := re.match(r'"?sep=([,;\t|])', text, re.IGNORECASE):
        return stated[1]

    def longest_run(sign: str) -> int:
        if sign != " ":
            return max(sum(run) for _, run in groupby(sign in line for line in lines))
        return max(_spaced_lines(list(block)) for _, block in groupby(lines, key=lambda line: len(line.split())))

    best = max("\t;| ,", key=longest_run)
    return best if longest_run(best) else ","


def _spaced_lines(block: list[str]) -> int:
    """How many of these lines of equally many words are spaced rows, or their header. A header has no comma."""
    others = [line for line in block if not _is_spaced_row(line)]
    rows = len(block) - len(others)
    return rows + any("," not in line for line in others) if rows and len(block) > 1 else 0


def _is_spaced_row(line: str) -> bool:
    """Whether a line is a date or a name and then numbers, with only spaces between them."""
    words = line.split()
    if len(words) < 2 or re.search(r"[\t;|]|\D,|,\D", line) or cell_kind(words[-1]) != "number":
        return False
    if cell_kind(words[0]) == "date":
        return True
    return cell_kind(line.strip()) == "text" and cell_kind(line.split(",")[0]) != "date"  # as in 17 Sep 2025,150


def _parse(text: str, separator: str, width: int, name: str) -> tuple[pa.Table, np.ndarray]:
    """The cells as text, and the number of cells in each row.

    Arrow reads rows of one width at a time, so rows of another width are set aside, read apart and put back in place.
    """
    set_aside: dict[int, dict[int, str]] = defaultdict(dict)

    def set_row_aside(row: csv.InvalidRow) -> str:
        set_aside[row.actual_columns][row.number - 1] = row.text
        return "skip"

    def read(lines: str, count: int) -> pa.Table:
        names = list(map(str, range(count)))
        return csv.read_csv(
            pa.py_buffer(lines.encode()),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=_BLOCK_BYTES),  # threads lose row numbers
            csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_row_aside,
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT), check_utf8=False),
        )

    usual = read(text, width)
    widths = np.full(len(usual) + sum(map(len, set_aside.values())), width)
    if not set_aside:
        return usual, widths
    check_size(name, len(widths), max(set_aside))
    for count, rows in set_aside.items():
        widths[list(rows)] = count
    parts = {count: read("\n".join(rows.values()) + "\n", count) for count, rows in list(set_aside.items())}
    by_width = pa.concat_tables(
        [part for _, part in sorted({width: usual, **parts}.items())], promote_options="default"
    )
    return by_width.take(np.argsort(np.argsort(widths, kind="stable"))), widths


def _quoted_cells(separator: str) -> re.Pattern[str]:
    """Matches each cell that starts with a quotation mark. The group `end` is None if it is not properly closed."""
    edge = f"[^{separator}\n]"
    return re.compile(f'(?<!{edge}) *(?P<cell>"(?:[^"]++|"")*+(?P<end>"(?= *(?!{edge})))?)')


def _joins_rows(text: str, cell: re.Match[str], separator: str, width: int) -> bool:
    """Whether a quoted cell starts and ends in lines that are whole rows by themselves, as with two ditto marks."""
    if "\n" not in cell["cell"] or width < 3:
        return False
    lines = text[text.rfind("\n", 0, cell.start()) + 1 : text.find("\n", cell.end()) + 1 or None].splitlines()
    return lines[0].count(separator) == lines[-1].count(separator) == width - 1


def _refuse_open_quote(text: str, separator: str, width: int, name: str) -> None:
    """A cell may span lines, but a stray quotation mark would swallow the rows after it."""
    lines_within_cells = 0
    for found in _quoted_cells(separator).finditer(text):
        if not found["end"] or _joins_rows(text, found, separator, width):
            row = text.count("\n", 0, found.start()) - lines_within_cells + 1
            raise InputError(Problem("a quotation mark is not closed; close it or remove it", name, row)) from None
        lines_within_cells += found["cell"].count("\n")
