"""An Asian on a smile: its lognormal value at the strike's vol, plus what local vol adds to that.

A P&L needs far fewer paths and steps than a price, as it is a difference on the same draws. So what local vol adds is a
coarse simulation, plus the `offset` by which a fine one differs from it today (a two-level Monte Carlo).
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from risk.kernel.arrays import Array
from risk.pricing.asian import GEOMETRIC_ASIAN, Fixings, smile_vol_ratio
from risk.pricing.models import Batch, Routine
from risk.pricing.monte_carlo.asian import ARITHMETIC_ASIAN
from risk.pricing.monte_carlo.average import LOCAL_VOL_LESS_LOGNORMAL
from risk.pricing.monte_carlo.engine import Terms
from risk.pricing.monte_carlo.local_vol import steps_for_the_smile
from risk.pricing.slices import smile_total_vol

FEWER_PATHS, FEWER_STEPS = 16, 5  # times, in scenarios
FEWEST_PATHS, FEWEST_FINE_PATHS = 512, 2048  # the second for Greeks, and on a steep smile
BLUR, MOST_BLUR = 0.6, 3.5  # in nodes of local vol, for each multiple of the steps that the smile needs
LAST_SHARE = 0.05  # of the lognormal time value: below it, the time value is eased towards zero
NOTHING = 1e-30


def _with_terms(batch: Any, more: Any) -> Batch:
    return replace(batch, terms={**batch.terms, **more})


def _prepare(batch: Batch, lognormal: Routine) -> Terms:
    assert LOCAL_VOL_LESS_LOGNORMAL.prepare
    chosen = dict(lognormal.prepare(batch)) if lognormal.prepare else {}
    chosen["lognormal_paths"] = chosen.get("paths", batch.terms["paths"])
    chosen |= LOCAL_VOL_LESS_LOGNORMAL.prepare(batch)
    chosen |= {"for_greeks": np.zeros(len(batch.years), bool), "heeds_local_vol": np.ones(len(batch.years), bool)}
    chosen["steepness"] = steps_for_the_smile(batch)
    prepared, unit = _with_terms(batch, chosen), batch.market.discount * batch.market.spot
    fine, error = LOCAL_VOL_LESS_LOGNORMAL.value(prepared)
    found = {
        "offset": (fine - _coarse(prepared)) / unit,
        "error": error / unit,
        "smile_exposure": _smile_exposure(batch),
    }
    return chosen | {name: table[:, 0] for name, table in found.items()}


def _value(batch: Batch, lognormal: Routine) -> tuple[Array, Array]:
    terms, smile_exposure = batch.terms, _smile_exposure(batch)
    values, errors = lognormal.value(_with_terms(batch, {"paths": terms["lognormal_paths"]}))
    if not terms["heeds_local_vol"].any():
        return values, errors
    share = 2.0 * smile_exposure / (smile_exposure + terms["smile_exposure"][:, None] + NOTHING)  # one today
    unit = batch.market.discount * batch.market.spot * share
    added = _coarse(batch) + unit * (terms["offset"] * ~terms["for_greeks"])[:, None]
    least = 0.0 if terms["is_geometric"].any() else _exercise_value(batch)
    return least + _kept_positive(values - least, added), np.hypot(errors, unit * terms["error"][:, None])


def _coarse(batch: Batch) -> Array:
    """What local vol adds, on the few paths and steps that scenarios and Greeks take."""
    terms, is_steep = batch.terms, batch.terms["steepness"] > 1
    fewest = np.where(terms["for_greeks"] | is_steep, FEWEST_FINE_PATHS, FEWEST_PATHS)
    # On a steep smile the paths of two scenarios part at the spikes of local vol, so their noise does not cancel.
    paths = np.where(is_steep & ~terms["for_greeks"], terms["paths"], terms["paths"] // FEWER_PATHS)
    paths, steps = np.maximum(paths, fewest), terms["local_vol_steps"] // FEWER_STEPS
    # Over a Greek's small step that noise would swamp the difference, so the spikes are smoothed and the steps long.
    steps = np.where(terms["for_greeks"], steps // terms["steepness"], steps).astype(np.intp)
    blur = np.minimum(BLUR * terms["steepness"], MOST_BLUR) * (is_steep & terms["for_greeks"])
    coarse = {"paths": paths, "local_vol_steps": steps, "blur": blur}
    return LOCAL_VOL_LESS_LOGNORMAL.value(_with_terms(batch, coarse))[0]


def _smile_exposure(batch: Batch) -> Array:
    """A size that vanishes with the smile or with the option's time value. It scales the offset in scenarios."""
    market = batch.market
    wings = (smile_total_vol(market, market.log_forward + side * market.total_vol) for side in (-1.0, 1.0))
    smile = sum((wing - market.total_vol) ** 2 for wing in wings)
    away = (np.log(batch.terms["smile_strike"][:, None]) - market.log_forward) * market.inverse_total_vol
    return smile * np.exp(-0.5 * (away / smile_vol_ratio(batch)) ** 2)


def _exercise_value(batch: Batch) -> Array:
    """The payoff on the arithmetic average's forward, under which no model prices the option."""
    due = Fixings(batch)
    forward = due.fixed + due.weight * due.lines.sums(np.exp(due.lines.log_forward))
    return batch.market.discount * np.maximum(due.sign * (forward - due.strike), 0.0)


def _kept_positive(time_value: Array, added: Array) -> Array:
    """Their sum. Far from the money, sampling error could take away more than the option is worth."""
    total, last = time_value + added, LAST_SHARE * np.maximum(time_value, 0.0) + NOTHING
    short = np.maximum(1.0 - total / last, 0.0)
    return np.where(short > 0, last / ((1.0 + short) * (1.0 + short * short)), total)


def _on_smile(lognormal: Routine) -> Routine:
    value, prepare = partial(_value, lognormal=lognormal), partial(_prepare, lognormal=lognormal)
    return replace(LOCAL_VOL_LESS_LOGNORMAL, value=value, prepare=prepare, step=1e-3)


SMILE_ARITHMETIC_ASIAN, SMILE_GEOMETRIC_ASIAN = _on_smile(ARITHMETIC_ASIAN), _on_smile(GEOMETRIC_ASIAN)
