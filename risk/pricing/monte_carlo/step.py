"""One time step of a simulated path. A process makes it and a payoff takes it, so neither need know the other.

All of it is SIMD code. A position is the log of the price over the scenario's spot.
"""

from typing import Any, NamedTuple

from risk.kernel.control_flow import Variable, each_row, only_if
from risk.kernel.maths import clip, exp_in_range, maximum
from risk.kernel.simd import Lanes, sqrt, where
from risk.kernel.simd_normal import fast_normal_cdf, inverse_normal_cdf

NO_LIMIT = 1e3  # a position that no path reaches
IMAGE_REACH = 4.3  # total vols; a mirror image from further away weighs under 1e-16
NARROWEST = 0.25  # total vols; under 1e-30 of the paths stay in a corridor this narrow
LEAST_VOL_SHARE = 1e-4  # a skewed step's vol would reach zero far out on one side


class Move(NamedTuple):
    """The distribution of a step's end: centre + total_vol x (Z + skew Z^2 / 2 + ...), for a standard normal Z.

    `skew` is the slope of the step's total vol in the position, or None for a normal step. The series is that of a vol
    which is linear in the position, and it is summed so that the end rises with Z and can be solved for it.
    """

    start: Lanes
    centre: Lanes
    total_vol: Lanes
    skew: Lanes = None

    def end(self, z: Lanes) -> Lanes:
        if self.skew is not None:
            half = 0.5 * self.skew * z
            z = z * (half + sqrt(1.0 + half * half))
        return self.centre + self.total_vol * z

    def variate(self, position: Lanes) -> Lanes:
        """The Z that ends at this position. Measured in it, the path has a constant vol of one."""
        z = (position - self.centre) * (1.0 / self.total_vol)
        return z if self.skew is None else z / sqrt(maximum(1.0 + self.skew * z, LEAST_VOL_SHARE))

    def part(self, share: Lanes) -> "Move":
        """The move over the first `share` of the step's time."""
        root, centre = sqrt(share), self.start + share * (self.centre - self.start)
        return Move(self.start, centre, root * self.total_vol, None if self.skew is None else root * self.skew)

    def end_between(self, z: Lanes, low: Lanes, high: Lanes) -> tuple[Lanes, Lanes]:
        """An end that is conditional on lying between the limits, and the probability that it does.

        A payoff that weights its path by that probability has no jump at a limit (Glasserman and Staum 2001).
        """
        under, over = fast_normal_cdf(self.variate(low)), fast_normal_cdf(-self.variate(high))
        chance, uniform = where(low < high, clip(1.0 - under - over, 0.0, 1.0), 0.0), fast_normal_cdf(z)
        z = inverse_normal_cdf(under + chance * uniform, over + chance * (1.0 - uniform))
        return clip(self.end(z), low, high), chance

    def stays_between(self, end: Lanes, low: Lanes, high: Lanes) -> Lanes:
        """The probability that the Brownian bridge to `end` touches neither limit, by the method of images."""
        has_low, has_high = low > -NO_LIMIT, high < NO_LIMIT
        here, there, low, high = map(self.variate, (self.start, end, low, high))
        here, there = clip(here, low, high), clip(there, low, high)
        clear = 1.0 - _image(where(has_low, (here - low) * (there - low), (high - here) * (high - there)))
        return only_if(has_low & has_high, lambda: _clear_of_two(here, there, low, high), clear)


class Step(NamedTuple):
    """What a payoff is given at each step. It chooses the end, usually `move.end(z)`."""

    move: Move
    z: Lanes  # the path's standard normal for this step
    uniform: Lanes  # one further draw for the whole path, if the payoff's design has one
    log_discounts: tuple[Lanes, Lanes]  # at the step's start and end
    date: Any  # the payoff's own numbers for the date that this step leads up to
    arrives: Lanes  # whether it ends on that date, as a process may put several steps between two dates


def _image(gaps: Lanes) -> Lanes:
    return exp_in_range(maximum(-2.0 * gaps, -700.0))


def _clear_of_two(here: Lanes, there: Lanes, low: Lanes, high: Lanes) -> Lanes:
    chance, width = Variable(here, 1.0), high - low
    with each_row(here, range(int(IMAGE_REACH / NARROWEST) + 1)) as (order, go_on_if):
        shift = width * order
        go_on_if(shift < IMAGE_REACH)
        mirrored = (_image((at - here) * (at - there)) for at in (high + shift, low - shift))
        moved = (_image(by * (by - there + here)) for by in (shift + width, -shift - width))
        chance.set(chance.get() + sum(moved) - sum(mirrored))
    return where(width < NARROWEST, 0.0, clip(chance.get(), 0.0, 1.0))
