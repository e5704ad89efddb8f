"""Delta-normal and delta-gamma VaR: P&L as a quadratic in normal moves.

The derivatives are central differences through `revalue`, so they hold the conversion to the reporting currency. The
second derivatives are those among prices (spots and commodities), cross terms included.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from risk.kernel.arrays import Array
from risk.market.factors import factor
from risk.market.scenario_set import ScenarioSet
from scenarios.var.distributions import standard_normal
from scenarios.var.generators import with_shocks
from scenarios.var.measures import Measure

STEP = 0.05  # of each factor's daily vol
CELLS, REACH = 8192, 20.0  # the P&L grid, and its half-width in standard deviations


@dataclass(frozen=True, eq=False)
class TaylorExpansion:
    """The Taylor expansion of P&L. `root` is a square root of the daily covariance; only `prices` get gammas."""

    root: Array
    prices: np.ndarray

    @classmethod
    def of(cls, daily: ScenarioSet, root: Array, with_gamma: bool) -> "TaylorExpansion":
        return cls(root, np.flatnonzero([with_gamma and factor(name).is_price for name in daily.factors]))

    @cached_property
    def steps(self) -> Array:
        return STEP * np.linalg.norm(self.root, axis=1)

    @cached_property
    def pairs(self) -> tuple[np.ndarray, ...]:
        return np.triu_indices(len(self.prices), 1)

    def bumps(self, daily: ScenarioSet) -> ScenarioSet:
        """The scenarios for the finite differences: each factor and each pair of prices up, then the same down."""
        single = np.diag(self.steps)
        up = np.hstack([single, single[:, self.prices[self.pairs[0]]] + single[:, self.prices[self.pairs[1]]]])
        return with_shocks(daily, np.hstack([up, -up]))

    def derivatives(self, pnl: Array) -> tuple[Array, Array]:
        """Delta (books x factors) and gamma (books x prices x prices), from the P&L of `bumps`."""
        up, down = np.hsplit(pnl.T, 2)
        count, (first, second) = len(self.steps), self.pairs
        per_step = np.divide(1.0, self.steps, out=np.zeros(count), where=self.steps > 0)
        own, together = (up + down)[:, self.prices], (up + down)[:, count:]
        gamma = own[:, :, None] * np.eye(len(self.prices))
        gamma[:, first, second] = gamma[:, second, first] = (together - own[:, first] - own[:, second]) / 2
        return (up - down)[:, :count] * per_step / 2, gamma * np.outer(per_step[self.prices], per_step[self.prices])


class DeltaGamma:
    """The P&L delta' x + x' gamma x / 2, with x normal. Its distribution is exact: no Cornish-Fisher expansion."""

    def __init__(self, expansion: TaylorExpansion, pnl: Array, horizon: int, input_error: float) -> None:
        self.prices, self.root, self.input_error = expansion.prices, expansion.root * np.sqrt(horizon), input_error
        self.delta, self.gamma = expansion.derivatives(pnl)
        self.linear_vol = np.linalg.norm(self.delta @ self.root, axis=1)

    def at(self, move: Array) -> Array:
        """The P&L that the expansion gives for these shocks."""
        return self.delta @ move + self.gamma @ move[self.prices] @ move[self.prices] / 2

    def value(self, measure: Measure, confidence: float) -> Array:
        values = standard_normal(measure, confidence) * self.linear_vol
        for book, (edges, below) in self._cumulative.items():
            cut = int(np.searchsorted(below, 1 - confidence))
            quantile = np.interp(1 - confidence, below[cut - 1 : cut + 1], edges[cut - 1 : cut + 1])
            values[book] = -quantile
            if measure == "es":  # the mean excess over VaR is the integral of the distribution function
                area = np.trapezoid(np.append(below[:cut], 1 - confidence), np.append(edges[:cut], quantile))
                values[book] += area / (1 - confidence)
        return values

    def interval(self, measure: Measure, confidence: float) -> tuple[Array, Array]:
        value = self.value(measure, confidence)
        return value - self.input_error * np.abs(value), value + self.input_error * np.abs(value)

    @cached_property
    def _cumulative(self) -> dict[int, tuple[Array, Array]]:
        """P&L levels and their cumulative probabilities, for each book with gamma (Glasserman 2004, section 9.1.2).

        In gamma's eigenvectors the P&L is a sum of independent terms b z + c z^2 / 2, and a normal remainder.
        """
        if not self.gamma.any():
            return {}
        basis, triangle = np.linalg.qr(self.root[self.prices].T)
        curvatures, directions = np.linalg.eigh(triangle @ self.gamma @ triangle.T)
        slopes = np.einsum("bi,bij->bj", self.delta @ self.root @ basis, directions)
        vols = np.sqrt(self.linear_vol**2 + (curvatures**2).sum(axis=1) / 2)
        levels = np.linspace(-REACH, REACH, CELLS, endpoint=False)
        return {
            int(book): (vols[book] * levels, _distribution(slopes[book] / vols[book], curvatures[book] / vols[book]))
            for book in np.flatnonzero(curvatures.any(axis=1))
        }


def _distribution(slopes: Array, curvatures: Array) -> Array:
    """The distribution of a quadratic with unit variance, by Fourier inversion of its characteristic function."""
    width = 2 * REACH / CELLS
    # A blur of two cells keeps the spike in the density of a pure gamma position from ringing.
    normal_variance = max(1 - np.sum(slopes**2 + curvatures**2 / 2), (2 * width) ** 2)
    t = np.arange(CELLS // 2 + 1) * np.pi / REACH
    t = t[t * t * normal_variance < 80]
    denominators = 1 - 1j * np.outer(t, curvatures)
    logs = (
        -(np.log(denominators) + np.outer(t, slopes) ** 2 / denominators).sum(axis=1) / 2 - t * t * normal_variance / 2
    )
    in_cells = np.exp(logs) * np.sinc(t * width / (2 * np.pi)) * np.exp(1j * t * (REACH + width / 2))
    return np.maximum.accumulate(np.cumsum(np.fft.irfft(in_cells.conj(), CELLS)))
