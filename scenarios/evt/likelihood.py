"""Maximum likelihood and profile-likelihood intervals for the generalised Pareto (GPD) and extreme value (GEV) laws.

Both are one Poisson point process (Coles 2001, chapter 7): levels above `anchor + y` are reached, per year, at the rate

    rate * (1 + shape * y / scale) ** (-1 / shape)  =  rate * exp(-inv_scale * to_exponential(y)),

where theta = shape / scale, inv_scale = 1 / scale and to_exponential(y) = log(1 + theta * y) / theta. The likelihood is
the density of that process at each observation, times the chance of seeing nothing else above the threshold (peaks),
or nothing above each year's maximum (maxima). At a given theta it is concave in (log rate, inv_scale), so only theta
is searched, on a grid (Grimshaw 1993 reduces the Pareto fit in the same way). No starting value can mislead the
search, and as the data are scaled to [0, 1] first, nothing depends on their units.
"""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

# Thetas are searched as log(1 + theta), which covers every support that holds the data.
SEARCHED = np.linspace(-9.05, 12.0, 64)
ZOOM = np.linspace(0.0, 1.0, 24)
# Outside these shapes the likelihood grows without bound as an end point nears an observation.
SHAPES = (-1.0, 3.0)


def to_exponential(excess: ArrayLike, theta: ArrayLike) -> np.ndarray:
    """log(1 + theta * excess) / theta, which makes a Pareto excess exponential. Infinite outside the support."""
    theta = np.where(theta == 0, 1e-100, theta)
    with np.errstate(divide="ignore"):
        return np.log1p(np.maximum(theta * np.asarray(excess), -1.0)) / theta


def from_exponential(exponential: ArrayLike, theta: ArrayLike) -> np.ndarray:
    """The inverse of `to_exponential`."""
    theta = np.where(theta == 0, 1e-100, theta)
    return np.expm1(np.minimum(theta * np.asarray(exponential), 700.0)) / theta


class ProfileLikelihood(NamedTuple):
    """The best fit at each of several thetas, on data scaled to [0, 1]."""

    theta: np.ndarray
    inv_scale: np.ndarray
    rate: np.ndarray
    log_likelihood: np.ndarray
    mean: np.ndarray  # of the transformed observations
    ceilings: np.ndarray  # transformed levels above which nothing else was seen; thetas by ceilings


