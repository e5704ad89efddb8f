"""Tables as parquet files. One that is in pieces is a single file too, written and read a piece at a time."""

import json
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from reports.long_table import LongTable
from reports.store import folders
from risk.problems import InputError, Problem

FORMAT_VERSION = 1
FORMAT_MARK = "mrisk.format_version"  # in the metadata of each table


def write_frame(frame: pd.DataFrame, path: Path, complete: bool) -> None:
    table = _as_arrow(frame)
    _write([table], table.schema, path, complete)


def write_pieces(table: LongTable, path: Path, complete: bool, decimal: str | None = None) -> None:
    """Each piece starts a new row group. Numbers in a column that other pieces make text get the `decimal` mark."""
    from risk.tables.plain import plain_texts  # reading a stored day need not wait for the reader's imports

    marked = {} if complete else {"complete": False}
    kinds: dict[str, set[pa.DataType]] = {}
    for piece in table.pieces():
        for name, column in piece.assign(**marked).items():
            sample = column if column.dtype == object else column.iloc[:0]
            kinds.setdefault(str(name), set()).add(_arrow_column(sample).type)
    schema = pa.schema((name, widest(own)) for name, own in kinds.items())

    def conformed(column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
        is_made_text = decimal and column.type != kind and kind == pa.large_string()
        return plain_texts(column, decimal) if is_made_text else column.cast(kind)

    pieces = (_as_arrow(piece.assign(**marked)) for piece in table.pieces() if len(piece))
    tables = (pa.table(list(map(conformed, piece.columns, schema.types)), schema=schema) for piece in pieces)
    _write(tables, schema, path, complete)


def widest(kinds: set[pa.DataType]) -> pa.DataType:
    """The type that can hold a column's values from files in which it has these types."""
    try:
        return pa.unify_schemas([pa.schema({"": kind}) for kind in kinds], promote_options="permissive").types[0]
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # a user's column that is text in one file and numbers in another
        return pa.large_string()


def _write(tables: Iterable[pa.Table], schema: pa.Schema, path: Path, complete: bool) -> None:
    # A dictionary of a million ids would be written again for every group of rows.
    repetitive = [one.name for one in schema if not pa.types.is_floating(one.type) and one.name != "trade_id"]
    # Without the Arrow schema, categoricals are written from their codes and still read back as plain strings.
    with pq.ParquetWriter(
        path, schema, store_schema=False, use_dictionary=repetitive, write_page_checksum=True
    ) as writer:
        for table in tables:
            writer.write_table(table)
        writer.add_key_value_metadata({FORMAT_MARK: str(FORMAT_VERSION), "mrisk.complete": json.dumps(complete)})
    folders.flush(path)  # now, so that the disk works while other tables are encoded


def _as_arrow(frame: pd.DataFrame) -> pa.Table:
    return pa.table({str(name): _arrow_column(column) for name, column in frame.items()})


def _arrow_column(column: pd.Series) -> pa.Array:
    try:
        return pa.array(column)
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # a user's column that mixes text and numbers
        return pa.array(column.astype("str"))


def read_table(path: Path) -> pd.DataFrame:
    with reading(path):
        return pd.read_parquet(path, page_checksum_verification=True)


def read_schema(path: Path) -> pa.Schema:
    """A stored table's columns. Parquet keeps them at the end of the file, so a truncated file is refused too."""
    with reading(path):
        return pq.read_schema(path)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to read into an InputError that names the file."""
    try:
        yield
    except MemoryError:  # Arrow's own is an ArrowException too, and says nothing of the file
        raise
    except (OSError, ValueError, pa.ArrowException) as error:
        raise unreadable(path, error) from None


def unreadable(path: Path, error: Exception | None = None) -> InputError:
    number = getattr(error, "errno", None)
    reason = os.strerror(number) if number else "it is damaged"
    return InputError(Problem(f"cannot be read ({reason}); run that day again", str(path)))


@dataclass(frozen=True)
class StoredPiece:
    """Some row groups of a stored table. `stamp`, the file's size and time, shows if a rerun has replaced it."""

    path: Path
    groups: list[int]
    stamp: tuple[int, int]

    def get(self) -> pd.DataFrame:
        with reading(self.path), pq.ParquetFile(self.path, page_checksum_verification=True) as file:
            if _stamp(self.path) == self.stamp:
                return file.read_row_groups(self.groups).to_pandas()
        raise InputError(Problem("this result was replaced meanwhile; try again", str(self.path)))


def _stored_pieces(path: Path, rows: list[int]) -> LongTable:
    """The table at `path` in pieces of so many `rows`."""
    with reading(path):
        stamp, about = _stamp(path), pq.read_metadata(path)
        if about.num_rows != sum(rows):
            raise ValueError("the manifest counts other rows")
    starts = np.cumsum([0, *(about.row_group(group).num_rows for group in range(about.num_row_groups))])
    ends = np.searchsorted(starts, [0, *accumulate(rows)]).tolist()
    return LongTable([StoredPiece(path.resolve(), [*range(*span)], stamp) for span in pairwise(ends)], rows)


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def long_tables(folder: Path, manifest: Mapping[str, Any], names: Collection[str]) -> dict[str, LongTable]:
    """Those of the tables `names` that were stored in pieces, still unread."""
    pieces = manifest.get("pieces", {})
    return {name: _stored_pieces(folder / f"{name}.parquet", pieces[name]) for name in names if name in pieces}
