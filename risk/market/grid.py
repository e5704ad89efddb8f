"""The slices that a book needs, as one sparse matrix on the market's state.

A slice is the market for one underlying, expiry and delivery. The matrix holds all interpolation and date logic.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from risk.kernel.arrays import Array, Indices
from risk.market.curves import accrual_weights
from risk.market.dates import DAYS_A_YEAR
from risk.market.layout import Curve, Layout, Surface
from risk.market.market import spot_weights, todays_rate_weights
from risk.market.slice_weights import SliceWeights, arranged
from risk.pricing.slices import CARRY, LOG_DISCOUNT, LOG_FX, LOG_SPOT, QUANTITIES, SKEW, SMILE_TERMS, VARIANCE

Entries = Iterator[tuple[int, Indices, Indices | int, Array | float]]  # quantity, slices, state rows, weights
MOST_KEPT = 200  # matrices along paths, cached because every block of scenarios needs them


@dataclass(eq=False, kw_only=True)
class Grid(ABC):
    """The slices of a book, with one entry per slice in each array. Times are in years from the as-of date."""

    subject: Indices  # slices of one subject share their spot and their rate to the reporting currency
    years: Array  # to expiry
    delivery_years: Array
    spot_years: Array
    has_carry: NDArray[np.bool_]  # whether the forward grows with the two rates, as a pair's does
    is_normal: NDArray[np.bool_]
    has_smile: NDArray[np.bool_]
    atm_shift: Array
    state_rows: int
    _matrices: dict[float, sparse.csr_array] = field(default_factory=dict, init=False, repr=False)
    _terms: dict[float, SliceWeights] = field(default_factory=dict, init=False, repr=False)
    _paths: dict[Hashable, tuple[Indices, sparse.csr_array]] = field(default_factory=dict, init=False, repr=False)
    _smiles: dict[Hashable, sparse.csr_array] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.years)

    @abstractmethod
    def entries(self, slices: Indices, years: Array, forward_years: Array, discount_years: Array) -> Entries:
        """The weights for these slices' underlyings at these times. Slices are numbered by their place in `slices`."""

    @abstractmethod
    def factors(self, slices: Indices) -> list[str]:
        """The risk factors that these slices read, at expiry or on the way there."""

    @abstractmethod
    def underlying(self, slices: Indices) -> NDArray[np.str_]:
        """The name that `Market.bumps` knows each slice by."""

    def matrix(self, roll_days: float = 0.0) -> sparse.csr_array:
        """The sparse matrix that interpolates slices from the state. Its rows are `QUANTITIES x slice + quantity`."""
        if roll_days not in self._matrices:
            years, delivery = self.rolled(np.arange(len(self)), roll_days)
            self._matrices[roll_days] = self._build(np.arange(len(self)), years, delivery, delivery)
        return self._matrices[roll_days]

    def terms(self, roll_days: float) -> SliceWeights:
        """The matrix as the kernel reads it."""
        if roll_days not in self._terms:
            self._terms[roll_days] = arranged(self.matrix(roll_days))
        return self._terms[roll_days]

    def path_matrix(self, slices: Indices, years: Array, roll_days: float) -> sparse.csr_array:
        """Like `matrix`, for earlier times. Settlement keeps pace with vol time, so flat curves give a flat carry."""
        whole, delivery = self.rolled(slices, roll_days)
        share = np.divide(years, whole, out=np.ones(len(years)), where=whole > 0)
        spot = self.spot_years[slices]
        return self._build(slices, years, spot + share * (delivery - spot), share * delivery, quantities=SKEW)

    def path(self, slices: Indices, years: Array, roll_days: float) -> tuple[Indices, sparse.csr_array]:
        """The term structure at times before expiry, for simulations and solvers.

        Gives each point's index among the distinct ones, and the matrix of their log forwards, variances and discounts.
        """
        key = slices.tobytes(), years.tobytes(), roll_days
        if (found := self._paths.get(key)) is None:
            points, place = np.unique(slices + 1j * years, return_inverse=True)
            whole, count = self.path_matrix(points.real.astype(np.intp), points.imag.copy(), roll_days), len(points)
            first = QUANTITIES * np.arange(count)
            picked = np.concatenate(
                [(first[:, None] + [LOG_SPOT, CARRY]).ravel(), first + VARIANCE, first + LOG_DISCOUNT]
            )
            starts = np.concatenate([2 * np.arange(count), np.arange(2 * count, 4 * count + 1)])
            picker = sparse.csr_array((np.ones(4 * count), picked, starts), (3 * count, QUANTITIES * count))
            found = place, picker @ whole
            if len(self._paths) < MOST_KEPT:
                self._paths[key] = found
        return found

    def smile_matrix(self, slices: Indices, years: Array, roll_days: float) -> sparse.csr_array:
        """Like `matrix`, for options that expire and settle at these times."""
        key = slices.tobytes(), years.tobytes()
        if (found := self._smiles.get(key)) is None:
            found = self._build(slices, years, years, years)
            if len(self._smiles) < MOST_KEPT:
                self._smiles[key] = found
        return found

    def surfaces(self, slices: Indices) -> Indices:
        """A number for each slice, the same for those that have the same `smile_matrix`."""
        return self.subject[slices]

    def pillars(self, one_slice: int) -> Array:
        """The years, in order, of the pillars of the slice's zero curves and vols."""
        return np.empty(0)

    def rolled(self, slices: Indices, roll_days: float) -> tuple[Array, Array]:
        """The years left to expiry and to delivery."""
        years, delivery = (times[slices] - roll_days / DAYS_A_YEAR for times in (self.years, self.delivery_years))
        return np.where(years > 1e-14, years, 0.0), np.maximum(delivery, 0.0)

    def _build(self, slices: Indices, *times: Array, quantities: int = QUANTITIES) -> sparse.csr_array:
        parts = [entry for entry in self.entries(slices, *times) if entry[0] < quantities]
        ends = np.cumsum([0, *(len(part[1]) for part in parts)]).tolist()
        (numbers, places, columns), weights = np.empty((3, ends[-1]), np.int32), np.empty(ends[-1])
        for (start, end), part in zip(pairwise(ends), parts, strict=True):
            numbers[start:end], places[start:end], columns[start:end], weights[start:end] = part
        rows = QUANTITIES * places + numbers
        matrix = sparse.csr_array((weights, (rows, columns)), shape=(QUANTITIES * len(slices), self.state_rows))
        matrix.eliminate_zeros()
        return matrix


