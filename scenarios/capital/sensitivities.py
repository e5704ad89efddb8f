"""Regulatory delta, vega and curvature of each ticket, by revaluation (MAR21.5, MAR21.19 to MAR21.25).

Amounts are in the reporting currency. Delta and vega are per unit move: 100 times the change for 1%, or 10,000 times
that for a basis point. One scenario serves all tenors: a leg's amount is shared between the two around its own date.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from risk import progress
from risk.book import Book
from risk.kernel.arrays import Array, Indices, Mask
from risk.market.factors import factor
from risk.market.kinds import ShockKind
from risk.market.market import Market
from risk.market.scenario_set import ScenarioSet
from risk.problems import InputError, Problem
from risk.products import has_trait
from risk.products.expiry import SETTLING
from risk.products.residual_risk import may_have_fixings
from risk.valuation.revaluation import revalue
from scenarios.capital.rules import COMMODITY, CURVATURE_DOWN, CURVATURE_UP, DELTA, FX, GIRR, VEGA, CapitalRules
from scenarios.capital.shocks import Move, RegulatoryShocks, ShockGroup, TenorShare, commodity_in
from scenarios.capital.standardised import FACTOR

DELTA_BUMPS = {GIRR: 0.0001, FX: 0.01, COMMODITY: 0.01}  # upwards only, as prescribed
VEGA_BUMP = 0.005  # of each vol, both ways
ROUNDING = 1e-12  # of a leg's largest change in value: a smaller one is noise, as from a currency that cancels


class RegulatoryFactor(NamedTuple):
    """The columns of `FACTOR`. None stands for a tenor that does not apply."""

    risk_class: str
    measure: str
    name: str
    bucket: str
    tenor: float | None = None
    curve: str = ""
    underlying_tenor: float | None = None


Amounts = Iterator[tuple[RegulatoryFactor, Array, Mask]]  # for each trade, and which trades have the factor


def missing_buckets(book: Book, market: Market, rules: CapitalRules) -> list[str]:
    """A message for each of the book's commodities that has no bucket."""
    subjects = (factor(name).subject for name in book.factors if not factor(name).is_curve_pillar)
    names = {rules.commodity(name) for subject in subjects if (name := commodity_in(subject, market))}
    return [
        f"{name} has no FRTB bucket; add `capital: {{buckets: {{{name}: N}}}}` to the config, "
        f"where N is one of {rules.bucket_list}"
        for name in sorted(names)
        if not rules.bucket_of(name)
    ]


def refuse_commodities_without_bucket(book: Book, market: Market, rules: CapitalRules) -> None:
    if messages := missing_buckets(book, market, rules):
        raise InputError(map(Problem, messages))


def trade_sensitivities(book: Book, market: Market, rules: CapitalRules) -> tuple[pd.DataFrame, list[str]]:
    """A row for each ticket and regulatory risk factor, and the market factors that none of those moves."""
    refuse_commodities_without_bucket(book, market, rules)
    has_optionality = has_trait(book.trades["product"], "is_option") & (book.trades["status"] != SETTLING).to_numpy()
    in_curvature = has_optionality | rules.settings.linear_trades_in_curvature
    numbers: dict[RegulatoryFactor, int] = {}
    legs, columns, amounts, unmoved = [np.zeros(0, np.intp)], [np.zeros(0, np.intp)], [np.zeros(0)], set()
    groups = _revalued_together(book, market)
    with progress.task("Regulatory sensitivities", len(groups)) as advance:
        for underlying, is_imported, has_many_forwards, trades in groups:
            shocks = RegulatoryShocks(underlying, is_imported, has_many_forwards, book.take(trades), market, rules)
            for regulatory, values, kept in _amounts(shocks, in_curvature[trades]):
                if kept.any():
                    legs.append(trades[kept])
                    columns.append(np.full(kept.sum(), numbers.setdefault(regulatory, len(numbers))))
                    amounts.append(values[kept])
            unmoved.update(shocks.unmoved)
            advance()
    cells = book.tickets.of_leg[np.concatenate(legs)], np.concatenate(columns)
    return _table(book, list(numbers), cells, np.concatenate(amounts)), sorted(unmoved)


def _revalued_together(book: Book, market: Market) -> list[tuple[str, bool, bool, Indices]]:
    """The priced trades by underlying. Imported sensitivities are apart, and so are those with many FX fixings."""
    is_imported = has_trait(book.trades["product"], "is_imported")
    has_fixings, is_pair = may_have_fixings(book.trades) & ~is_imported, market.layout.conventions.is_pair
    return [
        (underlying, imported, many, own)
        for underlying, trades in book.by_underlying.items()
        for imported, many in ((False, False), (True, False), (False, True))
        if len(own := trades[(is_imported[trades] == imported) & ((has_fixings[trades] & is_pair(underlying)) == many)])
    ]


