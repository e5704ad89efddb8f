"""The rows of the state: a table of transformed levels, chosen so that every slice is a weighted sum of its rows.

A price has a row for its log, and a commodity's a second for the price itself. A rate has one row, and so has a risk
reversal or a butterfly. An ATM vol has one for its square and, on a surface with smiles, one for each of its smile's
coefficients times that square.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from risk.kernel.arrays import Array
from risk.market.factors import RiskFactor, factor
from risk.pricing.slices import SMILE_TERMS


class CompactRows(NamedTuple):
    """The rows of some factors in a compact state, which leaves out all other factors."""

    kept: NDArray[np.intp]  # the rows of the whole state that it has, in order
    rows: NDArray[np.intp]  # those of its own that hold levels, which for ATM vols are squared
    factors: list[str]  # by row
    is_squared: Array
    floor: Array  # that the level must stay above, or NaN
    logs: NDArray[np.intp]  # the rows that go on to hold the log
    smiling: dict[str, tuple[str, ...]]  # the vol quotes of each subject that has smiles


class StateRows:
    """The number of `rows` in the state, and each factor's `first_row`."""

    def __init__(self, names: Sequence[str]) -> None:
        self._smiling = {one.subject for one in map(factor, names) if one.is_smile_quote}
        *firsts, self.rows = accumulate((self._count(factor(name)) for name in names), initial=0)
        self.first_row = dict(zip(names, firsts, strict=True))
        self._places: dict[tuple[str, ...], CompactRows] = {}

    def _count(self, quoted: RiskFactor) -> int:
        if quoted.is_vol:
            return 1 if not quoted.is_atm_vol else 1 + SMILE_TERMS * (quoted.subject in self._smiling)
        return 2 if quoted.is_commodity else 1

    def places(self, names: tuple[str, ...]) -> CompactRows:
        if names not in self._places:
            filled, factors, logs, smiling = [], [], [], defaultdict(list)
            for name in names:
                quoted, first = factor(name), self.first_row[name]
                is_atm = quoted.is_atm_vol
                rows = 1 if is_atm else self._count(quoted)  # a smile's rows are fitted, not shocked
                filled += [(first + row, is_atm, is_atm or quoted.is_fx_spot) for row in range(rows)]
                factors += [name] * rows
                logs += [first] * quoted.is_price
                if quoted.is_vol and quoted.subject in self._smiling:
                    smiling[quoted.subject].append(name)
            row, is_squared, is_positive = np.array(filled, np.intp).reshape(-1, 3).T
            flags, floor = is_squared.astype(float), np.where(is_positive, 0.0, np.nan)
            spans = (range(self.first_row[name], self.first_row[name] + self._count(factor(name))) for name in names)
            kept = np.unique(np.fromiter(chain.from_iterable(spans), np.intp))
            by_subject = {subject: tuple(vols) for subject, vols in smiling.items()}
            self._places[names] = CompactRows(
                kept, kept.searchsorted(row), factors, flags, floor, kept.searchsorted(logs), by_subject
            )
        return self._places[names]
