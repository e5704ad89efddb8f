"""Add proposed trades to a run's tables, with each figure beside what it was `before`. NumPy keeps this quick."""

from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from risk.book import TOTAL
from risk.kernel.arrays import Array, Indices
from scenarios.explain.var import KEYS


class ByBook:
    """A table whose rows are looked up by book."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table

    @cached_property
    def _rows(self) -> dict:
        return self.table.groupby("book", observed=True).indices

    def of(self, books: Collection[str]) -> pd.DataFrame:
        rows = [self._rows[book] for book in books if book in self._rows]
        return self.table.take(np.sort(np.concatenate([np.zeros(0, int), *rows])))


class Sums:
    """Figures that add up over trades, by book and one more `key`. With `stacked_as`, each figure gets its own row."""

    def __init__(self, table: pd.DataFrame, key: str, stacked_as: str = "") -> None:
        self.keys, self.stacked_as = ["book", key], stacked_as
        sums = table.groupby(self.keys, sort=False).sum()
        self.names, self.values = sums.columns, sums.to_numpy(float)
        self.place = {label: row for row, label in enumerate(sums.index)}
        self.labels = self._labels(list(self.place))

    def with_rows(self, added: pd.DataFrame) -> pd.DataFrame:
        """The sums with these rows, and `value` beside its `before` and `change`. New keys come last."""
        keys = _keys(added, self.keys)
        new = [key for key in dict.fromkeys(keys) if key not in self.place]
        rows = [self.place[key] if key in self.place else len(self.place) + new.index(key) for key in keys]
        before = np.vstack([self.values, np.zeros((len(new), len(self.names)))])
        after, more = before.copy(), added[self.names].to_numpy(float)
        np.add.at(after, np.array(rows, int), np.where(np.isnan(more), 0.0, more))  # blank where a Greek does not apply
        labels = pd.concat([self.labels, self._labels(new)], ignore_index=True) if new else self.labels
        if self.stacked_as:
            figures, was = {"value": after.ravel()}, before.ravel()
        else:
            figures, was = dict(zip(self.names, after.T, strict=True)), before[:, self.names.get_loc("value")]
        return labels.assign(**figures, before=was, change=figures["value"] - was)

    def _labels(self, keys: list[tuple]) -> pd.DataFrame:
        labels = pd.DataFrame(keys, columns=self.keys, dtype="str")
        if not self.stacked_as:
            return labels
        rows, figures = np.divmod(np.arange(len(keys) * len(self.names)), len(self.names))
        return labels.take(rows).reset_index(drop=True).assign(**{self.stacked_as: self.names.array.take(figures)})


def beside(table: pd.DataFrame, earlier: pd.DataFrame, keys: list[str], columns: Sequence[str]) -> dict[str, Array]:
    """For each row of `table`, these columns of the same row of `earlier`; zero where that has no such row."""
    rows = _places(table, earlier, keys)
    return {name: np.append(earlier[name].to_numpy(float), 0.0)[rows] for name in columns}


def var_beside(before: pd.DataFrame, changed: pd.DataFrame) -> pd.DataFrame:
    """The table `var` with the `changed` books' rows replaced or added, in the order of a run."""
    rows, values = _places(changed, before, KEYS), before["value"].to_numpy()
    both = pd.concat([before, changed], ignore_index=True)
    order = np.arange(len(before))
    order[rows[rows >= 0]] = len(before) + np.flatnonzero(rows >= 0)
    if (rows < 0).any():
        order = np.append(order, len(before) + np.flatnonzero(rows < 0))
        figure = both.groupby([key for key in KEYS if key != "book"], sort=False).ngroup().tolist()
        paths: list[list[str]] = [[] if book == TOTAL else book.split("/") for book in both["book"].tolist()]
        order = np.array(sorted(order, key=lambda row: (figure[row], paths[row])))
    was = np.append(values, np.append(values, 0.0)[rows])[order]
    table = both.take(order).reset_index(drop=True)
    return table.assign(before=was, change=table["value"] - was)


def _places(table: pd.DataFrame, earlier: pd.DataFrame, keys: list[str]) -> Indices:
    """Each row's place in `earlier`, or -1."""
    place = {key: row for row, key in enumerate(_keys(earlier, keys))}
    return np.array([place.get(key, -1) for key in _keys(table, keys)], int)


def _keys(table: pd.DataFrame, columns: list[str]) -> list[tuple]:
    return list(zip(*(table[name].to_numpy() for name in columns), strict=True))
