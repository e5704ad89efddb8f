"""Choose among the causes that close each break. A cause is named only if it has the evidence that it needs.

One set of input causes is chosen for a whole trade, on the evidence of all its figures, and then a quoting cause for
each figure. A cause that explains many other breaks needs less evidence.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from risk.kernel.arrays import Array, Indices, Mask
from risk.validation.figures import MEASURES, VALUES
from scenarios.reconciliation.trades.causes import DRASTIC, GROSS, SUBTLE
from scenarios.reconciliation.trades.comparison import Comparison
from scenarios.reconciliation.trades.fits import CAUSES, NONE, PARTS

CELL, VIEW = ["trade", "measure"], ["trade", "input", "input_2"]
BURDENS = np.array([*(cause.burden for cause in CAUSES), 0.0])
IS_FREE = np.array([*(getattr(cause, "is_free", False) for cause in CAUSES), False])
IS_DRASTIC = np.array([*(bool(DRASTIC & {*getattr(cause, "slots", ())}) for cause in CAUSES), False])
SECOND_QUOTING = 1.5  # the burden of a second quoting cause, whose evidence is only what it adds to the first
CLASH = 3.0  # evidence against inputs that would break a figure which agrees, or that leave most of the trade's breaks
ODDS = 30.0  # a cause that explains a share s of the other breaks needs evidence of log(ODDS / s)
EXACT_BURDENS = {"input": 4.5, "quoting": 1.5, "quoting_2": 1.5}  # of a cause that fits many breaks exactly
FEWEST_EXACT, EXACT_SHARE = 4, 0.01
RIVAL = 2.5  # causes nearer to each other than this cannot be told apart

Lighter = Iterator[tuple[str, Array]]  # a part, and for each fit a lighter burden for it or NaN


@dataclass(frozen=True)
class Verdicts:
    """The fit chosen for each explained figure, the rivals that do as well, all fits, and the near misses."""

    explained: pd.DataFrame
    rivals: pd.DataFrame
    fits: pd.DataFrame
    near_misses: pd.DataFrame = field(default_factory=pd.DataFrame)


def judge(comparison: Comparison, fits: pd.DataFrame, broken: Mask, rows: Indices) -> Verdicts:
    """Choose the causes of the figures marked `broken`, for the searched trades `rows`."""
    kinds = np.array([0 if name in VALUES else 1 + m for m, name in enumerate(comparison.measures)])
    underlying = comparison.trades["underlying"].cat.codes.to_numpy()
    near_misses, fits = fits[~fits["closes"]], fits[fits["closes"]]
    fits = fits.assign(kind=kinds[fits["measure"]], underlying=underlying[fits["trade"]])  # two values are one proof
    m, k = np.nonzero(broken[:, rows])
    breaks = pd.DataFrame({"trade": rows[k], "measure": m, "underlying": underlying[rows[k]]})
    fits["parts"] = (fits[PARTS].to_numpy() != NONE).sum(axis=1)
    fits["breaks"] = broken[:, fits["trade"]].sum(axis=0)
    burdens = {part: BURDENS[fits[part]] for part in PARTS}
    first = _weigh(fits, burdens)
    shown = pd.concat([first.explained, first.rivals])[[*CELL, *PARTS, "underlying"]]
    for part, lighter in (
        *_by_share(fits, shown, breaks),
        *_by_exact_fits(fits, shown, breaks),
        *_by_trade(fits, first.explained),
    ):
        burdens[part] = np.fmin(burdens[part], lighter)
    return replace(_weigh(fits, burdens), near_misses=near_misses)


def _by_share(fits: pd.DataFrame, shown: pd.DataFrame, breaks: pd.DataFrame) -> Lighter:
    """Lower the evidence that a cause needs by the share of other breaks it explains, overall or in an underlying."""
    for parts, unit in ((PARTS[:2], ["trade"]), (PARTS[2:], CELL)):
        seen = pd.concat([shown.assign(cause=shown[part]) for part in parts]).drop_duplicates([*unit, "cause"])
        seen, among = seen[(seen["cause"] != NONE) & ~IS_FREE[seen["cause"]]], breaks.drop_duplicates(unit)
        for group in (unit[1:], [*unit[1:], "underlying"]):
            others = (seen.groupby([*group, "cause"]).size() - 1).loc[lambda counts: counts > 0]
            total = _looked_up(among.groupby(group).size(), others.index.to_frame(), group) if group else len(among)
            yield from ((part, _looked_up(np.log(ODDS * total / others), fits, [*group, part])) for part in parts)


def _by_exact_fits(fits: pd.DataFrame, shown: pd.DataFrame, breaks: pd.DataFrame) -> Lighter:
    """Lower the evidence that a cause needs if it matches many breaks exactly.

    A break of a few rounding units gives little evidence alone, but many of them together do.
    """
    exact = fits[fits["is_exact"] & (fits["clashes"] == 0) & (fits["parts"] == 1)]
    by_inputs = exact["trade"].isin(shown.loc[shown["input"] != NONE, "trade"])
    exact = exact.assign(cause=exact[PARTS].to_numpy().max(axis=1))[~by_inputs | (exact["input"] != NONE)]
    exact = exact[
        (exact["evidence"] > EXACT_BURDENS["quoting"]) & ~IS_FREE[exact["cause"]] & (BURDENS[exact["cause"]] <= SUBTLE)
    ]
    counts = exact.groupby(["measure", "cause"])["evidence"].agg(["size", "sum"])
    share = counts["size"] / _looked_up(breaks.groupby("measure").size(), counts.index.to_frame(), ["measure"])
    common = share[(counts["size"] >= FEWEST_EXACT) & (share >= EXACT_SHARE) & (counts["sum"] > 3 * SUBTLE)]
    for part, burden in EXACT_BURDENS.items():  # of two that both fit, the commoner wins
        yield part, np.where(fits["is_exact"], burden - _looked_up(common, fits, ["measure", part]), np.nan)


def _by_trade(fits: pd.DataFrame, shown: pd.DataFrame) -> Lighter:
    """Lower the evidence that a quoting cause needs if several figures of a trade show it, as with a wrong sign."""
    alone = fits[(fits["input"] == NONE) & (fits["quoting_2"] == NONE)]
    seen = pd.concat([shown[shown["quoting"] != NONE], alone]).drop_duplicates(["trade", "quoting", "kind"])
    seen = seen.groupby(["trade", "quoting"])["evidence"].agg(["size", "sum"])
    burden = pd.Series(BURDENS[seen.index.get_level_values("quoting")], seen.index)
    lighter = (burden - GROSS)[(seen["size"] >= 2) & (seen["sum"] > burden + CLASH)]
    yield from ((part, _looked_up(lighter, fits, ["trade", part])) for part in PARTS[2:])


def _looked_up(table: pd.Series, rows: pd.DataFrame, keys: list[str]) -> Array:
    """The table's entry for each row, found by these keys of its index; NaN where it has none."""
    own = [table.index.get_level_values(level).to_numpy(np.int64) for level in range(len(keys))]
    at = pd.Index(packed(own)).get_indexer(packed([rows[key].to_numpy(np.int64) for key in keys]))
    return np.append(table.to_numpy(float), np.nan)[at]


