"""Where each factor stands in the state, which is what every slice is linear in.

A price has a row for its log, and a commodity's a second for the price itself. A rate has one row. An ATM vol has one
for its square and, on a surface with smiles, four more for its smile's coefficients times that square.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from risk.market.factors import RiskFactor, factor
from risk.pricing.jets import Array

SMILE_ROWS = 4


class Route(NamedTuple):
    """From places in a list of factors to rows of the state."""

    factors: NDArray[np.intp]
    rows: NDArray[np.intp]


class Places(NamedTuple):
    logs: Route
    squares: Route
    levels: Route
    floor: Array  # that each factor's level must stay above
    smiling: dict[str, list[str]]  # ATM factors by subject


class StateRows:
    def __init__(self, names: Sequence[str]) -> None:
        self._smiling = {one.subject for one in map(factor, names) if one.kind == "VOL" and one.quote != "ATM"}
        *firsts, self.rows = accumulate((self._count(factor(name)) for name in names), initial=0)
        self.first_row = dict(zip(names, firsts, strict=True))
        self._places: dict[tuple[str, ...], Places] = {}

    def _count(self, quoted: RiskFactor) -> int:
        if quoted.kind == "VOL":
            return 0 if quoted.quote != "ATM" else 1 + SMILE_ROWS * (quoted.subject in self._smiling)
        return 2 if quoted.kind == "CMD" else 1

    def places(self, names: tuple[str, ...]) -> Places:
        if names not in self._places:
            logs, squares, levels, floor, smiling = [], [], [], np.full(len(names), -np.inf), defaultdict(list)
            for place, name in enumerate(names):
                quoted, row = factor(name), self.first_row[name]
                if quoted.is_price:
                    logs.append((place, row))
                if quoted.quote == "ATM":
                    squares.append((place, row))
                    if quoted.subject in self._smiling:
                        smiling[quoted.subject].append(name)
                if quoted.kind == "FX" or quoted.quote == "ATM":
                    floor[place] = 0.0
                elif quoted.kind != "VOL":
                    levels.append((place, row + quoted.is_price))
            routes = [Route(*np.array(pairs, np.intp).reshape(-1, 2).T) for pairs in (logs, squares, levels)]
            self._places[names] = Places(routes[0], routes[1], routes[2], floor, smiling)
        return self._places[names]
