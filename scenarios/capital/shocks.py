"""The regulatory risk factors of one underlying's trades, as moves of the market's own factors."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from risk.book import Book
from risk.kernel.arrays import Array
from risk.market.conventions import METALS
from risk.market.dates import DAYS_A_YEAR, years_between
from risk.market.factors import factor
from risk.market.layout import other_currency, tenor_of
from risk.market.market import Market
from scenarios.capital.rules import BASIS_CURVES, COMMODITY, FX, GIRR, CapitalRules
from scenarios.capital.vol_shocks import proportional_move, scaled_quotes

Move = dict[str, float]  # by market factor, for a unit move of the regulatory one


class TenorShare(NamedTuple):
    """A `share` of each trade's sensitivity, and the maturity in `years` at which it lies."""

    years: Array
    share: Array | float = 1.0


class DeltaShock(NamedTuple):
    """The shock for one delta: of a curve, a pillar, a contract or a currency. `places` give its tenors."""

    move: Move
    places: Sequence[TenorShare] = ()
    curve: str = ""
    basis: str = ""  # the cross-currency basis that has the same delta


class ShockGroup(NamedTuple):
    """The deltas of one currency, its curves or one commodity. Curvature moves them all together, by `shock`."""

    risk_class: str
    name: str
    bucket: str
    deltas: list[DeltaShock]
    shock: float


class VegaShock(NamedTuple):
    """The shock for the vega of one pair or commodity."""

    risk_class: str
    name: str
    bucket: str
    move: Move


