"""The residual risk add-on (RRAO, MAR23): a share of the gross notional of exotic trades.

A table of residual risk has a row for each such trade, with its `add_on` if it stood alone. Trades with the same
`terms` differ only in `side`, which is 1 for a purchase and -1 for a sale, and cancel in pairs (MAR23.7).
"""

import numpy as np
import pandas as pd
from scipy import sparse

from risk.book import BookTree
from risk.kernel.arrays import Array

COLUMNS = {
    "trade_id": "str", "book": "str", "product": "str", "gross_notional": float, "weight": float, "add_on": float,
    "terms": np.uint64, "side": float,
}  # fmt: skip


def add_on_by_book(residual: pd.DataFrame, tree: BookTree) -> Array:
    """The add-on of each node of the tree. A pair cancels only in the books that hold both its trades."""
    groups, distinct = pd.factorize(residual["terms"])
    cells = pd.Index(tree.leaves).get_indexer(residual["book"]), groups
    signed = (residual["side"] * residual["add_on"]).to_numpy()
    return abs(tree.membership @ sparse.csr_array((signed, cells), shape=(len(tree.leaves), len(distinct)))).sum(axis=1)


def add_on_by_trade(residual: pd.DataFrame) -> Array:
    """Each trade's part of the firm's add-on. What does not cancel is shared by the trades on the larger side."""
    side, terms = residual["side"], residual["terms"]
    excess = (side * side.groupby(terms).transform("sum")).clip(lower=0)
    return (residual["add_on"] * excess / side.groupby([terms, side]).transform("size")).to_numpy(float)
