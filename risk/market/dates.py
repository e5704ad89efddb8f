"""Settlement and expiry dates, for whole arrays of days at once, on QuantLib's holidays and holidays.csv."""

import csv
from collections import defaultdict
from datetime import date
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import QuantLib as ql
from numpy.typing import ArrayLike, NDArray

from risk.market.conventions import US_EXCHANGES, Conventions
from risk.market.factors import Tenor
from risk.problems import InputError

Days = NDArray[np.datetime64]

FIRST_DAY, LAST_DAY = np.datetime64("1970-01-01"), np.datetime64("2099-12-31")
QUANTLIB_EPOCH = np.datetime64("1899-12-30")
NOT_IN_QUANTLIB = {"Colombia", "UnitedArabEmirates"}
DAYS_A_YEAR = 365.0
FIRST_NEW_BRENT = np.datetime64("2016-03")
HURRICANE_SANDY = np.array(["2012-10-29", "2012-10-30"], dtype="datetime64[D]")  # shut the NYSE, but not NYMEX


def as_days(dates: object) -> Any:
    return np.asarray(dates, dtype="datetime64[D]")


def years_between(start: ArrayLike, end: ArrayLike) -> NDArray[np.float64]:
    """The year fraction between days, ACT/365."""
    return (as_days(end) - as_days(start)) / np.timedelta64(1, "D") / DAYS_A_YEAR


def quantlib_date(day: np.datetime64) -> ql.Date:
    return ql.Date(int((day - QUANTLIB_EPOCH).astype(int)))


def month_end(days: Days) -> Days:
    return as_days(days.astype("datetime64[M]") + 1) - 1


def add_tenor(days: ArrayLike, tenor: Tenor) -> Days:
    """Add a tenor to days, ignoring holidays. A day that the month lacks becomes its last."""
    days = as_days(days)
    month = days.astype("datetime64[M]")
    first = as_days(month + tenor.months)
    return np.minimum(first + (days - as_days(month)), month_end(first)) + tenor.days


@cache
def holidays(calendar: str) -> Days:
    """A calendar's holidays, with the weekdays that belong to its weekend."""
    listed = _quantlib_days("WeekendsOnly" if calendar in NOT_IN_QUANTLIB else calendar)
    return np.concatenate([listed, np.array(_added_days().get(calendar, []), dtype="datetime64[D]")])


def _quantlib_days(calendar: str) -> Days:
    country, _, market = calendar.partition(".")
    try:
        maker = getattr(ql, country)
        if not issubclass(maker, ql.Calendar):
            raise TypeError
        made = maker(getattr(maker, market)) if market else maker()
        listed = made.holidayList(quantlib_date(FIRST_DAY), quantlib_date(LAST_DAY), made.isWeekend(ql.Friday))
    except (AttributeError, TypeError, RuntimeError):
        raise InputError(
            f"{calendar} is not a QuantLib calendar for 1970 to 2099; "
            "write one such as Japan, UnitedStates.FederalReserve or WeekendsOnly"
        ) from None
    return QUANTLIB_EPOCH + np.array([day.serialNumber() for day in listed], dtype=int)


@cache
def _added_days() -> dict[str, list[str]]:
    _credit, *lines = Path(__file__).with_name("holidays.csv").read_text(encoding="utf-8").splitlines()
    added: dict[str, list[str]] = defaultdict(list)
    for calendar, year, *days in csv.reader(lines):
        added[calendar] += [f"{year}-{day}" for day in days]
    return added


