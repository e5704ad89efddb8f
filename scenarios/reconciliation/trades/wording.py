"""Put the verdicts into words that can be sent to the vendor."""

import numpy as np
import pandas as pd

from risk.kernel.arrays import Mask
from risk.validation.figures import VALUES
from scenarios.reconciliation.trades.causes import InputCause
from scenarios.reconciliation.trades.comparison import Comparison, Rule
from scenarios.reconciliation.trades.fits import CAUSES, NONE, NUMBER, PARTS
from scenarios.reconciliation.trades.inputs import IMPLIED_FLAT_VOL, IMPLIED_MIXING, IMPLIED_SPOT, IMPLIED_VOL, NOTIONAL
from scenarios.reconciliation.trades.verdict import BURDENS, CELL, IS_FREE, VIEW, Verdicts, packed

JOINT = " + "
PLURALS = {"pv": "values", "pv_local": "local values", "rho_dom": "domestic rhos", "rho_for": "foreign rhos"}
MOST_RIVALS = 3
WORTH_A_HINT = 4.0  # evidence


def named(fits: pd.DataFrame) -> np.ndarray:
    """The names of each fit's causes, leaving out input causes that do not change its figure."""
    parts = fits[PARTS].to_numpy(copy=True)
    moves = np.where((fits["moves"] == 0) & (fits["quoting"] == NONE), 3, fits["moves"])
    parts[:, :2] = np.where(moves[:, None] & [1, 2], parts[:, :2], NONE)
    _, firsts, which = np.unique(packed(list(parts.T)), return_index=True, return_inverse=True)
    words = [JOINT.join(CAUSES[number].words for number in row if number != NONE) for row in parts[firsts]]
    return np.array(words, object)[which]


def implied(c: Comparison, fits: pd.DataFrame) -> pd.Series:
    """The fitted parameter of each fit that has one."""
    texts, trades = pd.Series("", fits.index, dtype="str"), fits["trade"].to_numpy()
    parameter, marks = fits["parameter"].to_numpy(), c.base.marks.take(trades)
    points = np.where(marks.is_normal, 1.0, 100.0)
    atm = points * marks.total_vol / np.sqrt(np.maximum(marks.years, 1e-9))
    notional = c.trades["notional"].to_numpy()[trades]
    for cause, form, *columns in (
        (NOTIONAL, "a notional of {:,.0f} for our {:,.0f}", parameter * notional, notional),
        (IMPLIED_SPOT, "a spot of {:.6g} for our {:.6g}", parameter, marks.spot),
        (IMPLIED_MIXING, "a mixing weight of {:.3f}", parameter),
        (IMPLIED_VOL, "vols {:+.3f} points from ours", parameter * points),
        (IMPLIED_FLAT_VOL, "one vol {:+.3f} points from our ATM {:.2f}, without smile", parameter * points, atm),
    ):
        if (these := (fits["input"] == NUMBER[cause]).to_numpy()).any():
            texts[these] = list(map(form.format, *(column[these] for column in columns)))
    return texts


def proof(c: Comparison, explained: pd.DataFrame) -> pd.Series:
    """The evidence for each verdict, in words."""
    closed, parameter = explained["closed"].astype(int), implied(c, explained)
    lead = explained["input"].where(explained["input"] != NONE, explained["quoting"])
    others = explained.groupby(lead)["trade"].transform("nunique") - 1
    alone = np.where(parameter != "", "other trades need the same", "closes the break too nearly for chance")
    texts = ("closes " + closed.astype("str") + " figures of the trade").where(closed > 1, alone)
    texts = (parameter + ": " + texts).where(parameter != "", texts)
    texts += ("; found on " + others.astype("str") + np.where(others > 1, " other trades", " other trade")).where(
        others > 0, ""
    )
    return texts + np.where(explained["clashes"] > 0, "; other figures of the trade are as ours", "")


def rivals(verdicts: Verdicts) -> pd.DataFrame:
    """For each explained figure, the causes that would do as well."""
    own = pd.Series(named(verdicts.explained), verdicts.explained["cell"])
    others = verdicts.rivals.assign(text=named(verdicts.rivals)).drop_duplicates(["cell", "text"])
    return _listed(others[others["text"] != others["cell"].map(own)], "; ")


