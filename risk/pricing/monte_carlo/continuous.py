"""Barriers watched all the time. A path is weighted by the chance that its Brownian bridge stays clear.

The points where the window opens and closes are drawn on the condition that they lie in the range that counts
(Glasserman and Staum 2001), so the weight has no kink at a barrier or a strike. One bridge between them is exact where
carry is in proportion to variance. Where it is not, the path is filled in twice from the same draws, around the true
mean and around a straight one, and the difference is added.
"""

import math
from typing import Any

import numpy as np

from risk.pricing.compiling import inlined, kernel
from risk.pricing.jets import Array
from risk.pricing.lane_maths import at_least, clip, exp, quantile, quick_cdf
from risk.pricing.lanes import Lanes, Table, every, load, sqrt, traced, where
from risk.pricing.monte_carlo.draws import Design, Draws
from risk.pricing.monte_carlo.engine import Sampler, add_to
from risk.pricing.monte_carlo.payoff import (
    ASSET,
    CASH,
    HIGH,
    LOW,
    SIGN,
    STRIKE,
    SURVIVAL,
    SURVIVING,
    TIMING,
    TINY_VARIANCE,
    UNWATCHED,
    WEIGHT,
    Claim,
    Curves,
    Ending,
)
from risk.pricing.timelines import Rows

IMAGE_REACH = 4.3  # deviations; a mirror image from further away weighs under 1e-16
NARROWEST = 0.25  # deviations; under 1e-30 of the paths stay in a corridor this narrow
# A passage's columns: the barriers, the range in which it ends, its three stages, and what scales its result.
FLOOR, CAP, END_FLOOR, END_CAP, OPENING, OPENING_SIZE, DRIFT, SIZE, TAIL, TAIL_SIZE, AMOUNT = range(11)
PULL, NOISE, BEND, SCALE = range(4)  # of each step of the bridge
CHANCE, PAYOFF, PAYOFF_LATER, BEND_ALONE, AT_A_MOMENT = range(5)  # what a passage gives


def design(steps: int, opens_later: bool) -> Design:
    """The loose normals place the window's close, its opening if later, a moment within it, and lift the bridge."""
    return Design(np.ones(steps).tobytes(), 3 + opens_later, (2.0, 1.5) if opens_later else (2.0,))


