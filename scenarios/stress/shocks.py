"""Shocks as people write them (-10%, +50bp, to 1.25), and the moves of risk factors that they mean."""

import math
import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from risk.market.factors import by_tenor, factor, inverted, matches
from risk.market.history import History
from risk.market.kinds import Kind
from risk.market.layout import Missing, tenor_of
from risk.market.market import Market, currency_rank, junior_currency
from risk.tables.names import suggestion
from scenarios.stress.scenario import shock_kind

How = Literal["relative", "log", "absolute", "level", "usual"]  # usual: relative for prices and ATM vols, else absolute

WRITTEN = re.compile(
    r"(?P<to>to|=)?(?P<number>[+-]?(?:\d+(?:\.\d*|,\d\d?)?|\.\d+)(?:e[+-]?\d+)?)(?P<unit>%|bps?|pts?|points?|abs|log)?"
)
UNITS: dict[str, tuple[How, float]] = {
    "%": ("relative", 0.01),
    "log": ("log", 1.0),
    "abs": ("absolute", 1.0),
    "bp": ("absolute", 1e-4),
    "pt": ("absolute", 0.01),
    "point": ("absolute", 0.01),
}
FORMS = "-10% (relative), +50bp (rates), +5pt (vols), -20 abs (in a price's own units) or to 1.25 (a new level)"
SAME_MOVE = 1e-3  # shocks to a cross and to both its legs may differ by this, as people round them


class Shock(NamedTuple):
    """A shock as the user wrote it. `size` is a decimal; `unit` is kept to catch one that does not suit the factor."""

    how: How
    size: float
    unit: str = ""


def read_shock(written: Any) -> Shock:
    """Read a shock such as -10% or +50bp. Raises ValueError with the remedy."""
    match = WRITTEN.fullmatch(re.sub(r"\s", "", str(written)).lower().replace("\N{MINUS SIGN}", "-"))
    if not match:
        raise ValueError(f"{written} is not a shock; write it like {FORMS}")
    number, unit = float(match["number"].replace(",", ".")), (match["unit"] or "").replace("bps", "bp")
    unit = unit if unit == "abs" else unit.removesuffix("s")
    if not unit and not match["to"] and number:
        raise ValueError(f"{written} has no unit; write it like {FORMS}")
    how, scale = UNITS[unit or "abs"]
    return Shock("level" if match["to"] else how, number * scale, unit)


def moves_from(shocks: Mapping[str, Shock], history: History) -> tuple[dict[str, float], dict[str, str]]:
    """Each factor's move in its own kind of shock, and what is wrong with any pattern.

    A full name overrides a wildcard, and a wildcard overrides one with fewer letters.
    """
    market, faults = history.today, {}
    direct, turned, pairs = dict[str, str](), dict[str, str](), dict[str, str]()
    for pattern in sorted(shocks, key=lambda pattern: ("*" not in pattern, len(pattern.replace("*", "")))):
        try:
            name = re.sub(r"[\s/]", "", pattern.upper()) if "*" in pattern else str(factor(pattern))
            if Kind.FX_SPOT.includes(name) and "*" not in name:
                pairs[name] = pattern
                continue
            for chosen, names in zip((direct, turned), _matching(name, shocks[pattern], market), strict=True):
                chosen |= dict.fromkeys(names, pattern)
        except ValueError as fault:
            faults[pattern] = str(fault)

    def sized(chosen: dict[str, str], way: int = 1) -> dict[str, float]:
        moves = {}
        for name, pattern in chosen.items():
            try:
                moves[name] = way * _move(name, shocks[pattern], _todays_level(market, name) ** way, history)
            except (ValueError, Missing) as fault:
                faults.setdefault(pattern, str(fault))
        return moves

    of_pairs = {name[3:]: move for name, move in sized(pairs).items()}
    moves, clashes = with_pair_moves(market, sized(turned, -1) | sized(direct), of_pairs)
    for pair in clashes:
        faults[pairs[Kind.FX_SPOT.factor(pair)]] = (
            "the shocks to other pairs already move it otherwise; leave one of them out"
        )
    return implied_curve_moves(market, moves) | moves, faults


def implied_curve_moves(market: Market, moves: Mapping[str, float]) -> dict[str, float]:
    """The moves of currencies' own rates, carried over to the curves that forward points imply in their place.

    They are linear between the tenors of the own rates, and flat beyond them.
    """
    layout, carried = market.layout, dict[str, float]()
    for currency, pair in layout.implied.items():
        rates, points = by_tenor(layout.named(Kind.RATE, currency)), layout.named(Kind.FORWARD_POINTS, pair)
        if any(name in moves for name in rates):
            wanted, given = ([tenor_of(name).rough_days for name in names] for names in (points, rates))
            sizes = np.interp(wanted, given, [moves.get(name, 0.0) for name in rates])
            carried |= dict(zip(points, sizes.tolist(), strict=True))
    return {name: move for name, move in carried.items() if not math.isnan(market.levels[name])}


def spot_legs(market: Market, pair: str) -> dict[str, int]:
    """The quoted spots whose log moves, times these powers, add up to the pair's: EURJPY is EURUSD + USDJPY."""
    return {Kind.FX_SPOT.factor(leg): power for leg, power in market.layout.route(pair[:3], pair[3:]).items()}


def currency_move(market: Market, currency: str) -> dict[str, float]:
    """The log shocks that raise one currency by a log unit against all others."""
    pairs = (pair for pair in market.layout.links.values() if currency in (pair[:3], pair[3:]))
    return {Kind.FX_SPOT.factor(pair): 1.0 if pair[:3] == currency else -1.0 for pair in pairs}


