"""How the day's risk factors fit together: currency links, zero curves, vol surfaces and futures contracts."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from risk.kernel.arrays import Array
from risk.market.conventions import Conventions, SmileConvention, premium_rank
from risk.market.curves import accrual_weights
from risk.market.dates import Calendars, Days, add_tenor, as_days, years_between
from risk.market.factors import Tenor, by_tenor, factor, inverted
from risk.market.kinds import ATM, Kind
from risk.market.state import StateRows

if TYPE_CHECKING:
    from risk.market.pillars import Pillars

WINGS = (("RR25", "BF25"), ("RR10", "BF10"))


class Missing(Exception):
    """The market lacks something that a trade needs. The message says what, and the remedy."""


class Curve(NamedTuple):
    """The pillars of a zero curve or an ATM vol term structure: factors by tenor, and their years from today."""

    names: list[str]
    years: Array

    def up_to(self, years: float) -> list[str]:
        """The pillars that interpolation reads for any time up to `years`."""
        return self.names[: int(np.searchsorted(self.years, years - 1e-12)) + 1]

    def accrual(self, years: float, sign: float) -> list[tuple[str, float]]:
        """`sign` x zero rate x time, as weights on the pillars."""
        lower, upper, on_lower, on_upper = (part[0] for part in accrual_weights(self.years, np.array([years])))
        return [(self.names[lower], sign * on_lower), (self.names[upper], sign * on_upper)]


@dataclass(frozen=True, eq=False)
class Surface:
    """An underlying's vol quotes. `atm` has the tenors in order, and then any contracts that have their own vol."""

    subject: str
    atm: Curve
    expiries: Days
    wings: dict[str, list[str]]  # by ATM factor: RR25, BF25 and perhaps RR10, BF10; only where a smile is quoted
    convention: SmileConvention
    pillars: dict[tuple[str, ...], "Pillars"] = field(default_factory=dict)  # a cache, by the quotes in use

    @cached_property
    def borrowed(self) -> dict[str, dict[str, float]]:
        """For each pillar, the quoted smiles that its shape is interpolated from, and their weights.

        The interpolation is linear in time, and flat outside the quoted pillars. Tenors borrow from tenors and
        contracts from contracts, where there is a choice.
        """
        (names, years), found = self.atm, dict[str, dict[str, float]]()
        smiling = [position for position, name in enumerate(names) if name in self.wings]
        for by_contract in (False, True):
            quoted = [at for at in smiling if factor(names[at]).is_contract_vol == by_contract] or smiling
            weights = [np.interp(years, years[quoted], unit).tolist() for unit in np.eye(len(quoted))]
            found |= {
                name: {names[position]: its[at] for position, its in zip(quoted, weights, strict=True) if its[at]}
                for at, name in enumerate(names)
                if factor(name).is_contract_vol == by_contract
            }
        return found

    def term_structure(self, month: str = "") -> Curve:
        """The ATM vols that an option on this contract month reads: the contract's own, or else the tenors."""
        (names, years), own = self.atm, Kind.VOL.factor(self.subject, month, ATM)
        if own in names:
            return Curve([own], years[[names.index(own)]])
        if tenors := sum(not factor(name).is_contract_vol for name in names):
            return Curve(names[:tenors], years[:tenors])
        wanted = f"{own}, or " * bool(month) + f"vols by tenor, such as VOL.{self.subject}.1Y.ATM"
        raise Missing(f"the market has no vol of {self.subject} {month or 'spot'}; add {wanted}")


