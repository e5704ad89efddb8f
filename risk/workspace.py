"""Work on each part of a large book: in turn on one machine, or side by side on a cluster."""

import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from filelock import FileLock

from risk import cluster, spill
from risk.market.history import History
from risk.problems import InputError, Problem
from risk.spill import Kept

Outcome = TypeVar("Outcome")

PREFIX, LOCK = ".mrisk-parts-", "lock"


@dataclass(frozen=True)
class Workspace:
    """Where the parts wait between passes: in files in `folder`, or without one in this process's memory."""

    folder: Path | None = None

    def keep(self, thing: Outcome) -> Kept[Outcome]:
        return spill.keep(thing, self.folder)

    def share(self, history: History) -> None:
        """Call this before books are read against `history`. A book knows its market by identity, not by value."""
        if self.folder is not None:
            spill.share((history, history.layout), self.folder)

    def map(self, work: Callable[..., Outcome], *columns: Iterable[object]) -> Iterator[Outcome]:
        """Like the built-in `map`, but an argument that is `Kept` arrives as the object itself.

        `work` may run on another machine, and twice if a worker dies. So it must change nothing that it is given.
        """
        call, tasks = partial(_call, work), list(zip(*columns, strict=True))
        if self.folder is not None and cluster.is_in_use():
            return cluster.in_order(call, tasks)
        return map(call, tasks)

    def run(self, work: Callable[[], Outcome]) -> Outcome:
        """One task that reads from all parts. On a cluster a worker's memory holds that, and not the client's."""
        return next(self.map(lambda _: work(), [None]))


def _call(work: Callable[..., Outcome], arguments: tuple[object, ...]) -> Outcome:
    return work(*(one.get() if isinstance(one, Kept) else one for one in arguments))


@contextmanager
def workspace_near(target: Path) -> Iterator[Workspace]:
    """A hidden folder that only this user can open, on the file system of `target`. It is deleted after the block."""
    parent = next(folder for folder in target.resolve().parents if folder.is_dir())
    try:
        _delete_abandoned(parent)
        with tempfile.TemporaryDirectory(prefix=PREFIX, dir=parent, ignore_cleanup_errors=True) as name:
            folder = Path(name)
            with FileLock(folder / LOCK):
                cluster.refuse_unseen([folder / LOCK], "the output folder")
                yield Workspace(folder)
    except OSError as error:
        remedy = "free some space, or name another folder with --out"
        raise InputError(Problem(f"the parts cannot be kept here ({error}); {remedy}", str(parent))) from None
    finally:
        spill.forget_deleted()


def _delete_abandoned(parent: Path) -> None:
    """A run that was killed leaves its folder, with parts in it and no process holding its lock."""
    for folder in parent.glob(f"{PREFIX}*"):
        with suppress(OSError):  # a lock that is held times out, which is an OSError too
            if any(path.name != LOCK for path in folder.iterdir()):
                with FileLock(folder / LOCK, timeout=0):
                    shutil.rmtree(folder)
