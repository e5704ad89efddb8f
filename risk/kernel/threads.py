"""Run independent tasks on every core. Kernels release the GIL, so threads are enough."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from threading import Event
from typing import Any, TypeVar

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")
Other = TypeVar("Other")

_limit: ContextVar[int | None] = ContextVar("threads", default=None)
_abandoned: ContextVar[Event | None] = ContextVar("abandoned", default=None)


def count() -> int:
    """The number of threads to use: the limit that is in force, or else the number of cores."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return _limit.get() or cores or 1


@contextmanager
def limited_to(threads: int | None) -> Iterator[None]:
    """Use `threads` threads inside the block; None keeps the present number."""
    token = _limit.set(threads or _limit.get())
    try:
        yield
    finally:
        _limit.reset(token)


def without_blas_threads() -> AbstractContextManager[Any]:
    """Run NumPy's linear algebra on one thread. Its own threads spin after each call and take cores from ours.

    Only the first thread to ask is heeded, so `in_order` asks for all of its threads.
    """
    return _blas().limit(limits=1, user_api="blas")


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def in_order(work: Callable[[Task], Outcome], tasks: Iterable[Task]) -> Iterator[Outcome]:
    """`map` on threads. Only a few outcomes wait at a time, so memory does not grow with the number of tasks."""
    tasks = list(tasks)
    threads = min(count(), len(tasks))
    if threads <= 1:
        yield from map(work, tasks)
        return
    waiting: deque[Future[Outcome]] = deque()
    with without_blas_threads(), ThreadPoolExecutor(threads, initializer=_limit.set, initargs=(1,)) as pool:
        for task in tasks:
            if (abandoned := _abandoned.get()) and abandoned.is_set():
                raise CancelledError
            waiting.append(pool.submit(work, task))
            if len(waiting) > 4 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def if_even(work: Callable[[Task], Outcome], tasks: Sequence[Task], sizes: Sequence[int]) -> Iterator[Outcome]:
    """`in_order` for work that can use threads itself. If the `sizes` are uneven, each task in turn has them all."""
    return (in_order if max(sizes, default=0) * count() <= sum(sizes) else map)(work, tasks)


def side_by_side(first: Callable[[], Outcome], second: Callable[[], Other]) -> tuple[Outcome, Other]:
    """Run two functions at once, so that one's kernels use the cores that the other leaves idle in Python.

    Each has all the threads, so under a limit they run in turn. If both fail, the error of `first` is raised.
    """
    if _limit.get() or count() == 1:
        return first(), second()
    context, abandoned = copy_context(), Event()
    context.run(_abandoned.set, abandoned)
    with without_blas_threads(), ThreadPoolExecutor(1) as pool:
        later = pool.submit(context.run, second)
        try:
            return first(), later.result()
        finally:
            abandoned.set()  # so that an error or Ctrl-C need not wait for all of `second`
