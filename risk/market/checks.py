"""Quotes that cannot be right. The bounds are wide: a real crisis passes, a slipped decimal point does not."""

from collections.abc import Iterator, Sequence

import numpy as np

from risk.market.conventions import DEVELOPED, METALS
from risk.market.dates import as_days
from risk.market.factors import RiskFactor, factor, inverted
from risk.market.history import History
from risk.market.layout import Missing, tenor_of
from risk.market.market import Market, spot_weights
from risk.problems import InputError, Problem

# From one quote to the next: the largest ratio, and the change below which any ratio passes.
LARGEST_JUMPS = {
    "FX": (3, 0.0),
    "CMD": (20, 0.0),
    "ATM": (8, 0.0),
    "IR": (30, 0.01),
    "FWD": (30, 20.0),
    "VOL": (30, 0.01),
}
LARGEST_VOL_RATIO = 15  # implied to realised, either way
LARGEST_FX_VOL = 3.0
LARGEST_RATE, LARGEST_DEVELOPED_RATE, TINY_RATE = 1.0, 0.24, 0.002
LARGEST_CROSS_GAP = 0.02  # sources fix at different times of day
LARGEST_POINTS_GAP = 5e-4
REALISED_DAYS = 250
LEAST_DAYS_OF_POINTS, OUTRIGHT_GAP, TINY_CARRY = 20, 0.25, 6e-4
# Since 1970 a unit of each of these has been worth well under a dollar, euro, pound or franc.
SMALL_UNITS = {"JPY", "KRW", "IDR", "INR", "HUF", "CZK", "TWD", "THB", "PHP", "HKD", "SEK", "NOK", "DKK", "COP"}
LARGE_UNITS = {"USD", "EUR", "GBP", "CHF"}


def implausible_quotes(history: History, names: Sequence[str]) -> list[Problem]:
    """Problems with the history and today's levels of these factors."""
    lenders = [history.quotes.proxies[name] for name in names if name in history.quotes.proxies]
    read = dict.fromkeys(quote for name in (*names, *lenders) for quote in history.inputs(name))
    problems = [problem for quote in read for problem in _bad_ticks(history, quote)]
    for name in names:
        if not history.quotes.is_accepted(name, history.as_of):
            if message := _wrong_scale(history, name):
                problems.append(
                    history.quotes.problem(name, f"{message}; {_or_accept(name, history.as_of)}", history.as_of)
                )
            elif factor(name).quote == "ATM":
                problems += _impossible_smile(history, name, names)
    return [*problems, *_open_triangles(history, names)]


def _or_accept(name: str, day: np.datetime64) -> str:
    return f"if it is right, add {{factor: {name}, date: {day}}} under `accept` in the config"


def _bad_ticks(history: History, name: str) -> Iterator[Problem]:
    (days, levels), quoted = history.quoted(name), factor(name)
    if (quoted.kind == "FX" or quoted.quote == "ATM") and (levels <= 0).any():
        for at in np.flatnonzero(levels <= 0)[-5:]:
            message = (
                f"{name} is {levels[at]:g} on {days[at]}, and must be above zero; correct it or leave the cell empty"
            )
            yield history.quotes.problem(name, message, days[at])
        return
    ratio, small_change = LARGEST_JUMPS["ATM" if quoted.quote == "ATM" else quoted.kind]
    sizes = np.abs(levels)
    jumps = np.flatnonzero((sizes[1:] > ratio * sizes[:-1]) | (sizes[:-1] > ratio * sizes[1:])) + 1
    if not len(jumps := jumps[np.abs(levels[jumps] - levels[jumps - 1]) > small_change]):
        return
    for at in jumps[~np.isin(jumps - 1, jumps)][-5:]:  # the way back from a spike is no second fault
        odd, neighbour = (0, 1) if at == 1 and 2 not in jumps and len(levels) > 2 else (at, at - 1)
        if not history.quotes.is_accepted(name, days[odd]):
            scale = 100 if history.quotes.source(name).unit == "percent" and quoted.kind in ("IR", "VOL") else 1
            message = (
                f"{name} is {scale * levels[odd]:.6g} on {days[odd]} beside {scale * levels[neighbour]:.6g} on "
                f"{days[neighbour]}; correct the quote or, {_or_accept(name, days[odd])}"
            )
            yield history.quotes.problem(name, message, days[odd])


