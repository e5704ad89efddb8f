"""Stress scenarios from the fitted tails: each underlying alone, and jointly with what moved on its extreme days."""

import datetime
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from risk.market.checks import implausible_quotes
from risk.market.factors import factor
from risk.market.history import History
from risk.market.kinds import Kind
from risk.problems import InputError, Problem
from scenarios.evt.levels import TailFit, fit_tails
from scenarios.evt.moves import SIGNS
from scenarios.evt.settings import EvtSettings
from scenarios.stress.replays import movable_factors, moves_between
from scenarios.stress.scenario import Scenario, shock_kind
from scenarios.stress.settings import Approved, ApprovedTail
from scenarios.stress.shocks import Shock, live_factors, moves_from, read_shock, spot_legs, with_pair_moves

TAIL_DAYS = 20  # a factor's joint move comes from the largest peaks on which it is quoted: at most so many,
FEWEST_TAIL_DAYS = 3  # and at least so many


@dataclass(frozen=True, eq=False)
class Extreme:
    """One underlying's extreme move in one direction, as factor moves: `alone`, and `joint` with all other factors."""

    underlying: str
    direction: str
    move: float
    kind: str
    basis: str  # where the size is from
    alone: dict[str, float]
    joint: dict[str, float]
    unknown: list[str]

    @property
    def name(self) -> str:
        return f"{self.underlying} {self.direction}"

    @property
    def joint_name(self) -> str:
        return f"{self.name}, joint"

    def scenarios(self) -> list[Scenario]:
        size = f"{self.move:.2%} (log)" if self.kind == "log" else f"{self.move:.4g}"
        what = f"{self.name} {size}, {self.basis}"
        joint = f"{what}; the rest as on its tail days"
        return [
            Scenario(self.name, "evt", f"{what}; nothing else moves", self.alone),
            Scenario(self.joint_name, "evt", joint, self.joint, self.unknown, follows=self.underlying),
        ]


def fit_history(history: History, settings: EvtSettings, held: Sequence[str] = ()) -> tuple[list[TailFit], list[str]]:
    """The tails of the underlyings that the settings list, or else of those `held`; and why any of those has none.

    A listed underlying without a fit is refused, as are bad quotes, and a study that would have no fit at all.
    """
    fits, problems, unfitted = list[TailFit](), list[Problem](), dict[str, list[Problem]]()
    for underlying in settings.underlyings or held:
        try:
            prices = _prices(history, underlying, settings)
        except InputError as error:
            problems += error.problems
            continue
        absolute = [underlying] * (underlying in settings.absolute or _moves_in_differences(history, underlying))
        alone = settings.model_copy(update={"underlyings": [underlying], "absolute": absolute})
        try:
            fits += fit_tails({underlying: prices}, alone)
        except InputError as error:
            unfitted[underlying] = list(error.problems)
    if settings.underlyings or not fits:
        problems += [problem for causes in unfitted.values() for problem in causes]
    if problems:
        raise InputError(problems)
    return fits, [f"No tail is fitted for {name}. {causes[0].message}" for name, causes in unfitted.items()]


def _prices(history: History, underlying: str, settings: EvtSettings) -> pd.Series:
    """The closes to fit, once the quotes behind them are checked."""
    try:
        prices = history.prices(underlying)
    except InputError as error:
        raise InputError(Problem(f"evt: {underlying}: {problem.message}") for problem in error.problems) from None
    own = _own_factors(history, underlying)
    first = np.datetime64(settings.start or history.days[0])
    if faults := [*history.bad_ticks(own, first, history.as_of), *implausible_quotes(history, own)]:
        raise InputError(faults)
    for name in (name for name in own if factor(name).is_nearby and history.shock_kind(name) == "log"):
        quotes = history.quotes.table[name][pd.Timestamp(first) :]
        if (quotes <= 0).any():  # the series without rolls starts only after that day, which would hide the worst
            return quotes
    return prices


def fitted_extremes(
    history: History, fits: Sequence[TailFit], settings: EvtSettings, needed: Collection[str]
) -> list[Extreme]:
    """The extreme moves that today's fits give.

    Each other factor moves by its regression slope, with no intercept, on the underlying's moves on the tail days.
    A bad tick on the tail days of a factor that is `needed` is refused.
    """
    fits = [fit for fit in fits if fit.method == "pot"]
    if not fits:
        return []
    names, basis = movable_factors(history), f"the {settings.horizon}-day move once in {settings.return_period:g} years"
    quoted = history.quotes.table.notna().to_numpy()
    peaks = [_tail_days(history, quoted, fit) for fit in fits]
    starts, ends = (
        np.concatenate([getattr(fit.moves, side)[days] for fit, days in zip(fits, peaks, strict=True)])
        for side in ("starts", "ends")
    )
    moved = np.split(moves_between(history, names, starts, ends).to_numpy(), np.cumsum(list(map(len, peaks)))[:-1])
    extremes, problems = [], list[Problem]()
    doubtful = [name for name in names if name in needed and history.bad_ticks([name], starts.min(), ends.max())]
    for fit, days, moves in zip(fits, peaks, moved, strict=True):
        used = ~np.isnan(moves)
        used &= used.cumsum(axis=0) <= TAIL_DAYS
        for name in doubtful:
            for day in days[used[:, names.index(name)]]:
                problems += history.bad_ticks([name], fit.moves.starts[day], fit.moves.ends[day])
        sizes, known = fit.moves.sizes(fit.direction)[days], used.sum(axis=0) >= FEWEST_TAIL_DAYS
        slopes = sizes @ np.where(used, moves, 0.0)[:, known] / (sizes**2 @ used[:, known])
        level = float(fit.tail.level(settings.return_period))
        others = dict(zip(np.array(names)[known].tolist(), (level * slopes).tolist(), strict=True))
        extremes.append(_extreme(history, fit.moves.underlying, fit.direction, level, fit.moves.kind, basis, others))
    if problems:
        raise InputError(problems)
    return extremes