@dataclass(frozen=True, eq=False)
class TailModel:
    """A fitted GPD or, if `yearly`, GEV. Levels are in the units of the observations, and periods in years."""

    observations: np.ndarray
    anchor: float
    years: float
    yearly: bool

    @classmethod
    def of_peaks(cls, peaks: ArrayLike, threshold: float, years: float) -> "TailModel":
        """A generalised Pareto over `threshold`, with peaks arriving as a Poisson process."""
        return cls(np.asarray(peaks, float), float(threshold), years, yearly=False)

    @classmethod
    def of_maxima(cls, maxima: ArrayLike) -> "TailModel":
        """A generalised extreme value distribution for the maximum of a year."""
        maxima = np.asarray(maxima, float)
        return cls(maxima, float(maxima.min()), len(maxima), yearly=True)

    @property
    def shape(self) -> float:
        """Positive for a heavy tail. (scipy's `genextreme` has the opposite sign.)"""
        return float(self._best.theta[0] / self._best.inv_scale[0])

    @property
    def location(self) -> float:
        """The threshold of a Pareto, or the location of the yearly maximum."""
        return float(self._level_at_rate(1.0)) if self.yearly else self.anchor

    @property
    def scale(self) -> float:
        return float(self._unit / self._best.inv_scale[0]) + self.shape * (self.location - self.anchor)

    def rate_above(self, level: ArrayLike) -> np.ndarray:
        """How many times a year `level` is exceeded."""
        best = self._best
        exponential = to_exponential((np.asarray(level) - self.anchor) / self._unit, best.theta[0])
        return best.rate[0] * np.exp(-best.inv_scale[0] * exponential)

    def probability_below(self, level: ArrayLike) -> np.ndarray:
        """The distribution function of one observation."""
        rate = self.rate_above(level)
        return np.exp(-rate) if self.yearly else 1 - rate / self._best.rate[0]

    def quantile(self, probability: np.ndarray) -> np.ndarray:
        return self._level_at_rate(-np.log(probability) if self.yearly else (1 - probability) * self._best.rate[0])

    def level(self, period: ArrayLike) -> np.ndarray:
        """The return level: exceeded once in `period` years by one peak, or by one year's maximum."""
        return self._level_at_rate(self._rate_of(period))

    def interval(self, period: float, confidence: float = 0.95) -> tuple[float, float]:
        """The profile-likelihood interval of `level(period)`. It allows for the error in the rate of peaks too."""
        lower, upper = self.intervals([period], confidence)[0].tolist()
        return lower, upper

    def intervals(self, periods: ArrayLike, confidence: float) -> np.ndarray:
        """The lower and upper end of `interval`, in a row for each period."""
        floor = self._best.log_likelihood[0] - NormalDist().inv_cdf((1 + confidence) / 2) ** 2 / 2
        grid = np.sort(np.append(SEARCHED, np.log1p(self._best.theta)))
        for _ in range(2):
            inside = np.flatnonzero(self._profile(self._scaled, grid).log_likelihood > floor)
            low, high = grid.take([inside[0] - 1, inside[-1] + 1], mode="clip")
            grid = np.sort(np.append(low + (high - low) * ZOOM, np.log1p(self._best.theta)))
        sides, targets = np.array([-1.0, 1.0]), self._rate_of(periods)
        for _ in range(2):
            reach = self._furthest_levels(grid, sides[:, None], targets[:, None, None], floor)
            grid = _around(grid, reach)
        return self.anchor + self._unit * sides * reach.max(axis=-1)

    def refitted_probabilities(self, samples: np.ndarray) -> np.ndarray:
        """For each row of other observations, their `probability_below` under a fit to that row."""
        excess = samples - (samples.min(axis=1, keepdims=True) if self.yearly else self.anchor)
        scaled = excess / excess.max(axis=1, keepdims=True)
        best = self._search(scaled)
        share = np.exp(-best.inv_scale * to_exponential(scaled, best.theta))
        return np.exp(-best.rate * share) if self.yearly else 1 - share

    @cached_property
    def _unit(self) -> float:
        return float(self.observations.max() - self.anchor)

    @cached_property
    def _scaled(self) -> np.ndarray:
        return (self.observations - self.anchor) / self._unit

    @cached_property
    def _best(self) -> ProfileLikelihood:
        return self._search(self._scaled)

    def _search(self, scaled: np.ndarray) -> ProfileLikelihood:
        """The best fit to each sample, which runs along the last axis."""
        grid = SEARCHED
        for _ in range(2):
            grid = _around(grid, self._profile(scaled, grid).log_likelihood)
        heights = self._profile(scaled, grid).log_likelihood
        left, top, right = _beside_best(heights, heights)
        with np.errstate(all="ignore"):
            vertex = (right - left) / (2 * top - left - right) / 2  # of the parabola through the three, in steps
        is_inside = (np.minimum(left, right) > -np.inf) & (np.maximum(left, right) < top)  # of the regular shapes
        step = np.where(is_inside, vertex, 0.0) * (grid[..., 1:2] - grid[..., :1])
        return self._profile(scaled, _beside_best(grid, heights)[1] + step)

    def _rate_of(self, period: ArrayLike) -> np.ndarray:
        chance = 1 / np.asarray(period, float)
        return -np.log1p(-chance) if self.yearly else chance

    def _level_at_rate(self, rate: ArrayLike) -> np.ndarray:
        best = self._best
        return self.anchor + self._unit * from_exponential(
            np.log(best.rate[0] / rate) / best.inv_scale[0], best.theta[0]
        )

    def _profile(self, scaled: np.ndarray, grid: np.ndarray) -> ProfileLikelihood:
        """The profile likelihood: the best rate and scale at each log(1 + theta) of `grid`."""
        exponential = to_exponential(scaled[..., None, :], np.expm1(grid)[..., None])
        mean, count = exponential.mean(axis=-1), scaled.shape[-1]
        theta = np.broadcast_to(np.expm1(grid), mean.shape)
        if self.yearly:
            ceilings, inv_scale = exponential, _gumbel_inv_scale(exponential)
        else:
            ceilings, inv_scale = np.zeros((*mean.shape, 1)), 1 / mean
        rate = count / self.years / np.exp(-inv_scale[..., None] * ceilings).mean(axis=-1)
        log_likelihood = count * (np.log(rate * inv_scale) - (inv_scale + theta) * mean - 1)
        regular = (theta > SHAPES[0] * inv_scale) & (theta < SHAPES[1] * inv_scale)
        return ProfileLikelihood(theta, inv_scale, rate, np.where(regular, log_likelihood, -np.inf), mean, ceilings)

    def _furthest_levels(self, grid: np.ndarray, side: np.ndarray, target: np.ndarray, floor: float) -> np.ndarray:
        """An end of the profile-likelihood interval at each theta.

        It is `side` times the scaled level, exceeded at the `target` rate, at which the likelihood falls to `floor`.
        """
        profile = self._profile(self._scaled, grid)
        places, side, target = np.broadcast_arrays(np.arange(grid.size).reshape(grid.shape), side, target)
        inside = profile.log_likelihood.take(places) > floor + 1e-9
        at, side, target = np.unravel_index(places[inside], grid.shape), side[inside], target[inside]
        theta, inv_scale, rate, peak, mean, ceilings = (field[at] for field in profile)
        count = len(self.observations)
        expected = target * self.years / count / ceilings.shape[1]
        centre = np.log(rate / target) / inv_scale
        step = side * np.sqrt(2 * (peak - floor) / count) * np.hypot(centre, 1 / inv_scale)
        for _ in range(10):
            room = (centre + step)[:, None] - ceilings
            lead = centre + step - mean
            for _ in range(2):  # Newton's method for the best inv_scale at this level
                pull = expected[:, None] * np.exp(inv_scale[:, None] * room) * room
                change = (1 / inv_scale + lead - pull.sum(axis=1)) / (1 / inv_scale**2 + (pull * room).sum(axis=1))
                inv_scale = inv_scale + np.minimum(np.maximum(change, -inv_scale / 2), inv_scale / 2)
            unseen = expected * np.exp(inv_scale[:, None] * room).sum(axis=1)
            fall = peak - count * (np.log(target * inv_scale) + inv_scale * lead - theta * mean - unseen)
            step = step * np.sqrt((peak - floor) / fall)  # the root of the fall is nearly linear in the step
            if (np.abs(fall - (peak - floor)) < 1e-10).all():
                break
        reach = np.full(inside.shape, -np.inf)
        reach[inside] = side * from_exponential(centre + step, theta)
        return reach