def _wrong_scale(history: History, name: str) -> str:
    level, quoted = history.today.levels[name], factor(name)
    if quoted.kind == "FX":
        dearer, cheaper = (quoted.subject[:3], quoted.subject[3:])[:: 1 if level > 1 else -1]
        if level > 0 and (
            (dearer in SMALL_UNITS and cheaper in LARGE_UNITS) or (cheaper in METALS and dearer in LARGE_UNITS)
        ):
            return f"{name} is {level:.6g}, which looks upside down. Name it FX.{inverted(quoted.subject)}"
    if quoted.kind == "FWD" and (unit := _not_points(history, name)):
        point = history.quotes.conventions.point(quoted.subject)
        return f"{name} is read as points of {point:g}, but looks like {unit}"
    if quoted.kind in ("IR", "FWD"):
        if abs(level) > (LARGEST_DEVELOPED_RATE if quoted.subject in DEVELOPED - METALS else LARGEST_RATE):
            cause = "the size of a point under `pairs`" if quoted.kind == "FWD" else "the file's `unit`"
            cause = "its level under `fixed`, written like 0.5%" if name in history.quotes.fixed else cause
            return f"{name} gives a rate of {level:.0%} a year. Check {cause}"
        if quoted.kind == "IR" and _looks_like_decimals(history, name):
            return f"{name} is {level:.4%}, and moves as little; its file looks to be in decimals. Check its `unit`"
    if quoted.quote != "ATM" or not level > 0:
        return ""
    is_normal = history.quotes.conventions.has_normal_vols(quoted.subject)
    shown = "{:.4g}" if is_normal else "{:.3%}"
    realised = realised_vol(history, quoted.subject, is_normal)
    if realised > 0 and not 1 / LARGEST_VOL_RATIO < level / realised < LARGEST_VOL_RATIO:
        against = f"{quoted.subject}'s realised vol is {shown.format(realised)}"
        return f"{name} is {shown.format(level)}, but {against}. Check the quote and the file's `unit`"
    if level > LARGEST_FX_VOL and history.quotes.conventions.is_pair(quoted.subject):
        return f"{name} is {level:.0%}. Check the quote and the file's `unit`"
    return ""


def _not_points(history: History, name: str) -> str:
    """What a pair's forward quotes are instead, if every one of them stays beside spot or next to nothing."""
    pair = factor(name).subject
    names, point = history.layout.named("FWD", pair), history.quotes.conventions.point(pair)
    if point is None or np.isnan(history.today.levels[name]):
        return ""
    shares = history.quotes.table[names].div(history.prices(pair), axis=0).dropna(how="all")
    if len(shares) < LEAST_DAYS_OF_POINTS:
        return ""
    if (shares - 1).abs().max(axis=None) < OUTRIGHT_GAP:
        return "an outright rate. Give the forward less spot, in points"
    carry = (shares * point / [tenor_of(other).rough_days / 365 for other in names]).abs().max(axis=None)
    if 0 < carry < min(0.2 * point, TINY_CARRY) and point < 1:
        return f"the forward less spot. Set `pairs: {{{pair}: {{point: 1}}}}`"
    return ""


def _looks_like_decimals(history: History, name: str) -> bool:
    """Rates did sit near zero for years, but they were then quoted to a basis point, or a tenth of one."""
    quotes, source, levels = history.quotes, history.quotes.source(name), history.quoted(name)[1]
    if source.unit != "percent" or np.abs(levels).max() >= TINY_RATE:
        return False
    beside = [other for other in quotes.table if factor(other).kind == "IR" and quotes.source(other) is source]
    changes = np.abs(np.diff(levels[-REALISED_DAYS:]))
    is_calm = changes.any() and np.median(changes[changes > 0]) < 0.9e-5
    return bool(is_calm and quotes.table[beside].abs().max(axis=None) < TINY_RATE)


