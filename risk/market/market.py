"""Today's market, and its state under scenarios: shocked spots, zero rates, variances and fitted smiles."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import starmap

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from risk.kernel import threads
from risk.kernel.arrays import Array, Indices
from risk.market.conventions import DEVELOPED, METALS, premium_rank
from risk.market.curves import accrual_weights
from risk.market.factors import factor
from risk.market.kinds import Kind, ShockKind
from risk.market.layout import Curve, Layout, Missing, Surface
from risk.market.pillars import Pillars
from risk.market.scenario_set import ScenarioSet
from risk.market.shocking import ShockRules, are_finite, write_shocked
from risk.market.smile import Smile
from risk.market.surface_fit import fit_surface, write_smiles
from risk.pricing.slices import SMILE_TERMS, vol_step_share
from risk.problems import InputError

FITS_A_TASK = 8192
FEW_SCENARIOS = 32  # up to which threads cost more than they save


@dataclass(frozen=True, eq=False)
class Market:
    """Today's market. `numbers` has the level of each factor of `layout`, rates and vols as decimals, or else NaN."""

    layout: Layout
    numbers: Array
    sticky_strike: bool = False
    _smiles: dict[str, dict[str, Array]] = field(default_factory=dict, init=False, repr=False)
    _delta_discounts: dict[str, float] = field(default_factory=dict, init=False, repr=False)

    @property
    def as_of(self) -> np.datetime64:
        return self.layout.as_of

    @cached_property
    def levels(self) -> pd.Series:
        return pd.Series(self.numbers, self.layout.names)

    @cached_property
    def with_other_smile(self) -> "Market":
        """This market under the other smile dynamics: sticky strike for sticky delta, and the other way round."""
        other = replace(self, sticky_strike=not self.sticky_strike)
        object.__setattr__(other, "_smiles", self._smiles)
        return other

    def with_levels(self, levels: Mapping[str, float] | pd.Series) -> "Market":
        named = dict(levels)
        return self.at_levels(list(named), np.array(list(named.values())))

    def at_levels(self, names: Sequence[str], levels: Array) -> "Market":
        changed = self.numbers.copy()
        changed[_positions(self.layout, names)] = levels
        return replace(self, numbers=changed)

    def levels_of(self, names: Sequence[str]) -> Array:
        return self.numbers[_positions(self.layout, names)]

    def shocked(self, scenarios: ScenarioSet, names: Sequence[str]) -> Array:
        """These factors' levels (rows) in each scenario."""
        today, is_log, sources = self._shocks(scenarios, names)
        levels, zeros = np.empty((len(names), len(scenarios))), np.zeros(len(names))
        how = ShockRules(today, is_log, zeros, zeros + np.nan)
        write_shocked(how, scenarios.shocks, sources, levels, np.arange(len(names)))
        return levels

    def _shocks(self, scenarios: ScenarioSet, names: Sequence[str]) -> tuple[Array, Array, Indices]:
        """These factors' levels today, whether their shocks are logs, and their rows of the shocks or else -1."""
        positions = _positions(self.layout, names)
        row_of, is_log = _shocked_factors(self.layout, tuple(scenarios.factors), tuple(scenarios.kinds))
        return self.numbers[positions], is_log[positions], row_of[positions]

    def state(self, scenarios: ScenarioSet, names: Sequence[str]) -> Array:
        """The state in each scenario (columns). Rows that are not these factors' are zeros."""
        state = np.zeros((self.layout.state.rows, len(scenarios)))
        state[self.filled_rows(names)] = self.compact_state(scenarios, names)
        return state

    def filled_rows(self, names: Sequence[str]) -> Indices:
        return self.layout.state.places(tuple(names)).kept

    def compact_state(self, scenarios: ScenarioSet, names: Sequence[str], out: Array | None = None) -> Array:
        """Only the `filled_rows` of the state, so that a small book is quick on a wide market."""
        places = self.layout.state.places(tuple(names))
        state = np.empty((len(places.kept), len(scenarios))) if out is None else out
        today, is_log, sources = self._shocks(scenarios, places.factors)
        surfaces, is_unused = [], np.ones(len(state), bool)
        for pillars in starmap(self._pillars, places.smiling.items()):
            surfaces.append(pillars._replace(quote_rows=places.kept.searchsorted(pillars.quote_rows)))
            is_unused[surfaces[-1].state_rows[:, None] + np.arange(1 + SMILE_TERMS)] = False
        is_unused[places.rows] = False
        state[is_unused] = 0.0
        how = ShockRules(today, is_log, places.is_squared, places.floor)
        write_shocked(how, scenarios.shocks, sources, state, places.rows)
        if not are_finite(state, places.rows):
            row, at = np.argwhere(~np.isfinite(state[places.rows]))[0]
            name = places.factors[row]
            taken = f"takes {name} to {self.shocked(scenarios, [name])[0, at]:g}"
            raise InputError(f"scenario {scenarios.labels[at]} {taken}; change its shock")
        prices = state[places.logs]
        state[places.logs] = np.log(np.where(prices > 0, prices, np.nan))
        self._add_smiles(state, surfaces)
        return state

    def _add_smiles(self, state: Array, surfaces: list[Pillars]) -> None:
        """Fit the smiles whose quotes move, and write their rows. Calendar arbitrage raises the later variance."""

        def fit(task: tuple[Pillars, slice]) -> None:
            pillars, part = task[0], state[:, task[1]]
            levels, vols = part[pillars.quote_rows], slice(len(pillars.atm))
            np.sqrt(levels[vols], out=levels[vols])  # the root of a rounded square is exact
            is_moved = (levels != self.numbers[pillars.positions, None]).any(axis=0)
            is_moved |= is_moved.mean() > 0.9  # one more fit costs less than a fit of today's on its own
            if len(moved := np.flatnonzero(is_moved)):
                write_smiles(part, pillars, self._fitted(pillars, levels, moved), levels[vols], moved)
            if len(moved) < len(is_moved):
                today = self._todays_smiles(self.layout.surface(pillars.subject))
                smiles = np.array([today[atm] for atm in pillars.atm])[:, :, None]
                write_smiles(part, pillars, smiles, levels[vols], np.flatnonzero(~is_moved))

        tasks = []
        for pillars in (pillars for pillars in surfaces if pillars.atm):
            size = max(1, FITS_A_TASK // len(pillars.atm))
            tasks += [(pillars, slice(first, first + size)) for first in range(0, state.shape[1], size)]
        list((threads.in_order if state.shape[1] > FEW_SCENARIOS else map)(fit, tasks))

    def _fitted(self, pillars: Pillars, levels: Array, cases: Indices) -> Array:
        wings = pillars.rows[:, 1] >= 0
        discounts = [self.delta_discount(atm) if has else 1.0 for atm, has in zip(pillars.atm, wings, strict=True)]
        return fit_surface(pillars, np.array(discounts), levels, cases)

    def _pillars(self, subject: str, quotes: tuple[str, ...]) -> Pillars:
        surface = self.layout.surface(subject)
        if quotes not in surface.pillars:
            surface.pillars[quotes] = Pillars.of(self.layout, surface, set(quotes))
        return surface.pillars[quotes]

    def _fitted_today(self, subject: str, quotes: Iterable[str]) -> dict[str, Array]:
        pillars = self._pillars(subject, tuple(quotes))
        smiles = self._fitted(pillars, self.numbers[pillars.positions, None], np.zeros(1, np.intp))
        return dict(zip(pillars.atm, smiles[:, :, 0].copy(), strict=True))

    def _todays_smiles(self, surface: Surface) -> dict[str, Array]:
        if surface.subject not in self._smiles:
            names, atm = self.layout.named(Kind.VOL, surface.subject), set(surface.atm.names)
            levels = zip(names, self.levels_of(names).tolist(), strict=True)
            quoted = (name for name, level in levels if level > (0.0 if name in atm else -np.inf))
            self._smiles[surface.subject] = self._fitted_today(surface.subject, quoted)
        return self._smiles[surface.subject]

    def smile(self, atm: str) -> Smile:
        """Today's smile at the pillar of this ATM factor; NaN if a quote that it needs is missing."""
        smiles = self._todays_smiles(self.layout.surface(factor(atm).subject))
        found = smiles.get(atm, np.full(1 + SMILE_TERMS, np.nan))
        return Smile(found[0], found[1:])

    def vol_step_share(self, subject: str) -> float:
        """The share of its usual size that a finite-difference vol bump may have; less if any smile is steep."""
        smiles = list(self._todays_smiles(self.layout.surface(subject)).values())
        return float(vol_step_share(list(np.transpose(smiles)[1:])).min()) if smiles else 1.0

    def smile_alone(self, atm: str) -> Smile:
        """The smile that this pillar's quotes would have if there were no other pillar."""
        surface = self.layout.surface(factor(atm).subject)
        found = self._fitted_today(surface.subject, (atm, *surface.wings[atm]))[atm]
        return Smile(found[0], found[1:])

    def delta_discount(self, atm: str) -> float:
        """Spot delta over forward delta at this pillar. Scenarios keep today's, so rates do not reshape the smile."""
        if atm not in self._delta_discounts:
            accrued = sum(w * self.numbers[self.layout.position[name]] for name, w in self.layout.delta_accrual(atm))
            self._delta_discounts[atm] = float(np.exp(-accrued))
        return self._delta_discounts[atm]

    def accrued(self, currency: str, years: Array) -> Array:
        """Today's zero rate x time."""
        return self.accrued_on(self.layout.curve(currency), years)

    def accrued_on(self, curve: Curve, years: Array) -> Array:
        lower, upper, on_lower, on_upper = accrual_weights(curve.years, years)
        rates = self.levels_of(curve.names)
        return on_lower * rates[lower] + on_upper * rates[upper]

    def todays_rate(self, base: str, quote: str) -> float:
        """`quote` per `base` for settlement today: spot discounted back from the spot date."""
        weights = todays_rate_weights(self.layout, base, quote)
        levels = {name: np.log(self.levels[name]) if factor(name).is_price else self.levels[name] for name in weights}
        return float(np.exp(sum(weight * levels[name] for name, weight in weights.items())))

    def spot_shocks(self, underlying: str) -> dict[str, float]:
        """The log shocks to quoted prices that raise this underlying's log spot by one.

        A pair's junior currency moves; all others stay put against USD.
        """
        if not self.layout.conventions.is_pair(underlying):
            return dict.fromkeys(self.layout.named(Kind.COMMODITY, underlying), 1.0)
        if underlying[:3] == underlying[3:]:
            return {}
        mover = junior_currency(underlying)
        sign = 1.0 if mover == underlying[:3] else -1.0
        pairs = [pair for pair in self.layout.links.values() if mover in (pair[:3], pair[3:])]
        return {Kind.FX_SPOT.factor(pair): sign if pair[:3] == mover else -sign for pair in pairs}

    def bumps(
        self,
        underlying: str,
        *,
        spot: ArrayLike = 0.0,
        vol: ArrayLike = 0.0,
        domestic: ArrayLike = 0.0,
        foreign: ArrayLike = 0.0,
        spot_kind: ShockKind = "log",
        vol_kind: ShockKind = "absolute",
    ) -> ScenarioSet:
        """Scenarios that move one underlying's spot, its ATM vols, and its two curves in parallel with spot held."""
        spot, vol, domestic, foreign = np.broadcast_arrays(*np.atleast_1d(spot, vol, domestic, foreign))
        layout, is_pair = self.layout, self.layout.conventions.is_pair(underlying)
        quote = layout.conventions.quote_currency(underlying)
        shocks: dict[str, Array] = {}
        if is_pair and underlying[:3] != quote:
            shocks |= dict.fromkeys(_if_quoted(lambda: layout.curve(underlying[:3]).names), foreign)
        shocks |= dict.fromkeys(_if_quoted(lambda: layout.curve(quote).names), domestic)
        shocks |= dict.fromkeys(_if_quoted(lambda: layout.surface(underlying).atm.names), vol)
        return self.with_spot_move(underlying, shocks, spot, spot_kind=spot_kind, vol_kind=vol_kind)

    def with_spot_move(
        self,
        underlying: str,
        shocks: Mapping[str, Array],
        spot: Array,
        *,
        spot_kind: ShockKind = "log",
        vol_kind: ShockKind = "absolute",
    ) -> ScenarioSet:
        """These shocks to rates and vols, in scenarios that move the underlying's spot by just `spot`."""
        if self.layout.conventions.is_pair(underlying):
            # A cross's spot depends on rates where its legs settle on other days than it does.
            spot = spot - sum(w * shocks.get(name, 0.0) for name, w in spot_weights(self.layout, underlying).items())
        shocks = {**shocks, **{name: size * spot for name, size in self.spot_shocks(underlying).items()}}
        kinds: dict[str, ShockKind] = {Kind.FX_SPOT: spot_kind, Kind.COMMODITY: spot_kind, Kind.VOL: vol_kind}
        sizes = np.array(list(shocks.values()), dtype=float).reshape(len(shocks), len(spot))
        return ScenarioSet(list(shocks), [kinds.get(factor(name).kind, "absolute") for name in shocks], sizes)


def _positions(layout: Layout, names: Sequence[str]) -> Indices:
    try:
        return np.fromiter(map(layout.position.__getitem__, names), np.intp, len(names))
    except KeyError as error:
        remedy = "check its spelling and the pair's direction"
        raise InputError(f"{error.args[0]} is not a factor of this market; {remedy}") from None


@lru_cache(16)  # one set of scenarios serves many parts of a book
def _shocked_factors(layout: Layout, names: tuple[str, ...], kinds: tuple[ShockKind, ...]) -> tuple[Indices, Array]:
    """For each factor of the layout, its place among `names` or else -1, and whether its shock is a log."""
    row_of, is_log, positions = np.full(len(layout.names), -1), np.zeros(len(layout.names)), _positions(layout, names)
    row_of[positions], is_log[positions] = np.arange(len(names)), [kind == "log" for kind in kinds]
    return row_of, is_log


def currency_rank(currency: str) -> tuple[bool, bool, int, str]:
    """A sort key with the senior currency first: USD, EUR, other developed markets, all others, then the metals."""
    return currency in METALS, currency not in DEVELOPED, premium_rank(currency), currency


def junior_currency(pair: str) -> str:
    """The currency that is taken to move when the pair does: the lira in EURTRY and TRYJPY, the yen in EURJPY."""
    return max(pair[:3], pair[3:], key=currency_rank)


def todays_rate_weights(layout: Layout, base: str, quote: str) -> dict[str, float]:
    """ln(today's rate), as weights on log spots and zero rates."""
    terms = []
    for pair, power in layout.route(base, quote).items():
        terms += [
            (Kind.FX_SPOT.factor(pair), float(power)),
            *((name, -power * w) for name, w in layout.carry_to_spot(pair)),
        ]
    return _added_up(terms)


def spot_weights(layout: Layout, pair: str) -> dict[str, float]:
    """ln(spot), as weights on log spots and zero rates. For a quoted pair the rates cancel."""
    return _added_up([*todays_rate_weights(layout, pair[:3], pair[3:]).items(), *layout.carry_to_spot(pair)])


def _added_up(terms: Iterable[tuple[str, float]]) -> dict[str, float]:
    weights: dict[str, float] = defaultdict(float)
    for name, weight in terms:
        weights[name] += weight
    return {name: weight for name, weight in weights.items() if abs(weight) > 1e-14}


def _if_quoted(names: Callable[[], list[str]]) -> list[str]:
    try:
        return names()
    except Missing:
        return []