def sampler(claim: Claim, curves: Curves, design: Design, closes_early: bool) -> Sampler:
    """The curves' points are the window's opening, the ends of its steps, and expiry."""
    terms, steps, opens_later = claim.table, design.steps, design.loose > 3
    mean, variance, log_discount = curves
    drift, spread = mean[:-1] - mean[0], variance[:-1] - variance[0]
    low, high, far = terms[:, LOW], terms[:, HIGH], np.full(len(terms), np.inf)
    passages: list[tuple[Any, ...]] = []

    def add_passage(quantity: int, gives: int, limits: list[Array], stop: int = steps, amount: Any = 1.0) -> None:
        """From the opening to the end of step `stop`."""
        rising = spread[: stop + 1] + TINY_VARIANCE * np.arange(stop + 1)[:, None]
        size, by_step, images, changes = np.sqrt(rising[-1]), [drift[:0]], None, None
        if gives == AT_A_MOMENT:
            changes = np.diff([drift, spread, log_discount[:-1]], axis=1).T.copy()
        elif stop > 1 and quantity != UNWATCHED:
            lengths = rising[1:] - rising[:-1] + TINY_VARIANCE
            pull = np.minimum(lengths / (rising[-1] - rising[:-1] + TINY_VARIANCE), 1.0)
            bends = drift[1 : stop + 1] - rising[1:] / rising[-1] * drift[stop]
            by_step = [pull, np.sqrt(lengths * (1.0 - pull)), bends, -2.0 / lengths]
        if math.isfinite(limits[1][0] - limits[0][0]):
            images = (IMAGE_REACH * np.fmin(size / (limits[1] - limits[0]), 1.0 / NARROWEST)).astype(np.intp) + 1
        table = np.array([*limits, *opening, drift[stop], size, *tail, np.full(len(size), amount)]).T.copy()
        passages.append((table, np.array(by_step).T.copy(), images, changes, quantity, gives))

    opening = mean[0], np.sqrt(variance[0] + TINY_VARIANCE)
    tail = mean[-1] - mean[-2], np.sqrt(variance[-1] - variance[-2] + TINY_VARIANCE)
    if claim.pays:
        paying = np.where(terms[:, SIGN] > 0, [terms[:, STRIKE], far], [-far, terms[:, STRIKE]])
        paying, gives = (np.array([-far, far]), PAYOFF_LATER) if closes_early else (paying, PAYOFF)
        add_passage(UNWATCHED, gives, [-far, far, *paying])
        add_passage(SURVIVING, gives, [low, high, *np.minimum(np.maximum(paying, low), high)])
    if claim.has_cash_legs:
        add_passage(SURVIVAL, CHANCE, [low, high, low, high])
    if claim.is_timed:
        stride, discount = max(steps // 4, 1), np.exp(log_discount)
        add_passage(TIMING, AT_A_MOMENT, [low, high, low, high], amount=discount[0])
        for stop in range(max(stride, 2), steps + 1, stride):  # the bend's small part, by the trapezoid rule
            fall = 0.5 * (discount[stop - stride] - discount[min(stop + stride, steps)])
            add_passage(TIMING, BEND_ALONE, [low, high, low, high], stop, fall)

    def add(sums: Array, draws: Draws) -> None:
        for passage in passages:
            _add_passages(sums, *draws, terms, opens_later, steps**-0.5, *passage)

    return Sampler(design, add)


@traced
def _step_into(centre: Lanes, size: Lanes, low: Lanes, high: Lanes, uniform: Lanes) -> tuple[Lanes, Lanes]:
    """Where paths end, given that it is within the limits, and the chance of that."""
    inverse = 1.0 / size
    under, over = quick_cdf((low - centre) * inverse), quick_cdf((centre - high) * inverse)
    chance = where(low < high, clip(1.0 - under - over, 0.0, 1.0), 0.0)
    z = quantile(under + chance * uniform, over + chance * (1.0 - uniform))
    return clip(centre + size * z, low, high), chance


@traced
def _stages(table: Table, case: int) -> tuple[Lanes, Lanes, Lanes, Lanes, Lanes]:
    """Spot, drift, deviation and -2 / variance through the window, and the amount."""
    size = table[case, SIZE]
    start = clip(0.0 * size, table[case, FLOOR], table[case, CAP])
    return start, table[case, DRIFT], size, -2.0 / (size * size), table[case, AMOUNT]


@traced
def _up_to_moment(
    changes: Table, case: int, step: int, uniform: Lanes, count: int, *so_far: Lanes
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Each path stands for the whole window by one moment, more often an early one, when survival falls fastest.

    Adds this step's part to the drift, variance and log discount up to then, and to the rate of interest then.
    """
    reached = uniform * uniform * uniform * (1.0 - 1e-15) * count - step
    grown = (so_far[column] + clip(reached, 0.0, 1.0) * changes[case, step, column] for column in range(3))
    return *grown, where(reached < 0.0, so_far[3], -changes[case, step, 2] * count)


@traced
def _at_moment(uniform: Lanes, variance: Lanes, log_discount: Lanes, rate: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    variance = variance + TINY_VARIANCE
    return sqrt(variance), -2.0 / variance, 3.0 * uniform * uniform * rate * exp(log_discount)


@traced
def _fill_in(
    normals: Table, steps: Table, point: int, case: int, step: int, bridge: Lanes, end: Lanes, lift: Lanes
) -> Lanes:
    return bridge + steps[case, step, PULL] * (end - bridge) + steps[case, step, NOISE] * (normals[point, step] + lift)


def _image(gaps: Lanes, scale: Lanes) -> Lanes:
    return exp(at_least(gaps * scale, -700.0))


@traced
def _gap(position: Lanes, barrier: float, side: float) -> Lanes:
    return at_least(side * (barrier - position), 0.0)


@traced
def _clear_of_one(gap: Lanes, next_gap: Lanes, scale: Lanes) -> Lanes:
    return 1.0 - _image(gap * next_gap, scale)


@traced
def _images(here: Lanes, there: Lanes, low: float, high: float, scale: Lanes, order: int) -> Lanes:
    """What the images of this order add to the chance of staying between two barriers."""
    width = high - low
    here, there, shift = clip(here, low, high), clip(there, low, high), width * order + width
    mirrored = (_image((at - here) * (at - there), scale) for at in (high + width * order, low - width * order))
    moved = (_image(by * (by - there + here), scale) for by in (shift, -shift))
    return sum(moved) - sum(mirrored)


@traced
def _bounded(chance: Lanes, width: float, scale: Lanes) -> Lanes:
    return where(width * width * scale > -2.0 * NARROWEST**2, 0.0, clip(chance, 0.0, 1.0))


@traced
def _payoff(claims: Table, case: int, end: Lanes) -> Lanes:
    return claims[case, ASSET] * exp(clip(end, -700.0, 700.0)) + claims[case, CASH]


@traced
def _payoff_later(claims: Table, table: Table, case: int, end: Lanes) -> Lanes:
    ending = Ending(claims, case, end + table[case, TAIL], table[case, TAIL_SIZE])
    return ending.beyond(ending.strike)


@inlined
def _clear_of_two(here: Lanes, there: Lanes, low: float, high: float, scale: Lanes, images: int) -> Lanes:
    chance = every(1.0)
    for order in range(images):
        chance += _images(here, there, low, high, scale, order)
    return _bounded(chance, high - low, scale)


@kernel
def _add_passages(
    sums: Array, normals: Array, uniforms: Array, weights: Array, claims: Array, opens_later: bool, lift_share: float,
    table: Array, steps: Array, images: Rows | None, changes: Array | None, quantity: int, gives: int,
) -> None:  # fmt: skip
    """`images` are for two barriers, and `changes` by step for a random moment. What is None is not compiled."""
    for case in range(len(table)):
        low, high = table[case, FLOOR], table[case, CAP]
        barrier, side = (high, 1.0) if high < np.inf else (low, -1.0)
        for point in range(len(normals)):
            start, drift, size, scale, value = _stages(table, case)
            if opens_later:
                opening, opening_size = table[case, OPENING], table[case, OPENING_SIZE]
                start, alive = _step_into(opening, opening_size, low, high, load(uniforms, point, 1))
                value *= alive
            if changes is not None:
                uniform, count = load(uniforms, point, uniforms.shape[1] - 2), changes.shape[1]
                drift = variance = interest = rate = every(0.0)
                for step in range(count):
                    drift, variance, interest, rate = _up_to_moment(
                        changes, case, step, uniform, count, drift, variance, interest, rate
                    )
                size, scale, density = _at_moment(uniform, variance, interest, rate)
                value *= density
            floor, cap = table[case, END_FLOOR], table[case, END_CAP]
            end, chance = _step_into(start + drift, size, floor, cap, load(uniforms, point, 0))
            if gives == PAYOFF:
                value *= _payoff(claims, case, end)
            elif gives == PAYOFF_LATER:
                value *= _payoff_later(claims, table, case, end)

            clear = bent = straight = every(1.0)
            bridge, lift = start, load(normals, point, normals.shape[1] - 1) * lift_share
            if images is not None:
                clear, on_bend = _clear_of_two(start, end, low, high, scale, images[case]), start
                for step in range(steps.shape[1]):
                    ahead = _fill_in(normals, steps, point, case, step, bridge, end, lift)
                    scale, bent_ahead = every(steps[case, step, SCALE]), ahead + steps[case, step, BEND]
                    straight *= _clear_of_two(bridge, ahead, low, high, scale, images[case])
                    bent *= _clear_of_two(on_bend, bent_ahead, low, high, scale, images[case])
                    bridge, on_bend = ahead, bent_ahead
            elif abs(barrier) < np.inf:
                gap = bent_gap = _gap(start, barrier, side)
                clear = _clear_of_one(gap, _gap(end, barrier, side), scale)
                for step in range(steps.shape[1]):
                    bridge = _fill_in(normals, steps, point, case, step, bridge, end, lift)
                    ahead = _gap(bridge, barrier, side)
                    bent_ahead = _gap(bridge + steps[case, step, BEND], barrier, side)
                    straight *= _clear_of_one(gap, ahead, steps[case, step, SCALE])
                    bent *= _clear_of_one(bent_gap, bent_ahead, steps[case, step, SCALE])
                    gap, bent_gap = ahead, bent_ahead
            value *= chance * (bent - straight if gives == BEND_ALONE else clear + (bent - straight))
            add_to(sums, quantity, case, load(weights, point) * value)
            if gives == CHANCE:
                add_to(sums, WEIGHT, case, load(weights, point))