def realised_vol(history: History, underlying: str, is_normal: bool = False) -> float:
    """A year's vol from the mean absolute daily move, which one bad tick hardly changes; 0 if it is unknown."""
    named = history.layout.named("CMD", underlying)
    try:
        closes = history.quoted(named[0])[1] if named else history.prices(underlying).to_numpy()
    except InputError:
        return 0.0
    prices = closes[-REALISED_DAYS - 1 :]
    sizes = np.sort(np.abs(np.diff(prices if is_normal else np.log(prices[prices > 0]))))
    return float(sizes[:-2].mean() * np.sqrt(252 * np.pi / 2)) if len(sizes) > 10 else 0.0


def _impossible_smile(history: History, atm: str, needed: Sequence[str]) -> Iterator[Problem]:
    market = history.today
    wings = market.layout.surface(factor(atm).subject).wings.get(atm, [])
    names = [atm, *wings]
    if wings and wings[0] in needed:
        levels = np.array([market.levels[name] for name in names])
        if levels[0] > 0 and not np.isnan(levels).any() and np.isnan(market.smile(atm).coefficients).any():
            cause = "no smile reprices these quotes"
            if (levels[0] + levels[2::2] <= np.abs(levels[1::2]) / 2).any():
                cause = "these quotes make a wing's vol negative"
            quotes = ", ".join(f"{name} {level:.3%}" for name, level in zip(names, levels, strict=True))
            message = f"{cause}: {quotes}. Check them, and the pair's conventions under `pairs` in the config"
            yield history.quotes.problem(wings[0], message, history.as_of)


def _open_triangles(history: History, needed: Sequence[str]) -> Iterator[Problem]:
    """Spots and points that others already imply go unused, so they must agree with what is used."""
    layout, market = history.layout, history.today
    in_use = {code for name in needed if factor(name).kind == "FX" for code in (name[3:6], name[6:])}
    for name in layout.names:
        kind, pair = factor(name)[:2]
        unused = pair not in (layout.links if kind == "FX" else layout.implied).values()
        if kind in ("FX", "FWD") and unused and {pair[:3], pair[3:]} <= in_use:
            try:
                quoted, ours, allowed = _quoted_and_implied(market, factor(name), history.quotes.table[name].iloc[-1])
            except Missing:
                continue
            if abs(quoted / ours - 1) > allowed and not history.quotes.is_accepted(name, history.as_of):
                message = (
                    f"{name} gives {quoted:.6g}, but the other quotes imply {ours:.6g}; correct one or leave it out"
                )
                yield history.quotes.problem(name, message, history.as_of)


def _quoted_and_implied(market: Market, quoted: RiskFactor, level: float) -> tuple[float, float, float]:
    layout, pair = market.layout, quoted.subject
    spot = float(np.prod([market.levels[n] ** w for n, w in spot_weights(layout, pair).items() if n.startswith("FX")]))
    if quoted.kind == "FX":
        return level, spot, LARGEST_CROSS_GAP
    dates = [
        layout.calendars.spot(pair, layout.as_of),
        layout.calendars.delivery(pair, layout.as_of, tenor_of(str(quoted))),
    ]
    years = (as_days(dates) - layout.as_of).astype(float) / 365
    carry = np.diff(market.accrued(pair[3:], years) - market.accrued(pair[:3], years))[0]
    return spot + level * (layout.conventions.point(pair) or np.nan), spot * np.exp(carry), LARGEST_POINTS_GAP


def why_unquoted(history: History, name: str) -> Problem | None:
    """Why the factor has no level today, if it has none."""
    if not np.isnan(history.today.levels[name]):
        return None
    quotes, quoted = history.quotes, factor(name)
    try:
        stale = next((quote for quote in history.inputs(name) if np.isnan(quotes.table[quote].iloc[-1])), None)
    except Missing as cause:
        return quotes.problem(name, f"{name} cannot be used: {cause}")
    if stale:
        last = as_days(quotes.table[stale].last_valid_index())[()]
        message = (
            f"{stale} is stale: it has no quote on {history.as_of}, and its last is of {last}. Add today's quote or, "
            "for a holiday, allow an older one with history.stale_days"
        )
        return quotes.problem(stale, message, last)
    if quoted.kind == "FWD" and quotes.conventions.point(quoted.subject) is None:
        return quotes.problem(name, f"the size of a point of {name} is not known; set pairs.{quoted.subject}.point")
    return quotes.problem(name, f"no curve fits the quote of {name} on {history.as_of}; check it", history.as_of)
