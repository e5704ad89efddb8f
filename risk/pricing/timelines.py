"""The term structures at each trade's own times before expiry, such as its fixings or monitoring dates."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from risk.kernel.arrays import Array, Indices
from risk.pricing.models import Batch


class Timelines(NamedTuple):
    """A batch's time points, trade after trade, each from `starts[trade]`. Tables are points x scenarios."""

    starts: Indices  # and then the end of the last trade's
    trade: Indices  # of each point
    years: Array
    log_forward: Array
    variance: Array
    log_discount: Array

    @classmethod
    def of(cls, batch: Batch, times: Sequence[Array], elapsed: float = 0.0) -> "Timelines":
        """`times` holds an array of years for each trade; they are cut to its life, after `elapsed` is taken off."""
        counts = [len(years) for years in times]
        trade = np.arange(len(times)).repeat(counts)
        years = np.minimum(np.maximum(np.concatenate(times) - elapsed, 0.0), batch.years[trade])
        return cls(np.add.accumulate([0, *counts]), trade, years, *batch.along(trade, years).by_point())

    def spans(self) -> list[slice]:
        """The rows of each trade."""
        return [slice(*ends) for ends in pairwise(self.starts.tolist())]

    def cut_falling_variance(self) -> None:
        """Cap each total variance at all later ones, so that no forward variance is negative."""
        falls = self.variance[1:] < self.variance[:-1]
        falls[self.starts[1:-1] - 1] = False
        if falls.any():
            for trade in np.unique(self.trade[1:][falls.any(axis=1)]):
                own = self.variance[self.starts[trade] : self.starts[trade + 1]]
                own[::-1] = np.minimum.accumulate(own[::-1])

    def sums(self, table: Array) -> Array:
        """The sum of `table` over each trade's points."""
        return np.add.reduceat(table, self.starts[:-1])


def increments(table: Array) -> Array:
    """The differences down the first axis; the first row is its difference from zero."""
    steps = table.copy()
    steps[1:] -= table[:-1]
    return steps
