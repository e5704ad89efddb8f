"""Results on disk: a folder of parquet tables with a manifest. This module loads them, and `publishing` writes them."""

import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path

import pandas as pd

from reports.result import Result
from reports.store import folders
from reports.store.folders import MANIFEST
from reports.store.manifest import command_in as command_in
from reports.store.manifest import has_lost_its_manifest, read_manifest
from reports.store.manifest import new_manifest as new_manifest
from reports.store.publishing import publish as publish
from reports.store.publishing import replace_files as replace_files
from reports.store.tables import long_tables, read_schema, read_table
from risk.problems import InputError

SKIPPED = "skipped"  # how the note on a damaged day or entry opens


class SkippedDayWarning(UserWarning):
    """A stored day cannot be read, and an answer leaves it out."""


def load(folder: Path | str, tables: Collection[str] | None = None) -> Result:
    """A stored result with all its tables, or with those of `tables` that it has."""
    folder = Path(folder)
    while True:
        manifest = read_manifest(folder)
        names = [name for name in manifest["tables"] if tables is None or name in tables]
        try:
            long = long_tables(folder, manifest, names)
            frames = {name: read_table(folder / f"{name}.parquet") for name in names if name not in long}
        except InputError:
            if read_manifest(folder) == manifest:
                raise
            continue
        if read_manifest(folder) == manifest:  # otherwise a rerun landed meanwhile, and the tables may be mixed
            return Result(frames, manifest, manifest["findings"], folder, long)


def check_whole(folder: Path) -> None:
    """Refuse a result whose manifest cannot be read, or that has a table missing or cut short."""
    for name in read_manifest(folder)["tables"]:
        read_schema(folder / f"{name}.parquet")


@contextmanager
def skipping_damage(folder: Path, notes: list[str] | None = None, what: str = "the stored day") -> Iterator[None]:
    """Carry on after the block if the day in `folder` cannot be read.

    The day is named once, at the top of `notes`. Without `notes` a `SkippedDayWarning` names it.
    """
    try:
        yield
    except InputError as error:
        opening = f"{SKIPPED} {what} {folder.name}: "
        if notes is None:
            warnings.warn(f"{opening}{error}", SkippedDayWarning, stacklevel=3)
        elif not any(note.startswith(opening) for note in notes):
            notes.insert(0, f"{opening}{error}")


def load_or_skip(folder: Path, tables: Collection[str], notes: list[str] | None = None) -> Result | None:
    """Like `load`, but a day that cannot be read gives None, and is named in `notes` or a warning."""
    with skipping_damage(folder, notes):
        return load(folder, tables)
    return None


def days(output: Path | str) -> list[date]:
    """The as-of dates stored under `output`, damaged or not, oldest first. Each is in `output / str(day)`."""
    output = Path(output)
    found = set()
    for folder in [*folders.interrupted(output), *output.glob("????-??-??")]:
        with suppress(ValueError):
            day = date.fromisoformat(folder.name)
            with suppress(OSError):  # whoever reads the day will name it
                folders.recover(folder.resolve())
                if not (folder / MANIFEST).is_file() and not has_lost_its_manifest(folder):
                    continue
            found.add(day)
    return sorted(found)


def history(output: Path | str, table: str, *, start: date | None = None, end: date | None = None) -> pd.DataFrame:
    """One table across the stored days from `start` to `end` inclusive, with the day in a first column `as_of`.

    A day that cannot be read is left out with a `SkippedDayWarning`.
    """
    wanted = (day for day in days(output) if (start or day) <= day <= (end or day))
    results = {day: result for day in wanted if (result := load_or_skip(Path(output) / str(day), [table]))}
    marks = {day: result.manifest.get("complete", True) for day, result in results.items()}
    frames = [pd.DataFrame({"as_of": pd.to_datetime([])})] if not results else []
    for day, result in results.items():
        frame = result[table].assign(as_of=pd.Timestamp(day), **{} if all(marks.values()) else {"complete": marks[day]})
        frames.append(frame[["as_of", *frame.columns.drop("as_of")]])
    return pd.concat(frames, ignore_index=True)
