"""A barrier trade's payoff as simulation and convolution see it, and its expectation over the last normal variate."""

from collections.abc import Callable
from typing import NamedTuple

from risk.kernel.arrays import Array
from risk.kernel.maths import clip, exp_in_range, maximum
from risk.kernel.simd import KernelArray, Lanes, where
from risk.kernel.simd_normal import fast_normal_cdf
from risk.pricing.black_scholes import asset_and_cash

ASSET, CASH, STRIKE, SIGN, LOW, HIGH = range(6)  # asset x price + cash is paid on the `sign` side of the strike
VANILLA, SURVIVING, WEIGHT, SURVIVAL, TIMING = range(5)
TINY_VARIANCE = 1e-100


class Claim(NamedTuple):
    """One trade's payoff, and which expectations its value needs.

    If it `pays` an option's payoff: that payoff on all paths (VANILLA) and on those with no hit (SURVIVING). If it
    `has_cash_legs`: the paths' WEIGHT and their SURVIVAL probability. If it `is_timed`, which means that cash is paid
    at the hit: TIMING, the integral of the survival probability against the fall of the discount factor.
    """

    table: Array  # scenarios x the columns above; levels are logs of their ratio to spot
    pays: bool
    has_cash_legs: bool
    is_timed: bool


class Curves(NamedTuple):
    """One trade's term structures, as time points x scenarios. The last point is expiry."""

    mean: Array  # of ln(price / spot)
    variance: Array
    log_discount: Array


class TerminalPayoff:
    """The payoff's Black-Scholes expectation where the log price ends at centre + total_vol x Z, in SIMD code.

    Z is standard normal, and the payoff is due if sign x Z > `strike`.
    """

    def __init__(
        self,
        claims: KernelArray,
        case: int,
        centre: Lanes,
        total_vol: Lanes,
        cdf: Callable[[Lanes], Lanes] = fast_normal_cdf,
    ) -> None:
        self.sign, self.cash, self.cdf = claims[case, SIGN], claims[case, CASH], cdf
        self.forward = claims[case, ASSET] * exp_in_range(clip(centre + 0.5 * total_vol * total_vol, -700.0, 700.0))
        self.strike, self.tilt = (claims[case, STRIKE] - centre) * (self.sign / total_vol), self.sign * total_vol

    def beyond(self, level: Lanes) -> Lanes:
        """The expected payoff over sign x Z > level."""
        return asset_and_cash(self.forward, self.cash, self.tilt - level, -level, self.cdf)

    def ends(self, lowest: Lanes, highest: Lanes) -> tuple[Lanes, Lanes]:
        """The range of sign x Z in which it is paid, given that Z lies between these."""
        start = maximum(where(self.sign > 0.0, lowest, -highest), self.strike)
        return start, maximum(where(self.sign > 0.0, highest, -lowest), start)

    def between(self, lowest: Lanes, highest: Lanes) -> Lanes:
        """The expected payoff over lowest < Z < highest."""
        start, end = self.ends(lowest, highest)
        return self.beyond(start) - self.beyond(end)
