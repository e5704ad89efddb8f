"""Plausibility checks on today's quotes: wrong units, inverted pairs, impossible smiles, inconsistent crosses."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from risk.kernel.arrays import Array
from risk.market.bad_ticks import or_accept
from risk.market.conventions import DEVELOPED, METALS
from risk.market.curves import zeros_from_deposits
from risk.market.dates import Days, as_days
from risk.market.factors import RiskFactor, factor, inverted
from risk.market.history import History
from risk.market.kinds import KINDS, Kind
from risk.market.layout import Missing, tenor_of
from risk.market.market import Market, spot_weights
from risk.market.smile import SMILE_DELTAS
from risk.market.surfaces import REPRICED, quote_misses
from risk.problems import InputError, Problem

LARGEST_VOL_RATIO = 15  # implied to realised, either way
LARGEST_FX_VOL = 3.0
LARGEST_SMILE_MISS = 0.2  # as a share of the ATM vol; the steepest real smiles are missed by about half of it
LARGEST_RATE, LARGEST_DEVELOPED_RATE, TINY_RATE = 1.0, 0.24, 0.002
LARGEST_CROSS_GAP = 0.02  # sources fix at different times of day
LARGEST_POINTS_GAP = 5e-4
REALISED_DAYS = 250
RECENT_DAYS = 20  # a bad tick in these days puts today's level in doubt
# A managed rate hardly moves while options price its break, so implied vols up to these pass whatever is realised.
PEG_BREAK_VOL, HARD_PEG_BREAK_VOL = 1.0, 0.1
LARGEST_BRIDGED_MOVE = 6  # times the size that one daily move in ten exceeds
HARD_PEGS = {"HKD", "SAR", "AED"}
LARGEST_READING_GAP = 0.01  # between a rate as a zero rate and as a deposit, before the source has to say which
LEAST_DAYS_OF_POINTS, OUTRIGHT_GAP, TINY_CARRY = 20, 0.25, 6e-4
# Since 1970 a unit of each of these has been worth well under a dollar, euro, pound or franc.
SMALL_UNITS = {"JPY", "KRW", "IDR", "INR", "HUF", "CZK", "TWD", "THB", "PHP", "HKD", "SEK", "NOK", "DKK", "COP"}
LARGE_UNITS = {"USD", "EUR", "GBP", "CHF"}


def implausible_quotes(history: History, names: Sequence[str]) -> list[Problem]:
    """Problems with today's levels of these factors."""
    problems = history.bad_ticks(names, history.days[-RECENT_DAYS:][0], history.as_of)
    for name in names:
        if not history.quotes.is_accepted(name, history.as_of):
            if message := _wrong_scale(history, name):
                problems.append(
                    history.quotes.problem(name, f"{message}; {or_accept(name, history.as_of)}", history.as_of)
                )
            elif factor(name).is_atm_vol:
                problems += _impossible_smile(history, name, names)
    return [*problems, *_open_triangles(history, names)]