class Calendars:
    """The dates of pairs and commodities. Every method takes and returns arrays of days."""

    def __init__(self, conventions: Conventions) -> None:
        self.conventions = conventions
        self._contracts: dict[str, tuple[NDArray[np.str_], Days]] = {}
        self._joint: dict[frozenset[str], np.busdaycalendar] = {}

    def __reduce__(self) -> tuple[type["Calendars"], tuple[Conventions]]:
        return Calendars, (self.conventions,)  # NumPy's calendars cannot be sent to a worker

    def open_in(self, *names: str) -> np.busdaycalendar:
        """The days that are good in each of these currencies, or on these commodities' exchanges."""
        key = frozenset(names)
        if key not in self._joint:
            self._joint[key] = np.busdaycalendar(holidays=np.concatenate([self._closed(name) for name in key]))
        return self._joint[key]

    def _closed(self, name: str) -> Days:
        if currency := self.conventions.currencies.get(name):
            fridays = _every("Fri", until=currency.friday_weekend_until)
            return np.concatenate([holidays(currency.calendar), as_days(currency.holidays), fridays])
        terms = self.conventions.commodity(name)
        reopened = HURRICANE_SANDY if terms.calendar == US_EXCHANGES else as_days([])
        return np.append(np.setdiff1d(holidays(terms.calendar or "WeekendsOnly"), reopened), as_days(terms.holidays))

    def _counted_to_spot(self, code: str) -> np.busdaycalendar:
        """The days that count towards a currency's spot lag.

        With a Friday weekend Sunday counts, though no pair settles on it.
        """
        until = self.conventions.currencies[code].friday_weekend_until
        if until is None:
            return self.open_in(code)
        if (key := frozenset([code, "Sundays"])) not in self._joint:
            sundays_off = np.setdiff1d(_every("Sun", LAST_DAY), _every("Sun", until))
            self._joint[key] = np.busdaycalendar("1111101", np.concatenate([self._closed(code), sundays_off]))
        return self._joint[key]

    def business_days(self, underlying: str) -> np.busdaycalendar:
        """The days on which a pair is open in both its currencies, or a commodity on its exchange."""
        if self.conventions.is_pair(underlying):
            return self.open_in(underlying[:3], underlying[3:])
        return self.open_in(underlying)

    def settlement_days(self, pair: str) -> np.busdaycalendar:
        """The days on which the underlying can settle. A cross settles through dollars, so not on US holidays."""
        return self.open_in(pair[:3], pair[3:], "USD")

    def spot(self, underlying: str, traded: ArrayLike) -> Days:
        """The spot date; from an expiry, the delivery date. A commodity has no lag."""
        traded = as_days(traded)
        if not self.conventions.is_pair(underlying) or underlying[:3] == underlying[3:]:
            return traded
        lag, currencies = self.conventions.spot_lag(underlying), {underlying[:3], underlying[3:]}
        lags = dict.fromkeys(currencies, lag)
        if any(self.conventions.currencies[code].two_us_days for code in currencies):
            lags["USD"] = lag
        elif "USD" in lags:
            lags["USD"] = min(lag, 1)  # so a US holiday on T+1 does not delay spot
        alone = [
            np.busday_offset(traded, days, "backward", busdaycal=self._counted_to_spot(code))
            for code, days in lags.items()
        ]
        latest = np.max([traded, *alone], axis=0)
        return np.busday_offset(latest, 0, "forward", busdaycal=self.settlement_days(underlying))

    def delivery(self, pair: str, traded: ArrayLike, tenor: Tenor) -> Days:
        """A forward's date: from spot, modified following, and from a month's last good day to another's."""
        spot, good = self.spot(pair, traded), self.settlement_days(pair)
        target = add_tenor(spot, tenor)
        if tenor.days:
            return np.busday_offset(target, 0, "forward", busdaycal=good)
        ends_month = spot == np.busday_offset(month_end(spot), 0, "backward", busdaycal=good)
        return np.busday_offset(np.where(ends_month, month_end(target), target), 0, "modifiedfollowing", busdaycal=good)

    def expiry(self, underlying: str, traded: ArrayLike, tenor: Tenor) -> Days:
        """An option's expiry. Days and weeks count from the trade; months go to delivery and step back."""
        if tenor.days or not self.conventions.is_pair(underlying):
            day = np.busday_offset(add_tenor(traded, tenor), 0, "forward")
            return np.where(_is_new_year(day), np.busday_offset(day, 1), day)
        return self.expiry_before(underlying, self.delivery(underlying, traded, tenor))

    def expiry_before(self, pair: str, delivery: ArrayLike) -> Days:
        """The last business day whose spot date is no later than `delivery`."""
        delivery = as_days(delivery)[..., None]
        candidates = delivery - np.arange(20)
        at_home = self.open_in(*({pair[:3], pair[3:]} - {"USD"}))
        fits = (self.spot(pair, candidates) <= delivery) & np.is_busday(candidates, busdaycal=at_home)
        return delivery[..., 0] - np.argmax(fits & ~_is_new_year(candidates), axis=-1)

    def contracts(self, commodity: str) -> tuple[NDArray[np.str_], Days]:
        """Contract months and their last trading days, in order; empty where neither rule nor dates are known."""
        if commodity not in self._contracts:
            self._contracts[commodity] = self._listed_contracts(commodity)
        return self._contracts[commodity]

    def _listed_contracts(self, commodity: str) -> tuple[NDArray[np.str_], Days]:
        terms = self.conventions.commodity(commodity)
        listed: dict[str, date | np.datetime64] = {}
        if terms.expiry_rule:
            months = np.arange("1971-01", "2099-01", dtype="datetime64[M]")
            last_days = _last_trading_days(terms.expiry_rule, months, self.open_in(commodity))
            listed = dict(zip(months.astype(str).tolist(), last_days, strict=True))
        listed |= terms.expiries
        months_listed = sorted(listed)
        return np.array(months_listed, dtype=str), as_days([listed[month] for month in months_listed])

    def option_expiries(self, commodity: str) -> dict[str, np.datetime64]:
        """The last day of each contract month's listed options, where a rule or the config gives it."""
        terms, (months, last_days) = self.conventions.commodity(commodity), self.contracts(commodity)
        listed: dict[str, np.datetime64] = {}
        if terms.expiry_rule:
            days = _option_expiries(
                terms.expiry_rule, months.astype("datetime64[M]"), last_days, self.open_in(commodity)
            )
            listed = dict(zip(months.tolist(), days, strict=True))
        return listed | {month: np.datetime64(day) for month, day in terms.option_expiries.items()}


