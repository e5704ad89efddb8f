"""Tenor buckets, and the risk factors that fall into them."""

import math
from typing import NamedTuple

import numpy as np

from risk.market.factors import RiskFactor, Tenor


class TenorBucket(NamedTuple):
    """The tenors from `shortest` to `longest` days, both included."""

    shortest: float
    longest: float

    @classmethod
    def parse(cls, text: str) -> "TenorBucket":
        """Read 3M, 1M-6M, 0-1M or 1Y+."""
        ends = text.removesuffix("+").split("-")
        try:
            days = [0.0 if end == "0" else Tenor.parse(end).rough_days for end in ends]
            days += [math.inf] * text.endswith("+")
        except ValueError:
            days = []
        if len(days) not in (1, 2) or days[0] > days[-1]:
            raise ValueError(f"{text} is not a tenor bucket; write one such as 3M, 1M-6M, 0-1M or 1Y+")
        return cls(days[0], days[-1])

    def holds(self, quoted: RiskFactor, as_of: np.datetime64) -> bool:
        return self.shortest <= _days_out(quoted, as_of) <= self.longest


def _days_out(quoted: RiskFactor, as_of: np.datetime64) -> float:
    """A pillar's tenor in days. A contract counts in whole months, so that none falls between 1M-3M and 4M-6M."""
    if not quoted.tenor:
        return 0.0
    if quoted.is_nearby:
        return Tenor(0, int(quoted.tenor[1:])).rough_days
    if "-" in quoted.tenor:
        months = int((np.datetime64(quoted.tenor) - as_of.astype("M8[M]")).astype(int))
        return Tenor(0, max(months, 1)).rough_days
    return Tenor.parse(quoted.tenor).rough_days