def _wrong_scale(history: History, name: str) -> str:
    """Why a quote looks inverted or in the wrong unit; "" if it does not."""
    level, quoted = history.today.levels[name], factor(name)
    if quoted.is_fx_spot:
        dearer, cheaper = (quoted.subject[:3], quoted.subject[3:])[:: 1 if level > 1 else -1]
        if level > 0 and (
            (dearer in SMALL_UNITS and cheaper in LARGE_UNITS) or (cheaper in METALS and dearer in LARGE_UNITS)
        ):
            return f"{name} is {level:.6g}, which looks upside down. Name it FX.{inverted(quoted.subject)}"
    if quoted.is_forward_points and (unit := _not_points(history, name)):
        point = history.quotes.conventions.point(quoted.subject)
        return f"{name} is read as points of {point:g}, but looks like {unit}"
    if quoted.is_curve_pillar:
        if abs(level) > (LARGEST_DEVELOPED_RATE if quoted.subject in DEVELOPED - METALS else LARGEST_RATE):
            cause = "the size of a point under `pairs`" if quoted.is_forward_points else "the file's `unit`"
            cause = "its level under `fixed`, written like 0.5%" if name in history.quotes.fixed else cause
            return f"{name} gives a rate of {level:.0%} a year. Check {cause}"
        if quoted.is_rate and _looks_like_decimals(history, name):
            return f"{name} is {level:.4%}, and moves as little; its file looks to be in decimals. Check its `unit`"
    if not quoted.is_atm_vol or not level > 0:
        return ""
    is_normal = history.quotes.conventions.has_normal_vols(quoted.subject)
    shown = "{:.4g}" if is_normal else "{:.3%}"
    realised = realised_vol(history, quoted.subject, is_normal)
    highest = max(LARGEST_VOL_RATIO * realised, _peg_break_vol(history, quoted.subject))
    if realised > 0 and not realised / LARGEST_VOL_RATIO < level < highest:
        against = f"{quoted.subject}'s realised vol is {shown.format(realised)}"
        return f"{name} is {shown.format(level)}, but {against}. Check the quote and the file's `unit`"
    if level > LARGEST_FX_VOL and history.quotes.conventions.is_pair(quoted.subject):
        return f"{name} is {level:.0%}. Check the quote and the file's `unit`"
    return ""


def _peg_break_vol(history: History, underlying: str) -> float:
    if not history.quotes.conventions.is_pair(underlying):
        return 0.0
    return HARD_PEG_BREAK_VOL if {underlying[:3], underlying[3:]} <= DEVELOPED | HARD_PEGS else PEG_BREAK_VOL


def undeclared_rates(history: History, names: Sequence[str]) -> list[str]:
    """Findings for files that do not say what their rates are, where those are so high that it matters."""
    found = {}
    for name in names:
        source = history.quotes.source(name)
        if factor(name).is_rate and name not in history.quotes.fixed and "quotes" not in source.model_fields_set:
            rate, years = history.today.levels[name], min(tenor_of(name).rough_days / 365, 1.0)
            day_count = history.quotes.conventions.currencies[factor(name).subject].day_count
            if abs(rate - (deposit := zeros_from_deposits(rate, np.array(years), day_count))) > LARGEST_READING_GAP:
                found[source.file, factor(name).subject] = (
                    f"{source.file}: {name} is taken as a continuous zero rate of {rate:.2%}; as a deposit rate it "
                    f"would give {deposit:.2%}. Say which it is: add `quotes: zero`, `deposit` or `par` to that file's "
                    "entry under `market`"
                )
    return list(found.values())


def doubtful_bridges(history: History, bridged: pd.DataFrame, days: Days) -> list[str]:
    """A finding for bridged quotes that jump. They may follow a wrong quote of a factor that no book holds."""
    if not len(bridged) or len(days) < RECENT_DAYS:
        return []
    steps = history.steps(bridged["factor"].unique().tolist(), days).abs()
    sizes = steps / steps.quantile(0.9).where(lambda usual: usual > 0)
    rows, columns = sizes.index.get_indexer(bridged["date"]), sizes.columns.get_indexer(bridged["factor"])
    leaps = bridged.assign(size=np.where(rows < 0, 0.0, sizes.to_numpy()[rows, columns])).query(
        f"size > {LARGEST_BRIDGED_MOVE}"
    )
    return [
        f"Check the quotes of {leap.date:%Y-%m-%d}: {leap.factor} is missing, and those related to it imply a move of "
        f"{leap.size:.0f} times a large day's" + f" (and {len(leaps) - 1:,} more such)" * (len(leaps) > 1)
        for leap in leaps.nlargest(1, "size").itertuples()
    ]


