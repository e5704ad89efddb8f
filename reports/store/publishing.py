"""Write a result into a folder, without overwriting any file that is the user's own."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from reports.long_table import LongTable
from reports.result import Result
from reports.store import folders
from reports.store.folders import MANIFEST
from reports.store.manifest import as_json, in_place_of_lost_manifest, manifest_in, read_manifest
from reports.store.tables import (
    FORMAT_VERSION,
    long_tables,
    write_frame,
    write_pieces,
)
from risk.kernel import threads
from risk.problems import InputError, Problem


def publish(result: Result, folder: Path | str, files: Mapping[str, str | bytes] | None = None) -> Result:
    """Write `<table>.parquet` for each table, `files` and the manifest into `folder`, all or nothing.

    The results that they replace move to `superseded/<n>` there. No other file in the folder is touched.
    """
    files = files or {}
    complete = result.manifest.get("complete", True)
    if not complete:
        result.tables = {name: frame.assign(complete=False) for name, frame in result.tables.items()}
    names = [*(f"{name}.parquet" for name in result), *files, MANIFEST]
    target = Path(folder).resolve()
    with writing_to(folder):
        written = _written(result, complete)
    with writing_to(folder), folders.locked(target):
        retiring, staying = _earlier_files(target, names, result.manifest)
        result.manifest |= {
            "format_version": FORMAT_VERSION,
            "findings": result.findings,
            "tables": {name: result.rows(name) for name in result},
            **({"pieces": {name: list(table.rows) for name, table in result.long.items()}} if result.long else {}),
            "files": staying | dict.fromkeys(names, result.manifest.get("command")),
        }
        with folders.replacing(target, retiring) as place:
            largest_first = sorted(result.tables.items(), key=lambda table: -table[1].size)
            list(threads.in_order(lambda t: write_frame(t[1], place / f"{t[0]}.parquet", complete), largest_first))
            for name, path in written.items():
                shutil.move(path, place / f"{name}.parquet")
            _write_files(place, {**files, MANIFEST: as_json(result.manifest)})
        result.long = long_tables(target, result.manifest, result.long)
    result.folder = Path(folder)
    return result


def replace_files(result: Result, folder: Path, files: Mapping[str, str | bytes]) -> None:
    """Replace some files of the `result` that was loaded from `folder`, and leave its tables as they are."""
    target = folder.resolve()
    with writing_to(folder), folders.locked(target):
        manifest = read_manifest(target)
        if manifest != result.manifest:
            raise InputError(Problem("this result was replaced meanwhile; try again", str(folder)))
        _refuse_foreign(target, files, manifest["files"])
        manifest["files"] |= dict.fromkeys(files, manifest["command"])
        with folders.replacing(target, [name for name in (*files, MANIFEST) if (target / name).exists()]) as place:
            _write_files(place, {**files, MANIFEST: as_json(manifest)})


@contextmanager
def writing_to(folder: Path | str) -> Iterator[None]:
    """Turn a failure to write into an InputError that names the folder."""
    try:
        if Path(folder).is_file():
            raise NotADirectoryError("it is a file")
        yield
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else str(error)
        remedy = "Free some space, close any file that is open there, or name another folder with --out"
        raise InputError(Problem(f"the results cannot be written: {reason}. {remedy}", str(folder))) from None


def _written(result: Result, complete: bool) -> dict[str, Path]:
    """Write each table that is in pieces to a file in its workspace, the longest first."""
    if not result.long:
        return {}
    names = sorted(result.long, key=lambda name: -result.rows(name))
    space, decimal = result.long[names[0]].space, (result.manifest["settings"]["positions"] or {}).get("decimal")
    assert space and space.folder
    folder = space.folder

    def write(name: str, table: LongTable) -> Path:
        path = folder / f"{name}.{uuid.uuid4().hex}"  # a task that is run again must not share a file with the first
        write_pieces(table, path, complete, (decimal or ".") if name == "booked" else None)
        return path

    return dict(zip(names, space.map(write, names, [result.long[name] for name in names]), strict=True))


def _earlier_files(folder: Path, names: list[str], manifest: dict[str, Any]) -> tuple[list[str], dict[str, str]]:
    """Results already in `folder`: those that `names` supersede, and those of other commands, which stay."""
    command = manifest.get("command")
    earlier = manifest_in(folder) or in_place_of_lost_manifest(folder, names, command)
    present = os.listdir(folder) if earlier else []
    writers = {name: writer for name, writer in earlier.get("files", {}).items() if name in present}
    if earlier.get("command") == "run" != command and folder.name == earlier.get("as_of"):
        raise InputError(Problem("this is a stored day of `mrisk run`; name another folder with --out", str(folder)))
    inputs = {(Path(name).name, digest) for name, digest in manifest.get("inputs", {}).items()}
    for name in writers.keys() & {name for name, _ in inputs}:
        if (name, hashlib.sha256((folder / name).read_bytes()).hexdigest()) in inputs:
            del writers[name]  # an earlier result that is now an input counts as the user's own
    _refuse_foreign(folder, names, writers)
    retiring = [name for name, writer in writers.items() if writer == command or name in names]
    return retiring, {name: writer for name, writer in writers.items() if name not in retiring}


def _refuse_foreign(folder: Path, names: Collection[str], ours: Collection[str]) -> None:
    message = "a result would overwrite this file of yours; move it, or name another folder with --out"
    if clashes := [name for name in names if name not in ours and os.path.lexists(folder / name)]:
        raise InputError(Problem(message, str(folder / name)) for name in clashes)


def _write_files(place: Path, files: Mapping[str, str | bytes]) -> None:
    for name, content in files.items():
        (place / name).write_bytes(content.encode() if isinstance(content, str) else content)
