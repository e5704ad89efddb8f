"""The few scenarios that make up a VaR or an ES, so that attribution reprices trades in those alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from risk.kernel.arrays import Array, Indices
from risk.market.scenario_set import ScenarioSet
from scenarios.var.distributions import Empirical, standard_normal
from scenarios.var.generators import with_shocks
from scenarios.var.measures import Measure
from scenarios.var.methods import VarPlan
from scenarios.var.parametric import DeltaGamma

WORST_SHOWN = 10
BUMP = 0.01  # of delta-normal's most likely loss scenario: small enough to be linear


class TailScenarios(NamedTuple):
    """A few scenarios, and weights (figures x scenarios) that turn a book's P&L in them into its VaR or ES, `totals`.

    They begin with the worst scenarios, whose places in the plan are `worst`. Delta-normal has no scenarios, so it
    gets a small bump each way along its most likely direction of loss.
    """

    scenarios: ScenarioSet
    weights: Array
    totals: Array
    worst: Indices
    places: Indices | None = None  # of all the scenarios, if they are the plan's

    @classmethod
    def of(cls, plan: VarPlan, pnl: Array, levels: Sequence[tuple[Measure, float]]) -> "TailScenarios":
        distribution = plan.read(pnl, ())
        totals = plan.multiplier * np.array([distribution.value(*level)[0] for level in levels])
        if isinstance(distribution, DeltaGamma):
            towards = distribution.root @ (distribution.root.T @ distribution.delta[0])
            bump = BUMP * towards / (distribution.linear_vol[0] or 1.0)
            sizes = [plan.multiplier * standard_normal(*level) / (2 * BUMP) for level in levels]
            assert isinstance(plan.scenarios, ScenarioSet)
            bumps = with_shocks(plan.scenarios, np.outer(bump, [1, -1]))
            return cls(bumps, np.outer(sizes, [1, -1]), totals, np.zeros(0, np.intp))
        assert isinstance(distribution, Empirical)
        weights, ranked = np.zeros((len(levels), len(pnl))), distribution.losses.order[:, 0]
        for row, level in zip(weights, levels, strict=True):
            tail = distribution.tail(*level)
            np.add.at(row, ranked[tail.places[:, 0]], -plan.multiplier * tail.weights[:, 0])
        rows = ranked[weights[:, ranked].any(axis=0) | (np.arange(len(ranked)) < WORST_SHOWN)]
        return cls(plan.scenarios.take(rows), weights[:, rows], totals, ranked[:WORST_SHOWN], rows)

    def scale(self, sums: Array) -> Array:
        """What each figure's components are multiplied by, given their `sums` over the whole book.

        Delta-normal's total and its components are two finite differences, which differ in about the fifth digit.
        """
        return np.divide(self.totals, sums, out=np.ones_like(sums), where=(sums != 0) & (not len(self.worst)))
