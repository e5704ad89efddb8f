"""Read a file or a DataFrame into raw cells. A file's kind is told by its first bytes, not by its name."""

import gzip
import hashlib
import io
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from risk.problems import InputError, Problem
from risk.tables.cells import TEXT, Column, RawTable, cell_text, check_size, text_bytes
from risk.tables.delimited import read_delimited
from risk.tables.names import name_key, suggestion
from risk.tables.options import MAX_BYTES, ReadOptions

_GZIP, _ZIP, _PARQUET, _OLD_EXCEL = b"\x1f\x8b", b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0"


def read_bytes(path: Path, name: str) -> bytes:
    try:
        _check_bytes(path.stat().st_size, name)
        return path.read_bytes()
    except FileNotFoundError:
        near = suggestion(path.name, (other.name for other in path.parent.glob("*")))
        remedy = near if near.endswith("?") else "check the path"
        raise InputError(Problem(f"there is no such file; {remedy}", name)) from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(Problem(f"cannot be read ({reason}); check the path and its permissions", name)) from None


def read_raw_tables(data: bytes, name: str, options: ReadOptions) -> list[RawTable]:
    """The cells of a file: one table, or one for each sheet that might hold the data."""
    try:
        data, member = _unpacked(data, name, options)
        if data.startswith(_PARQUET):
            return [replace(_raw_from_parquet(data, name), sheet=member)]
        if data.startswith((_ZIP, _OLD_EXCEL)):
            from risk.tables.workbooks import Workbook

            book = Workbook(data, name)
            sheets = (
                (book.visible or book.sheets) if options.sheet is None else [_chosen(book.sheets, options.sheet, name)]
            )
            return [book.read(sheet) for sheet in sheets]
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, pa.ArrowException) as error:
        raise InputError(Problem(f"is damaged or locked ({error}); export it again", name)) from None
    return [replace(read_delimited(data, name, options), sheet=member)]


def raw_from_frame(frame: pd.DataFrame, name: str) -> RawTable:
    """The cells of a DataFrame. An index that has a name or holds dates counts as a column."""
    if any(frame.index.names) or frame.index.inferred_type in ("datetime64", "datetime", "date", "period"):
        labels = [label or "date" for label in frame.index.names]
        frame = frame.reset_index(names=labels, drop=set(labels) <= set(frame.columns), allow_duplicates=True)
    check_size(name, *frame.shape)
    header = [list(map(cell_text, label[::-1] if isinstance(label, tuple) else [label])) for label in frame.columns]
    return RawTable(name, [_frame_column(values) for _, values in frame.items()], header)


def frame_hash(raw: RawTable) -> str:
    digest = hashlib.sha256(repr(raw.header).encode())
    for column in raw.columns:
        if pa.types.is_floating(column.cells.type):
            digest.update(column.cells.to_numpy(zero_copy_only=False).tobytes())
        else:
            digest.update(pc.binary_length(column.texts).to_numpy().tobytes())
            digest.update(text_bytes(column.texts).data)
    return digest.hexdigest()


def _frame_column(values: pd.Series) -> Column:
    if values.dtype == float:
        return Column(pa.array(values.to_numpy(), from_pandas=True))
    try:
        cells = pa.array(values.astype("str") if isinstance(values.dtype, pd.PeriodDtype) else values, from_pandas=True)
        if isinstance(cells, pa.ChunkedArray):
            cells = cells.combine_chunks()
        if pa.types.is_dictionary(cells.type):
            cells = cells.cast(cells.type.value_type)
        cells[:1].cast(TEXT)
    except (pa.ArrowException, OverflowError):
        return Column.of_objects(values.tolist())
    return Column(cells.cast(pa.float64()) if pa.types.is_decimal(cells.type) else cells)


def _raw_from_parquet(data: bytes, name: str) -> RawTable:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(pa.py_buffer(data))
    about = file.metadata
    check_size(name, about.num_rows, about.num_columns)
    _check_bytes(sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups)), name)
    return raw_from_frame(file.read().to_pandas(integer_object_nulls=True), name)


def _unpacked(data: bytes, name: str, options: ReadOptions) -> tuple[bytes, str]:
    """The file's contents, and their name if they were in a zip archive."""
    if data.startswith(_GZIP):
        # Measured before it is kept, since a gzip file does not state its true size.
        stream, size = gzip.GzipFile(fileobj=io.BytesIO(data)), 0
        while block := stream.read(2**24):
            _check_bytes(size := size + len(block), name)
        data = gzip.decompress(data)
    if data.startswith(_ZIP) and (members := _archived_files(data, name)):
        if len(members) > 1 and options.sheet is None:
            raise InputError(Problem(f"holds several files; set `sheet` to one of {', '.join(members[:20])}", name))
        member = _chosen(members, options.sheet or 1, name) if len(members) > 1 else members[0]
        return zipfile.ZipFile(io.BytesIO(data)).read(member), member
    return data, ""


def _archived_files(data: bytes, name: str) -> list[str]:
    """The files in a zip archive; none if the archive is a workbook."""
    entries = zipfile.ZipFile(io.BytesIO(data)).infolist()
    _check_bytes(sum(entry.file_size for entry in entries), name)
    members = [entry.filename for entry in entries if not entry.is_dir() and not entry.filename.startswith("__MACOSX")]
    return [] if {"[Content_Types].xml", "mimetype"} & set(members) else members


def _chosen(names: Sequence[str], wanted: str | int, file: str) -> str:
    for same in (str, name_key):
        if found := [name for name in names if same(name) == same(str(wanted))]:
            return found[0]
    if str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise InputError(Problem(f"has no sheet {wanted!r}; {suggestion(str(wanted), names)}", file))


def _check_bytes(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise InputError(Problem(f"is over the limit of {MAX_BYTES / 1e9:g} GB, unpacked; split it", name))
