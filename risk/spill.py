"""Objects that wait in files between the passes over a large book, so that memory holds one part at a time.

A file is a pickle with its arrays laid out behind it. They are memory-mapped, so only those in use are read.
"""

import io
import mmap
import pickle
import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import cloudpickle
import numpy as np

Thing = TypeVar("Thing", covariant=True)
Given = TypeVar("Given")

ALIGNMENT = 64
SMALLEST_APART, SMALLEST_MAPPED = 4096, 2**20  # the bytes of an array, and of a file


@dataclass(frozen=True, eq=False)
class Kept(Generic[Thing]):
    """An object in memory, or else in the file at `path`. Changes to one that came from a file are not kept."""

    thing: Any = None
    path: Path | None = None

    def get(self) -> Thing:
        return self.thing if self.path is None else _read(self.path)

    def discard(self) -> None:
        if self.path is not None:
            self.path.unlink(missing_ok=True)


def keep(thing: Given, folder: Path | None) -> Kept[Given]:
    """Put `thing` into a new file in `folder`, or without a folder just hold it."""
    if folder is None:
        return Kept(thing)
    arrays: list[memoryview] = []

    def is_inline(buffer: pickle.PickleBuffer) -> bool:
        if not (is_small := buffer.raw().nbytes < SMALLEST_APART):
            arrays.append(buffer.raw())
        return is_small

    body, path = dumps(thing, is_inline), folder / uuid.uuid4().hex
    with path.open("wb") as file:
        pickle.dump((body, [array.nbytes for array in arrays]), file)
        for array in arrays:
            file.write(bytes(-file.tell() % ALIGNMENT))
            file.write(array)
    return Kept(path=path)


def _read(path: Path) -> Any:
    with path.open("rb") as file:
        (body, sizes), end = pickle.load(file), file.tell()
        if sum(sizes) < SMALLEST_MAPPED:  # a mapping holds its file open, and a process may have only so many
            file.seek(0)
            whole = np.fromfile(file, np.uint8).data
        else:
            whole = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    arrays = []
    for size in sizes:
        start = end + -end % ALIGNMENT
        arrays.append(whole[start : (end := start + size)])
    return pickle.loads(body, buffers=arrays)


class _SharedObjects(threading.local):
    """The objects that many files refer to, by their own file. Each thread of a worker has its own copy."""

    def __init__(self) -> None:
        self.by_file: dict[Path, tuple[object, ...]] = {}


_shared = _SharedObjects()


def share(things: tuple[object, ...], folder: Path) -> None:
    """Write these objects once. Every later pickle only names them, so all that is read back has the same ones."""
    path = keep(things, folder).path
    assert path is not None
    _shared.by_file[path] = things


def forget_deleted() -> None:
    """Free the shared objects of runs that have ended."""
    _shared.by_file = {path: things for path, things in _shared.by_file.items() if path.exists()}


def _shared_thing(path: Path, place: int) -> object:
    if path not in _shared.by_file:
        forget_deleted()
        things = _read(path)
        _shared.by_file[path] = things
    return _shared.by_file[path][place]


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, buffer_callback: Callable[[pickle.PickleBuffer], bool] | None) -> None:
        super().__init__(file, protocol=5, buffer_callback=buffer_callback)
        self.places = {id(one): (path, at) for path, own in _shared.by_file.items() for at, one in enumerate(own)}

    def reducer_override(self, thing: object) -> object:
        place = self.places.get(id(thing))
        return (_shared_thing, place) if place else super().reducer_override(thing)


def dumps(thing: object, buffer_callback: Callable[[pickle.PickleBuffer], bool] | None = None) -> bytes:
    """A pickle, which may hold local functions, and refers to what is shared by its file."""
    file = io.BytesIO()
    _Pickler(file, buffer_callback).dump(thing)
    return file.getvalue()
