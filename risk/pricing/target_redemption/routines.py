"""The models of TARFs and accumulators. All take the terms of `redemption_terms`, and each prepares its own."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from risk.kernel.arrays import Array
from risk.pricing.models import Batch, Routine
from risk.pricing.target_redemption.simulation import simulation_of
from risk.pricing.target_redemption.solver import solver


class Routines(NamedTuple):
    """The routines for one process: two that value a trade, and three statistics of its life."""

    value: Routine  # by finite differences
    second_opinion: Routine  # a simulation, so it has a standard error
    expected_life: Routine  # years to the fixing at which the trade ends, or which first finds it knocked out
    ends_next: Routine  # the chance that it has redeemed or knocked out by the end of the next fixing
    ends: Routine  # and by the end of the last


def _times_units(value: Callable[[Batch], tuple[Array, Array]], batch: Batch) -> tuple[Array, Array]:
    values, errors = value(batch)
    return values * batch.terms["units"][:, None], errors * batch.terms["units"][:, None]


def _with_solved_greeks(simulated: Routine, solved: Routine) -> Routine:
    """Paths jump at the target and at a barrier, so their differences are mostly noise: Greeks are the solver's."""

    def prepare(batch: Batch) -> dict[str, NDArray[Any]]:
        assert simulated.prepare and solved.prepare
        return {**simulated.prepare(batch), **solved.prepare(batch), "for_greeks": np.zeros(len(batch.years), bool)}

    def value(batch: Batch) -> tuple[Array, Array]:
        return (solved if batch.terms["for_greeks"].all() else simulated).value(batch)

    return replace(simulated, value=value, prepare=prepare, step=solved.step, tolerance=solved.tolerance)


def _routines(on_smile: bool) -> Routines:
    paid, *statistics = (simulation_of(quantity, on_smile) for quantity in ("paid", "life", "ends_next", "ends"))
    solved, simulated = (replace(one, value=partial(_times_units, one.value)) for one in (solver(on_smile), paid))
    return Routines(solved, _with_solved_greeks(simulated, solved), *statistics)


FLAT_VOL, LOCAL_VOL = _routines(on_smile=False), _routines(on_smile=True)
