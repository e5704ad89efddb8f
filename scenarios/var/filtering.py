"""Filtered historical simulation: each past move is rescaled from its day's vol to today's (Hull and White 1998)."""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from risk import progress
from risk.kernel.arrays import Array
from risk.market.scenario_set import ScenarioSet
from risk.problems import InputError, Problem
from scenarios.var.settings import Filtered

# Starting values of omega (for unit variance), alpha and beta. The likelihood can have several local maxima, and from
# arch's own start about one fit in fifty ends on a lower one. So the likeliest of this grid is a second start.
GRID = np.array([
    (long_run * (1 - persistence), persistence * news, persistence * (1 - news))
    for long_run in (0.25, 1, 4)
    for persistence in (0.1, 0.4, 0.7, 0.85, 0.93, 0.97, 0.99, 0.998)
    for news in (0.005, 0.02, 0.05, 0.1, 0.2, 0.4, 0.7, 0.99)
])  # fmt: skip
SPARE_STARTS = ((0.05, 0.05, 0.9), (0.5, 0.1, 0.4), (0.9, 0.05, 0.05))  # if both of those fail


class VarianceRecursion(NamedTuple):
    """The GARCH(1,1) or EWMA variance update, with one entry for each factor.

    Tomorrow's variance = omega + alpha x today's move squared + beta x today's variance.
    """

    omega: Array | float
    alpha: Array | float
    beta: Array | float

    @classmethod
    def ewma(cls, decay: float) -> "VarianceRecursion":
        return cls(0.0, 1 - decay, decay)

    def variances(self, moves: Array) -> Array:
        """Each day's variance as known the day before, and last tomorrow's. It starts from the mean squared move."""
        squares = moves.T**2
        found = np.vstack([squares.mean(axis=0), self.omega + self.alpha * squares])
        for day in range(len(squares)):
            found[day + 1] += self.beta * found[day]
        return found.T


def filtered(daily: ScenarioSet, recursion: VarianceRecursion, horizon: int, settings: Filtered) -> ScenarioSet:
    """The daily moves, rescaled to the mean variance that is expected over the horizon."""
    variances = recursion.variances(daily.shocks)
    least = settings.floor**2 * variances[:, :1]
    ahead = [variances[:, -1]]
    for _ in range(horizon - 1):
        ahead.append(recursion.omega + (recursion.alpha + recursion.beta) * ahead[-1])
    now, then = np.maximum(np.mean(ahead, axis=0)[:, None], least), np.maximum(variances[:, :-1], least)
    rescaled = daily.shocks * np.sqrt(np.divide(now, then, out=np.ones_like(then), where=then > 0))
    # The day after a jump, that jump would be scaled by the vol that it caused: a vol could rise 20,000-fold.
    most = settings.cap * np.abs(daily.shocks).max(axis=1, keepdims=True)
    return replace(daily, shocks=rescaled.clip(-most, most))


def fit_garch(daily: ScenarioSet) -> VarianceRecursion:
    """GARCH(1,1) about zero for each factor, by normal quasi-likelihood. A factor that never moves has none."""
    fitted, problems = np.zeros((len(daily.factors), 3)), []
    with progress.task("Fitting GARCH", len(fitted)) as advance:
        for row, (name, moves) in enumerate(zip(daily.factors, daily.shocks, strict=True)):
            if variance := np.mean(moves**2):
                fitted[row] = _unit_garch(moves / np.sqrt(variance)) * [variance, 1, 1]
            if not np.isfinite(fitted[row]).all():
                span, remedy = f"{daily.labels[0]} to {daily.labels[-1]}", "use filtered_ewma, or another window"
                problems.append(Problem(f"GARCH does not converge for {name} from {span}; {remedy}"))
            advance()
    if problems:
        raise InputError(problems)
    return VarianceRecursion(*fitted.T)


def _unit_garch(moves: Array) -> Array:
    """Omega, alpha and beta for moves of unit variance; NaN if no start converges."""
    with warnings.catch_warnings():  # arch alters the filters, and warns of what its flag says too
        from arch import arch_model

        warnings.simplefilter("ignore")
        model = arch_model(moves, mean="Zero", vol="GARCH", rescale=False)
        for starts in ((None, _likeliest_of_grid(moves)), SPARE_STARTS):
            fits = (model.fit(disp="off", show_warning=False, starting_values=start, backcast=1.0) for start in starts)
            if sound := [fit for fit in fits if _is_sound(fit)]:
                return max(sound, key=lambda fit: fit.loglikelihood).params.to_numpy()
    return np.full(3, np.nan)


def _likeliest_of_grid(moves: Array) -> Array:
    variances = VarianceRecursion(*GRID.T).variances(np.tile(moves, (len(GRID), 1)))[:, :-1]
    return GRID[(np.log(variances) + moves**2 / variances).sum(axis=1).argmin()]


def _is_sound(fit: Any) -> bool:
    """Whether a fit beats a constant variance. The optimiser can stop at a worse point without complaint."""
    constant = -fit.nobs * (np.log(2 * np.pi) + 1) / 2
    return fit.convergence_flag == 0 and fit.loglikelihood > constant - 0.01 and fit.params.iloc[1:].sum() < 1.001
