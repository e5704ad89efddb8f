"""A P&L distribution for each book, and what can be read from it. A loss is positive."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Protocol

import numpy as np

from risk.kernel.arrays import Array
from risk.problems import InputError
from scenarios.evt import likelihood
from scenarios.var.measures import COVERAGE, NORMAL_WIDTH, Losses, Measure, TailWeights
from scenarios.var.settings import VarSettings


class Distribution(Protocol):
    """What each VaR method gives: VaR and ES for every book, with their sampling intervals."""

    def value(self, measure: Measure, confidence: float) -> Array: ...

    def interval(self, measure: Measure, confidence: float) -> tuple[Array, Array]:
        """The 95% sampling interval."""


def covariance_error(independent_days: float) -> float:
    """The half-width of the confidence interval of a vol estimated from this many normal moves, as a share of it."""
    return NORMAL_WIDTH / np.sqrt(2 * independent_days)


@dataclass
class Empirical:
    """The empirical distribution of the scenarios' P&L.

    If they were drawn from an estimated covariance, `input_error` is the error of that estimate.
    """

    losses: Losses
    settings: VarSettings
    input_error: float = 0.0

    def tail(self, measure: Measure, confidence: float) -> TailWeights:
        if measure == "var":
            return self.losses.var_tail(confidence, self.settings.quantile)
        return self.losses.es_tail(confidence, self.settings.shortfall)

    def value(self, measure: Measure, confidence: float) -> Array:
        return self.losses.mean_over(self.tail(measure, confidence))

    def interval(self, measure: Measure, confidence: float) -> tuple[Array, Array]:
        value = self.value(measure, confidence)
        if measure == "var":
            lower, upper = self.losses.var_interval(confidence)
            below, above = np.maximum(value - lower, 0.0), np.maximum(upper - value, 0.0)
        else:
            below = above = NORMAL_WIDTH * self.losses.es_error(confidence)
        return value - np.hypot(below, self.input_error * value), value + np.hypot(above, self.input_error * value)


class ParetoTail:
    """A generalised Pareto over each book's worst losses (McNeil and Frey 2000). Its ES is NaN if it has no mean."""

    def __init__(self, sample: Empirical, books: list[str]) -> None:
        self.sample, self.fits = sample, dict[int, likelihood.TailModel]()
        for column, ranked in enumerate(-sample.losses.worst(sample.losses.count).T):
            threshold = ranked[round(len(ranked) * sample.settings.evt.share)]
            peaks = ranked[ranked > threshold + 1e-9 * np.abs(ranked).max()]
            if len(np.unique(peaks)) < 5:  # a riskless or all-or-nothing book has no tail to fit
                continue
            fit = self.fits[column] = likelihood.TailModel.of_peaks(peaks, threshold, len(ranked))
            if not fit.shape < likelihood.SHAPES[1] - 0.1:
                raise InputError(
                    f"the tail fit does not converge for the book {books[column]}, whose worst losses jump; "
                    "change var.evt.share, or take evt out of var.methods"
                )

    def value(self, measure: Measure, confidence: float) -> Array:
        values = self.sample.value(measure, self._in_sample(confidence))
        for column, fit in self._reaching(confidence):
            values[column] = var = fit.level(1 / (1 - confidence))
            if measure == "es":
                values[column] = (
                    (var + fit.scale - fit.shape * fit.anchor) / (1 - fit.shape) if fit.shape < 1 else np.nan
                )
        return values

    def interval(self, measure: Measure, confidence: float) -> tuple[Array, Array]:
        """The profile-likelihood interval of the quantile that equals the figure."""
        lower, upper = self.sample.interval(measure, self._in_sample(confidence))
        values, losses = self.value(measure, confidence), self.sample.losses
        widening = np.sqrt(losses.count / losses.independent(confidence))
        for column, fit in self._reaching(confidence):
            value, rate = values[column], float(fit.rate_above(values[column]))
            bounds = np.array(fit.interval(1 / rate, COVERAGE) if rate > 0 else (value, value))
            lower[column], upper[column] = value + widening * (bounds - value)
        return lower, upper

    def _in_sample(self, confidence: float) -> float:
        """The confidence, capped at the highest that the sample reaches: for a book that has no fitted tail."""
        return min(confidence, 1 - 1.000001 / self.sample.losses.count)

    def _reaching(self, confidence: float) -> list[tuple[int, likelihood.TailModel]]:
        """The fits that reach this confidence. Ties at the threshold can leave too few losses above it."""
        return [(column, fit) for column, fit in self.fits.items() if fit.rate_above(fit.anchor) > 1 - confidence]


def standard_normal(measure: Measure, confidence: float) -> float:
    """VaR or ES of a standard normal P&L, in standard deviations."""
    quantile = NormalDist().inv_cdf(confidence)
    return quantile if measure == "var" else NormalDist().pdf(quantile) / (1 - confidence)