class Subject(NamedTuple):
    """What a trade reads from the market, dates aside."""

    underlying: str
    contract: str  # the factor that holds a commodity's price
    is_normal: bool  # whether the price enters as it is, not as its log
    needs_vol: bool
    factor: str = ""  # the one risk factor of an imported sensitivity


class Wiring:
    """Which rows of the state give a subject's spot, zero curves and vols. Raises `Missing` if the market lacks one."""

    def __init__(self, layout: Layout, subject: Subject, settles_later: bool) -> None:
        self.layout, self.subject = layout, subject
        name, is_pair = subject.underlying, not subject.contract
        self.quote = layout.conventions.quote_currency(name)
        self.spot = spot_weights(layout, name) if is_pair else {subject.contract: 1.0}
        self.fx = todays_rate_weights(layout, self.quote, layout.currency)
        self.foreign = layout.curve(name[:3]) if is_pair and name[:3] != self.quote else None
        self.domestic = layout.curve(self.quote) if settles_later or self.foreign else None
        self.surface: Surface | None = layout.surface(name) if subject.needs_vol else None
        month = layout.contract_of(subject.contract) if subject.contract and self.surface else ""
        self.vols = self.surface.term_structure(month) if self.surface else None
        self.flip = -1.0 if self.surface and self.surface.subject != name else 1.0

    def factors(self, years: float, delivery_years: float) -> list[str]:
        names = [*self.spot, *self.fx]
        for curve in filter(None, (self.domestic, self.foreign)):
            names += curve.up_to(max(delivery_years, self.layout.spot_years(self.subject.underlying)))
        if (surface := self.surface) and self.vols:
            for atm in self.vols.up_to(years):
                names.append(atm)
                for quoted in surface.borrowed[atm] if surface.wings else ():
                    names += [quoted, *surface.wings[quoted]]
        return names

    def spot_entries(self, where: Indices) -> Entries:
        for quantity, weights, slot in ((LOG_SPOT, self.spot, self.subject.is_normal), (LOG_FX, self.fx, 0)):
            for name, weight in weights.items():
                yield quantity, where, self.layout.state.first_row[name] + slot, weight

    def entries(self, where: Indices, years: Array, forward_years: Array, discount_years: Array) -> Entries:
        yield from self.spot_entries(where)
        if self.domestic:
            yield from self._accrual(LOG_DISCOUNT, where, self.domestic, discount_years, -1.0)
        if self.domestic and self.foreign:
            spot_years = np.array([self.layout.spot_years(self.subject.underlying)])
            for curve, sign in ((self.domestic, 1.0), (self.foreign, -1.0)):
                yield from self._accrual(CARRY, where, curve, forward_years, sign)
                yield from self._accrual(CARRY, where, curve, spot_years, -sign)
        if self.surface and self.vols:
            for _, _, rows, sizes in self._accrual(VARIANCE, where, self.vols, years, 1.0):
                for power in range(1 + SMILE_TERMS if self.surface.wings else 1):
                    yield VARIANCE + power, where, rows + power, self.flip**power * sizes

    def _accrual(self, quantity: int, where: Indices, curve: Curve, years: Array, sign: Array | float) -> Entries:
        """The weights that give `sign` x rate x time on a zero curve, or total variance on a vol curve."""
        rows = np.array([self.layout.state.first_row[name] for name in curve.names])
        lower, upper, on_lower, on_upper = _accrual_weights(curve.years.tobytes(), years.tobytes())
        yield quantity, where, rows[lower], sign * on_lower
        yield quantity, where, rows[upper], sign * on_upper