@dataclass(frozen=True, eq=False)
class RegulatoryShocks:
    """The FRTB shocks for the trades of one underlying, found from the market factors that they read.

    Either all the trades are imported sensitivities, or none is. Likewise for `has_many_forwards`, as an Asian has.
    """

    underlying: str
    is_imported: bool
    has_many_forwards: bool
    book: Book
    market: Market
    rules: CapitalRules

    @cached_property
    def groups(self) -> list[ShockGroup]:
        return [*self._rates(), *self._currencies(), *self._commodities()]

    @cached_property
    def vegas(self) -> list[VegaShock]:
        quotes, found = defaultdict(list), []
        for name in self.book.factors:
            if factor(name).is_vol:
                quotes[factor(name).subject].append(name)
        for subject, names in quotes.items():
            move = (scaled_quotes if self.is_imported else proportional_move)(self.market, names)
            if commodity := commodity_in(subject, self.market):
                name, bucket = self.rules.commodity(commodity), self.rules.bucket_of(commodity)
                found.append(VegaShock(COMMODITY, name, bucket, move))
            else:
                found.append(VegaShock(FX, self.rules.pair(subject), "", move))
        return found

    @property
    def unmoved(self) -> list[str]:
        """The market factors that the trades read and that no regulatory one moves."""
        moves = [*(delta.move for one in self.groups for delta in one.deltas), *(one.move for one in self.vegas)]
        return [name for name in self.book.factors if not any(move.get(name) is not None for move in moves)]

    @property
    def is_cross(self) -> bool:
        """Whether the underlying is a pair of currencies, neither of which is the reporting one."""
        currencies = map(self.rules.onshore, (self.underlying[:3], self.underlying[3:]))
        return (
            not commodity_in(self.underlying, self.market) and self.rules.onshore(self.rules.currency) not in currencies
        )

    @cached_property
    def years_to_expiry(self) -> Array:
        return self._years_of_factors if self.is_imported else self.book.grid.years[self.book.slice_of]

    @cached_property
    def _years_to_delivery(self) -> Array:
        return self._years_of_factors if self.is_imported else self.book.grid.delivery_years[self.book.slice_of]

    @cached_property
    def _years_of_factors(self) -> Array:
        """An imported sensitivity has no dates, so the tenor of the factor that it names stands for them."""

        def years(name: str) -> float:
            if (quoted := factor(name)).is_contract_vol:
                pillars = self.market.layout.surface(quoted.subject).atm
                return pillars.years[pillars.names.index(quoted.atm_vol)]
            return tenor_of(name).rough_days / DAYS_A_YEAR if quoted.rules.has_tenor else 0.0

        of_trade, names = self.book.trades["underlying"].factorize()
        return np.array(list(map(years, names)))[of_trade]

    @cached_property
    def _spots(self) -> dict[str, list[str]]:
        return {name: factor(name).currencies for name in self.book.factors if factor(name).is_fx_spot}

    @cached_property
    def _spot_currencies(self) -> set[str]:
        return {code for pair in self._spots.values() for code in pair}

    def _rise_of(self, currencies: set[str]) -> Move:
        """The move in which these currencies gain on all others: for the yen, USDJPY falls."""
        signs = {name: (base in currencies) - (quote in currencies) for name, (base, quote) in self._spots.items()}
        return {name: float(sign) for name, sign in signs.items() if sign}

    def _currencies(self) -> Iterator[ShockGroup]:
        onshore = self.rules.onshore
        for name in sorted({*map(onshore, self._spot_currencies - METALS)} - {onshore(self.rules.currency)}):
            forms = {code for code in self._spot_currencies if onshore(code) == name}
            forms |= METALS if name == "USD" else set()  # a metal keeps its dollar price, like any commodity
            yield ShockGroup(FX, name, "", [DeltaShock(self._rise_of(forms))], self.rules.fx_weight(name))

    def _rates(self) -> Iterator[ShockGroup]:
        layout, rules = self.market.layout, self.rules
        implied_by = {pair: currency for currency, pair in layout.implied.items()}
        moves: dict[tuple[str, str], Move] = defaultdict(dict)  # by currency and basis
        for name in self.book.factors:
            if (quoted := factor(name)).is_rate:
                moves[quoted.subject, ""][name] = 1.0
            elif quoted.is_forward_points and (currency := implied_by.get(quoted.subject)):
                basis = BASIS_CURVES[other_currency(quoted.subject, currency) == "EUR"]
                moves[currency, basis if rules.settings.basis_from_forward_points else ""][name] = 1.0
        conventions, curves = layout.conventions, defaultdict[str, list[DeltaShock]](list)
        paid_in = [conventions.quote_currency(self.underlying)]
        paid_in += [self.underlying[:3]] * conventions.is_pair(self.underlying)
        for (currency, basis), move in sorted(moves.items()):
            if currency not in METALS:
                # Any other curve only carries a spot rate over the days to its spot date.
                parts = [(move, [TenorShare(self._years_to_delivery * (currency in paid_in))])]
                if self.has_many_forwards and currency in paid_in:
                    parts = [({pillar: 1.0}, self._places_of_pillar(currency, pillar)) for pillar in move]
                name = rules.onshore(currency)
                curves[name] += [DeltaShock(*part, currency * (currency != name), basis) for part in parts]
        for name, deltas in curves.items():
            yield ShockGroup(GIRR, name, "", deltas, rules.girr_shock(name))

    def _places_of_pillar(self, currency: str, name: str) -> list[TenorShare]:
        """A pillar's delta lies at its own tenor, but no trade's lies beyond its delivery.

        Log discount factors are linear between pillars. So the delta to the first pillar after a delivery is split
        between that day and the pillar before, in such a way that a payment on the day lands wholly on it.
        """
        curve, delivery = self.market.layout.curve(currency), self._years_to_delivery
        at = curve.names.index(name)
        own, before = curve.years[at], curve.years[at - 1] if at else 0.0
        is_split = (before < delivery) & (delivery < own)
        share = np.divide(delivery * (own - before), own * (delivery - before), np.ones(len(delivery)), where=is_split)
        years = delivery if name == curve.names[-1] else np.minimum(delivery, own)
        return [TenorShare(years, share), TenorShare(np.full(len(delivery), before), 1 - share)]

    def _commodities(self) -> Iterator[ShockGroup]:
        prices = [
            (code, self._rise_of({code}), self._years_to_delivery) for code in sorted(self._spot_currencies & METALS)
        ]
        prices += [
            (factor(name).subject, {name: 1.0}, self._years_to_maturity(name))
            for name in self.book.factors
            if factor(name).is_commodity
        ]
        deltas = defaultdict(list)
        for traded_as, move, years in prices:
            name = self.rules.commodity(traded_as)
            deltas[name].append(DeltaShock(move, [TenorShare(years)], traded_as * (traded_as != name)))
        for name, its_deltas in deltas.items():
            bucket = self.rules.bucket_of(name)
            yield ShockGroup(COMMODITY, name, bucket, its_deltas, self.rules.buckets[bucket].weight)

    def _years_to_maturity(self, price: str) -> Array:
        """To a contract's last trading day. A trade on the spot price has its own maturity (MAR21.13)."""
        layout = self.market.layout
        if not (month := layout.contract_of(price)):
            return self.years_to_expiry
        last_days = dict(zip(*layout.calendars.contracts(factor(price).subject), strict=True))
        return np.full(len(self.book), years_between(layout.as_of, last_days.get(month, np.datetime64(month))))


def commodity_in(subject: str, market: Market) -> str:
    """The commodity that a price or a vol is of, which for XAUUSD is XAU; "" for a pair of currencies."""
    if not market.layout.conventions.is_pair(subject):
        return subject
    return next((code for code in (subject[:3], subject[3:]) if code in METALS), "")
