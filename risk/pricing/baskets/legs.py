"""An option on several prices, as one leg for each price.

Greeks, ladders and stress move one underlying at a time and ask its legs, so each leg must carry the change in value
that its own price causes. The prices are moved from today's market to the scenario's one after another, first to last
and last to first, and a leg takes the mean of its two steps. The steps add up exactly to the option's value.

Terms: `reads`, the slices of all the option's prices, padded by repeating the last; `count`, how many there are;
`place`, which of them is this leg's; and `holds_value`, for the one leg that also carries today's value. The last
price's slice gives the discount factor.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from risk.kernel.arrays import Array
from risk.pricing.models import Batch, Routine
from risk.pricing.slices import Slice

Terms = Mapping[str, NDArray[Any]]
# From the slices (options x prices x scenarios), the terms, and the years passed (options x prices) to values.
Undiscounted = Callable[[Slice, Terms, Array], Array]
# From today's slices and the terms to the share of the usual step that each option's Greeks take.
StepShare = Callable[[Slice, Terms], Array]


def basket_routine(name: str, value: Undiscounted, step_share: StepShare | None = None) -> Routine:
    """The routine that values an option on several prices, and shares its P&L among the legs."""
    return Routine(
        name,
        partial(_own_steps, value),
        partial(_today, value, step_share),
        step=1e-3,
        tolerance=1e-3,
        trades_a_task=32,
    )


def _slices(batch: Batch) -> Array:
    """Fields x legs x prices x scenarios."""
    reads = batch.terms["reads"]
    distinct, place = np.unique(reads, return_inverse=True)
    return np.array(batch.of_slices(distinct))[:, place.reshape(reads.shape)]


def _discounted(value: Undiscounted, market: Slice, terms: Terms, elapsed: Array) -> Array:
    return market.discount[np.arange(len(elapsed)), terms["count"] - 1] * value(market, terms, elapsed)


def _today(value: Undiscounted, step_share: StepShare | None, batch: Batch) -> Terms:
    """Today's slices and value, from which each scenario's steps start."""
    today = _slices(batch)
    values = _discounted(value, Slice(*today), batch.terms, np.zeros(today.shape[1:3]))
    steps = {"step_share": step_share(Slice(*today), batch.terms)} if step_share else {}
    return {"todays_slices": np.moveaxis(today[..., 0], 0, 1), "todays_value": values[:, 0], **steps}


def _own_steps(value: Undiscounted, batch: Batch) -> tuple[Array, Array]:
    """Each leg's share of the change from today's value: the mean of its two steps."""
    terms, moved = batch.terms, _slices(batch)
    today, prices = np.moveaxis(terms["todays_slices"], 1, 0)[..., None], np.arange(moved.shape[2])
    place, total = terms["place"][:, None], np.zeros((moved.shape[1], moved.shape[3]))
    value_today = terms["todays_value"][:, None]
    steps = ((prices <= place, 0.5), (prices < place, -0.5), (prices >= place, 0.5), (prices > place, -0.5))
    for is_moved, weight in steps:
        if len(legs := np.flatnonzero((is_moved & (prices < terms["count"][:, None])).any(axis=1))):
            market = Slice(*np.where(is_moved[legs, :, None], moved[:, legs], today[:, legs]))
            own = {name: column[legs] for name, column in terms.items()}
            total[legs] += weight * (
                _discounted(value, market, own, np.where(is_moved[legs], batch.elapsed, 0.0)) - value_today[legs]
            )
    total += value_today * terms["holds_value"][:, None]
    return total, np.zeros_like(total)