class Layout:
    """The structure of a day's market, without its levels: which factors make up each cross, curve and surface."""

    def __init__(self, names: Sequence[str], as_of: np.datetime64, conventions: Conventions) -> None:
        self.names, self.as_of, self.conventions = list(names), as_of, conventions
        self.currency = conventions.settings.currency
        self.calendars = Calendars(conventions)
        self.position = {name: position for position, name in enumerate(self.names)}
        self.state = StateRows(self.names)
        self._groups: dict[tuple[str, str], list[str]] = defaultdict(list)
        for name in self.names:
            self._groups[factor(name)[:2]].append(name)
        self.links = self._link_currencies()
        self.implied = self._imply_curves()
        self._curves: dict[str, Curve] = {}
        self._surfaces: dict[str, Surface] = {}
        self._carries: dict[tuple[str, float], list[tuple[str, float]]] = {}
        self._delta_accruals: dict[str, list[tuple[str, float]]] = {}
        self._spot_years: dict[str, float] = {}

    def named(self, kind: str, subject: str) -> list[str]:
        return self._groups.get((kind, subject), [])

    def subjects(self, kind: str) -> list[str]:
        return [subject for its_kind, subject in self._groups if its_kind == kind]

    def _link_currencies(self) -> dict[str, str]:
        """For each currency, the one quoted pair that leads towards USD. A single route keeps crosses consistent."""
        pairs, links = self.subjects(Kind.FX_SPOT), {}
        reached: list[str] = []
        for root in ("USD", self.currency, *(pair[3:] for pair in pairs)):
            waiting = [] if root in reached else [root]
            reached += waiting
            for parent in waiting:
                for pair in pairs:
                    child = other_currency(pair, parent)
                    if parent in (pair[:3], pair[3:]) and child not in reached:
                        links[child] = pair
                        reached.append(child)
                        waiting.append(child)
        return links

    def _imply_curves(self) -> dict[str, str]:
        """The currencies whose curve is implied by a pair's forward points, from the other currency's curve."""
        implied: dict[str, str] = {}
        pairs = sorted(
            self.subjects(Kind.FORWARD_POINTS), key=lambda pair: min(map(premium_rank, (pair[:3], pair[3:])))
        )
        anchored = [
            pair
            for pair in pairs
            if "USD" in (pair[:3], pair[3:]) and self.named(Kind.RATE, other_currency(pair, "USD"))
        ]
        if anchored and not self.named(Kind.RATE, "USD"):
            implied["USD"] = min(anchored, key=lambda pair: premium_rank(other_currency(pair, "USD")))
        for pair in pairs:
            anchors = {other_currency(used, code) for code, used in implied.items()}
            free = [code for code in (pair[:3], pair[3:]) if code != "USD" and code not in {*implied, *anchors}]
            if free:
                implied[max(free, key=lambda code: (not self.named(Kind.RATE, code), premium_rank(code)))] = pair
        return implied

    def route(self, base: str, quote: str) -> dict[str, int]:
        """The quoted pairs whose product, each to the power +1 or -1, is `quote` per `base`."""
        powers: dict[str, int] = defaultdict(int)
        roots = []
        for code, sign in ((base, 1), (quote, -1)):
            while pair := self.links.get(code):
                powers[pair] += sign if pair[:3] == code else -sign
                code = other_currency(pair, code)
            roots.append(code)
        if roots[0] != roots[1]:
            lacking = next(code for code in roots if code != "USD")
            raise Missing(f"no spot rate links {base} to {quote}; add FX.USD{lacking} or FX.{lacking}USD to the market")
        return {pair: power for pair, power in powers.items() if power}

    def spot_years(self, underlying: str) -> float:
        if underlying not in self._spot_years:
            self._spot_years[underlying] = float(years_between(self.as_of, self.calendars.spot(underlying, self.as_of)))
        return self._spot_years[underlying]

    def carry_to_spot(self, pair: str) -> list[tuple[str, float]]:
        """ln(spot / today's rate), as weights on zero rates."""
        if (key := (pair, self.spot_years(pair))) not in self._carries:
            terms = []
            for currency, sign in ((pair[3:], 1.0), (pair[:3], -1.0)) if key[1] else ():
                terms += self.curve(currency).accrual(key[1], sign)
            self._carries[key] = terms
        return self._carries[key]

    def delta_accrual(self, atm: str) -> list[tuple[str, float]]:
        """ln(forward delta / quoted delta) at this ATM factor's pillar, as weights on zero rates."""
        if atm not in self._delta_accruals:
            surface, terms = self.surface(factor(atm).subject), []
            if not factor(atm).is_contract_vol and tenor_of(atm).rough_days <= surface.convention.spot_delta_days:
                pair, expiry = surface.subject, surface.expiries[surface.atm.names.index(atm)]
                curve, years = self.curve(pair[:3]), float(years_between(self.as_of, self.calendars.spot(pair, expiry)))
                terms = curve.accrual(years, 1.0) + curve.accrual(self.spot_years(pair), -1.0)
            self._delta_accruals[atm] = terms
        return self._delta_accruals[atm]

    def curve(self, currency: str) -> Curve:
        """The pillars of a currency's zero curve: its rates, or the forward points that imply it."""
        if currency not in self._curves:
            pair = self.implied.get(currency)
            names = by_tenor(self.named(Kind.FORWARD_POINTS, pair) if pair else self.named(Kind.RATE, currency))
            if not names:
                raise Missing(
                    f"the market has no {currency} curve; add a factor such as IR.{currency}.1Y, "
                    f"or give a level under `fixed` or a stand-in under `proxies` in the config"
                )
            tenors = [tenor_of(name) for name in names]
            dates = [self.calendars.delivery(pair, self.as_of, t) if pair else add_tenor(self.as_of, t) for t in tenors]
            self._curves[currency] = self._pillars(names, np.array(dates))
        return self._curves[currency]

    def surface(self, underlying: str) -> Surface:
        """The underlying's vols, which for a pair may be quoted the other way up."""
        is_pair = self.conventions.is_pair(underlying)
        subject = inverted(underlying) if is_pair and not self.named(Kind.VOL, underlying) else underlying
        if subject not in self._surfaces:
            by_contract = self._contract_vol_expiries(subject)
            names = [
                name
                for name in self.named(Kind.VOL, subject)
                if not factor(name).is_contract_vol or factor(name).tenor in by_contract
            ]
            atm = by_tenor([name for name in names if factor(name).is_atm_vol])
            if not atm:
                raise Missing(
                    f"the market has no {underlying} vols; add a factor such as VOL.{underlying}.1Y.ATM, "
                    f"or give a level under `fixed` or a stand-in under `proxies` in the config"
                )
            if is_pair and self.named(Kind.VOL, inverted(subject)):
                raise Missing(f"vols are given for both {subject} and {inverted(subject)}; keep one of the two")
            tenors = [name for name in atm if not factor(name).is_contract_vol]
            dates = as_days([self.calendars.expiry(subject, self.as_of, tenor_of(name)) for name in tenors])
            self._pillars(tenors, dates)
            expiries = np.append(dates, as_days([by_contract[factor(name).tenor] for name in atm[len(tenors) :]]))
            pillars = Curve(atm, years_between(self.as_of, expiries))
            wings = self._wings(subject, names)
            convention = self.conventions.smile(subject)
            self._surfaces[subject] = Surface(subject, pillars, expiries, wings, convention)
        return self._surfaces[subject]

    def _contract_vol_expiries(self, subject: str) -> dict[str, np.datetime64]:
        """The expiry that each contract's own vol is quoted for, while it trades; tomorrow at the earliest."""
        quoted = {factor(name).tenor for name in self.named(Kind.VOL, subject) if factor(name).is_contract_vol}
        if not quoted:
            return {}
        if self.conventions.is_pair(subject):
            raise Missing(f"{subject} has no futures contracts; quote its vols by tenor, such as VOL.{subject}.3M.ATM")
        last_days = dict(zip(*self.calendars.contracts(subject), strict=True))
        if unknown := sorted(quoted - set(last_days)):
            remedy = f"give expiry_rule or expiries under commodities.{subject}"
            raise Missing(f"the vol of {subject} {unknown[0]} needs that contract's expiry; {remedy}")
        expiries = last_days | self.calendars.option_expiries(subject)
        return {month: max(expiries[month], self.as_of + 1) for month in quoted if last_days[month] >= self.as_of}

    def _pillars(self, names: list[str], dates: Days) -> Curve:
        for position in np.flatnonzero(dates[1:] <= dates[:-1]):
            raise Missing(f"{names[position + 1]} falls no later than {names[position]}; leave one of the two out")
        return Curve(names, years_between(self.as_of, dates))

    def _wings(self, subject: str, names: list[str]) -> dict[str, list[str]]:
        """The risk reversals and butterflies that go with each ATM vol."""
        wings = {}
        for tenor in dict.fromkeys(factor(name).tenor for name in names if not factor(name).is_atm_vol):
            if self.conventions.has_normal_vols(subject):
                raise Missing(f"{subject} has normal vols, which take no smile; leave out its RR and BF quotes")
            has_ten = any(Kind.VOL.factor(subject, tenor, quote) in names for quote in WINGS[1])
            quotes = (ATM, *WINGS[0], *(WINGS[1] if has_ten else ()))
            atm, *others = needed = [Kind.VOL.factor(subject, tenor, quote) for quote in quotes]
            if lacking := [name for name in needed if name not in names]:
                raise Missing(f"the {tenor} smile of {subject} lacks {', '.join(lacking)}; add it, or give ATM alone")
            wings[atm] = others
        return wings

    def contract_factors(self, commodity: str) -> dict[str, str]:
        """The factor that holds each contract month's price today; a named contract comes before a nearby one."""
        months, last_days = self.calendars.contracts(commodity)
        trading = months[last_days >= self.as_of]
        found = {}
        for name in sorted(self.named(Kind.COMMODITY, commodity), key=lambda name: not factor(name).is_nearby):
            contract = factor(name).tenor
            if factor(name).is_nearby and not len(months):
                raise Missing(f"{name} needs expiry dates; give expiry_rule or expiries under commodities.{commodity}")
            if not factor(name).is_nearby:
                found[contract] = name
            elif int(contract[1:]) <= len(trading):
                found[str(trading[int(contract[1:]) - 1])] = name
        return {month: name for month, name in found.items() if month}

    def contract_of(self, price: str) -> str:
        """The contract month whose price this commodity factor holds today; "" for spot."""
        quoted = factor(price)
        if not quoted.is_nearby:
            return quoted.tenor
        months, last_days = self.calendars.contracts(quoted.subject)
        return "".join(months[last_days >= self.as_of][int(quoted.tenor[1:]) - 1 :][:1])


def other_currency(pair: str, currency: str) -> str:
    return pair[3:] if pair[:3] == currency else pair[:3]


def tenor_of(name: str) -> Tenor:
    return Tenor.parse(factor(name).tenor)
