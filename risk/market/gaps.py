"""Why a window of history cannot be used: it is too short, it has gaps, or a move cannot be made from its quotes."""

from collections.abc import Sequence
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from risk.kernel.arrays import Mask
from risk.market.dates import Days, as_days
from risk.market.factors import factor
from risk.market.scenario_days import is_closed
from risk.problems import InputError, Problem

if TYPE_CHECKING:
    from risk.market.history import History

REMEDY = "add history, or name the factor under `proxies` or `fixed` in the config"


def in_days(history: "History", names: Sequence[str], is_quoted: Mask, days: Days, count: int) -> list[Problem]:
    """Problems with the scenario days themselves: fewer than `count`, or far apart. `is_quoted` is names x days."""
    quotes, lengths = history.quotes, np.diff(days).astype(int)
    if len(days) < count:
        short = f"the history is too short: {count:,} days are needed, and it has {len(days):,}"
        shortest = names[is_quoted.sum(axis=1).argmin()] if names else ""
        return [quotes.problem(shortest, f"{short}. Shorten the window or add history")]
    problems = []
    for at in np.flatnonzero(lengths > history.settings.history.max_gap_days):
        message = f"the market has a gap from {days[at]} to {days[at + 1]}; add history, or raise history.max_gap_days"
        problems.append(quotes.problem(names[0] if names else "", message, days[at]))
    if len(days) > 20 and np.median(lengths) > 1 and not problems:
        problems.append(Problem("the history is not daily, so its moves are not one-day moves; give daily quotes"))
    return problems


def in_quotes(history: "History", name: str, days: Days, is_quoted: Mask, is_unbridged: Mask) -> list[Problem]:
    """Problems with one factor's quotes: they start too late, or have a hole too long to bridge, or too many holes."""
    quotes = history.quotes
    if is_unbridged.any():
        quoted, day = history.quoted(name)[0], days[is_unbridged][-1]
        before, after = quoted[quoted < day], quoted[quoted > day]
        if not len(before):
            short = f"the history of {name} is too short: it starts on {after[0] if len(after) else day}"
            return [quotes.problem(name, f"{short}, and is needed from {days[0]}. Ask for fewer days, {REMEDY}")]
        gap = f"{name} has a gap from {before[-1]} to {after[0] if len(after) else history.as_of}"
        return [quotes.problem(name, f"{gap}; {REMEDY}, or raise history.max_gap_days", before[-1])]
    most, starts_hole = max(history.settings.history.max_skipped_share * len(days), 3), ~is_quoted[1:] & is_quoted[:-1]
    if starts_hole.sum() > most and (holes := (~is_closed(history.layout, name, days[1:][starts_hole])).sum()) > most:
        message = f"{name} has {holes} holes in {len(days)} days, holidays apart"
        return [quotes.problem(name, f"{message}; {REMEDY}, or raise history.max_skipped_share")]
    return []


def refuse_missing_moves(history: "History", steps: pd.DataFrame, days: Days) -> None:
    """Raise InputError, with the cause, for each factor of `history.steps(..., days)` that lacks a move."""
    quotes, problems = history.quotes, []
    for name in compress(steps.columns, np.isnan(steps.to_numpy()).any(axis=0)):
        at, quoted = int(np.argmax(steps[name].isna())), factor(name)
        relatives = history.layout.named(quoted.kind, quoted.subject) if quoted.is_nearby else [name]
        near = quotes.table.loc[days[at] : days[at + 1], [*relatives, quotes.proxies.get(name, name)]]
        day, message = days[at + 1], f"{name} cannot be made from the quotes of that day; check them"
        if history.shock_kind(name) == "log" and (near <= 0).any(axis=None):
            day = as_days(near.index[(near <= 0).any(axis=1)])[0]
            message = (
                f"{name} is {near.min(axis=None):g} on {day}, so it has no log move; if that is right, "
                f"set `shocks: {{{quoted.kind}.{quoted.subject}*: absolute}}` in the config"
            )
        elif quoted.is_nearby:
            message = f"the move of {name} across the roll before {day} needs the next nearby contract; add it"
        problems.append(quotes.problem(name, message, day))
    if problems:
        raise InputError(problems)
