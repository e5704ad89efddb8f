"""Each trade's value and Greeks, and their check against finite differences."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from risk import progress
from risk.book import Book
from risk.codes import stable_order
from risk.greeks.differences import by_routine, finite_differences
from risk.greeks.exact import exact_derivatives
from risk.greeks.units import GREEKS, Derivatives, Marks, in_desk_units
from risk.kernel import threads
from risk.kernel.arrays import Array, Indices
from risk.problems import InputError
from risk.valuation.revaluation import local_values
from risk.valuation.tasks import MarketLike

CHECK_SCALES = (1.0, 1 / 4, 1 / 64)  # a trade that fails is tried again with smaller steps, in case a kink is near
ROUTINE_CHECK_SCALES = (4.0, 1 / 4)  # never the step that gave its Greeks
TRADES_AT_ONCE = 50_000


@dataclass(frozen=True, eq=False)
class TradeRisk:
    """The value and derivatives of each trade of `book`."""

    book: Book
    marks: Marks
    pv_local: Array
    local_error: Array  # its standard error
    raw: Derivatives
    by_quantity: Array  # derivatives by each slice quantity; zero for a trade that is differenced
    differenced: NDArray[np.bool_]  # a routine prices it, so its Greeks are small differences
    kept: dict[str, Array] = field(default_factory=dict, repr=False)  # figures that several tables show

    @property
    def pv(self) -> Array:
        return np.where(self.book.slice_of >= 0, self.pv_local * self.marks.fx_rate, 0.0)

    @property
    def greeks(self) -> dict[str, Array]:
        """The Greeks in desk units; zero for a trade that is not priced."""
        found, unpriced = in_desk_units(self.raw, self.marks), np.flatnonzero(self.book.slice_of < 0)
        for column in found.values():
            column[unpriced] = 0.0
            column += 0.0  # no minus zero
        return found


def trade_risk(book: Book, market: MarketLike) -> TradeRisk:
    """Value a book and work out its Greeks: by autodiff for formulas, and by finite differences for routines."""
    with progress.task("Working out Greeks"):
        marks, (pv_local, local_error) = Marks.of(book, market), local_values(book, market)
        raw, by_quantity = exact_derivatives(book, market)
        differenced = by_routine(book, "step", 0.0) > 0
        if differenced.any():
            by_quantity[:, differenced] = 0.0
            found = finite_differences(book.take(differenced), market, marks.take(differenced))[0]
            for column, its_part in zip(raw, found, strict=True):
                column[differenced] = its_part
    for trade in np.flatnonzero(~np.isfinite(sum(raw)))[:1]:
        raise InputError(f"trade {book.trades['trade_id'].iloc[trade]} has a Greek that is not finite; check its terms")
    return TradeRisk(book, marks, pv_local, local_error, raw, by_quantity, differenced)


def greek_checks(risk: TradeRisk, market: MarketLike) -> pd.DataFrame:
    """Every priced trade's Greeks beside finite differences."""
    book, priced = risk.book, risk.book.priced
    names = [*GREEKS, "delta_other_smile"] if book.grid.has_smile.any() else list(GREEKS)
    greeks = risk.greeks
    ours, theirs, tolerance = np.empty((3, len(priced), len(names)))
    passed, has_passed = np.zeros(ours.shape, bool), np.zeros(len(priced), bool)

    def check(rows: Indices, scale: float, is_retry: bool) -> None:
        own = np.column_stack([greeks[name][priced[rows]] for name in names])
        marks = risk.marks.take(priced[rows])
        found, bound = finite_differences(book.take(priced[rows]), market, marks, scale)
        values, bounds = _columns(found, marks, names), _columns(bound, marks, names, is_bound=True)
        if is_retry:  # small steps are noisy, and must not excuse what larger ones found
            bounds = np.minimum(tolerance[rows], bounds)
        agrees = np.abs(values - own) <= bounds
        if is_retry:
            renew = agrees & ~passed[rows]
            values, bounds = np.where(renew, values, theirs[rows]), np.where(renew, bounds, tolerance[rows])
            agrees |= passed[rows]
        ours[rows], theirs[rows], tolerance[rows], passed[rows] = own, values, bounds, agrees
        has_passed[rows] = agrees.all(axis=1)

    with progress.task("Checking Greeks against finite differences"):
        for is_routine, scales in ((False, CHECK_SCALES), (True, ROUTINE_CHECK_SCALES)):
            for scale in scales:
                rows = np.flatnonzero((risk.differenced[priced] == is_routine) & ~has_passed)
                rows = rows[stable_order(book.slice_of[priced[rows]])]
                parts = [np.sort(rows[first : first + TRADES_AT_ONCE]) for first in range(0, len(rows), TRADES_AT_ONCE)]
                list(threads.in_order(partial(check, scale=scale, is_retry=scale != scales[0]), parts))
    other = "delta_sticky_delta" if market.sticky_strike else "delta_sticky_strike"
    labels = [other if name == "delta_other_smile" else name for name in names]
    if book.ticket_of is None:
        named = {"trade_id": (np.arange(len(priced)), book.trades["trade_id"].iloc[priced])}
    else:
        named = {name: pd.factorize(book.trades[name].iloc[priced]) for name in ("trade_id", "leg")}
    columns = {
        **{
            name: pd.Categorical.from_codes(codes.astype(np.int32).repeat(len(names)), texts)
            for name, (codes, texts) in named.items()
        },
        "greek": pd.Categorical.from_codes(np.tile(np.arange(len(names), dtype=np.int8), len(priced)), labels),
        "value": ours.ravel(),
        "finite_difference": theirs.ravel(),
        "tolerance": tolerance.ravel(),
        "passed": passed.ravel(),
    }
    return pd.DataFrame(columns, copy=False)


def _columns(raw: Derivatives, marks: Marks, names: list[str], *, is_bound: bool = False) -> Array:
    found = in_desk_units(raw, marks, is_bound=is_bound)
    return np.column_stack([found[name] for name in names])