def packed(columns: list[np.ndarray]) -> np.ndarray:
    """Combine integer columns into one key for each row. All columns but the first must fit in 16 bits."""
    numbers = columns[0]
    for column in columns[1:]:
        numbers = numbers * 2**16 + column + 1
    return numbers


def _weigh(fits: pd.DataFrame, burdens: dict[str, Array]) -> Verdicts:
    """Choose the fits whose evidence exceeds these burdens.

    A view is one trade under one set of input causes. Each trade takes its best view, and each figure its best quoting.
    """
    quoting = np.maximum(burdens["quoting"], burdens["quoting_2"]) + SECOND_QUOTING * (fits["quoting_2"] != NONE)
    inputs = burdens["input"] + burdens["input_2"] - (fits["input_2"] != NONE)
    cell, view = (packed([fits[key].to_numpy() for key in keys]) for keys in (CELL, VIEW))
    fits = fits.assign(net=fits["evidence"] - quoting, burden=inputs, cell=cell, view=view)
    fits = fits.sort_values("net", ascending=False, kind="stable")
    is_best = (fits["net"] >= 0) & ~(fits["view"] * len(MEASURES) + fits["measure"]).duplicated()
    plain, others = fits[is_best & (fits["input"] == NONE)], fits[is_best & (fits["input"] != NONE)]
    without = others["cell"].map(plain.set_index("cell")["net"])
    others = others.assign(
        support=np.minimum(others["extra"], others["net"] - without.fillna(0)).clip(lower=0), kept=without.notna()
    )
    by_view = others.groupby("view")
    views = by_view[[*VIEW, "burden", "clashes", "breaks"]].first()
    views = views.assign(kept=by_view["kept"].sum(), closed=by_view.size())
    lost = views["trade"].map(plain.groupby("trade").size()).fillna(0) > views["kept"]
    support = others.groupby(["view", "kind"])["support"].max().groupby("view").sum()
    partly = (views["clashes"] > 0) | (2 * views["closed"] < views["breaks"])
    views["score"] = support - views["burden"] - CLASH * (lost | partly)
    # A knock-out meets any zero exactly, such as a Greek that the vendor left out, so it needs the other figures too.
    views = views[~(partly & (IS_DRASTIC[views["input"]] | IS_DRASTIC[views["input_2"]]))]
    views = views[(views["score"] > 0) & ~(IS_FREE[views["input"]] & (views["clashes"] > 0))]
    is_free = IS_FREE[views["input"]]  # a fitted parameter gives way to a cause that does about as well without one
    fixed = views[~is_free].groupby("trade")[["closed", "score"]].max().reindex(views["trade"]).set_axis(views.index)
    views = views[~(is_free & (views["closed"] <= fixed["closed"]) & (views["score"] < 2 * fixed["score"]))]
    views = views.sort_values("score", ascending=False, kind="stable")
    best = views.drop_duplicates("trade")
    chosen = others[others["view"].isin(best.index)]
    chosen = chosen.assign(strength=chosen["view"].map(best["score"]), closed=chosen["view"].map(best["closed"]))
    explained = pd.concat(
        [
            chosen,
            plain.assign(strength=plain["net"], closed=plain.groupby(["trade", "quoting"])["cell"].transform("size")),
        ]
    ).drop_duplicates("cell")
    own, winners = explained.set_index("cell"), best.set_index("trade")
    level = views["score"] >= views["trade"].map(winners["score"]) - RIVAL
    level &= views["closed"] >= views["trade"].map(winners["closed"])
    as_good = (fits["view"] == fits["cell"].map(own["view"])) & (fits["net"] >= fits["cell"].map(own["net"]) - RIVAL)
    is_rival = (fits["parts"] <= fits["cell"].map(own["parts"])) & ~fits.index.isin(explained.index)
    by_inputs = others["view"].isin(views.index[level]) & is_rival[others.index]
    return Verdicts(explained, pd.concat([fits[as_good & is_rival], others[by_inputs]]), fits)
