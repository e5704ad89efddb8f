"""One underlying's local variances in each scenario, as a table that all of its trades read.

The table's times and moneyness nodes come from the market alone, so no trade's value depends on another. It holds
variance summed over time, so that a time step gets the right total wherever the pillars fall.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from risk.kernel.arrays import Array, Indices
from risk.kernel.compiling import kernel
from risk.kernel.control_flow import each_index
from risk.kernel.maths import clip, maximum, sqrt, where
from risk.kernel.pointers import CACHE_LINE, aligned
from risk.kernel.simd import LANES, KernelArray, Lanes, Traced, traced, width
from risk.kernel.simd_tables import cubic_spline
from risk.pricing.models import Batch
from risk.pricing.pde.local_vol import LATER, local_total_variance
from risk.pricing.slices import Slice, smile_total_vol

NODES = 3 * LANES
WIDTH = 3.0  # nodes are evenly spaced in m / sqrt(WIDTH^2 + m^2), where m is log moneyness in total vols
_EVEN = (np.arange(NODES) + 0.5) * 2 / NODES - 1
MONEYNESS = WIDTH * _EVEN / np.sqrt(1 - _EVEN**2)
VARIANCE, CARRY, LOG_DISCOUNT = range(NODES, NODES + 3)  # the columns after the nodes; the first is at the forward
TIMES = 2.0 ** np.arange(-4, 16, 0.5) / 365  # from a sixteenth of a day to over a century
SAME_TIME = 1e-12
LEAST_VARIANCE = 1e-60
TABLES_BY_SCENARIOS = 256  # at once, so that their smiles stay in the cache


class VolTable(NamedTuple):
    """`sums` is chunks of scenarios x times x vol states x columns x lanes. Local vol has one state."""

    years: Array
    sums: Array

    def by_scenario(self) -> Array:
        """The nodes and `VARIANCE` of `sums`, with the last two axes swapped, as `StepVariance` reads them."""
        swapped = aligned(*self.sums.shape[:3], LANES, NODES + CACHE_LINE)
        swapped[..., : VARIANCE + 1] = self.sums[..., : VARIANCE + 1, :].swapaxes(-1, -2)
        return swapped

    def locate(self, years: Array) -> tuple[Indices, Array]:
        """The table's last time before each of these, and how far they lie towards its next."""
        before = np.maximum(np.searchsorted(self.years, years - SAME_TIME) - 1, 0)
        return before, (years - self.years[before]) / np.diff(self.years)[before]


