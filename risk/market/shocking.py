"""Apply scenarios' shocks to today's levels, and write the results into the state in one pass."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from risk.kernel.arrays import Array
from risk.kernel.compiling import kernel
from risk.kernel.maths import Number, exp, only_if, where
from risk.kernel.scenario_loops import RowAddresses, table_filler


class ShockRules(NamedTuple):
    """Today's level of each row, and how to shock and transform it. Flags are ones and zeros."""

    today: Number
    is_log: Number
    is_squared: Number
    floor: Number  # a level at or under it is written as NaN; NaN for none


class ShockSize(NamedTuple):
    size: Number


def _shocked(how: ShockRules, shock: ShockSize) -> Number:
    level = only_if(how.is_log > 0.0, lambda: how.today * exp(shock.size), how.today + shock.size)
    return where(level <= how.floor, np.nan, where(how.is_squared > 0.0, level * level, level))


def write_shocked(
    how: ShockRules, shocks: Array, sources: NDArray[np.intp], out: Array, rows: NDArray[np.intp]
) -> None:
    """Write shocked levels into `rows` of `out`. `sources` are the matching rows of `shocks`, or -1 for no shock."""
    tables = RowAddresses(out.shape[1])
    given = np.where(sources[:, None] < 0, tables.of([np.zeros((1, out.shape[1]))], rows), tables.of([shocks], sources))
    tables.fill(table_filler(_shocked, ShockRules, ShockSize), np.column_stack(how), given, out, rows)


@kernel
def are_finite(table: Array, rows: NDArray[np.intp]) -> bool:
    """Whether these rows hold only finite numbers. NumPy would copy them first."""
    others = 0
    for row in rows:
        for column in range(table.shape[1]):
            others += not abs(table[row, column]) < np.inf
    return others == 0
