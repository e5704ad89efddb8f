"""Compile kernels with Numba, under one set of options and a disk cache that cannot go stale."""

import hashlib
import re
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import event
from platformdirs import user_cache_path

from risk import progress

Function = TypeVar("Function", bound=Callable[..., Any])

# Blanket fastmath would make isnan(nan) false; fused multiply-adds are all that we allow.
OPTIONS: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy"}
PROJECT = Path(__file__).parents[2]
OUR_IMPORTS = re.compile(r"^from ((?:risk|scenarios)[\w.]*) import \(?([\w,\s]+?)\)?$", re.MULTILINE)

_cache_setting = threading.RLock()


def kernel(function: Function) -> Function:
    """A serial kernel that releases the GIL. Numba's own parallel mode aborts under threads and after a fork."""
    with cache_for(function.__module__) as cached:
        return numba.njit(nogil=True, cache=cached, no_cfunc_wrapper=True, **OPTIONS)(function)


@contextmanager
def cache_for(*modules: str) -> Iterator[bool]:
    """Point Numba at a folder named for these modules' sources; say whether there is one to write to.

    Numba alone misses a change to a callee in another file, and would write into the installed package.
    """
    sources = sorted({source for module in modules for source in _sources(module)})
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:16]
    with _cache_setting:
        root, before = _cache_root(), numba.config.CACHE_DIR
        numba.config.CACHE_DIR = str(root / digest) if root else before
        try:
            yield root is not None
        finally:
            numba.config.CACHE_DIR = before


@cache
def _cache_root() -> Path | None:
    root = Path(numba.config.CACHE_DIR or user_cache_path("mrisk", appauthor=False))
    with suppress(OSError):
        root.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=root).close()
        return root
    return None


@cache
def _sources(module: str) -> frozenset[Path]:
    """The module's file and those of all that it imports from this project."""
    found: set[Path] = set()
    waiting = [module]
    while waiting:
        source = PROJECT.joinpath(*waiting.pop().split(".")).with_suffix(".py")
        if source not in found and source.is_file():
            found.add(source)
            for package, names in OUR_IMPORTS.findall(source.read_text(encoding="utf-8")):
                waiting += [package, *(f"{package}.{name}" for name in re.findall(r"\w+", names))]
    return frozenset(found)


class _AnnounceCompiling(event.Listener):
    """Numba holds one lock while it compiles, so these calls nest and never interleave."""

    def __init__(self) -> None:
        self.open_tasks: list[Any] = []

    def on_start(self, _event: Any) -> None:
        task = None if self.open_tasks else progress.task(progress.COMPILING)
        self.open_tasks.append(task)
        if task:
            task.__enter__()

    def on_end(self, _event: Any) -> None:
        if task := self.open_tasks.pop():
            task.__exit__(None, None, None)


event.register("numba:run_pass", _AnnounceCompiling())
