"""VaR and ES of P&L vectors (scenarios x books, or one vector). A loss is positive.

Each is a weighted mean of some of the losses. `TailWeights` holds those weights, which is all that attribution needs.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import cache, cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from risk.kernel.arrays import Array
from risk.problems import InputError

Measure = Literal["var", "es"]
QuantileRule = Literal["ceiling", "floor_plus_one", "interpolated", "weibull", "hazen", "spreadsheet"]
ShortfallRule = Literal["fractional", "floor", "ceiling"]

# The rank from the worst loss, given the tail's size n p and its share p. A fractional rank is interpolated.
QUANTILE_RULES: dict[QuantileRule, tuple[str, Callable[[Any, float], Any]]] = {
    "ceiling": ("ceil(n p)", lambda size, share: np.ceil(size)),
    "floor_plus_one": ("floor(n p) + 1", lambda size, share: np.floor(size) + 1),
    "interpolated": ("n p", lambda size, share: size),
    "weibull": ("(n + 1) p", lambda size, share: size + share),
    "hazen": ("n p + 1/2", lambda size, share: size + 0.5),
    "spreadsheet": ("(n - 1) p + 1", lambda size, share: size + 1 - share),
}
SHORTFALL_RULES: dict[ShortfallRule, tuple[str, Callable[[Any], Any]]] = {
    "fractional": ("n p", lambda size: size),
    "floor": ("floor(n p)", np.floor),
    "ceiling": ("ceil(n p)", np.ceil),
}
LONG_VECTOR, SAMPLED_PART = 20_000, 32
TAIL_PARTS = 32  # sorting one part in so many serves most figures and their intervals
COVERAGE = 0.95
NORMAL_WIDTH = 1.959963984540054  # standard errors either side, at that coverage


@cache
def tail_size(count: int, confidence: float) -> Fraction:
    """The number of scenarios in the tail, n p, computed exactly: in binary (1 - 0.99) x 500 is just above 5."""
    if not 0 < confidence < 1:
        raise InputError(f"a confidence of {confidence:g} is not between 0 and 1; write 0.99 for 99%")
    return count * (1 - Fraction(str(confidence)))


@cache
def fewest_scenarios(confidence: float) -> int:
    """The fewest scenarios that this confidence needs. With fewer, not even the worst loss lies in the tail."""
    return math.ceil(1 / tail_size(1, confidence))


class TailWeights(NamedTuple):
    """The ranks (from the worst) and weights of the losses whose mean is VaR or ES.

    The weights add up to one. A column serves one book, or all.
    """

    places: np.ndarray
    weights: Array


class Losses:
    """P&L vectors (scenarios x books). With `weights`, n p is the number of scenarios that weigh p.

    `overlap` is the number of days in each of a series of overlapping moves; it only widens the intervals.
    """

    def __init__(self, pnl: Array, weights: Array | None = None, overlap: int = 1) -> None:
        if not np.isfinite(pnl).all():
            raise InputError("a P&L is missing or not finite; VaR needs one for every scenario")
        self.pnl, self.count, self.overlap = pnl, len(pnl), overlap
        self.weights = None if weights is None else np.asarray(weights) / np.sum(weights)
        self._worst = pnl[:0]

    def worst(self, depth: int) -> Array:
        """Each book's lowest P&Ls, in order. Only the tail is sorted."""
        if depth > len(self._worst):
            kept = min(max(depth, self.count // TAIL_PARTS), self.count)
            if self.count < LONG_VECTOR:
                self._worst = np.sort(np.partition(self.pnl.T, kept - 1)[:, :kept]).T
            else:
                self._worst = np.array([_lowest(vector, kept) for vector in self.pnl.T]).T
        return self._worst[:depth]

    @cached_property
    def order(self) -> np.ndarray:
        """The number of the scenario at each rank, from the worst."""
        return np.argsort(self.pnl.T, kind="stable").T

    def mean_over(self, tail: TailWeights) -> Array:
        """Each book's weighted mean loss over these ranks: its VaR or ES."""
        worst = self.worst(tail.places.max(initial=0) + 1)
        return 0.0 - (tail.weights * worst[tail.places, np.arange(self.pnl.shape[1])]).sum(axis=0)

    @cached_property
    def _sorted_weights(self) -> Array:
        return np.ones((self.count, 1)) / self.count if self.weights is None else self.weights[self.order]

    def _scenarios_weighing(self, share: float) -> Array:
        """How many of the worst scenarios have weights that add up to `share`; the last may count in part."""
        if self.weights is None:
            return np.array([round(self.count * share, 9)])
        weights = self._sorted_weights
        left = share - (np.cumsum(weights, axis=0) - weights)
        parts = np.divide(np.clip(left, 0, weights), weights, out=(left > 0) * 1.0, where=weights > 0)
        return parts.sum(axis=0).round(9)

    def _size(self, confidence: float) -> Array:
        if self.count < (fewest := fewest_scenarios(confidence)):
            raise InputError(f"{self.count:,} scenarios are too few for {confidence:.4%}; give at least {fewest:,}")
        return self._scenarios_weighing(float(tail_size(1, confidence)))

    def _at_rank(self, ranks: Array) -> TailWeights:
        place = ranks.clip(1, self.count) - 1
        lower, upper = np.floor(place), np.ceil(place)
        return TailWeights(np.array([lower, upper], np.intp), np.array([1 - (place - lower), place - lower]))

    def var_tail(self, confidence: float, rule: QuantileRule = "ceiling") -> TailWeights:
        return self._at_rank(QUANTILE_RULES[rule][1](self._size(confidence), float(tail_size(1, confidence))))

    def es_tail(self, confidence: float, rule: ShortfallRule = "fractional") -> TailWeights:
        size = SHORTFALL_RULES[rule][1](self._size(confidence))
        size = np.where(size > 0, size, 1.0)
        places = np.arange(math.ceil(size.max(initial=1)))[:, None]
        weights = (size - places).clip(0, 1) * self._sorted_weights[: len(places)]
        return TailWeights(places, weights / weights.sum(axis=0))

    def independent(self, confidence: float) -> float:
        """The effective sample size: how many independent, equally weighted scenarios would tell as much."""
        count = self.count if self.weights is None else 1 / np.sum(self.weights**2)
        return float(count / _overlap_inflation(self.overlap, confidence))

    def var_interval(self, confidence: float) -> tuple[Array, Array]:
        """Two losses that enclose the true quantile whatever the distribution, as the count beyond it is binomial.

        Where the sample is too small for an upper bound at this coverage, the worst loss stands in for it.
        """
        from scipy.special import bdtr  # reading a config need not wait for SciPy

        count, share = max(round(self.independent(confidence)), 1), float(tail_size(1, confidence))
        most = math.ceil(count * share + 4 * math.sqrt(count * share)) + 4
        chances = bdtr(np.arange(min(most, count) + 1), count, share)
        few, many = np.searchsorted(chances, [(1 - COVERAGE) / 2, (1 + COVERAGE) / 2])
        lower = self._at_rank(np.ceil(self._scenarios_weighing((many + 1) / count)))
        upper = self._at_rank(np.floor(self._scenarios_weighing(few / count)))
        return self.mean_over(lower), self.mean_over(upper)

    def es_error(self, confidence: float) -> Array:
        """ES's large-sample standard error: that of the mean loss in excess of VaR, over p."""
        tail = self.var_tail(confidence)
        depth = tail.places.max(initial=0) + 1
        excess = np.maximum(-self.worst(depth) - self.mean_over(tail), 0.0)
        mean, square = ((excess**power * self._sorted_weights[:depth]).sum(axis=0) for power in (1, 2))
        return np.sqrt(np.maximum(square - mean**2, 0.0) / self.independent(confidence)) / (1 - confidence)


def _lowest(vector: Array, count: int) -> Array:
    """The lowest values, in order. A sample shows roughly where they end, which spares sorting most of the others."""
    sample = vector[::SAMPLED_PART]
    place = min(math.ceil(count / SAMPLED_PART + 4 * math.sqrt(count / SAMPLED_PART)), len(sample) - 1)
    low = vector.compress(vector <= np.partition(sample, place)[place])
    return np.sort(low if len(low) >= count else vector)[:count]


def value_at_risk(pnl: Any, confidence: float, rule: QuantileRule = "ceiling", weights: Array | None = None) -> Array:
    """VaR of one P&L vector, or of each column, in the units of the P&L."""
    losses = Losses(np.asarray(pnl, float).reshape(len(pnl), -1), weights)
    return losses.mean_over(losses.var_tail(confidence, rule)).reshape(np.shape(pnl)[1:])[()]


def expected_shortfall(
    pnl: Any, confidence: float, rule: ShortfallRule = "fractional", weights: Array | None = None
) -> Array:
    """ES (CVaR) of one P&L vector, or of each column, in the units of the P&L."""
    losses = Losses(np.asarray(pnl, float).reshape(len(pnl), -1), weights)
    return losses.mean_over(losses.es_tail(confidence, rule)).reshape(np.shape(pnl)[1:])[()]


@cache
def _overlap_inflation(days: int, confidence: float) -> float:
    """1 + 2 x the summed autocorrelation of exceptions among overlapping sums of normal moves (Owen's T, 1956)."""
    if days == 1:
        return 1.0
    from scipy.special import ndtri, owens_t

    share, shared = 1 - confidence, np.arange(1, days) / days
    both = share - 2 * owens_t(ndtri(share), np.sqrt((1 - shared) / (1 + shared)))
    return float(1 + 2 * np.sum(both - share**2) / (share * confidence))
