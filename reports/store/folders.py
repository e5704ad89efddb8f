"""Write a set of files into a folder atomically: all of them or none.

The files go to a hidden `writing` folder, and renaming that to `ready` commits them. Only renames remain after
that. If the process is killed among them, the next reader or writer finishes them.

A folder that holds only results is swapped whole. In a folder that also holds the user's files, results are moved
one by one: the old manifest first, and the new manifest last.
"""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from filelock import FileLock

MANIFEST = "manifest.json"
SUPERSEDED = "superseded"
READY = ".mrisk-ready"
WRITING = ".mrisk-writing"
LOCK = ".mrisk-lock"
PLAN = ".mrisk-plan"


def beside(folder: Path, suffix: str) -> Path:
    return folder.parent / f".{folder.name}{suffix}"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold `folder` against other writers, with any interrupted change to it completed."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    path = folder / LOCK if folder.is_dir() and not os.access(folder.parent, os.W_OK) else beside(folder, LOCK)
    with FileLock(path):
        try:
            _complete(folder)
            yield
        finally:
            with suppress(OSError):  # Windows keeps an open file; filelock notices the removal elsewhere
                path.unlink()


def recover(folder: Path) -> None:
    """For readers: wait for a change that is under way, or complete one that was cut short."""
    if beside(folder, READY).exists() or (folder / READY).exists():
        with suppress(PermissionError), locked(folder):  # a reader who may not write leaves it to one who may
            pass


def interrupted(parent: Path) -> list[Path]:
    """The folders in `parent` whose swap for a new version has begun and not finished."""
    return [parent / ready.name[1 : -len(READY)] for ready in parent.glob(f".*{READY}")]


@contextmanager
def replacing(folder: Path, retiring: list[str]) -> Iterator[Path]:
    """Yield a temporary folder whose files then move into `folder`, which the caller has locked.

    The old files named in `retiring` move to `superseded/<n>`.
    """
    whole = _is_exchangeable(folder, retiring)
    writing, ready = (beside(folder, name) if whole else folder / name for name in (WRITING, READY))
    for name in retiring:
        (folder / name).rename(folder / name)  # on Windows, fail before committing if Excel has the file open
    writing.mkdir()
    try:
        yield writing
        if not whole:
            plan = {"retiring": retiring, "version": _next_version(folder / SUPERSEDED)}
            (writing / PLAN).write_text(json.dumps(plan))
        elif folder.exists():
            shutil.copymode(folder, writing)
        for path in writing.iterdir():
            flush(path)
        writing.rename(ready)
    finally:
        shutil.rmtree(writing, ignore_errors=True)
    _complete(folder)


def flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def _is_exchangeable(folder: Path, retiring: list[str]) -> bool:
    """Whether the folder can be swapped whole: it holds only results, and can be renamed."""
    if not folder.exists():
        return True
    only_results = bool(retiring) and set(os.listdir(folder)) <= {*retiring, SUPERSEDED}
    in_use = Path.cwd().is_relative_to(folder) or os.path.ismount(folder)
    return only_results and not in_use and os.access(folder.parent, os.W_OK)


def _next_version(superseded: Path) -> str:
    return next(str(number) for number in count(1) if not (superseded / str(number)).exists())


def _complete(folder: Path) -> None:
    """Finish a change that was committed, and delete one that was not."""
    for writing in beside(folder, WRITING), folder / WRITING:
        shutil.rmtree(writing, ignore_errors=True)
    if beside(folder, READY).exists():
        _exchange(folder, beside(folder, READY))
    if (folder / READY).exists():
        _move_in(folder, folder / READY)


def _exchange(folder: Path, ready: Path) -> None:
    if folder.exists():
        superseded = ready / SUPERSEDED
        if (folder / SUPERSEDED).exists():
            (folder / SUPERSEDED).rename(superseded)
        superseded.mkdir(exist_ok=True)
        folder.rename(superseded / _next_version(superseded))
    ready.rename(folder)


def _move_in(folder: Path, ready: Path) -> None:
    if (ready / PLAN).exists():
        plan = json.loads((ready / PLAN).read_text())
        version = folder / SUPERSEDED / plan["version"]
        for name in sorted(plan["retiring"], key=lambda name: name != MANIFEST):
            if (folder / name).exists():
                version.mkdir(parents=True, exist_ok=True)
                (folder / name).rename(version / name)
        (ready / PLAN).unlink()
    for name in sorted(os.listdir(ready), key=lambda name: name == MANIFEST):
        (ready / name).rename(folder / name)
    ready.rmdir()
