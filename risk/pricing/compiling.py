"""Compile kernels with Numba, under one set of options and a disk cache that cannot go stale."""

import hashlib
import re
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc
from platformdirs import user_cache_path

from risk import progress

Function = TypeVar("Function", bound=Callable[..., Any])

# Blanket fastmath would make isnan(nan) false; fused multiply-adds are all that we allow. No kernel allocates.
OPTIONS: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy", "_nrt": False}
PROJECT = Path(__file__).parents[2]
OUR_IMPORTS = re.compile(r"^from ((?:risk|scenarios)[\w.]*) import \(?([\w,\s]+?)\)?$", re.MULTILINE)

_cache_setting = threading.RLock()


def kernel(function: Function, *modules: str) -> Function:
    """A serial kernel that releases the GIL. Numba's own parallel mode aborts under threads and after a fork.

    `modules` hold any code that it traces and that its own module does not import.
    """
    return _cached(numba.njit(nogil=True, no_cfunc_wrapper=True, **OPTIONS)(function), function, modules)


def callback(function: Callable[..., None], arguments: Sequence[Any], *modules: str) -> CFunc:
    """Compiled now, for a kernel to call by its `address`."""
    compiled = _cached(CFunc(function, (tuple(arguments), numba.void), {}, dict(OPTIONS)), function, modules)
    compiled.compile()
    return compiled


class _Cache(FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Without first setting up all that Numba needs in order to compile, which is a tenth of a small run."""
        with suppress(OSError):
            return self._load_overload(signature, context)


def _cached(compiled: Any, function: Callable[..., Any], modules: Sequence[str]) -> Any:
    """In a folder named for the sources, if there is one to write to.

    Numba alone misses a change to a callee in another file, and would write into the installed package.
    """
    sources = sorted({source for module in (function.__module__, *modules) for source in _sources(module)})
    digest = hashlib.sha256("".join(map(_text, sources)).encode()).hexdigest()[:16]
    with _cache_setting:
        if root := _cache_root():
            before, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(root / digest)
            try:
                compiled._cache = _Cache(function)
            finally:
                numba.config.CACHE_DIR = before
    return compiled


@cache
def _cache_root() -> Path | None:
    root = Path(numba.config.CACHE_DIR or user_cache_path("mrisk", appauthor=False))
    with suppress(OSError):
        root.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=root).close()
        return root
    return None


@cache
def _text(module: str) -> str:
    """Empty for a name that is no module."""
    source = PROJECT / f"{module.replace('.', '/')}.py"
    return source.read_text(encoding="utf-8") if source.is_file() else ""


@cache
def _imports(module: str) -> list[str]:
    """What it may import from this project. Only a package, which has no text of its own, holds modules."""
    found = []
    for source, names in OUR_IMPORTS.findall(_text(module)):
        found += [source] if _text(source) else [f"{source}.{name}" for name in re.findall(r"\w+", names)]
    return found


def _sources(module: str) -> set[str]:
    found, waiting = set[str](), [module]
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += _imports(name)
    return found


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
