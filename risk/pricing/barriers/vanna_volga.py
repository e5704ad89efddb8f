"""The vanna-volga smile adjustment: the cost of hedging a barrier's vega, vanna and volga with three vanillas.

The cost is weighted by the probability of no hit. After Castagna and Mercurio (2007) and Wystup (2006), FX Options and
Structured Products. With s the total vol and x log spot, D stands for s d/ds and X for s d/dx.
"""

from functools import partial
from typing import NamedTuple

from risk.kernel.maths import NORMAL_PEAK, Number, absolute, clip, exp_in_range, maximum, minimum, sqrt, where
from risk.pricing.black_scholes import BlackTerm
from risk.pricing.payoffs import EuropeanPayoff, always_paid, between_levels, european, smile_european
from risk.pricing.slices import Slice, bounded_moneyness, log_vol_ratio, smile_terms

PILLAR = 0.6745  # total vols from the ATM strike to the two other hedges: about 25 delta
PILLAR_MONEYNESS = float(bounded_moneyness(PILLAR))
FADE = 10.0  # the hit probability over the knock-in's share of the vanilla, at which the fading sets in
TINY = 1e-30  # keeps a ratio of two vanishing values defined
UNLIKELY = 1e-10  # a probability of a hit below which rounding shows


class Charges(NamedTuple):
    """The market prices of vega, vanna and volga: hedging a value V costs vega x DV + vanna x XDV + volga x DDV."""

    vega: Number
    vanna: Number
    volga: Number


def _pillar_cost(market: Slice, z: float, d2: Number) -> Number:
    """(Smile price - flat price) / (vega x vol) of a vanilla, to third order in its vol's excess."""
    excess = exp_in_range(log_vol_ratio(z, smile_terms(market))) - 1.0
    d1 = d2 + market.total_vol
    third = d1 * d2 * (d1 * d2 - 1.0) - d1 * d1 - d2 * d2
    return excess * (1.0 + excess * (0.5 * d1 * d2 + minimum(excess, 0.5) * third * (1.0 / 6.0)))


def smile_charges(market: Slice) -> Charges:
    """The smile's charges. A vanilla's cost per unit of vega is a parabola in d2, fixed by the hedges."""
    inverse = where(market.total_vol > 0.0, market.inverse_total_vol, 0.0)
    d2 = (market.log_forward - market.log_atm_strike) * inverse - 0.5 * market.total_vol
    call = _pillar_cost(market, PILLAR_MONEYNESS, d2 - PILLAR)
    put = _pillar_cost(market, -PILLAR_MONEYNESS, d2 + PILLAR)
    slope, bend = (call - put) * (0.5 / PILLAR), (call + put) * (0.5 / (PILLAR * PILLAR))
    return Charges(d2 * (slope + bend * d2) - bend, slope + bend * (2.0 * d2 + market.total_vol), bend)


def hedge_cost(piece: BlackTerm, sign: Number, charges: Charges) -> Number:
    """The undiscounted vanna-volga cost of a Black-Scholes term that pays on the `sign` side of a level."""
    tilt = piece.cash * piece.signed_vol
    vega = -piece.jump * piece.signed_d2 - tilt
    turn = piece.signed_d2 * vega + piece.jump
    volga = (piece.signed_d2 + piece.signed_vol) * turn - tilt
    return NORMAL_PEAK * (charges.vega * vega - charges.vanna * sign * turn + charges.volga * volga)


def _smoothly_bounded(base: Number, change: Number, cap: Number) -> Number:
    """base + change, eased so as to stay between 0 and `cap`: a hard limit would leave a kink in the Greeks."""
    room = maximum(where(change > 0.0, cap - base, base), 0.0)
    scale = 1.0 / (room + absolute(change) + TINY)
    used, free = change * scale, (room + TINY) * scale
    used, free = used * used, free * free
    used, free = used * used, free * free
    return maximum(base + change * room * scale / sqrt(sqrt(sqrt(used * used + free * free))), 0.0)


class Bounds(NamedTuple):
    """A knock-out's replication at expiry, undiscounted, at the ATM vol and on the smile."""

    flat: Number
    smile: Number

    @classmethod
    def of(cls, market: Slice, payoff: EuropeanPayoff, log_low: Number, log_high: Number) -> "Bounds":
        def at_atm_vol(part: EuropeanPayoff) -> Number:
            return european(market, part, market.total_vol, market.inverse_total_vol).value

        values = at_atm_vol, partial(smile_european, market)
        return cls(*(between_levels(value, payoff, log_low, log_high) for value in values))

    @classmethod
    def of_no_touch(cls, market: Slice, log_low: Number, log_high: Number) -> "Bounds":
        return cls.of(market, always_paid(market, 1.0), log_low, log_high)

    def applied(self, flat: Number, adjusted: Number, vanilla: Number, smile_vanilla: Number) -> Number:
        """The `adjusted` value, bounded smoothly by zero and the replication on the smile."""
        tails = maximum(vanilla - self.flat, 0.0), maximum(smile_vanilla - self.smile, 0.0)
        # Where the smile's tail beyond the barrier is much the fatter, the flat value leaves no room to ease in.
        room = (tails[1] - tails[0]) * (tails[1] - tails[0]) / (tails[0] + tails[1] + TINY)
        base = self.smile * minimum(maximum(flat, 0.0) / (self.flat + room + TINY), 1.0)
        return _smoothly_bounded(base, adjusted - base, self.smile)


def smile_knock_out(
    flat: Number, cost: Number, weight: Number, vanilla: Number, vanilla_cost: Number, smile_vanilla: Number,
    bounds: Bounds,
) -> Number:  # fmt: skip
    """The knock-out on the smile: its value `flat` at ATM vols, plus `weight` x its hedging `cost`.

    It also gets its share of what the three hedges miss of the vanilla's own smile price.
    """
    share = (flat + TINY * weight) / (maximum(vanilla, 0.0) + TINY)
    share = clip(share, 0.0, 1.0)
    # That rule hands the knock-in part of the vanilla's smile premium. It fades where the knock-in is near worthless.
    rest, hit = FADE * (1.0 - share), 1.0 - weight
    handed_over = share * (smile_vanilla - vanilla) * hit * rest / sqrt(rest * rest + hit * hit + TINY)
    adjusted = share * smile_vanilla + weight * (cost - share * vanilla_cost) - handed_over
    return bounds.applied(flat, adjusted, vanilla, smile_vanilla)


def smile_touch(
    survival: Number, cost: Number, weight: Number, at_hit: Number, discount: Number, bounds: Bounds
) -> tuple[Number, Number]:
    """The probability of no hit, and the value of one unit paid at the hit, on the smile.

    The smile changes the probability of a hit, and leaves its expected discount factor alone.
    """
    adjusted = bounds.applied(survival, survival + weight * cost, 1.0, 1.0)
    discount_to_hit = (at_hit + UNLIKELY * discount) / (1.0 - survival + UNLIKELY)
    return adjusted, at_hit + (survival - adjusted) * discount_to_hit
