"""The present value of a double or window barrier: chooses the method, then adds rebates and the smile."""

import math

from risk.kernel.control_flow import Variable, if_any
from risk.kernel.maths import Number, absolute, clip, maximum, only_if, where
from risk.pricing.barriers.double import add_double_barrier
from risk.pricing.barriers.first_touch import first_touch
from risk.pricing.barriers.hedge_dual import ZERO
from risk.pricing.barriers.partial import add_partial, is_partial
from risk.pricing.barriers.scaled import INSTANT, BarrierTerms, WindowMarket, scale_barrier
from risk.pricing.barriers.vanna_volga import Bounds, smile_knock_out, smile_touch
from risk.pricing.barriers.window import add_window
from risk.pricing.payoffs import smile_european
from risk.pricing.slices import Slice


def _values(terms: BarrierTerms, market: Slice, window: WindowMarket, *, windows: bool = True) -> tuple[Number, Number]:
    """The value at ATM vols and the value on the smile, in the quote currency per unit."""
    at = scale_barrier(terms, market, window)
    values, survivals = Variable(at.unit, ZERO), Variable(at.unit, ZERO)
    whole_life = (at.before <= INSTANT) & (at.after <= 0.0)
    partial = is_partial(at)
    methods = (add_double_barrier, whole_life), (add_partial, partial), (add_window, ~whole_life & ~partial)
    for add, suits in methods if windows else methods[:1]:
        with if_any(which := at.undecided & suits):
            add(at, which, values, survivals)
    out, alive, hit = values.get(), survivals.get(), where(at.hit, 1.0, 0.0)

    def total(vanilla: Number, knock_out: Number, survival: Number, at_hit: Number) -> Number:
        option = where(terms.knocks_in > 0.0, vanilla - knock_out, knock_out)
        late = terms.at_expiry_if_hit * (1.0 - survival) + terms.at_expiry_if_missed * survival
        unknown = 0.0 * market.log_forward  # lets a NaN market through
        return market.discount * (option + late) + terms.at_hit * at_hit + unknown

    vanilla, cap = at.vanilla, maximum(at.vanilla.value, 0.0)
    knock_out = clip(where(at.undecided, out.value, (1.0 - hit) * cap), 0.0, cap)
    survival = clip(where(at.undecided, alive.value, 1.0 - hit), 0.0, 1.0)
    at_hit = only_if(at.undecided & (absolute(terms.at_hit) > 0.0), lambda: first_touch(at, window), hit)
    flat = total(vanilla.value, knock_out, survival, at_hit)

    # The vanna-volga hedges are held at least until the window opens, so their cost weighs more than the survival.
    weight = survival + where(at.undecided, at.before, 0.0) * (1.0 - survival)
    smile_vanilla = smile_european(market, terms.payoff)
    levels = where(at.after > 0.0, -math.inf, terms.log_low), where(at.after > 0.0, math.inf, terms.log_high)
    bounds = Bounds.of(market, terms.payoff, *levels)
    knock_out = smile_knock_out(knock_out, out.cost, weight, vanilla.value, vanilla.cost, smile_vanilla, bounds)
    knock_out = where(at.undecided, knock_out, survival * smile_vanilla)
    touch = smile_touch(survival, alive.cost, weight, at_hit, market.discount, Bounds.of_no_touch(market, *levels))
    touch = where(at.undecided, touch[0], survival), where(at.undecided, touch[1], at_hit)
    return flat, total(smile_vanilla, knock_out, *touch)


def flat_value(terms: BarrierTerms, market: Slice, window: WindowMarket) -> Number:
    """The value at ATM vols."""
    return _values(terms, market, window)[0]


def either_value(terms: BarrierTerms, market: Slice, window: WindowMarket) -> Number:
    """The value on the smile for a trade that has one, else that at ATM vols."""
    flat, with_smile = _values(terms, market, window)
    return where(terms.smiles > 0.0, with_smile, flat)


def _whole_life(market: Slice, terms: BarrierTerms) -> tuple[Number, Number]:
    """`_values` for a double barrier that is monitored from now until expiry."""
    window = WindowMarket(market.log_spot, 0.0, 0.0, market.log_forward, math.inf, market.log_discount)
    return _values(terms, market, window, windows=False)


def flat_double_barrier(market: Slice, terms: BarrierTerms) -> Number:
    return _whole_life(market, terms)[0]


def smile_double_barrier(market: Slice, terms: BarrierTerms) -> Number:
    return _whole_life(market, terms)[1]
