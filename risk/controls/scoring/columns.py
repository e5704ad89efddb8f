"""The columns of a table as the model takes them, and how to know a serial number from a quantity."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from risk.codes import combined

ColumnKind = Literal["number", "date", "category", "reference"]

LEAST_FOR_SERIAL = 20
LEAST_DISTINCT = 0.9  # of a serial number's values: a few documents may be booked twice


@dataclass(frozen=True)
class FeatureColumn:
    """A column as floats: numbers, days since 1970, or positions in the sorted `names`. NaN is a blank.

    A reference, such as an invoice number or a comment, seldom repeats. It serves only to find duplicates.
    """

    name: str
    kind: ColumnKind
    values: np.ndarray
    names: np.ndarray = field(default_factory=lambda: np.empty(0, object))

    @cached_property
    def codes(self) -> np.ndarray:
        """From 1 up in the order of the values, and 0 for a blank."""
        if self.kind in ("category", "reference"):
            return np.nan_to_num(self.values + 1).astype(np.int64)
        return pd.factorize(self.values, sort=True)[0] + 1

    @cached_property
    def levels(self) -> int:
        return int(self.codes.max(initial=0))

    def take(self, positions: np.ndarray) -> "FeatureColumn":
        return replace(self, values=self.values[positions])

    def texts(self, positions: np.ndarray) -> np.ndarray:
        """The cells of a category or a reference, with "blank" for a blank."""
        return np.append(["blank"], self.names)[self.codes[positions]]


def row_codes(columns: list[FeatureColumn]) -> np.ndarray:
    """One code for each distinct row. The order of the rows does not change it."""
    return combined([column.codes for column in columns])


def is_serial_number(values: np.ndarray) -> bool:
    """Whether numbers only tell rows apart or give their order, as row, batch and document numbers do."""
    values = values[np.isfinite(values)]
    distinct = np.unique(values)
    if len(distinct) < LEAST_FOR_SERIAL:
        return False
    low, middle, high = np.quantile(distinct, [0.05, 0.5, 0.95])
    is_skewed = high - middle > 2.5 * (middle - low)  # as amounts are, which a file may be sorted by
    steps = np.sign(np.diff(values))
    in_order = abs(steps.sum()) >= 0.9 * np.count_nonzero(steps)
    if in_order and not is_skewed and abs(np.corrcoef(values, np.arange(len(values)))[0, 1]) >= 0.9:  # not an hour
        return True
    if len(distinct) < LEAST_DISTINCT * len(values):
        return False
    gaps = np.diff(distinct)
    if np.mean(np.isclose(gaps, np.median(gaps), atol=0)) >= LEAST_DISTINCT:
        return True
    if (distinct != np.rint(distinct)).any() or distinct[0] < 0:
        return False
    # Quantities that lie this densely would tie by chance: once for about 20 gaps of 10 or less.
    avoids_ties = np.count_nonzero(gaps <= 10) / 20 > 5 + 4 * (len(values) - len(distinct))
    has_fixed_width = distinct[0] >= 1e5 and len(f"{distinct[0]:.0f}") == len(f"{distinct[-1]:.0f}")
    return bool(avoids_ties or (has_fixed_width and not is_skewed and len(distinct) == len(values)))
