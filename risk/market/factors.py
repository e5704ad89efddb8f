"""The names of risk factors and tenors."""

import re
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from risk.market.contracts import contract_month
from risk.market.kinds import ATM, ATM_VOL, KINDS, MONTH, Kind, KindRules, ShockKind


class Tenor(NamedTuple):
    """A whole number of days or of months."""

    days: int
    months: int

    @classmethod
    def parse(cls, text: str) -> "Tenor":
        match = re.fullmatch(r"([1-9]\d{0,2})([DWMY])", "1D" if text == "ON" else text)
        if not match or (match[2] == "Y" and int(match[1]) > 60):
            raise ValueError(f"{text} is not a tenor; write one such as 1D, 2W, 3M or 10Y, up to 60Y")
        count = int(match[1])
        return cls(count * {"D": 1, "W": 7}.get(match[2], 0), count * {"M": 1, "Y": 12}.get(match[2], 0))

    def __str__(self) -> str:
        if self.days:
            return f"{self.days}D" if self.days % 7 else f"{self.days // 7}W"
        return f"{self.months}M" if self.months % 12 else f"{self.months // 12}Y"

    @property
    def rough_days(self) -> float:
        return self.days + self.months * 365 / 12


class RiskFactor(NamedTuple):
    """A name such as VOL.EURUSD.3M.ATM, taken apart. For a commodity or its vol, `tenor` may be a contract."""

    kind: str
    subject: str
    tenor: str = ""
    quote: str = ""

    def __str__(self) -> str:
        return ".".join(part for part in self if part)

    @property
    def rules(self) -> KindRules:
        """This factor's row in the table of kinds."""
        return ATM_VOL if self.is_atm_vol else KINDS[self.kind]

    @property
    def risk_class(self) -> str:
        return self.rules.risk_class

    @property
    def default_shock(self) -> ShockKind:
        return self.rules.default_shock

    @property
    def is_price(self) -> bool:
        """An FX spot or a commodity price."""
        return self.rules.unit == "price"

    @property
    def is_fx_spot(self) -> bool:
        return self.kind == Kind.FX_SPOT

    @property
    def is_commodity(self) -> bool:
        return self.kind == Kind.COMMODITY

    @property
    def is_nearby(self) -> bool:
        """A future named by its place in the queue, such as M1, which rolls from contract to contract."""
        return self.is_commodity and self.tenor.startswith("M")

    @property
    def is_contract_vol(self) -> bool:
        """A vol quote of one futures contract's options, such as VOL.NATGAS.2026-03.ATM."""
        return self.is_vol and "-" in self.tenor

    @property
    def is_rate(self) -> bool:
        return self.kind == Kind.RATE

    @property
    def is_forward_points(self) -> bool:
        return self.kind == Kind.FORWARD_POINTS

    @property
    def is_curve_pillar(self) -> bool:
        """A pillar of a zero curve, quoted as a rate or as forward points."""
        return self.risk_class == "rates"

    @property
    def is_vol(self) -> bool:
        return self.kind == Kind.VOL

    @property
    def is_atm_vol(self) -> bool:
        return self.quote == ATM

    @property
    def is_smile_quote(self) -> bool:
        """A risk reversal or a butterfly."""
        return self.is_vol and not self.is_atm_vol

    @property
    def atm_vol(self) -> str:
        """The name of the ATM vol at this vol quote's tenor."""
        return str(self._replace(quote=ATM))

    @property
    def currencies(self) -> list[str]:
        """The currencies of a spot, a rate or forward points; none for a vol or a commodity."""
        return {"pair": [self.subject[:3], self.subject[3:]], "currency": [self.subject]}.get(self.rules.subject, [])


@cache
def factor(name: str) -> RiskFactor:
    """Read a factor's name in any letter case; 12M is 1Y. Raises ValueError with the remedy."""
    kind, _, rest = re.sub(r"[\s/]", "", name.upper()).partition(".")
    if kind not in KINDS:
        raise ValueError(f"{name} is not a risk factor; names begin with {', '.join(KINDS)} and a dot")
    rules = KINDS[kind]
    if rules.subject == "underlying" and len(parts := rest.split(".")) > 1:
        rest = ".".join([parts[0], contract_month(parts[1])[0], *parts[2:]])
    match = re.fullmatch(rules.pattern, rest)
    if not match or (rules.subject == "pair" and match[1][:3] == match[1][3:]):
        raise ValueError(f"{name} is not a risk factor; write it like {rules.example}")
    subject, tenor, quote = match.groups("")
    if kind == Kind.FORWARD_POINTS and tenor in ("ON", "TN"):
        raise ValueError(f"{name}: points before the spot date are not read; leave the column out")
    if rules.has_tenor and not (kind == Kind.VOL and re.fullmatch(MONTH, tenor)):
        try:
            tenor = str(Tenor.parse(tenor))
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    return RiskFactor(kind, subject, tenor, quote)


def by_tenor(names: list[str]) -> list[str]:
    return sorted(names, key=lambda name: tenor_order(factor(name).tenor))


def tenor_order(tenor: str) -> tuple[str, float]:
    """A sort key: tenors by their length, and then contract months."""
    return (tenor, 0.0) if "-" in tenor else ("", Tenor.parse(tenor).rough_days)


def matches(name: str, pattern: str) -> bool:
    """Whether a factor's name fits a pattern in which * stands for anything."""
    return fnmatchcase(name, pattern.upper().replace("/", ""))


def inverted(pair: str) -> str:
    return pair[3:] + pair[:3]


def face_each_other(name: str, other: str) -> bool:
    """Whether two spots or risk reversals have a currency on opposite sides, as USDDKK and EURUSD do."""
    one, two = factor(name), factor(other)
    has_direction = one.is_fx_spot or one.quote.startswith("RR")
    are_pairs = len(one.subject) == len(two.subject) == 6
    return has_direction and are_pairs and (one.subject[:3] == two.subject[3:] or one.subject[3:] == two.subject[:3])