def approved_extremes(history: History, approved: Approved) -> list[Extreme]:
    """The extreme moves that the config fixes. Factors gone from the market are skipped; new ones are `unknown`."""
    extremes = []
    for underlying, tails in approved.shocks.items():
        for direction, tail in tails.items():
            others, _ = moves_from({name: read_shock(shock) for name, shock in tail.joint.items()}, history)
            basis = f"as approved from the study of {approved.fitted}"
            extremes.append(_extreme(history, underlying, direction, tail.move, tail.kind, basis, others))
    return extremes


def frozen(history: History, extremes: Sequence[Extreme], settings: EvtSettings) -> Approved:
    """These extreme moves as the config's section `stress.approved`."""
    shocks: dict = {}
    for extreme in extremes:
        joint = {
            name: f"{move:+.6f} {'log' if shock_kind(history, name) == 'log' else 'abs'}"
            for name, move in extreme.joint.items()
        }
        tail = ApprovedTail.model_validate({"move": float(f"{extreme.move:.6g}"), "kind": extreme.kind, "joint": joint})
        shocks.setdefault(extreme.underlying, {})[extreme.direction] = tail
    today, period = datetime.date.fromisoformat(str(history.as_of)), settings.return_period
    return Approved(fitted=today, horizon=settings.horizon, return_period=period, shocks=shocks)


def drift(approved: Approved, levels: pd.DataFrame, tolerance: float) -> pd.DataFrame:
    """Each approved move beside today's fit. `drift` is the share by which the refit is larger."""
    rows = [
        {"underlying": underlying, "direction": direction, "kind": tail.kind, "approved": tail.move}
        for underlying, tails in approved.shocks.items()
        for direction, tail in tails.items()
    ]
    refits = levels.query("method == 'pot'")[["underlying", "direction", "kind", "move", "lower", "upper"]]
    table = pd.DataFrame(rows).merge(refits.rename(columns={"move": "refit"}))
    change = table["refit"] / table["approved"] - 1
    return table.assign(drift=change, drifted=change.abs() > tolerance)


def _extreme(
    history: History, underlying: str, direction: str, move: float, kind: str, basis: str, others: dict[str, float]
) -> Extreme:
    market, is_pair = history.today, history.layout.conventions.is_pair(underlying)
    name = (Kind.FX_SPOT if is_pair else Kind.COMMODITY).factor(underlying)
    alone, faults = moves_from({name: Shock("log" if kind == "log" else "absolute", SIGNS[direction] * move)}, history)
    if faults:
        raise InputError(f"the scenario {underlying} {direction}: {faults[name]}")
    if is_pair:
        own = sum(power * alone.get(leg, 0.0) for leg, power in spot_legs(market, underlying).items())
        joint, _ = with_pair_moves(market, others, {underlying: own})
    else:  # the fitted price makes its full move, and the rest of its curve follows as it did
        joint = alone | others | {name: alone[name] for name in _own_factors(history, underlying) if name in alone}
    unknown = [name for name in live_factors(market) if name not in joint]
    return Extreme(underlying, direction, move, kind, basis, alone, joint, unknown)


def _own_factors(history: History, underlying: str) -> list[str]:
    """The factors that make up an underlying's price."""
    if history.layout.conventions.is_pair(underlying):
        return list(spot_legs(history.today, underlying))
    spot_or_nearby = Kind.COMMODITY.factor(underlying), Kind.COMMODITY.factor(underlying, "M1")
    return [name for name in spot_or_nearby if name in history.layout.position][:1]


def _moves_in_differences(history: History, underlying: str) -> bool:
    return any(shock_kind(history, name) == "absolute" for name in _own_factors(history, underlying))


def _tail_days(history: History, quoted: np.ndarray, fit: TailFit) -> np.ndarray:
    """The days of the underlying's peaks, largest first: enough to give each factor its largest, quoted or bridged."""
    peaks = fit.peaks[np.argsort(-fit.tail.observations, kind="stable")]
    starts, ends = (np.searchsorted(history.days, days[peaks]) for days in (fit.moves.starts, fit.moves.ends))
    there = quoted[starts] & quoted[ends]
    has_begun = starts[:, None] >= quoted.argmax(axis=0)
    return peaks[(has_begun & (there.cumsum(axis=0) - there < TAIL_DAYS) & there.any(axis=0)).any(axis=1)]