@lru_cache(16)
def _accrual_weights(pillars: bytes, years: bytes) -> tuple[Indices, Indices, Array, Array]:
    """`accrual_weights`, cached: most curves have the same pillars, and carry and discounting the same times."""
    return accrual_weights(np.frombuffer(pillars), np.frombuffer(years))


@dataclass(eq=False, kw_only=True)
class MarketGrid(Grid):
    """Slices that are interpolated on the market's zero curves and vol surfaces."""

    layout: Layout
    wirings: Sequence[Wiring]

    @classmethod
    def of(
        cls, layout: Layout, wirings: Sequence[Wiring], subject: Indices, years: Array, delivery: Array
    ) -> "MarketGrid":
        def spread(values: Sequence[float], dtype: type) -> np.ndarray:
            return np.array(values, dtype=dtype)[subject]

        return cls(
            layout=layout,
            wirings=wirings,
            subject=subject,
            years=years,
            delivery_years=delivery,
            spot_years=spread([layout.spot_years(wiring.subject.underlying) for wiring in wirings], float),
            has_carry=spread([wiring.foreign is not None for wiring in wirings], bool),
            is_normal=spread([wiring.subject.is_normal for wiring in wirings], bool),
            has_smile=spread([bool(wiring.surface and wiring.surface.wings) for wiring in wirings], bool),
            atm_shift=spread([w.flip * w.surface.convention.atm_shift if w.surface else 0.0 for w in wirings], float),
            state_rows=layout.state.rows,
        )

    def by_subject(self, slices: Indices) -> Iterator[tuple[Wiring, Indices]]:
        subjects = self.subject[slices]
        for number in np.flatnonzero(np.bincount(subjects)).tolist():
            yield self.wirings[number], np.flatnonzero(subjects == number)

    def entries(self, slices: Indices, years: Array, forward_years: Array, discount_years: Array) -> Entries:
        for wiring, where in self.by_subject(slices):
            yield from wiring.entries(where, years[where], forward_years[where], discount_years[where])

    def factors(self, slices: Indices) -> list[str]:
        names: set[str] = set()
        for wiring, where in self.by_subject(slices):
            names.update(wiring.factors(self.years[slices[where]].max(), self.delivery_years[slices[where]].max()))
        return sorted(names, key=self.layout.position.__getitem__)

    def pillars(self, one_slice: int) -> Array:
        wiring = self.wirings[self.subject[one_slice]]
        curves = wiring.domestic, wiring.foreign, wiring.vols
        return np.unique(np.concatenate([np.empty(0), *(curve.years for curve in curves if curve)]))

    def underlying(self, slices: Indices) -> NDArray[np.str_]:
        return np.array([wiring.subject.underlying for wiring in self.wirings], dtype=str)[self.subject[slices]]
