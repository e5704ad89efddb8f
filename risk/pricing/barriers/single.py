"""One barrier, monitored continuously until expiry: Reiner and Rubinstein (1991), Breaking Down the Barriers.

The formulas are rearranged so that nothing overflows at low vol. Distances are in total vols, counted from spot towards
the barrier. Values are in the quote currency per unit. Each kind of trade needs only some of the terms, and `only_if`
skips the others.
"""

import math
from typing import Any, NamedTuple

from risk.kernel.maths import NORMAL_PEAK, Number, absolute, clip, maximum, minimum, only_if, sqrt, where
from risk.pricing.barriers.vanna_volga import Bounds, Charges, hedge_cost, smile_charges, smile_knock_out, smile_touch
from risk.pricing.black_scholes import FARTHEST, BlackTerm, black_term, floored_exp, two_normal_cdfs
from risk.pricing.models import Formula
from risk.pricing.payoffs import ROUNDING, EuropeanPayoff, european, smile_european
from risk.pricing.slices import Slice

TAYLOR_TERMS = 11  # good to rounding down to an interest of about -0.3 over the trade's life


class SingleBarrier(NamedTuple):
    """The terms of a single barrier or touch. The `at_` amounts are rebates or touch payments, per unit."""

    asset: Number  # this and the next four fields are a `EuropeanPayoff`
    cash: Number
    strike: Number
    log_strike: Number
    sign: Number
    barrier: Number
    log_barrier: Number
    side: Number  # +1 for a barrier above spot
    knocks_in: Number
    at_hit: Number
    hit_in_asset: Number  # whether that is in units of the underlying
    at_expiry_if_hit: Number
    at_expiry_if_missed: Number


class BarrierPosition(NamedTuple):
    """Where spot stands against the barrier."""

    is_monitored: Any  # not hit, and there is time for a hit
    alive: Number  # 1 if not hit
    scale: Number  # 1 / total vol while it is monitored
    distance: Number
    drift: Number
    # The reflection of spot in the barrier stands for the paths that hit and come back. Its weight is computed only
    # where a formula reads it, and is zero elsewhere.
    weight: Number
    mirrored: Number  # the weight times the reflection's forward

    def density(self) -> Number:
        """exp(-(distance - drift)^2 / 2). Computing it in each term is faster than storing it."""
        return floored_exp(-0.5 * (self.distance - self.drift) * (self.distance - self.drift))


def touch_value(distance: Number, drift: Number, interest: Number, log_weight: Number, density: Number) -> Number:
    """The present value of exp(log_weight) paid at the hit.

    `interest` is rate x years, and `density` is exp(log_weight - (distance - drift)^2 / 2 - interest).
    """
    square = drift * drift + 2.0 * interest
    root = where(square > 1e-3, sqrt(maximum(square, 1e-3)), 0.0)

    def whole() -> Number:
        lag = where((root > 0.0) & (drift > 0.0), -2.0 * interest / maximum(drift + root, 1e-3), drift - root)
        return floored_exp(minimum(log_weight + distance * lag, 300.0))

    early, late = two_normal_cdfs(
        root - distance, density, only_if(root > distance, whole), -root - distance, density, 0.0
    )

    def series() -> Number:
        """The value is even in the root, so its Taylor series serves where that is small or imaginary.

        The normal tail's derivatives obey Hermite's recurrence, which Clenshaw's rule sums from the last term back.
        """
        near = minimum(distance, FARTHEST)
        growth, fourth, later, last = square * near * near, square * square, 1.0, 0.0
        for order in range(2 * TAYLOR_TERMS - 2, 0, -2):
            later = later * (1.0 / ((order + 1) * (order + 2)))
            later, last = 1.0 - fourth * last + (growth + (2.0 * order + 1.0) * square) * later, later
        second = 0.5 * (growth + square) * (early + late) - square * near * NORMAL_PEAK * density
        return later * second - fourth * last * (early + late)

    return early + late + only_if(root <= 0.0, series)


def _position(market: Slice, terms: SingleBarrier) -> BarrierPosition:
    gap = terms.side * (terms.log_barrier - market.log_spot)
    is_monitored = (gap > ROUNDING) & (market.total_vol > 0.0)
    scale = where(is_monitored, market.inverse_total_vol, 0.0)
    distance = gap * scale
    drift = terms.side * ((market.log_forward - market.log_spot) * scale - 0.5 * market.total_vol)

    def mirror() -> tuple[Number, Number]:
        weight, ratio = floored_exp(minimum(2.0 * distance * drift, 300.0)), terms.barrier / market.spot
        return weight, market.forward * ratio * ratio * weight

    weights = only_if(is_monitored & (distance + drift < market.total_vol), mirror, (0.0, 0.0))
    return BarrierPosition(is_monitored, where(gap <= ROUNDING, 0.0, 1.0), scale, distance, drift, *weights)