def hints(c: Comparison, verdicts: Verdicts) -> pd.DataFrame:
    """For each break, a cause that would close it but has too little evidence to be named."""
    fits = verdicts.fits[~verdicts.fits["cell"].isin(verdicts.explained["cell"])]
    is_free, clashes = IS_FREE[fits["input"]], fits["clashes"] > 0
    is_value = np.isin(c.measures, VALUES)[fits["measure"]]
    simple = fits["parts"] == 1
    fixed = fits[simple & ~is_free & (fits["evidence"] > WORTH_A_HINT)].drop_duplicates("cell")
    free = fits[
        simple
        & is_free
        & ~((clashes | ~is_value) & (fits["input"] == NUMBER[NOTIONAL]))
        & (fits["input"] != NUMBER[IMPLIED_FLAT_VOL])
    ]
    leads = pd.concat([fixed.assign(text=named(fixed)), free.assign(text=implied(c, free))])
    leads = leads[leads["clashes"].gt(0) == leads.groupby("cell")["clashes"].transform("min").gt(0)]
    listed = _listed(leads, ", or ")
    doubt = np.where(listed["clashes"] > 0, "but the trade's other figures speak against it", "but nothing confirms it")
    return listed.assign(text="would close with " + listed["text"] + ", " + pd.Series(doubt, listed.index, dtype="str"))


def near_misses(c: Comparison, verdicts: Verdicts) -> pd.DataFrame:
    """For each break, a cause that nearly closes it, provided that it nearly closes most of the trade's breaks."""
    fits = verdicts.near_misses
    fits = fits[~IS_FREE[fits["input"]] & (fits["clashes"] == 0)]
    # A mixing weight that closes the break is a likelier lead than two causes that only come near it.
    by_mixing = verdicts.fits.loc[verdicts.fits["input"] == NUMBER[IMPLIED_MIXING], "trade"]
    fits = fits[~(fits["trade"].isin(by_mixing) & ((fits[PARTS] != NONE).sum(axis=1) > 1))]
    both = pd.concat([fits, verdicts.fits], ignore_index=True)
    count = both.groupby(VIEW)["measure"].transform("nunique").to_numpy()[: len(fits)]
    fits = fits[(fits["input"] == NONE) | (2 * count >= c.broken.sum(axis=0)[fits["trade"]])]
    fits = fits.assign(worth=fits["evidence"] - BURDENS[fits[PARTS]].sum(axis=1)).sort_values("worth", ascending=False)
    fits = fits.drop_duplicates(CELL)
    with np.errstate(all="ignore"):
        off = (c.vendor[fits["measure"], fits["trade"]] / fits["value"] - 1).abs()
    words = pd.Series(named(fits), fits.index, dtype="str")
    gaps = (100 * off).map("{:.2g}%".format).astype("str")
    return fits.assign(words=words, text=words + " comes within " + gaps + ", which is outside the tolerance")


def _listed(fits: pd.DataFrame, joint: str) -> pd.DataFrame:
    """One row for each figure, with the texts of its first few fits joined."""
    place, texts = fits.groupby("cell").cumcount(), fits["text"].astype("str")
    listed = fits[place == 0][[*CELL, "cell", "clashes"]].assign(text=texts[place == 0])
    for later in range(1, MOST_RIVALS):
        more = (joint + texts[place == later]).set_axis(fits.loc[place == later, "cell"])
        listed["text"] += more.reindex(listed["cell"]).fillna("").set_axis(listed.index)
    return listed


def statement(c: Comparison, rule: Rule, explained: Mask) -> str:
    """A rule in words, such as "premium-adjusted delta: all 212 USDJPY deltas"."""
    convention = rule.convention
    scope = [", ".join(names) for names in (convention.underlying, convention.product, convention.book) if names]
    shown, affected = rule.moved & explained, rule.moved & ~c.matched | rule.exceptions
    things = ", ".join(PLURALS.get(name, f"{name}s") for name in convention.measures)
    if isinstance(rule.cause, InputCause):
        shown, affected, things = shown.any(axis=0), affected.any(axis=0), "trades that it changes"
    share = f"all {shown.sum():,}" if shown.sum() == affected.sum() else f"{shown.sum():,} of {affected.sum():,}"
    return f"{rule.cause.words}: {' '.join([share, *scope, things])}"
