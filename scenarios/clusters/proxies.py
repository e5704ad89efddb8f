"""The best proxy for a series with a short history, and its out-of-sample tracking error.

A proxy's moves are used one for one, with no fitted beta, because that is how the daily run uses them.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from risk.kernel.arrays import Array

LEAST_OWN_MOVES = 15
HELD_OUT = 1 / 3  # of the series' own moves: the latest
GOOD, FAIR = 0.5, 0.85  # errors, as shares of the series' own volatility; no proxy at all has an error of 1


class Proxy(NamedTuple):
    """A chosen proxy. `error` is the root mean square of own move less proxy's move, over that of the own move.

    It, `correlation` and `vol_ratio` (proxy over own) are measured on the `tested_on` latest moves.
    """

    proxy: str = ""
    sign: float = np.nan
    error: float = np.nan
    correlation: float = np.nan
    vol_ratio: float = np.nan
    chosen_on: int = 0
    tested_on: int = 0
    runner_up: str = ""
    verdict: str = "none"
    reason: str = ""


def best_proxy(own: Array, lent: Array, names: pd.Index, signs: Array | None = None) -> Proxy:
    """Choose among the columns of `lent` on the earlier moves, and measure the choice on the later ones.

    `signs` are those with which the columns would be lent; without them each takes the sign that fits. The choice
    minimises the squared error over the product of both volatilities. The squared error alone would favour a series
    that hardly moves, which would hide the risk.
    """
    days = np.flatnonzero(np.isfinite(own))
    if len(days) < LEAST_OWN_MOVES:
        return Proxy(reason=f"it has {len(days)} moves of its own, and choosing a proxy needs {LEAST_OWN_MOVES}")
    early, late = np.split(days, [len(days) - round(HELD_OUT * len(days))])
    if not own[early].any() or not own[late].any():
        return Proxy(reason="it stands still, as a peg does, so there is nothing to match")
    past = lent[early]
    together, squares, own_squares = own[early] @ past, np.einsum("ij,ij->j", past, past), own[early] @ own[early]
    signs = np.where(together < 0, -1.0, 1.0) if signs is None else signs
    usable = np.flatnonzero((squares > 0) & np.isfinite(lent[late]).all(axis=0))
    if not len(usable):
        return Proxy(reason="no other series of its kind has a full history")
    loss = (own_squares + squares - 2 * signs * together)[usable] / np.sqrt(own_squares * squares[usable])
    best, *others = usable[np.argsort(loss, kind="stable")[:2]]
    truth, guess = own[late], signs[best] * lent[late, best]
    size, lent_size = float(np.linalg.norm(truth)), float(np.linalg.norm(guess))
    error, ratio = float(np.linalg.norm(truth - guess)) / size, lent_size / size
    correlation = float(truth @ guess) / (size * lent_size) if lent_size else 0.0
    verdict = "good" if error <= GOOD else "fair" if error <= FAIR else "poor"
    reason = (
        f"misses by {error:.0%} of its volatility on {len(late):,} later moves, and is {ratio:.2f} times as volatile"
    )
    reason += "; its moves are reversed" * bool(signs[best] < 0)
    runner_up = names[others[0]] if others else ""
    return Proxy(names[best], signs[best], error, correlation, ratio, len(early), len(late), runner_up, verdict, reason)


def proxy_table(found: dict[str, Proxy], own_moves: pd.Series) -> pd.DataFrame:
    """A row for each series, the worst served first."""
    kinds = {name: "str" if kind is str else kind for name, kind in Proxy.__annotations__.items()}
    table = pd.DataFrame(list(found.values()), columns=list(Proxy._fields)).astype(kinds)
    table.insert(0, "series", pd.array(list(found), "str"))
    table.insert(1, "own_moves", own_moves[list(found)].to_numpy())
    return table.sort_values("error", ascending=False, na_position="first", kind="stable", ignore_index=True)