def _mirror_cost(piece: BlackTerm, market: Slice, side: Number, at: BarrierPosition, charges: Charges) -> Number:
    """`hedge_cost` of a reflected term, whose weight also moves with spot and vol."""
    carry = (market.log_forward - market.log_spot) * at.scale
    by_vol, by_spot = -4.0 * side * at.distance * carry, -2.0 * side * at.drift  # D and X of the weight's log
    vega = charges.vega + charges.vanna * by_spot + charges.volga * by_vol
    on_value = by_vol * (vega - 2.0 * charges.volga) + 4.0 * carry * charges.vanna
    delta = market.total_vol * piece.asset_value - side * NORMAL_PEAK * piece.jump
    mirrored = Charges(vega + charges.volga * by_vol, -charges.vanna, charges.volga)
    return hedge_cost(piece, -side, mirrored) + on_value * piece.value - charges.vanna * by_vol * delta


def _payoff(terms: SingleBarrier) -> EuropeanPayoff:
    return EuropeanPayoff(*terms[: len(EuropeanPayoff._fields)])


def _levels(terms: SingleBarrier) -> tuple[Number, Number]:
    """The logs of the lowest and the highest price that is no hit."""
    is_up = terms.side > 0.0
    return where(is_up, -math.inf, terms.log_barrier), where(is_up, terms.log_barrier, math.inf)


def _is_inside(terms: SingleBarrier) -> Any:
    """Whether the strike lies on the live side of the barrier."""
    return terms.side * (terms.log_barrier - terms.log_strike) > 0.0


def _knock_out_correction(
    market: Slice, terms: SingleBarrier, at: BarrierPosition, charges: Charges | None, forfeit: Number = 0.0
) -> tuple[Number, Number]:
    """The knock-out less the vanilla, and the vanna-volga cost of that difference. Both are undiscounted.

    If the strike is beyond the barrier, it is the knock-out itself. Where the payoff reaches from a strike on the live
    side to the barrier, `forfeit` x the probability of a hit is added.
    """
    side, towards, inside = terms.side, terms.sign * terms.side, _is_inside(terms)
    signed_d2, signed_vol = -at.distance - at.drift, -side * market.total_vol

    def at_barrier() -> tuple[Number, Number]:
        asset, cash, density = -terms.asset, forfeit - terms.cash, at.density()
        asset_tail, cash_tail = asset * terms.barrier * density, cash * density
        mirrored = black_term(signed_d2, signed_vol, asset_tail, asset * at.mirrored, cash_tail, cash * at.weight)
        direct = black_term(
            towards * (at.drift - at.distance), terms.sign * market.total_vol,
            asset_tail, asset * market.forward, cash_tail, cash,
        )  # fmt: skip
        value = mirrored.value + towards * direct.value
        if charges is None:
            return value, 0.0
        return value, _mirror_cost(mirrored, market, side, at, charges) + towards * hedge_cost(
            direct, terms.sign, charges
        )

    def at_strike() -> tuple[Number, Number]:
        asset, cash = towards * terms.asset, towards * terms.cash
        depth = side * (terms.log_barrier - terms.log_strike) * at.scale
        short = at.distance - at.drift - depth
        density = floored_exp(-0.5 * short * short - 2.0 * at.distance * depth)
        mirrored = black_term(
            signed_d2 - depth,
            signed_vol,
            asset * terms.strike * density,
            asset * at.mirrored,
            cash * density,
            cash * at.weight,
        )
        return mirrored.value, 0.0 if charges is None else _mirror_cost(mirrored, market, side, at, charges)

    pays_at_barrier = where(inside, towards, -towards) > 0.0
    first, second = only_if(pays_at_barrier, at_barrier, (0.0, 0.0)), only_if(inside, at_strike, (0.0, 0.0))
    return first[0] + second[0], first[1] + second[1]


def _survival(at: BarrierPosition) -> tuple[Number, Number]:
    """The two terms of the probability of no hit: that of ending on the live side, and minus that after a hit."""
    density = at.density()
    return two_normal_cdfs(at.distance - at.drift, density, 1.0, -at.distance - at.drift, -density, -at.weight)


def _at_hit(market: Slice, terms: SingleBarrier, at: BarrierPosition) -> Number:
    """The present value of one unit paid at the hit."""

    def value() -> Number:
        return touch_value(at.distance, at.drift, -market.log_discount, 0.0, market.discount * at.density())

    return only_if(at.is_monitored & (absolute(terms.at_hit) > 0.0), value, 1.0 - at.alive)


def _paid(market: Slice, terms: SingleBarrier, at: BarrierPosition, survival: Number, at_hit: Number) -> Number:
    """The present value of the rebates and touch payments, given the probability of no hit and `_at_hit`."""
    unit_price = where(terms.hit_in_asset > 0.0, where(at.alive > 0.0, terms.barrier, market.spot), 1.0)
    late = terms.at_expiry_if_hit + (terms.at_expiry_if_missed - terms.at_expiry_if_hit) * survival
    return terms.at_hit * unit_price * at_hit + market.discount * late + 0.0 * at.drift  # lets a NaN market through


