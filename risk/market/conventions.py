"""Default market conventions of currencies, pairs and commodities, which the config may change."""

from dataclasses import dataclass, replace
from datetime import date
from difflib import get_close_matches
from typing import Any

from risk.market.factors import RiskFactor, Tenor, inverted
from risk.market.settings import CommoditySettings, MarketSettings, PairSettings


@dataclass(frozen=True)
class Currency:
    """A currency's settlement calendar, deposit day count and spot lag."""

    calendar: str = "WeekendsOnly"
    day_count: int = 360
    point: float | None = None  # of pairs quoted in this currency; None where screens differ
    spot_lag: int = 2
    two_us_days: bool = False
    holidays: tuple[date, ...] = ()
    friday_weekend_until: date | None = None  # the last day of a Friday and Saturday weekend that the calendar lacks


PIP = 0.0001
CURRENCIES = {
    "USD": Currency("UnitedStates.FederalReserve", 360, PIP),
    "EUR": Currency("TARGET", 360, PIP),
    "JPY": Currency("Japan", 365, 0.01),
    "GBP": Currency("UnitedKingdom.Settlement", 365, PIP),
    "CNY": Currency("China.IB", 360, PIP),
    "CNH": Currency("HongKong", 360, PIP),
    "AUD": Currency("Australia.Settlement", 365, PIP),
    "CAD": Currency("Canada.Settlement", 365, PIP, spot_lag=1),
    "CHF": Currency("Switzerland", 360, PIP),
    "HKD": Currency("HongKong", 365, PIP),
    "SGD": Currency("Singapore", 365, PIP),
    "SEK": Currency("Sweden", 360, PIP),
    "KRW": Currency("SouthKorea.Settlement", 365),
    "NOK": Currency("Norway", 360, PIP),
    "NZD": Currency("NewZealand", 365, PIP),
    "INR": Currency("India", 365),
    "MXN": Currency("Mexico", 360, PIP, two_us_days=True),
    "TWD": Currency("Taiwan", 365),
    "ZAR": Currency("SouthAfrica", 365, PIP),
    "BRL": Currency("Brazil.Settlement", 360, PIP, two_us_days=True),
    "DKK": Currency("Denmark", 360, PIP),
    "PLN": Currency("Poland", 365, PIP),
    "THB": Currency("Thailand", 365),
    "ILS": Currency("Israel.SHIR", 365, PIP),
    "IDR": Currency("Indonesia", 360),
    "CZK": Currency("CzechRepublic", 360),
    "AED": Currency("UnitedArabEmirates", 360, PIP, friday_weekend_until=date(2021, 12, 31)),
    "TRY": Currency("Turkey", 360, PIP, spot_lag=1),
    "HUF": Currency("Hungary", 360),
    "CLP": Currency("Chile", 360, two_us_days=True),
    "SAR": Currency("SaudiArabia", 360, PIP),
    "PHP": Currency("Philippines", 360, spot_lag=1),
    "MYR": Currency("Malaysia", 365, PIP),
    "COP": Currency("Colombia", 360, two_us_days=True),
    "RUB": Currency("Russia.Settlement", 365, spot_lag=1),
    "RON": Currency("Romania.Public", 360, PIP),
    "XAU": Currency("UnitedKingdom.Metals", 360),
    "XAG": Currency("UnitedKingdom.Metals", 360),
}
METALS = {"XAU", "XAG"}
DEVELOPED = {"USD", "EUR", "JPY", "GBP", "AUD", "NZD", "CAD", "CHF", "SEK", "NOK", "DKK"} | METALS
# The premium is paid in the currency that comes first here; unlisted ones stand at "other".
PREMIUM_ORDER = ("USD", "EUR", "GBP", "AUD", "NZD", "CAD", "CHF", "other", "JPY", *sorted(METALS))
US_EXCHANGES = "UnitedStates.NYSE"
COMMODITIES: dict[str, dict[str, Any]] = {
    "WTI": {"expiry_rule": "wti", "unit": "bbl", "symbols": ["CL"]},
    "BRENT": {
        "expiry_rule": "brent",
        "calendar": "UnitedKingdom.Exchange",
        "unit": "bbl",
        "symbols": ["B", "BRN", "CO", "LCO", "BZ"],
    },
    "NATGAS": {"expiry_rule": "natural_gas", "unit": "mmbtu", "symbols": ["NG"]},
    "HENRYHUB": {"expiry_rule": "natural_gas", "unit": "mmbtu", "symbols": ["NG", "HH"]},
    "RBOB": {"expiry_rule": "month_end", "unit": "gal", "symbols": ["RB", "XB"]},
    "HO": {"expiry_rule": "month_end", "unit": "gal"},
}


