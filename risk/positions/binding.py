"""Give each trade its dates, its contract and its slice of the market; or say what the market lacks for it."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from risk.kernel.arrays import Indices, Mask
from risk.market.checks import why_unquoted
from risk.market.contracts import FRONT
from risk.market.dates import Days, years_between
from risk.market.factor_wiring import FactorWiring, factor_subject
from risk.market.factors import factor, matches
from risk.market.grid import MarketGrid, Subject, Wiring
from risk.market.history import History
from risk.market.kinds import Kind
from risk.market.layout import Curve, Missing
from risk.positions.columns import SharedColumns
from risk.problems import Problem
from risk.products.assembly import of_products
from risk.products.splitting import TICKET_PRODUCT
from risk.tables import Table

DAYS_SPAN = 2**16  # more than the days from any as-of date to any delivery


@dataclass(eq=False)
class Binding:
    """Each row's dates, contract and slice. `lacking` says what the market lacks for a trade, or is "".

    An option that has expired but not delivered is `settling`, and reads the market as a forward does.
    """

    table: Table
    shared: SharedColumns
    history: History
    without_risk: Mask  # cancelled or terminated
    exercised: Mask
    extends_curves: bool = False  # extrapolate curves without limit
    problems: list[Problem] = field(default_factory=list)

    def __post_init__(self) -> None:
        shared, count = self.shared, len(self.table)
        self.layout, self.as_of = self.history.layout, self.history.as_of
        self.expiry, self.delivery = shared.expiry.copy(), shared.delivery.copy()
        self.lacking = np.full(count, "", dtype=object)
        self.is_lacking: Mask = np.zeros(count, bool)
        self.price_factors, self.price_factor_of = [""], np.zeros(count, np.intp)
        usable = (shared.product >= 0) & (shared.underlying_of >= 0) & ~self.without_risk
        self.has_stopped_trading: Mask = np.zeros(count, bool)  # the trade's futures contract has expired
        # A cash balance stays after its date, but a ticket's own payment, such as its premium, then expires.
        is_held = (shared.kind == "cash") & self.table.blank(TICKET_PRODUCT)
        self.delivery[is_held] = np.fmax(np.fmax(self.delivery, self.expiry), self.as_of)[is_held]
        self.is_margined = of_products(shared.product, lambda product: product.is_margined, False)
        has_fixing = of_products(shared.product, lambda product: product.has_fixing, False)
        self.is_average = of_products(shared.product, lambda product: product.is_average, False)
        is_factor = shared.kind == "factor"
        self.delivery[is_factor] = self.as_of + 365  # see FactorWiring
        for number, name in enumerate(shared.underlyings):
            rows = np.flatnonzero(usable & (shared.underlying_of == number) & ~is_factor)
            if not self.layout.conventions.is_pair(name):
                self._choose_contracts(name, rows)
            elif len(undated := rows[has_fixing[rows] & np.isnat(self.expiry[rows])]):
                self._date_past_fixings(name, undated)
            rows = rows[np.isnat(self.delivery[rows]) & ~np.isnat(self.expiry[rows])]
            codes, expiries = pd.factorize(self.expiry[rows])
            self.delivery[rows] = self.layout.calendars.spot(name, expiries)[codes]
        is_option = shared.kind == "option"
        has_expired = (self.expiry < self.as_of) | (self.expiry == self.as_of) & self.exercised
        self.settling: Mask = usable & is_option & has_expired & (self.delivery >= self.as_of)
        self.needs_vol: Mask = is_option & ~self.settling
        self.end: Days = np.where(self.needs_vol, self.expiry, self.delivery)
        self.expired: Mask = usable & (self.end < self.as_of)
        self.live: Mask = usable & (self.end >= self.as_of) & (self.delivery >= self.end)
        self.grid, self.slice_of = self._slices()
        self.delivery[is_factor] = np.datetime64("NaT", "D")

    def _report_missing(self, rows: Indices, problem: Problem | str) -> None:
        """Record that the market lacks something for these rows, as one problem so that it hides no others."""
        rows = rows[~self.is_lacking[rows]]
        if len(rows):
            if isinstance(problem, str):
                more = f" (and {len(rows) - 1:,} more trades)" if len(rows) > 1 else ""
                self.lacking[rows] = problem
                problem = Problem(problem + more, self.table.name, int(self.table.rows[rows[0]]), "underlying")
            else:
                self.lacking[rows] = problem.message
            self.is_lacking[rows] = True
            self.problems.append(problem)

    def _date_past_fixings(self, pair: str, rows: Indices) -> None:
        """Give a fixing date to trades that name none but deliver by today's spot date, and so have already fixed."""
        calendars, delivery = self.layout.calendars, self.delivery[rows]
        rows = rows[(delivery >= self.as_of) & (delivery <= calendars.spot(pair, self.as_of))]
        self.expiry[rows] = calendars.expiry_before(pair, self.delivery[rows])

    def _choose_contracts(self, commodity: str, rows: Indices) -> None:
        """Choose each commodity trade's futures contract.

        Without a named contract a trade is on the one that is then the front month, or on spot if none is quoted.
        """
        try:
            quoted = self.layout.contract_factors(commodity)
        except Missing as cause:
            return self._report_missing(rows, str(cause))
        months, last_days = self.layout.calendars.contracts(commodity)
        ends = np.where(np.isnat(self.expiry[rows]), self.delivery[rows], self.expiry[rows])
        fronts = np.searchsorted(last_days, np.where(np.isnat(ends), self.as_of, ends))
        cases = pd.DataFrame({"contract": self.shared.contract[rows], "front": fronts})
        listed = self.layout.calendars.option_expiries(commodity) if np.isnat(self.expiry[rows]).any() else {}
        for (contract, front), within in cases.groupby(["contract", "front"], observed=True).indices.items():
            these, month = rows[within], contract
            if (is_nearby := contract.startswith("M")) or contract == FRONT or (quoted and not contract):
                place = np.searchsorted(last_days, self.as_of) + int(contract[1:]) - 1 if is_nearby else front
                if place >= len(months):
                    remedy = f"give its contract, or an expiry_rule or expiries under commodities.{commodity}"
                    self._report_missing(these, f"no {commodity} contract is known for this trade; {remedy}")
                    continue
                month = str(months[place])
            name = (
                Kind.COMMODITY.factor(commodity)
                if month in ("", "SPOT")
                else quoted.get(month, Kind.COMMODITY.factor(commodity, month))
            )
            is_option = self.shared.kind[these] == "option"
            if contract and len(unset := these[is_option & np.isnat(self.expiry[these])]):
                self.expiry[unset] = listed.get(month, np.datetime64("NaT", "D"))
                unlisted = (
                    f"is missing, and no rule gives it; fill it in, or set commodities.{commodity}.option_expiries"
                )
                self.table.take(unset).refuse(np.isnat(self.expiry[unset]), "expiry", unlisted)
                early = "is before the option's listed expiry; correct it, or give the expiry"
                self.table.take(unset).refuse(self.delivery[unset] < self.expiry[unset], "delivery", early)
            for last_day in last_days[months == month]:
                self.has_stopped_trading[these] = last_day < self.as_of
                self.expiry[these[np.isnat(ends[within]) & ~is_option]] = last_day
                margined = these[self.is_margined[these] & (self.delivery[these] > last_day)]
                self.delivery[margined] = last_day  # a future ends when trading does, whenever the goods come
                late = f"is after the last trading day of {commodity} {month}, {last_day}; name a later contract"
                self.table.take(these).refuse(self.expiry[these] > last_day, "expiry", late)
            undated = np.isnat(self.expiry[these]) & np.isnat(self.delivery[these])
            self.table.take(these).refuse(undated & bool(contract), "expiry", "is missing; give the trade's last day")
            if name not in self.layout.position:
                ended = np.fmax(self.expiry[these], self.delivery[these]) < self.as_of
                ended |= (is_option | self.is_average[these]) & self.has_stopped_trading[these]
                self._report_missing(
                    these[~ended], f"the market has no {name}, nor a nearby contract that is it today; add its prices"
                )
            self.price_factor_of[these] = len(self.price_factors)
            self.price_factors.append(name)

    def _slices(self) -> tuple[MarketGrid, Indices]:
        """The grid of slices, one for each distinct underlying, expiry and delivery; and each trade's slice, or -1."""
        shared, layout = self.shared, self.layout
        bound, only_cash = self.live & ~self.is_lacking, (self.settling | self.is_average) & self.has_stopped_trading
        is_factor = shared.kind == "factor"
        rows = np.flatnonzero(bound & ~only_cash & ~is_factor)
        needs_vol = self.needs_vol[rows]
        keys = (shared.underlying_of[rows] * len(self.price_factors) + self.price_factor_of[rows]) * 2 + needs_vol
        by_subject: dict[Subject, list[Indices]] = {}
        for key, within in sorted(pd.Series(keys).groupby(keys).indices.items()):
            name = shared.underlyings[key // 2 // len(self.price_factors)]
            contract, is_option = self.price_factors[key // 2 % len(self.price_factors)], bool(key % 2)
            is_normal = bool(contract) and (not is_option or layout.conventions.has_normal_vols(name))
            by_subject.setdefault(Subject(name, contract, is_normal, is_option), []).append(rows[within])
        for number in np.unique(shared.underlying_of[bound & only_cash]):
            in_itself = Subject(2 * layout.conventions.quote_currency(shared.underlyings[number]), "", False, False)
            owed = np.flatnonzero(bound & only_cash & (shared.underlying_of == number))
            by_subject.setdefault(in_itself, []).append(owed)
        for name in shared.contract[bound & is_factor].unique():
            these = np.flatnonzero(bound & is_factor & (shared.contract == name))
            try:
                by_subject[factor_subject(name, layout)] = [these]
            except Missing as cause:
                self._report_missing(these, str(cause))
        wirings: list[Wiring] = []
        subject_of = np.full(len(self.table), -1)
        for subject, parts in by_subject.items():
            if wiring := self._wiring_for(subject, these := np.concatenate(parts)):
                subject_of[these] = len(wirings)
                wirings.append(wiring)
        rows = np.flatnonzero((subject_of >= 0) & ~self.is_lacking)
        to_end, to_delivery = ((days[rows] - self.as_of).astype(np.int64) for days in (self.end, self.delivery))
        to_delivery *= np.array([wiring.domestic is not None for wiring in wirings], bool)[subject_of[rows]]
        slice_of = np.full(len(self.table), -1)
        slice_of[rows], keys = pd.factorize(
            (subject_of[rows] * DAYS_SPAN + to_end) * DAYS_SPAN + to_delivery, sort=True
        )
        years = [years_between(self.as_of, self.as_of + days % DAYS_SPAN) for days in (keys // DAYS_SPAN, keys)]
        return MarketGrid.of(layout, wirings, keys // DAYS_SPAN**2, *years), slice_of

    def _wiring_for(self, subject: Subject, rows: Indices) -> Wiring | None:
        """The market data that prices these rows. Rows whose curves or quotes are missing are reported."""
        years, delivery = years_between(self.as_of, self.end[rows]), years_between(self.as_of, self.delivery[rows])
        try:
            settles_later = bool(delivery[~self.is_margined[rows]].any())
            wiring = (
                FactorWiring(self.layout, subject) if subject.factor else Wiring(self.layout, subject, settles_later)
            )
        except Missing as cause:
            self._report_missing(rows, str(cause))
            return None
        surface = wiring.vols
        for curve, times in ((wiring.domestic, delivery), (wiring.foreign, delivery), (surface, years)):
            if curve and not self.extends_curves and not subject.factor and not self._is_stated_flat(curve):
                self._report_missing(
                    rows[times > _longest_extrapolation(curve)],
                    f"the curve ends at {curve.names[-1]}, long before this trade does; quote a longer tenor",
                )
        sound = ~self.is_lacking[rows]
        for name in dict.fromkeys(wiring.factors(years[sound].max(), delivery[sound].max())) if sound.any() else ():
            if problem := why_unquoted(self.history, name):
                self.problems.append(problem)
                self._report_missing(rows, problem)
        if subject.contract and not subject.is_normal and self.history.today.levels[subject.contract] <= 0:
            remedy = f"quote normal vols, and set `vols: normal` under commodities.{factor(subject.contract).subject}"
            self._report_missing(
                rows, f"{subject.contract} is not above zero, so lognormal vols cannot price it; {remedy}"
            )
        return wiring

    def _is_stated_flat(self, curve: Curve) -> bool:
        """Whether the curve is a single rate given under `fixed`. That is the user's own assumption, for any date."""
        name, fixed = curve.names[0], self.history.settings.fixed
        is_stated = isinstance(fixed, dict) and any(matches(name, key) and fixed[key] is not None for key in fixed)
        return len(curve.names) == 1 and factor(name).is_rate and is_stated


def _longest_extrapolation(curve: Curve) -> float:
    """The longest time, in years, to which a curve is extrapolated flat."""
    return max(2 * curve.years[-1], curve.years[-1] + 1) + 0.1
