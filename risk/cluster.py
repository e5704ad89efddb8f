"""Run tasks on Dask workers: a book's parts, a period's days, or a revaluation's tasks. Outcomes keep their order."""

import hashlib
import os
import pickle
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from risk import spill
from risk.book import Book
from risk.kernel import threads
from risk.kernel.arrays import Array, Indices
from risk.market.scenario_set import Scenarios
from risk.problems import InputError, Problem
from risk.valuation.tasks import MarketLike, Round, Rounds, Task

if TYPE_CHECKING:
    from distributed import Client, Future

FEWEST_SCENARIOS = 100  # with fewer, as for Greeks, sending the trades costs more than valuing them
COST_A_PARCEL = 60_000_000  # valuations: about a fifth of a second, against milliseconds of scheduling
PACKAGES = "risk", "scenarios", "reports"
MOST_BYTES_REPEATED = 1_000_000
CONNECT_SECONDS = 10
WORKER_SECONDS = 60  # how long a cluster may be without workers

Outcome = TypeVar("Outcome")

_client: ContextVar[Any] = ContextVar("client", default=None)


@contextmanager
def using(address: str | None) -> Iterator[None]:
    """Inside the block, `revalue` spreads large sets of scenarios over this scheduler, if one is given."""
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask; install mrisk with its `dask` extra") from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        remedy = "check the address and that `dask scheduler` is running, or leave out --scheduler"
        raise InputError(f"the scheduler at {address} cannot be reached ({error}); {remedy}") from None
    token = _client.set(client)
    try:
        _await_workers(client)
        _check_versions(client)
        yield
    finally:
        _client.reset(token)
        client.close()


def is_in_use() -> bool:
    return _client.get() is not None


def takes(scenarios: Scenarios) -> bool:
    return is_in_use() and len(scenarios) >= FEWEST_SCENARIOS


@cache
def fingerprint() -> str:
    """What must be the same on every machine for the numbers to be."""
    paths = (path for name in PACKAGES for path in sorted((Path(__file__).parents[1] / name).rglob("*.py")))
    sources = b"".join(path.read_bytes().replace(b"\r", b"") for path in paths)
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numba", "numpy", "scipy", "pandas", "pyarrow"))
    libraries += f", Python {sys.version_info.major}.{sys.version_info.minor}"
    return f"mrisk source {hashlib.sha256(sources).hexdigest()[:12]}, {libraries}"


def run(book: Book, market: MarketLike, rounds: Rounds, local: bool) -> Iterator[tuple[Indices, Array]]:
    """Each task's outcome, in order. The scheduler keeps every input, so it can redo what a lost worker held."""
    client, waiting = _client.get(), deque["Future"]()
    ahead = 3 * _await_workers(client)
    grid = replace(book.grid)  # without its matrices, which are cheaper to build again than to send
    for scenarios, tasks in rounds:
        shared = client.submit(_start_round, _Opaque(grid, book.factors, market, scenarios(), local), pure=False)
        for parcel in _parcels(tasks):
            waiting.append(client.submit(_run_parcel, fingerprint(), shared, _Opaque(*parcel), pure=False))
            if len(waiting) > ahead:
                yield from _outcomes(client, waiting.popleft())
    while waiting:
        yield from _outcomes(client, waiting.popleft())


def in_order(work: Callable[[Any], Outcome], tasks: Iterable[Any]) -> Iterator[Outcome]:
    """`map` on the workers, with one thread for each task. `work` may be a local function.

    Only a few tasks are taken ahead, so that outcomes do not pile up.
    """
    client, waiting = _client.get(), deque["Future"]()
    ahead, shared = 4 * _await_workers(client), _Opaque(blob := spill.dumps(work))
    if len(blob) > MOST_BYTES_REPEATED:  # otherwise it goes with each task, as Dask keeps tasks near their inputs
        shared = client.submit(_Opaque, blob, pure=False)
    for task in tasks:
        waiting.append(client.submit(_run_task, fingerprint(), shared, _Opaque(spill.dumps(task)), pure=False))
        if len(waiting) > ahead:
            yield pickle.loads(_outcomes(client, waiting.popleft()))
    while waiting:
        yield pickle.loads(_outcomes(client, waiting.popleft()))


def refuse_unseen(paths: Sequence[Path], what: str) -> None:
    """Refuse to start if a worker cannot see these files under the same names."""
    if is_in_use():
        for worker, unseen in _client.get().run(_unseen, list(paths)).items():
            remedy = "run the workers as this user, on a file system that they share, or leave out --scheduler"
            if unseen:
                raise InputError(Problem(f"the worker at {worker} cannot see {what}; {remedy}", str(unseen[0])))


def _unseen(paths: Sequence[Path]) -> list[Path]:
    return [path for path in paths if not os.access(path, os.R_OK)]


def _run_task(expected: str, work: "_Opaque", task: "_Opaque") -> bytes:
    _refuse_other_version(expected)
    with threads.limited_to(1):
        return spill.dumps(pickle.loads(*work.contents)(pickle.loads(*task.contents)))


def _refuse_other_version(expected: str) -> None:
    if fingerprint() != expected:  # a worker may join after the check at the start
        raise InputError(_other_version("a worker", fingerprint(), expected))


class _Opaque:
    """Keeps Dask from searching arguments for tasks of its own."""

    def __init__(self, *contents: Any) -> None:
        self.contents = contents


def _start_round(arguments: _Opaque) -> Round:
    return Round.of(*arguments.contents)


def _run_parcel(expected: str, shared: Round, parcel: _Opaque) -> list[tuple[Indices, Array]]:
    _refuse_other_version(expected)
    return [shared.run(task) for task in parcel.contents]


def _parcels(tasks: list[Task]) -> Iterator[list[Task]]:
    parcel, cost = [], 0
    for task in tasks:
        parcel.append(task)
        cost += task.cost
        if cost >= COST_A_PARCEL:
            yield parcel
            parcel, cost = [], 0
    if parcel:
        yield parcel


def _outcomes(client: "Client", future: "Future") -> Any:
    from distributed import KilledWorker

    try:
        while True:
            try:
                return future.result(timeout=5)
            except TimeoutError:
                _await_workers(client)
    except (CancelledError, KilledWorker, OSError) as error:
        raise InputError(f"the cluster failed in mid-run ({error!r}); check its logs and run again") from None


def _await_workers(client: "Client") -> int:
    """The cluster's number of threads, once it has any."""
    deadline = time.monotonic() + WORKER_SECONDS
    while not (count := sum(client.nthreads().values())):
        if time.monotonic() > deadline:
            raise InputError(f"the scheduler has had no worker for {WORKER_SECONDS} s; start some with `dask worker`")
        time.sleep(0.2)
    return count


def _check_versions(client: "Client") -> None:
    # The lambda travels by value, so it runs even where mrisk is missing.
    answers = client.run(lambda: __import__("risk.cluster").cluster.fingerprint(), on_error="return")
    for worker, found in answers.items():
        if found != fingerprint():
            raise InputError(_other_version(f"the worker at {worker}", found, fingerprint()))


def _other_version(worker: str, found: object, expected: str) -> str:
    has = found if isinstance(found, str) else f"no usable mrisk ({found!r})"
    return f"{worker} has {has}, but this machine has {expected}; install the same versions on every worker"
