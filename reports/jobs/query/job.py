"""SQL over every stored day. DuckDB is handed Arrow data sets, so no path or name is ever part of a statement."""

from collections import defaultdict
from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
from pyarrow.fs import LocalFileSystem

from reports import store
from reports.config.loading import ConfigSource, load_config
from reports.store import journal, journal_tables
from reports.store.tables import read_schema, read_table, widest
from risk.problems import InputError, Problem


def query(sql: str, output: Path | str | None = None, *, config: ConfigSource = "config.yaml") -> pd.DataFrame:
    """Answer `sql` over the days stored in `output`, by default the config's output folder.

    Each table holds all its days, told apart by `as_of`. Other commands' tables are also `<command>_<table>`.
    `breaches`, `signatures` and `versions` come from the journal, and so outlast reruns.
    A day whose manifest or table cannot be read is left out with a `store.SkippedDayWarning`.
    """
    if output is None:
        output = load_config(config).output
    output = Path(output)
    files, runs = _catalogue(output)
    named = [name for name in files if name in sql.lower()]
    about_tables = any(word in sql.lower() for word in ("show", "information_schema", "duckdb_"))
    asked = [name for name in journal_tables.TABLES if about_tables or name in sql.lower()]
    if not runs and not (asked and (output / journal.FOLDER).is_dir()):
        raise InputError(Problem("no day that can be read is stored here; start with `mrisk run`", str(output)))
    wanted = {name: _readable(files[name], read_schema) for name in (files if about_tables else named)}
    frames = {"runs": pa.Table.from_pylist(runs)} if runs else {}
    if asked:
        record = journal.read(output)
        frames |= {name: _with_dates(journal_tables.TABLES[name](record)) for name in asked}
    try:
        return _answer(sql, frames, wanted)
    except duckdb.Error as error:
        failure = error
    if not isinstance(failure, duckdb.ParserException | duckdb.BinderException | duckdb.CatalogException):
        # Damage in the middle of a file shows only when its rows are read.
        whole = {name: _readable(paths, read_table) for name, paths in wanted.items()}
        try:
            return _answer(sql, frames, whole)
        except duckdb.Error as error:
            failure = error
    tables = ", ".join(sorted([*files, "runs", *journal_tables.TABLES]))
    hint = f"\nThe tables are: {tables}" if isinstance(failure, duckdb.CatalogException) else ""
    raise InputError(f"{failure}{hint}")


def _answer(sql: str, frames: dict[str, pa.Table], tables: dict[str, dict[date, Path]]) -> pd.DataFrame:
    with duckdb.connect(config={"autoinstall_known_extensions": False, "python_enable_replacements": False}) as db:
        for name, frame in frames.items():
            db.register(name, frame)
        for name, paths in tables.items():
            db.register(name, _across_days(paths))
        answer = db.sql(sql)
        return pd.DataFrame() if answer is None else answer.df()


def _with_dates(frame: pd.DataFrame) -> pa.Table:
    """The frame with its days as SQL dates, like `as_of` in the other tables."""
    table = pa.Table.from_pandas(frame, preserve_index=False)
    return table.cast(
        pa.schema(one.with_type(pa.date32()) if one.type == pa.timestamp("s") else one for one in table.schema)
    )


def _readable(paths: dict[date, Path], read: Callable[[Path], Any]) -> dict[date, Path]:
    found = {}
    for day, path in paths.items():
        with store.skipping_damage(path.parent):
            read(path)
            found[day] = path
    return found


def _catalogue(output: Path) -> tuple[dict[str, dict[date, Path]], list[dict]]:
    """Each table's file for each day, and the rows of the table `runs`."""
    files: dict[str, dict[date, Path]] = {}
    runs = []
    for folder in [output, *sorted(output.glob("[a-z]*/"))]:
        own: dict[str, dict[date, Path]] = defaultdict(dict)
        for day in store.days(folder):
            if (stored := store.load_or_skip(folder / str(day), [])) is None:
                continue
            manifest = stored.manifest
            counts = {name: len(manifest.get(name, [])) for name in ("findings", "warnings")}
            facts = {name: manifest.get(name) for name in ("command", "created", "currency", "complete")}
            runs.append({"as_of": day, **facts, **counts})
            for table in manifest["tables"]:
                own[table][day] = folder / str(day) / f"{table}.parquet"
        if folder != output:
            files |= {f"{folder.name}_{table}".lower(): paths for table, paths in own.items()}
        files = own | files
    return files, runs


def _across_days(paths: dict[date, Path]) -> ds.Dataset:
    """One table's files as a data set with the column `as_of`. A day that has no column `complete` is complete."""
    schemas = [read_schema(path) for path in paths.values()]
    kinds = defaultdict(set)
    for schema in schemas:
        for field in schema:
            kinds[field.name].add(field.type)
    fields = [
        pa.field("as_of", pa.date32()),
        *(pa.field(name, widest(kinds[name])) for name in kinds if name != "as_of"),
    ]
    known = []
    for day, schema in zip(paths, schemas, strict=True):
        fact = ds.field("as_of") == day
        unmarked = pa.field("complete", pa.bool_()) in fields and "complete" not in schema.names
        known.append(fact & (ds.field("complete") == pa.scalar(True)) if unmarked else fact)
    names = [str(path.resolve()) for path in paths.values()]
    checked = ds.ParquetFileFormat(page_checksum_verification=True)
    return ds.FileSystemDataset.from_paths(names, pa.schema(fields), checked, LocalFileSystem(), known)
