"""The mixing weight of stochastic local vol (SLV): 0 is pure local vol."""

import numpy as np

from risk.codes import for_each
from risk.kernel.arrays import Array
from risk.products.contract import Trades


def read_mixing(trades: Trades) -> Array:
    """A trade's own `mixing`, or else its pair's in the config, or else zero."""
    table, own = trades.table, trades.table.numbers("mixing")
    table.refuse((own < 0) | (own > 1), "mixing", "must be from 0 to 1, such as 0.5 for 50%")
    other_model = (own > 0) & (trades.model != "") & (trades.model != "local_vol")
    table.refuse(other_model, "mixing", "applies only under local_vol; clear it or change the model")
    if trades.dated is None:
        return np.nan_to_num(own)
    of_pair = for_each(trades.dated.underlying, trades.dated.history.layout.conventions.mixing)
    return np.where(np.isnan(own), of_pair, own)