def slices_in_lanes(market: Slice) -> Array:
    """Slices of points x scenarios, as chunks of scenarios x points x fields x lanes."""
    points, scenarios = market.log_forward.shape
    chunks = -(-scenarios // LANES)
    table, padded = aligned(chunks, points, len(market), LANES), np.empty((points, chunks * LANES))
    for number, field in enumerate(market):
        padded[:, :scenarios] = field
        padded[:, scenarios:] = padded[:, scenarios - 1 : scenarios]
        table[:, :, number] = padded.reshape(points, chunks, LANES).swapaxes(0, 1)
    return table


def local_vol_tables(batch: Batch, trades: Sequence[int], longest: Sequence[float]) -> Iterator[VolTable]:
    """The table of each trade's underlying, out to `longest` years. With few scenarios, several are built at once."""
    together = max(TABLES_BY_SCENARIOS // batch.market.log_forward.shape[1], 1)
    for first in range(0, len(trades), together):
        these = trades[first : first + together]
        layouts = [_times(batch.pillars(one).tobytes(), end) for one, end in zip(these, longest[first:], strict=False)]
        counts = [len(times) for *_, times in layouts]
        points = slices_in_lanes(
            batch.smiles(np.repeat(these, counts), np.concatenate([times for *_, times in layouts]))
        )
        for (years, spans, _), own in zip(
            layouts, np.split(points, np.cumsum(counts[:-1], dtype=int), axis=1), strict=True
        ):
            smiles = np.ascontiguousarray(own[:, 1:]).reshape(len(own), len(spans), -1, len(Slice._fields), LANES)
            sums = aligned(len(smiles), len(years), 1, LOG_DISCOUNT + 1, LANES)
            sums[:, 0] = 0.0
            _fill(smiles, spans, MONEYNESS, aligned(NODES + 2, LANES), sums)
            sums[:, 1:, 0, CARRY] -= own[:, :1, Slice._fields.index("log_forward")]
            yield VolTable(years, sums)


@lru_cache(maxsize=1024)
def _times(pillars: bytes, longest: float) -> tuple[Array, Array, Array]:
    """A table's times; each stretch's length over its time; and the times of the smiles: now, and three a stretch."""
    years = np.union1d(TIMES, np.frombuffer(pillars))
    years = years[np.diff(years, prepend=0.0) > SAME_TIME]
    years = np.append(0.0, years[: np.searchsorted(years, longest - SAME_TIME) + 1])
    middles = 0.5 * (years[:-1] + years[1:])
    times = np.column_stack([middles / LATER, middles, years[1:]])
    return years, np.diff(years) / times[:, 0], np.append(0.0, times)


@kernel
def _fill(smiles: Array, spans: Array, moneyness: Array, row: Array, sums: Array) -> None:
    for chunk in range(len(smiles)):
        for time in range(len(spans)):
            _add_time(smiles, spans, moneyness, row, sums, chunk, time, NODES)


@traced
def _add_time(
    smiles: KernelArray, spans: KernelArray, moneyness: KernelArray, row: KernelArray, sums: KernelArray,
    chunk: int, time: int, nodes: int,
) -> None:  # fmt: skip
    """Add the local variances of one interval of time to the running sums."""
    now, later, end = (Slice(*(smiles[chunk, time, at, f] for f in range(len(Slice._fields)))) for at in range(3))
    scale, end_vol = smile_total_vol(now, now.log_forward), smile_total_vol(end, end.log_forward)
    with each_index(nodes) as node:
        row[node + 1] = 1.0 / (spans[time] * local_total_variance(now, later, moneyness[node] * scale))
    row[0], row[NODES + 1] = row[1], row[NODES]
    with each_index(nodes) as node:
        # The spline that reads the table blurs it, so it is sharpened by as much.
        blurred = (4.0 * row[node + 1] + row[node] + row[node + 2]) * (1.0 / 6.0)
        added = where(time > 0.0, blurred / (row[node + 1] * row[node + 1]), end_vol * end_vol)
        sums[chunk, time + 1, 0, node] = sums[chunk, time, 0, node] + added
    sums[chunk, time + 1, 0, VARIANCE] = end_vol * end_vol
    sums[chunk, time + 1, 0, CARRY] = end.log_forward
    sums[chunk, time + 1, 0, LOG_DISCOUNT] = end.log_discount


class Moment(NamedTuple):
    """The table at one time, in SIMD code. `before` and `share` are as `VolTable.locate` gives them."""

    sums: KernelArray
    by_scenario: KernelArray
    chunk: Traced
    before: Traced
    share: Lanes

    def read(self, column: int) -> Lanes:
        """One of the columns after the nodes."""
        return self._between(*(self.sums[self.chunk, self.before + step, 0, column] for step in (0, 1)))

    def read_nodes(self, state: Traced, scenario: Traced, first: int) -> Lanes:
        """One scenario's sums, with a node in each lane."""
        rows = (self.by_scenario.run(self.chunk, self.before + step, state, scenario, first) for step in (0, 1))
        return self._between(*rows)

    def read_variance(self, scenario: Traced) -> Lanes:
        """One scenario's `VARIANCE`, in every lane."""
        rows = (self.by_scenario[self.chunk, self.before + step, 0, scenario, VARIANCE] for step in (0, 1))
        return self._between(*rows)

    def _between(self, early: Lanes, late: Lanes) -> Lanes:
        return early + self.share * (late - early)


class StepVariance:
    """The variance of log spot over one time step, in SIMD code. `space` is lanes x `NODES`.

    A step from today takes the implied variance at the forward: no mesh resolves the local vols of the first hours.
    """

    def __init__(self, start: Moment, end: Moment, state: Traced, is_first: Lanes, space: KernelArray) -> None:
        self.space = space
        self.squared_width = 0.5 * WIDTH * WIDTH * (start.read(VARIANCE) + end.read(VARIANCE)) + LEAST_VARIANCE
        with each_index(width(), state) as scenario:
            for first in range(0, NODES, width()):
                added = end.read_nodes(state, scenario, first) - start.read_nodes(state, scenario, first)
                variance = where(is_first, end.read_variance(scenario), added)
                space[scenario, first] = 1.0 / maximum(variance, LEAST_VARIANCE)

    def inverse(self, log_moneyness: Lanes) -> Lanes:
        """1 / variance, which stays tame where local vol peaks. A spline keeps it smooth in the market."""
        return self.inverse_at(self.place(log_moneyness))

    def place(self, log_moneyness: Lanes) -> Lanes:
        """The first half of `inverse`. A loop for each half lets the processor overlap more nodes."""
        even = log_moneyness / sqrt(self.squared_width + log_moneyness * log_moneyness)
        return clip(0.5 * NODES * even + 0.5 * (NODES - 3), 0.0, NODES - 3.000001)

    def inverse_at(self, place: Lanes) -> Lanes:
        return cubic_spline(self.space, (0, 0), place, NODES)