def _table(book: Book, factors: list[RegulatoryFactor], cells: tuple[Indices, Indices], amounts: Array) -> pd.DataFrame:
    tickets = book.ticket_rows[["trade_id", "book"]].astype("category")
    net = sparse.csr_array((amounts, cells), shape=(len(tickets), len(factors))).tocoo()
    names = pd.DataFrame(factors, columns=FACTOR).astype(
        {key: float if "tenor" in key else "category" for key in FACTOR}
    )
    sides = tickets.take(net.row), names.take(net.col)
    return pd.concat([side.reset_index(drop=True) for side in sides], axis=1).assign(amount=net.data)


def _amounts(shocks: RegulatoryShocks, in_curvature: Mask) -> Amounts:
    """Revalue one group of trades, and read the scenarios back in the order in which they were listed."""
    rules, has_curvature = shocks.rules, bool(in_curvature.any())
    scenarios: list[tuple[str, Move, float]] = []
    for one in shocks.groups:
        scenarios += [(f"{one.name} {one.risk_class}", delta.move, DELTA_BUMPS[one.risk_class]) for delta in one.deltas]
        together = {name: size for delta in one.deltas for name, size in delta.move.items()}
        scenarios += [(f"{one.name} {one.risk_class}", together, sign * one.shock) for sign in (1, -1) if has_curvature]
    scenarios += [(f"{vega.name} vols", vega.move, sign * VEGA_BUMP) for vega in shocks.vegas for sign in (1, -1)]
    changes = iter(_changes(shocks.book, shocks.market, scenarios))
    for one in shocks.groups:
        total = np.zeros(len(in_curvature))
        for delta in one.deltas:
            amount = next(changes) / DELTA_BUMPS[one.risk_class]
            total += amount
            regulatory = RegulatoryFactor(one.risk_class, DELTA, one.name, one.bucket, curve=delta.curve)
            yield from _on_tenors(regulatory, amount, delta.places, rules)
            if delta.basis:
                yield regulatory._replace(curve=delta.basis), amount, amount != 0
        if has_curvature:
            yield from _curvature(shocks, one, next(changes), next(changes), total, in_curvature)
    for vega in shocks.vegas:
        amount = (next(changes) - next(changes)) / (2 * VEGA_BUMP)
        regulatory = RegulatoryFactor(vega.risk_class, VEGA, vega.name, vega.bucket)
        yield from _on_tenors(regulatory, amount, [TenorShare(shocks.years_to_expiry)], rules)


def _changes(book: Book, market: Market, scenarios: list[tuple[str, Move, float]]) -> Array:
    """Each trade's change in value (columns) under each move of that size. A price moves by a share of itself."""
    names = book.factors
    is_price, row_of = [factor(name).is_price for name in names], {name: row for row, name in enumerate(names)}
    sizes = np.zeros((len(names), len(scenarios)))
    for column, (_, move, size) in enumerate(scenarios):
        for name, units in move.items():
            sizes[row_of[name], column] = units * (np.log1p(size) if is_price[row_of[name]] else size)
    kinds: list[ShockKind] = ["log" if its_own else "absolute" for its_own in is_price]
    labels = pd.Index([f"FRTB {name} {size:+.2%}" for name, _, size in scenarios], object)
    values = revalue(book, market, ScenarioSet(names, kinds, sizes, labels).and_unchanged(), by="trade").T
    changes = values[:-1] - values[-1]
    return np.where(np.abs(changes) > ROUNDING * np.abs(changes).max(axis=0, initial=0.0), changes, 0.0)


def _curvature(
    shocks: RegulatoryShocks, one: ShockGroup, up: Array, down: Array, delta: Array, counted: Mask
) -> Amounts:
    """CVR: the loss under each shock beyond what the trade's own delta predicts."""
    is_divided = one.risk_class == FX and shocks.is_cross and shocks.rules.settings.divide_cross_curvature
    divisor = shocks.rules.parameters.fx.cross_curvature_divisor if is_divided else 1.0
    kept = counted & ((up != 0) | (down != 0) | (delta != 0))
    for measure, loss in ((CURVATURE_UP, one.shock * delta - up), (CURVATURE_DOWN, -one.shock * delta - down)):
        yield RegulatoryFactor(one.risk_class, measure, one.name, one.bucket), loss / divisor, kept


def _on_tenors(
    regulatory: RegulatoryFactor, amount: Array, places: Sequence[TenorShare], rules: CapitalRules
) -> Amounts:
    """Share each amount linearly between the two tenors around it. Outside them it goes to the nearest."""
    if not places:
        yield regulatory, amount, amount != 0
        return
    tenors = rules.tenors(regulatory.risk_class, regulatory.measure)
    for tenor, unit in zip(tenors, np.eye(len(tenors)), strict=True):
        share = amount * sum(place.share * np.interp(place.years, tenors, unit) for place in places)
        yield regulatory._replace(tenor=tenor), share, share != 0
