"""Compile kernels with Numba, under one set of options and a disk cache that cannot go stale or stop a run."""

import hashlib
import shutil
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from platformdirs import user_cache_path

from risk import progress
from risk.kernel.sources import source_hash

Function = TypeVar("Function", bound=Callable[..., Any])

# Blanket fastmath would make isnan(nan) false; fused multiply-adds are all that we allow.
OPTIONS: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy"}
CACHE_ROOT = Path(numba.config.CACHE_DIR or user_cache_path("mrisk", appauthor=False))

_cache_setting = threading.RLock()


def kernel(function: Function, *modules: str) -> Function:
    """A serial kernel for Python to call, which releases the GIL. It is compiled at its first call.

    Numba's own parallel mode aborts under threads and after a fork. `modules` hold any code that the kernel traces and
    that its own module does not import.
    """
    jit = partial(numba.njit, function, nogil=True, no_cfunc_wrapper=True, **OPTIONS)
    folder, uncached = cache(partial(_cache_folder, function, modules)), cache(jit)

    @cache
    def cached() -> Any:
        with _caching_in(folder()):
            return jit(cache=True)

    @wraps(function)
    def call(*arguments: Any) -> Any:
        return _despite_damage(folder(), lambda: cached()(*arguments), lambda: uncached()(*arguments))

    return cast(Function, call)


def callback(function: Callable[..., None], arguments: Sequence[Any], *modules: str) -> Any:
    """Compile a function now as a C function, which a kernel can call by its `address`."""
    folder, cfunc = _cache_folder(function, modules), partial(numba.cfunc, numba.void(*arguments), **OPTIONS)

    def cached() -> Any:
        with _caching_in(folder):
            return cfunc(cache=True)(function)

    return _despite_damage(folder, cached, lambda: cfunc()(function))


def _despite_damage(folder: Path | None, cached: Callable[[], Any], uncached: Callable[[], Any]) -> Any:
    """Try the cache, then an emptied cache, then none. An error that is not the cache's comes out of the last try.

    Numba reads and writes its cache before a kernel starts, so a failed try has changed no array.
    """
    if folder is not None:
        for _ in range(2):
            try:
                return cached()
            except Exception:  # unpickling a damaged file can raise nearly anything
                shutil.rmtree(folder, ignore_errors=True)
    return uncached()


def _cache_folder(function: Callable[..., Any], modules: Sequence[str]) -> Path | None:
    """The cache folder for this kernel and this version of its sources; None if it must not be cached.

    Numba alone would miss a change to a function in another file.
    """
    if sources := source_hash([function.__module__, *modules]):
        name = f"{function.__module__}.{function.__qualname__} {sources}"
        return CACHE_ROOT / hashlib.sha256(name.encode()).hexdigest()[:16]
    return None


@contextmanager
def _caching_in(folder: Path | None) -> Iterator[None]:
    """Make Numba cache in `folder` or nowhere. By default it would fall back to the installed package."""
    config = numba.config
    with _cache_setting:
        before = config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES
        config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = str(folder), "UserProvidedCacheLocator"
        try:
            yield
        finally:
            config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = before


class _AnnounceCompiling(event.Listener):
    """Shows a progress message while Numba compiles. Numba holds one lock, so these calls nest and never interleave."""

    def __init__(self) -> None:
        self.passes: list[ExitStack] = []

    def on_start(self, _event: Any) -> None:
        self.passes.append(ExitStack())
        if len(self.passes) == 1:
            self.passes[0].enter_context(progress.task(progress.COMPILING))

    def on_end(self, _event: Any) -> None:
        self.passes.pop().close()


event.register("numba:run_pass", _AnnounceCompiling())
