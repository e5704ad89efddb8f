"""The columns that control a trade's Monte Carlo simulation. A blank cell takes the `monte_carlo` settings."""

import zlib

import numpy as np

from risk.codes import for_each
from risk.kernel.arrays import Array
from risk.pricing.monte_carlo.settings import LARGEST_SEED, LARGEST_TARGET_ERROR, MOST_PATHS
from risk.products.contract import Trades
from risk.tables import Table

SIMULATION_COLUMNS = ("paths", "seed", "target_error")


def simulation_terms(trades: Trades) -> dict[str, Array]:
    table, settings = trades.table, trades.settings.monte_carlo
    paths, seed = whole_numbers(table, "paths", 1, MOST_PATHS), whole_numbers(table, "seed", 0, LARGEST_SEED)
    target = table.numbers("target_error")
    unfit = (target <= 0) | (target > LARGEST_TARGET_ERROR)
    table.refuse(unfit, "target_error", f"is a share of spot; write more than 0 and at most {LARGEST_TARGET_ERROR}")
    usual_paths = np.where(np.isnan(target), settings.paths or 0, 0)
    seed = np.where(np.isnan(seed), settings.seed, seed)
    if trades.dated:  # a seed for each underlying and expiry, so that a book's sampling errors tend to cancel
        streams = for_each(trades.dated.underlying, lambda name: zlib.crc32(name.encode()))
        seed = (seed + 2.0**20 * (streams + trades.dated.expiry.astype(float))) % LARGEST_SEED
    return {
        "paths": np.where(np.isnan(paths), usual_paths, paths),
        "seed": seed,
        "target_error": np.where(np.isnan(target), settings.target_error, target),
    }


def whole_numbers(table: Table, column: str, least: int, most: int) -> Array:
    """Read a column of whole numbers from `least` to `most`; NaN where the cell is blank or refused."""
    numbers = table.numbers(column)
    unfit = (numbers < least) | (numbers > most) | (numbers > np.floor(numbers))
    table.refuse(unfit, column, f"must be a whole number from {least} to {most:,}; correct it or leave it blank")
    return np.where(unfit, np.nan, numbers)