@dataclass(frozen=True)
class SmileConvention:
    """How an underlying's ATM, risk reversal and butterfly quotes are to be read."""

    spot_delta_days: float  # tenors up to this length are in spot delta, the others in forward delta
    premium_adjusted: bool
    delta_neutral_atm: bool
    market_strangle: bool

    @property
    def atm_shift(self) -> float:
        """ln(ATM strike / forward), as a multiple of the variance."""
        return 0.0 if not self.delta_neutral_atm else -0.5 if self.premium_adjusted else 0.5


def premium_rank(currency: str) -> int:
    return PREMIUM_ORDER.index(currency if currency in PREMIUM_ORDER else "other")


class Conventions:
    """The conventions in force: the defaults, with the config's changes."""

    def __init__(self, settings: MarketSettings | None = None) -> None:
        self.settings = settings or MarketSettings()
        self.currencies = dict(CURRENCIES)
        for code, changes in self.settings.currencies.items():
            given = {**changes.model_dump(exclude_none=True), "holidays": tuple(changes.holidays)}
            self.currencies[code] = replace(self.currencies.get(code, Currency()), **given)

    def is_pair(self, name: str) -> bool:
        return name[:3] in self.currencies and name[3:] in self.currencies

    def unknown_currency(self, code: str) -> str:
        nearest = get_close_matches(code, self.currencies, 1, 0.6)
        hint = f"did you mean {nearest[0]}? If not, add" if nearest else "add"
        return f"{code} is not a known currency; {hint} it under `currencies` in the config"

    def quote_currency(self, underlying: str) -> str:
        return underlying[3:] if self.is_pair(underlying) else self.commodity(underlying).currency

    def commodity(self, name: str) -> CommoditySettings:
        given = self.settings.commodities.get(name, CommoditySettings()).model_dump(exclude_defaults=True)
        return CommoditySettings(**{"calendar": US_EXCHANGES, **COMMODITIES.get(name, {}), **given})

    def has_normal_vols(self, underlying: str) -> bool:
        return underlying in self.settings.commodities and self.settings.commodities[underlying].vols == "normal"

    def in_percent(self, quoted: RiskFactor) -> bool:
        """Whether a file's `unit` applies to this factor."""
        return quoted.is_rate or (quoted.is_vol and not self.has_normal_vols(quoted.subject))

    def _pair(self, pair: str) -> PairSettings:
        return self.settings.pairs.get(pair, PairSettings())

    def change_pair(self, pair: str, **changes: object) -> None:
        """Set a convention that the market's own quotes decide."""
        pairs = self.settings.pairs | {pair: self._pair(pair).model_copy(update=changes)}
        self.settings = self.settings.model_copy(update={"pairs": pairs})

    def spot_lag(self, pair: str) -> int:
        for given in (self._pair(pair).spot_lag, self._pair(inverted(pair)).spot_lag):
            if given is not None:
                return given
        others = [code for code in (pair[:3], pair[3:]) if code != "USD"]
        return self.currencies[others[0]].spot_lag if len(others) == 1 else 2

    def mixing(self, underlying: str) -> float:
        """The weight of stochastic vol, which is the same either way up; zero for a commodity."""
        if not self.is_pair(underlying):
            return 0.0
        given = self._pair(underlying).mixing
        return (self._pair(inverted(underlying)).mixing or 0.0) if given is None else given

    def point(self, pair: str) -> float | None:
        return self._pair(pair).point or (None if pair[:3] in METALS else self.currencies[pair[3:]].point)

    def smile(self, underlying: str) -> SmileConvention:
        if not self.is_pair(underlying):
            return SmileConvention(0.0, premium_adjusted=False, delta_neutral_atm=False, market_strangle=False)
        base, quote, turned = underlying[:3], underlying[3:], self._pair(inverted(underlying))
        other_way = turned.model_dump(exclude_defaults=True)
        if turned.premium_adjusted is not None:  # the premium is paid in the same currency
            other_way["premium_adjusted"] = not turned.premium_adjusted
        given = PairSettings(**other_way | self._pair(underlying).model_dump(exclude_defaults=True))
        in_spot_delta = given.delta == "spot" if given.delta else {base, quote} <= DEVELOPED
        adjusted = premium_rank(base) <= premium_rank(quote)
        return SmileConvention(
            spot_delta_days=Tenor.parse(given.spot_delta_until).rough_days if in_spot_delta else 0.0,
            premium_adjusted=adjusted if given.premium_adjusted is None else given.premium_adjusted,
            delta_neutral_atm=given.atm != "forward",
            market_strangle=given.strangle != "smile",
        )
