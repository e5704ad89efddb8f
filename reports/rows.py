"""Select and sort the rows of a result's tables."""

from typing import Any

import numpy as np
import pandas as pd

from risk.book import TOTAL


def rows_with(table: pd.DataFrame, **values: Any) -> pd.DataFrame:
    """The rows whose columns have these values. Faster than `DataFrame.query`."""
    masks = [np.asarray(table[name].array == value, bool) for name, value in values.items()]
    rows = np.flatnonzero(np.logical_and.reduce(masks))
    return table if len(rows) == len(table) else table.take(rows)


def total(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of the whole firm."""
    return rows_with(table, book=TOTAL)


def largest_first(table: pd.DataFrame, column: str) -> pd.DataFrame:
    return table.sort_values(column, key=abs, ascending=False, kind="stable")
