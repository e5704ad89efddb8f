"""From any table of series to moves that can be compared, and proxies for those that start late."""

import re

import numpy as np
import pandas as pd

from risk.problems import InputError
from scenarios.clusters.proxies import best_proxy, proxy_table

KRONE_BAND = 7.29252, 7.62824  # Danish kroner per euro: the bounds of ERM II
BASKET_TRIM = 0.1
LONGEST_HOLE = 10  # rows; a series with a longer one needs a proxy
FAR_FROM_ZERO = 20  # usual moves
LEAST_REPEATING = 3  # series; fewer may all stand still by chance
ROUNDING = 1e-12  # of a level: smaller changes come from arithmetic, as in a peg that was crossed


def zeros_for_blanks(levels: pd.DataFrame) -> pd.Index:
    """The prices whose zeros stand for no quote: all their other values are many usual moves above 0."""
    with_zeros = levels.loc[:, levels.min() == 0]
    prices = with_zeros.where(with_zeros > 0)
    steps = prices.diff().abs()
    return prices.columns[prices.min() > FAR_FROM_ZERO * steps.where(steps > 0).median()]


def repeated_days(levels: pd.DataFrame) -> pd.Series:
    """The rows that only repeat the row before, as a filled weekend does. They would make all series seem to agree."""
    is_same = levels == levels.shift()
    return (is_same | levels.isna()).all(axis=1) & (is_same.sum(axis=1) >= LEAST_REPEATING)


def moves_of(levels: pd.DataFrame, kinds: pd.Series) -> pd.DataFrame:
    """The move into each row. There is none into or out of a hole: it would span more days than the others' moves."""
    is_log, is_given = (kinds == "log").to_numpy(), (kinds == "given").to_numpy()
    if len(bad := levels.columns[is_log & (levels.min() <= 0)]):
        raise InputError(f"{bad[0]} is {levels[bad[0]].min():g} on some day, so it has no log move; leave out --moves")
    values = levels.to_numpy(float)
    before = np.vstack([np.full_like(values[:1], np.nan), values[:-1]])
    changes = np.where(np.abs(values - before) <= ROUNDING * np.abs(values), 0.0, values - before)
    changes[:, is_log] = np.log1p(changes[:, is_log] / before[:, is_log])
    changes[:, is_given] = values[:, is_given]
    return pd.DataFrame(changes, levels.index, levels.columns).iloc[0 if is_given.all() else 1 :]


def common_days(levels: pd.DataFrame) -> pd.DataFrame:
    """The rows with at least half of the series that existed then.

    A weekend that only a few series quote would otherwise cost all the others their Monday's move.
    """
    given = levels.notna()
    existing = given.cummax() & given[::-1].cummax()[::-1]
    return levels[(2 * given.sum(axis=1) >= existing.sum(axis=1)) & given.any(axis=1)]


def are_currencies(names: pd.Index) -> bool:
    return len(names) > 2 and "USD" in names and all(re.fullmatch("[A-Z]{3}", name) for name in names)


def evident_base(levels: pd.DataFrame) -> str | None:
    """EUR for a table of currencies in which the Danish krone keeps to its band against the euro, as in the ECB's."""
    krone = levels.get("DKK", pd.Series()).dropna()
    is_per_euro = len(krone) > 0 and krone.between(*KRONE_BAND).all() and "EUR" not in levels
    return "EUR" if is_per_euro and are_currencies(levels.columns) else None


def against_basket(moves: pd.DataFrame, base: str) -> pd.DataFrame:
    """Log moves of prices in one base, restated against a basket of them all. The base becomes a series too.

    Against the euro, the euro's satellites hardly move and so correlate with nothing. Against the basket they move
    with the euro. The basket is the day's winsorised mean, so that one collapse does not move everything.
    """
    values = moves.assign(**{base: np.where(moves.notna().any(axis=1), 0.0, np.nan)}).dropna(how="all")
    low, high = np.nanquantile(values, [BASKET_TRIM, 1 - BASKET_TRIM], axis=1, keepdims=True)
    return values - np.nanmean(np.clip(values.to_numpy(), low, high), axis=1, keepdims=True)


def late_series_proxies(levels: pd.DataFrame, moves: pd.DataFrame, kinds: pd.Series) -> pd.DataFrame:
    """A proxy for each series that is still quoted, but starts late or has a long hole."""
    given = moves.notna()
    rows = np.arange(len(moves))[:, None]
    since_last = rows - np.maximum.accumulate(np.where(given, rows, -1), axis=0)
    is_full, is_alive = since_last.max(axis=0) <= LONGEST_HOLE, since_last[-1] <= LONGEST_HOLE
    lenders = {kind: moves.loc[:, is_full & (kinds == kind)].fillna(0.0) for kind in kinds.unique()}
    if "absolute" in lenders:  # any level has differences, though only a positive one has log changes
        lenders["absolute"] = levels.loc[:, is_full & (kinds != "given")].diff().loc[moves.index].fillna(0.0)
    lent = {kind: frame.to_numpy() for kind, frame in lenders.items()}
    found = {
        name: best_proxy(moves[name].to_numpy(), lent[kinds[name]], lenders[kinds[name]].columns)
        for name in moves.columns[is_alive & ~is_full & given.any()]
    }
    return proxy_table(found, given.sum())
