"""Run a simulation to a path count or a target error, and estimate its standard error."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from risk.kernel.arrays import Array
from risk.kernel.simd import KernelArray, Lanes, traced
from risk.pricing.models import Batch, Routine
from risk.pricing.monte_carlo.draws import SCRAMBLES, Design, SobolPaths, draw

USUAL_PATHS = 1024  # doubling starts here, and a given count is rounded up to a multiple of it
MOST_PATHS_TO_A_TARGET = 2**20
FEWEST_POINTS_AT_A_TIME, DRAWS_AT_A_TIME = 4, 2**17
STUDENT_OVER_NORMAL = 2.1314 / 1.96  # the 97.5% points with 15 and with infinite degrees of freedom
SKEW_ALLOWANCE = 1 / 6  # means of few paths are skewed; by measurement, this power of the shortfall makes up for it

Terms = dict[str, NDArray[Any]]


class Sampler(NamedTuple):
    """Simulates one trade: `add(sums, draws)` adds its weighted paths to sums of quantities x scenarios x scrambles."""

    design: Design
    add: Callable[[Array, SobolPaths], None]


class Estimate(NamedTuple):
    """A value for each trade and scenario, and by how much each scramble would move it."""

    value: Array
    residuals: Array


class Simulation(NamedTuple):
    """A batch's samplers, and the function that turns their means into values.

    `estimate` takes the means, as quantities x trades x scenarios x scrambles. A trade without a sampler has its means
    in `sums` already. `path_value` is what a path that was never drawn might be worth; over the path count, it is a
    floor on the standard error.
    """

    samplers: Sequence[Sampler | None]
    sums: Array  # trades x quantities x scenarios x scrambles
    estimate: Callable[[Array], Estimate]
    path_value: Array | float = 0.0


def plain_simulation(samplers: Sequence[Sampler], scenarios: int) -> Simulation:
    """A simulation whose value is the mean of one quantity, with no control variate."""
    return Simulation(samplers, np.zeros((len(samplers), 1, scenarios, SCRAMBLES)), lambda means: mean_of(means[0]))


def simulated(
    simulation: Callable[[Batch, Terms], Simulation],
    choose: Callable[[Batch], Terms],
    first_paths: int = USUAL_PATHS,
    trades_a_task: int = 16,
) -> Routine:
    """A routine over terms that include `paths` (0 to run to the target), `seed` and `target_error`.

    `choose` gives the terms that are fixed on today's market, among them `error_scale`: what the target is a share of,
    and perhaps `fewest_paths`.
    """

    def prepare(batch: Batch) -> Terms:
        chosen = choose(batch)
        terms = {**batch.terms, **chosen}
        paths = -(-terms["paths"].astype(np.int64) // USUAL_PATHS) * USUAL_PATHS
        if (short := paths == 0).any():
            run, targets = _Run(simulation(batch, terms), terms), terms["target_error"] * terms["error_scale"]
            count = first_paths
            while short.any() and count <= MOST_PATHS_TO_A_TARGET:
                paths[short] = count
                run.extend(count * short)
                # The error of very few paths is itself uncertain, so they must do better than the target.
                short &= run.results()[1][:, 0] >= targets * min(count / USUAL_PATHS, 1.0)
                count *= 2
            paths = np.where(terms["paths"] == 0, np.maximum(paths, chosen.get("fewest_paths", 0)), paths)
        return chosen | {"paths": paths}

    def value(batch: Batch) -> tuple[Array, Array]:
        terms = dict(batch.terms)
        run = _Run(simulation(batch, terms), terms)
        run.extend(terms["paths"])
        return run.results()

    return Routine(
        "monte_carlo", value, prepare, step=0.004, tolerance=2e-3, trades_a_task=trades_a_task, values_at_once=2048
    )


@traced
def add_to(sums: KernelArray, quantity: int, case: int, amounts: Lanes) -> None:
    sums[quantity, case] += amounts


def mean_of(means: Array) -> Estimate:
    """The mean over all scrambles."""
    mean = means.sum(axis=-1) / SCRAMBLES
    return Estimate(mean, means - mean[..., None])


def ratio(part: Array, whole: Array) -> Estimate:
    """The ratio of two means over all scrambles; zero where `whole` is."""
    total = whole.sum(axis=-1)
    total[total == 0] = np.inf
    mean = part.sum(axis=-1) / total
    return Estimate(mean, (part - mean[..., None] * whole) / (total / SCRAMBLES)[..., None])


def root_mean_square(residuals: Array) -> Array:
    return np.sqrt((residuals * residuals).sum(axis=-1) / SCRAMBLES)


class _Run:
    """A simulation in progress. Sums grow one Sobol point at a time, so no trade depends on the others in its batch."""

    def __init__(self, simulation: Simulation, terms: Terms) -> None:
        self.simulation, self.seeds = simulation, terms["seed"].astype(np.int64).tolist()
        self.points = [0] * len(self.seeds)

    def extend(self, paths: NDArray[np.int64]) -> None:
        """Simulate until each trade has this many paths."""
        sharing = defaultdict(list)
        for trade, (sampler, count) in enumerate(zip(self.simulation.samplers, paths.tolist(), strict=True)):
            if sampler and (last := count // SCRAMBLES) > self.points[trade]:
                sharing[sampler.design, self.seeds[trade], self.points[trade], last].append((trade, sampler.add))
                self.points[trade] = last
        for (design, seed, first, last), trades in sharing.items():
            stride = max(DRAWS_AT_A_TIME // (SCRAMBLES * (design.steps + 1 + design.extra)), FEWEST_POINTS_AT_A_TIME)
            for start in range(first, last, stride):
                draws = draw(design, seed, start, min(stride, last - start))
                for trade, add in trades:
                    add(self.simulation.sums[trade], draws)

    def results(self) -> tuple[Array, Array]:
        """Values, and standard errors widened so that 1.96 of them make a 95% interval."""
        points = np.maximum(self.points, 1.0)[:, None]
        values, residuals = self.simulation.estimate(self.simulation.sums.swapaxes(0, 1) / points[..., None])
        spread = root_mean_square(residuals) * (STUDENT_OVER_NORMAL / (SCRAMBLES - 1) ** 0.5)
        spread *= np.maximum(USUAL_PATHS / (SCRAMBLES * points), 1.0) ** SKEW_ALLOWANCE
        return values, np.hypot(spread, self.simulation.path_value / (SCRAMBLES * points))
