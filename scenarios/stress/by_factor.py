"""A cache of facts about risk factors, as a desk has thousands and each what-if asks about all of them."""

from collections.abc import Callable, Iterable
from typing import TypeVar
from weakref import WeakKeyDictionary

Source = TypeVar("Source")
Fact = TypeVar("Fact")


def remembered(fact: Callable[[Source, str], Fact]) -> Callable[[Source, Iterable[str]], list[Fact]]:
    """A function that gives the `fact` of many factors. Each is kept as long as its market or history lives."""
    by_source: WeakKeyDictionary[Source, dict[str, Fact]] = WeakKeyDictionary()

    def of_each(source: Source, names: Iterable[str]) -> list[Fact]:
        known = by_source.setdefault(source, {})
        return [known[name] if name in known else known.setdefault(name, fact(source, name)) for name in names]

    return of_each