def _business_days_before(exchange: np.busdaycalendar, anchor: Days, count: ArrayLike) -> Days:
    return np.busday_offset(anchor, np.negative(count), "backward", busdaycal=exchange)


def _option_expiries(rule: str, months: Days, futures_end: Days, exchange: np.busdaycalendar) -> Days:
    """Monthly options' last trading days, by the same contract specifications as their futures'."""
    before = partial(_business_days_before, exchange)
    if rule == "gold":  # never on a Friday or on the eve of a holiday
        day = before(as_days(months) - 1, 3)
        return before(day, (~np.is_busday(day + 1, busdaycal=exchange)).astype(int))
    day = before(futures_end, 1 if rule == "natural_gas" else 3)
    if rule == "brent":  # never on the last business day before Christmas
        christmas_eve = as_days(day.astype("datetime64[Y]") + 1) - 8
        return before(day, (day == before(christmas_eve, 0)).astype(int))
    return day


def _last_trading_days(rule: str, months: Days, exchange: np.busdaycalendar) -> Days:
    """Futures' last trading days, by the contract specifications of NYMEX, COMEX and ICE Futures Europe."""
    before = partial(_business_days_before, exchange)
    first = as_days(months)
    if rule == "brent":
        second_month_before = as_days(months - 1) - 1
        ends_year = _is_new_year(second_month_before + 1).astype(int)
        return np.where(months < FIRST_NEW_BRENT, before(first - 15, 1), before(second_month_before, ends_year))
    anchor, business_days = {
        "wti": (as_days(months - 1) + 24, 3),
        "natural_gas": (first - 1, 2),
        "month_end": (first - 1, 0),
        "gold": (month_end(first), 2),
    }[rule]
    return before(anchor, business_days)


def _every(weekday: str, until: date | np.datetime64 | None) -> Days:
    """All the days up to `until` that fall on a weekday, such as all Fridays; none without `until`."""
    if until is None:
        return as_days([])
    return np.arange(np.busday_offset(FIRST_DAY, 0, "forward", weekmask=weekday), as_days(until) + 1, 7)


def _is_new_year(days: Days) -> NDArray[np.bool_]:
    return days == as_days(days.astype("datetime64[Y]"))