def _pays(terms: SingleBarrier) -> Any:
    return absolute(terms.at_hit) + absolute(terms.at_expiry_if_hit) + absolute(terms.at_expiry_if_missed) > 0.0


def _payments(market: Slice, terms: SingleBarrier, at: BarrierPosition) -> Number:
    """The present value of the rebates and touch payments, at the ATM vol."""

    def survival() -> Number:
        live, returned = _survival(at)
        return live + returned

    pays_late = at.is_monitored & (absolute(terms.at_expiry_if_missed - terms.at_expiry_if_hit) > 0.0)
    return _paid(market, terms, at, only_if(pays_late, survival, at.alive), _at_hit(market, terms, at))


def _smile_payments(market: Slice, terms: SingleBarrier, at: BarrierPosition, charges: Charges) -> Number:
    """`_payments` with the vanna-volga adjustment."""
    (live, returned), side = _survival(at), terms.side
    signed_vol, density = -side * market.total_vol, at.density()
    cost = hedge_cost(BlackTerm(live, 0.0, at.distance - at.drift, signed_vol, density, density), -side, charges)
    mirrored = BlackTerm(returned, 0.0, -at.distance - at.drift, signed_vol, -density, -density)
    cost = cost + _mirror_cost(mirrored, market, side, at, charges)
    flat, bounds = live + returned, Bounds.of_no_touch(market, *_levels(terms))
    survival, at_hit = smile_touch(flat, cost, flat, _at_hit(market, terms, at), market.discount, bounds)
    survival, at_hit = where(at.is_monitored, survival, at.alive), where(at.is_monitored, at_hit, 1.0 - at.alive)
    return _paid(market, terms, at, survival, at_hit)


def _flat_touch(market: Slice, terms: SingleBarrier) -> Number:
    return _payments(market, terms, _position(market, terms))


def _smile_touch(market: Slice, terms: SingleBarrier) -> Number:
    return _smile_payments(market, terms, _position(market, terms), smile_charges(market))


def _flat_barrier(market: Slice, terms: SingleBarrier) -> Number:
    """The present value at the ATM vol, with rebates. A knock-in is the vanilla less the knock-out."""
    at, inside, knocks_in = _position(market, terms), _is_inside(terms), terms.knocks_in > 0.0
    # This knock-in's formula already has the normal CDFs that its rebate needs, so the rebate is folded into it.
    has_tails = at.is_monitored & knocks_in & inside & (terms.sign * terms.side > 0.0)
    rebate = where(has_tails, maximum(terms.at_expiry_if_missed, 0.0), 0.0)
    added = _knock_out_correction(market, terms, at, None, rebate)[0]
    terms = terms._replace(at_expiry_if_missed=terms.at_expiry_if_missed - rebate)
    vanilla = only_if(
        ~(at.is_monitored & knocks_in & inside),
        lambda: european(market, _payoff(terms), market.total_vol, market.inverse_total_vol).value,
    )
    knock_out = clip(where(inside, vanilla, 0.0) + added, 0.0, vanilla)
    knock_out = where(at.is_monitored, knock_out, at.alive * vanilla)
    knock_in = where(at.is_monitored & inside, maximum(rebate - added, 0.0), vanilla - knock_out)
    option = market.discount * where(knocks_in, knock_in, knock_out)
    return only_if(_pays(terms), lambda: option + _payments(market, terms, at), option)


def _smile_barrier(market: Slice, terms: SingleBarrier) -> Number:
    """The present value with the vanna-volga adjustment, with rebates."""
    at, inside, charges = _position(market, terms), _is_inside(terms), smile_charges(market)
    added, cost = _knock_out_correction(market, terms, at, charges)
    vanilla = european(market, _payoff(terms), market.total_vol, market.inverse_total_vol)
    vanilla_cost, smile_vanilla = hedge_cost(vanilla, terms.sign, charges), smile_european(market, _payoff(terms))
    out = clip(where(inside, vanilla.value, 0.0) + added, 0.0, vanilla.value)
    (live, returned), cost = _survival(at), where(inside, vanilla_cost, 0.0) + cost
    bounds = Bounds.of(market, _payoff(terms), *_levels(terms))
    out = smile_knock_out(out, cost, live + returned, vanilla.value, vanilla_cost, smile_vanilla, bounds)
    out = where(at.is_monitored, out, at.alive * smile_vanilla)
    option = market.discount * where(terms.knocks_in > 0.0, smile_vanilla - out, out)
    return only_if(_pays(terms), lambda: option + _smile_payments(market, terms, at, charges), option)


# The barriers include their rebates.
FLAT_BARRIER = Formula("closed_form", _flat_barrier, SingleBarrier)
FLAT_TOUCH = Formula("closed_form", _flat_touch, SingleBarrier)
SMILE_BARRIER = Formula("closed_form", _smile_barrier, SingleBarrier)
SMILE_TOUCH = Formula("closed_form", _smile_touch, SingleBarrier)
