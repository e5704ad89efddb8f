"""The nodes in log spot, in SIMD code, with a mesh of its own for each scenario.

Spot and the barriers are nodes, and each stretch between them has a fixed number of cells. The mesh thus moves smoothly
with the market, and no value is interpolated. Positions are ln(price / spot).
"""

from collections.abc import Callable, Sequence

from risk.kernel.control_flow import each_index
from risk.kernel.maths import clip, maximum, minimum, sqrt, where
from risk.kernel.simd import KernelArray, Lanes, Traced
from risk.pricing.slices import Slice, smile_total_vol

POSITION, GAP, WEIGHT, BEND = ROWS = range(4)  # of the mesh's work space; a node's gap is to the node below it
REACH = 4.5  # total vols
FARTHEST_LEVEL = 1.3  # reaches; a level further out is moved in to there
SHORTEST_STRETCH = 1e-9  # of the reach


def reach(market: Slice, side: float) -> Lanes:
    """How far up (`side` +1) or down the price can go: past the forward, and further if that wing's vols are high."""
    vol, carry = market.total_vol, market.log_forward - market.log_spot
    for _ in range(2):
        wing = smile_total_vol(market, market.log_forward + side * 3.5 * vol)
        vol = sqrt(0.3 * market.total_vol * market.total_vol + 0.7 * wing * wing)
    return REACH * vol + 0.5 * (side * carry + sqrt(carry * carry + vol * vol)) + 0.5 * vol * vol


class Mesh:
    """Nodes 0 to `last`, through spot and one or two `levels`. `space` is `ROWS` x (nodes + 2) x lanes.

    There are `stretches` (3 for one level, whose second is spot's 0; 4 for two) of `cells` each. Cells next to spot or
    a level are `crowding` times as wide as even ones. `levels` holds the levels as they were placed.
    """

    def __init__(
        self, space: KernelArray, market: Slice, levels: Sequence[Lanes], stretches: Traced, cells: Traced,
        crowding: Lanes,
    ) -> None:  # fmt: skip
        self.space, self.cells, self.last = space, cells, stretches * cells
        down, up = reach(market, -1.0), reach(market, 1.0)
        self.levels = [clip(level, -FARTHEST_LEVEL * down, FARTHEST_LEVEL * up) for level in levels]
        lower, upper = minimum(*self.levels), maximum(*self.levels)
        lowest, middle, highest = minimum(lower, 0.0), clip(lower, 0.0, upper), maximum(upper, 0.0)
        bottom, top = lowest - down * down / (down - lowest), highest + up * up / (up + highest)
        has_two = stretches > 3.0
        self.knots = [bottom, lowest, where(has_two, middle, highest), where(has_two, highest, top), top]
        shortest, per_cell = SHORTEST_STRETCH * up, 1.0 / (1.0 * cells)
        with each_index(stretches) as stretch:
            start, end = _pick(stretch, self.knots), _pick(stretch + 1, self.knots)
            is_bottom, is_top = stretch < 1.0, stretch + 2 > stretches
            near = where(is_bottom | is_top, 0.6, 1.0) * crowding
            first, final = where(is_bottom, 3.0 - 2.0 * near, near), where(is_top, 3.0 - 2.0 * near, near)

            def share(even: Lanes) -> Lanes:
                """The cubic from 0 to 1 that has slopes `first` and `final` at its ends."""
                return even + even * (1.0 - even) * ((first - 1.0) * (1.0 - even) - (final - 1.0) * even)

            with each_index(cells) as cell:
                here, after = share(cell * per_cell), share((cell + 1) * per_cell)
                space[POSITION, stretch * cells + cell] = start + (end - start) * here
                space[GAP, stretch * cells + cell + 1] = maximum(end - start, shortest) * (after - here)
        space[POSITION, self.last] = top
        space[GAP, 0] = space[GAP, self.last + 1] = shortest

    def position(self, node: Traced) -> Lanes:
        return self.space[POSITION, node]

    def gaps(self, node: Traced) -> tuple[Lanes, Lanes]:
        """To the node below and to the one above."""
        return self.space[GAP, node], self.space[GAP, node + 1]

    def at_spot(self, value_at: Callable[[Traced], Lanes]) -> Lanes:
        """The value at the node that is spot."""
        found = value_at(self.cells)
        for knot in (2, 3):
            found = where(self.knots[knot] <= 0.0, value_at(self.cells * knot), found)
        return found

    def cells_between(self, node: Traced, low: Lanes, high: Lanes) -> tuple[Lanes, Lanes]:
        """The node's two gaps, or zero for one that does not lie between these levels, which are nodes or infinite."""
        at, (below, above) = self.position(node), self.gaps(node)
        return where((at > low) & (at <= high), below, 0.0), where((at >= low) & (at < high), above, 0.0)

    def weigh_beyond(self, strike: Lanes, sign: Lanes, low: Lanes, high: Lanes) -> None:
        """Set the row `WEIGHT` to each node's share of the prices on the `sign` side of the strike, between two levels.

        A payoff times these weights converges as if the strike were a node. They are the trapezium rule's, with the
        part of its error taken off that depends on where in its cell the strike lies, which would make gamma jump.
        """
        space = self.space
        space[BEND, 0] = space[BEND, self.last + 2] = 0.0
        with each_index(self.last + 1) as node:
            at, gaps = self.position(node), self.gaps(node)
            weight, bend, squared_gap = 0.0, 0.0, 2.0 / (1.0 / (gaps[0] * gaps[0]) + 1.0 / (gaps[1] * gaps[1]))
            for side, gap, counted in zip((-1.0, 1.0), gaps, self.cells_between(node, low, high), strict=True):
                rest = 1.0 - clip(side * (strike - at) / gap, 0.0, 1.0)  # of the cell, past the strike
                weight += counted * where(sign * side > 0.0, rest * rest, 1.0 - rest * rest)
                # Quintic Hermite terms, which give the two cells the same slope and curvature in the strike here.
                shape = squared_gap * (4.0 - 3.0 * rest) - 3.0 * gap * gap * (1.0 - rest)
                bend -= (side / 6.0) * gap * rest * rest * rest * (1.0 - rest) * shape
            per_width = 1.0 / (gaps[0] + gaps[1])
            space[WEIGHT, node] = weight * per_width
            space[BEND, node + 1] = where((at > low) & (at < high), sign * bend * per_width, 0.0)
        with each_index(self.last + 1) as node:
            (below, above), bend = self.gaps(node), space[BEND, node + 1]
            change = (space[BEND, node + 2] - bend) / above - (bend - space[BEND, node]) / below
            space[WEIGHT, node] = space[WEIGHT, node] + 2.0 * change / (below + above)


def _pick(index: Traced, choices: Sequence[Lanes]) -> Lanes:
    found = choices[0]
    for number, choice in enumerate(choices[1:], 1):
        found = where(index >= float(number), choice, found)
    return found