def with_pair_moves(
    market: Market, moves: Mapping[str, float], pairs: Mapping[str, float]
) -> tuple[dict[str, float], list[str]]:
    """`moves`, changed so that each pair, quoted or crossed, makes its log move; and the pairs that contradict others.

    A pair moves by its junior currency (the later in `currency_rank`), or by the other if more senior pairs tie that
    one to USD. Currencies that earlier pairs have tied together move together.
    """
    moved, tied, clashes = dict(moves), dict[str, list[str]](), []
    for pair in sorted(pairs, key=lambda pair: sorted(map(currency_rank, (pair[:3], pair[3:])))):
        short = pairs[pair] - sum(power * moved.get(leg, 0.0) for leg, power in spot_legs(market, pair).items())
        base, quote = (tied.get(code, [code]) for code in (pair[:3], pair[3:]))
        if pair[:3] in quote:
            clashes += [pair] if abs(short) > SAME_MOVE else []
            continue
        moves_base = "USD" in quote or ("USD" not in base and junior_currency(pair) == pair[:3])
        for code in base if moves_base else quote:
            size = short if moves_base else -short
            moved |= {leg: moved.get(leg, 0.0) + way * size for leg, way in currency_move(market, code).items()}
        tied |= dict.fromkeys(base + quote, base + quote)
    return moved, clashes


def live_factors(market: Market) -> list[str]:
    """The factors that a shock can act on: those with a level today, less spot rates that others already imply."""
    used = {Kind.FX_SPOT.factor(pair) for pair in market.layout.links.values()}
    return [name for name in market.levels.dropna().index if name in used or not Kind.FX_SPOT.includes(name)]


def _matching(pattern: str, shock: Shock, market: Market) -> tuple[list[str], list[str]]:
    """The factors that a pattern matches, and the FX spots whose inverse it matches.

    Forward points that decide a currency's curve answer to the name of its rate at their tenor too.
    """
    implied = [
        name
        for currency, pair in market.layout.implied.items()
        for name in market.layout.named(Kind.FORWARD_POINTS, pair)
        if matches(Kind.RATE.factor(currency, factor(name).tenor), pattern) and not math.isnan(market.levels[name])
    ]
    if pattern in market.layout.position and not Kind.COMMODITY.includes(pattern):
        return [pattern] * (not math.isnan(market.levels[pattern])) + implied, []
    names = live_factors(market)
    whole_curve = f"{pattern}.*" if Kind.COMMODITY.includes(pattern) else pattern
    direct = [name for name in names if matches(name, pattern) or matches(name, whole_curve)] + implied
    if shock.how not in ("relative", "log") and not re.search(r"\.(RR|BF)[\d*]*$", pattern):
        # Five points on every vol is a parallel shift, which leaves risk reversals and butterflies as they are.
        direct = [name for name in direct if not factor(name).is_smile_quote]
    turned = (name for name in names if Kind.FX_SPOT.includes(name) and name not in direct)
    inverse = [name for name in turned if matches(Kind.FX_SPOT.factor(inverted(name[3:])), pattern)]
    # A factor with no quote today is in no trade's value, so a shock to it is idle but no mistake.
    unquoted = market.levels.index[market.levels.isna()]
    if not direct and not inverse and not any(matches(name, pattern) for name in unquoted):
        raise ValueError(f"no factor that it could move has this name; {suggestion(pattern, names)}")
    return direct, inverse


def _todays_level(market: Market, name: str) -> float:
    parts = spot_legs(market, name[3:]) if Kind.FX_SPOT.includes(name) else {name: 1}
    return math.prod(market.levels[part] ** power for part, power in parts.items())


def _move(name: str, shock: Shock, today: float, history: History) -> float:
    """A written shock as a move in the factor's own kind of shock. Raises ValueError if its unit does not suit."""
    quoted = factor(name)
    kind = shock_kind(history, name)
    in_price_units = quoted.is_price or (quoted.is_vol and history.layout.conventions.has_normal_vols(quoted.subject))
    if shock.how == "usual":
        shock = shock._replace(how="relative" if quoted.default_shock == "log" else "absolute")
    if quoted.is_curve_pillar and shock.how == "relative" and shock.size:
        raise ValueError(f"a percentage is ambiguous for a rate; write {1e4 * shock.size:+g}bp")
    if in_price_units and shock.unit in ("bp", "pt", "point"):
        raise ValueError(f"{name} is in the units of a price, not in {shock.unit}; write it like -10% or -20 abs")
    if shock.how == "level" and (shock.unit == "%") == in_price_units and shock.size:
        raise ValueError("write a new level like `to 1.25` for a price, and like `to 4.5%` for a rate or a vol")
    if shock.how == "log" and kind == "log":
        return shock.size
    if math.isnan(today):
        raise ValueError(f"{name} has no level today; add its quote")
    level = {
        "relative": today * (1 + shock.size),
        "log": today * math.exp(min(shock.size, 99)),
        "absolute": today + shock.size,
        "level": shock.size,
    }[shock.how]
    if kind == "absolute":
        return level - today
    if level <= 0 or today <= 0:
        remedy = f", or set `shocks: {{CMD.{quoted.subject}*: absolute}}`" if quoted.is_commodity else ""
        raise ValueError(f"this takes {name} from {today:g} to {level:g}; make the shock smaller{remedy}")
    return math.log(level / today)