def _beside_best(values: np.ndarray, heights: np.ndarray) -> list[np.ndarray]:
    """Along the last axis, the values before, at and after the greatest height."""
    places = (heights.argmax(axis=-1)[..., None] + [-1, 0, 1]).clip(0, heights.shape[-1] - 1)
    found = np.take_along_axis(np.broadcast_to(values, heights.shape), places, -1)
    return [found[..., :1], found[..., 1:2], found[..., 2:]]


def _around(grid: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """A finer grid around the greatest height."""
    low, _, high = _beside_best(grid, heights)
    return low + (high - low) * ZOOM


def _gumbel_inv_scale(samples: np.ndarray) -> np.ndarray:
    """1 / scale of a Gumbel fitted along the last axis, by Newton's method from the moment estimate."""
    mean = samples.mean(axis=-1)
    inv_scale = np.pi / np.sqrt(6) / samples.std(axis=-1)
    powers = np.stack([np.ones_like(samples), samples, samples**2])
    for _ in range(20):
        total, first, second = np.vecdot(powers, np.exp(-inv_scale[..., None] * samples))
        tilted = first / total
        change = (1 / inv_scale - mean + tilted) / (1 / inv_scale**2 + second / total - tilted**2)
        inv_scale = inv_scale + np.maximum(change, -inv_scale / 2)
        if (np.abs(change) < 1e-5 * inv_scale).all():  # so the error that is left is about 1e-10
            break
    return inv_scale