def _not_points(history: History, name: str) -> str:
    """What a pair's forward quotes seem to be if not points: all of them are near spot, or all are near zero."""
    pair = factor(name).subject
    names, point = history.layout.named(Kind.FORWARD_POINTS, pair), history.quotes.conventions.point(pair)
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
    """Whether rates declared as percent look like decimals: all are tiny, and move by less than a real quote's tick."""
    quotes, source, levels = history.quotes, history.quotes.source(name), history.quoted(name)[1]
    if source.unit != "percent" or np.abs(levels).max() >= TINY_RATE:
        return False
    beside = [other for other in quotes.table if factor(other).is_rate and quotes.source(other) is source]
    changes = np.abs(np.diff(levels[-REALISED_DAYS:]))
    is_calm = changes.any() and np.median(changes[changes > 0]) < 0.9e-5
    return bool(is_calm and quotes.table[beside].abs().max(axis=None) < TINY_RATE)


def realised_vol(history: History, underlying: str, is_normal: bool = False) -> float:
    """The annualised vol from the mean absolute daily move, which one bad tick hardly changes; 0 if it is unknown."""
    named = history.layout.named(Kind.COMMODITY, underlying)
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
        if market.delta_discount(atm) <= SMILE_DELTAS[0]:
            message = f"at today's rates no option to {atm} has a spot delta of 25%; set `delta: forward` under `pairs`"
            yield history.quotes.problem(wings[0], message, history.as_of)
        elif levels[0] > 0 and not np.isnan(levels).any() and not market.smile(atm).is_usual:
            misses = np.array(list(quote_misses(market, atm, market.smile_alone(atm)).values()))
            allowed = REPRICED if _is_out_of_proportion(levels) else LARGEST_SMILE_MISS * levels[0]
            if not (np.abs(misses) > allowed).any():
                return
            cause = "no smile comes near these quotes"
            if (levels[0] + levels[2::2] <= np.abs(levels[1::2]) / 2).any():
                cause = "these quotes make a wing's vol negative"
            quotes = ", ".join(f"{name} {level:.3%}" for name, level in zip(names, levels, strict=True))
            message = f"{cause}: {quotes}. Check them and the pair's conventions under `pairs`; "
            message += or_accept(atm, history.as_of)
            yield history.quotes.problem(wings[0], message, history.as_of)


def _is_out_of_proportion(levels: Array) -> bool:
    """Whether a 10-delta quote is far from the usual two or three times its 25-delta one. The ATM vol comes first."""
    return any(
        abs(ten - twenty_five) > 0.15 * levels[0] and not (ten * twenty_five > 0 and 1 < ten / twenty_five < 10)
        for twenty_five, ten in zip(levels[1:3], levels[3:], strict=False)
    )


def _open_triangles(history: History, needed: Sequence[str]) -> Iterator[Problem]:
    """Problems with spots and forward points that others already imply, and that disagree with the implied level."""
    layout, market = history.layout, history.today
    in_use = {code for name in needed if factor(name).is_fx_spot for code in factor(name).currencies}
    for name in layout.names:
        kind, pair = factor(name)[:2]
        unused = pair not in (layout.links if kind == Kind.FX_SPOT else layout.implied).values()
        if KINDS[kind].subject == "pair" and unused and {pair[:3], pair[3:]} <= in_use:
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
    spot = float(
        np.prod([market.levels[n] ** w for n, w in spot_weights(layout, pair).items() if Kind.FX_SPOT.includes(n)])
    )
    if quoted.is_fx_spot:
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
        given = (quote for quote in history.inputs(name) if quote not in history.bridged_today)
        stale = next((quote for quote in given if np.isnan(quotes.table[quote].iloc[-1])), None)
    except Missing as cause:
        return quotes.problem(name, f"{name} cannot be used: {cause}")
    if stale:
        last = as_days(quotes.table[stale].last_valid_index())[()]
        message = (
            f"{stale} is stale: it has no quote on {history.as_of}, and its last is of {last}. Add today's quote; or, "
            "if its centre is closed, list the day under `currencies`; or allow an older quote with history.stale_days"
        )
        return quotes.problem(stale, message, last)
    if quoted.is_forward_points and quotes.conventions.point(quoted.subject) is None:
        return quotes.problem(name, f"the size of a point of {name} is not known; set pairs.{quoted.subject}.point")
    return quotes.problem(name, f"no curve fits the quote of {name} on {history.as_of}; check it", history.as_of)
