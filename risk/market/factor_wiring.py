"""The market inputs of imported sensitivities. Each reads one risk factor as it is, with no interpolation."""

from risk.kernel.arrays import Array, Indices
from risk.market.factors import RiskFactor, factor
from risk.market.grid import Entries, Subject, Wiring
from risk.market.kinds import Kind
from risk.market.layout import Layout, Missing
from risk.market.market import spot_weights, todays_rate_weights
from risk.pricing.slices import LOG_DISCOUNT, VARIANCE


def underlying_of_factor(quoted: RiskFactor, layout: Layout) -> str:
    """The underlying whose Greeks a factor counts in. A curve's is its currency against itself."""
    if quoted.is_forward_points:
        implied = [code for code, pair in layout.implied.items() if pair == quoted.subject]
        return 2 * (implied or quoted.currencies)[0]
    return 2 * quoted.subject if quoted.is_rate else quoted.subject


def factor_subject(name: str, layout: Layout) -> Subject:
    """What a sensitivity to this factor reads from the market. Raises `Missing` if the market cannot move it."""
    quoted, conventions = factor(name), layout.conventions
    underlying = underlying_of_factor(quoted, layout)
    if not quoted.is_fx_spot and name not in layout.position:
        near = ", ".join(layout.named(quoted.kind, quoted.subject)[:12])
        raise Missing(f"the market has no {name}; add it" + f", or map the risk to {near}" * bool(near))
    if quoted.is_vol and conventions.has_normal_vols(underlying):
        raise Missing(f"{underlying} has normal vols, which have no vol point; book an option with this vega")
    if quoted.is_vol and quoted.atm_vol not in layout.surface(underlying).atm.names:
        raise Missing(f"{name} is the vol of a contract that has stopped trading; remove the row")
    if conventions.is_pair(underlying) or quoted.is_commodity:
        return Subject(underlying, name * quoted.is_commodity, quoted.is_commodity, False, name)
    months, last_days = layout.calendars.contracts(underlying)
    trading, by_month = set(months[last_days >= layout.as_of]), layout.contract_factors(underlying)
    prices = [by_month.get(quoted.tenor), *(by_month[month] for month in sorted(trading.intersection(by_month)))]
    return Subject(underlying, next(filter(None, prices), Kind.COMMODITY.factor(underlying)), False, False, name)


class FactorWiring(Wiring):
    """Passes one risk factor through a slice: a price as spot, an ATM vol as total vol, any other as -log discount.

    The slice is a year long, so vega and rho come out as they were given. Rates and vols need no FX conversion.
    """

    def __init__(self, layout: Layout, subject: Subject) -> None:
        self.layout, self.subject, self.quoted = layout, subject, factor(subject.factor)
        name = subject.underlying
        if subject.contract and subject.contract not in layout.position:
            raise Missing(f"the market has no price of {name} to go with {subject.factor}; add one")
        self.quote = layout.conventions.quote_currency(name)
        self.spot = {subject.contract: 1.0} if subject.contract else spot_weights(layout, name)
        self.fx = todays_rate_weights(layout, self.quote, layout.currency) if self.quoted.is_price else {}
        self.foreign = self.surface = self.vols = None
        curve = layout.curve(self.quote) if self.quoted.is_curve_pillar else None
        self.domestic = curve if curve and subject.factor in curve.names else None

    def factors(self, years: float, delivery_years: float) -> list[str]:
        names = [*self.spot, *self.fx, *[self.subject.factor] * (not self.quoted.is_price)]
        if self.quoted.is_smile_quote:  # a smile is fitted to all of its pillar's quotes
            names += [self.quoted.atm_vol, *self.layout.surface(self.quoted.subject).wings[self.quoted.atm_vol]]
        return names

    def entries(self, where: Indices, years: Array, forward_years: Array, discount_years: Array) -> Entries:
        yield from self.spot_entries(where)
        if not self.quoted.is_price:
            quantity, weight = (VARIANCE, 1.0) if self.quoted.is_atm_vol else (LOG_DISCOUNT, -1.0)
            yield quantity, where, self.layout.state.first_row[self.subject.factor], weight
