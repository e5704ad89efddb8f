"""The `limits` section of the config."""

import datetime
import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from risk.book import TOTAL
from risk.market.factors import inverted
from risk.market.settings import CurrencyCode, Name
from risk.settings import Settings
from scenarios.limits.tenors import TenorBucket
from scenarios.var.settings import VarSettings

GREEK_MEASURES = ("delta", "gamma", "vega", "theta", "rho_dom", "rho_for")
STRESS_FAMILIES = {"evt", "replay", "hypothetical", "correlation"}
OTHER_RHO = {"rho_dom": "rho_for", "rho_for": "rho_dom"}  # the same rate, seen from the inverse pair
APPLIES_TO = {
    "scenarios": ("stress",),
    "method": ("var", "es"),
    "confidence": ("var", "es"),
    "horizon": ("var", "es"),
    "underlying": GREEK_MEASURES,
    "currency": ("open_position", "pv01"),
    "tenor": ("vega", "pv01", "delta"),
    "period": ("stop_loss",),
}


Measure = Literal[
    "stress", "var", "es", "delta", "gamma", "vega", "theta", "rho_dom", "rho_for", "open_position", "pv01", "stop_loss"
]
Period = Literal["day", "week", "month", "year"]
Amount = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(gt=0, le=1)]


class Limit(Settings):
    """A ceiling on one measure of one book, in the reporting currency."""

    book: str = TOTAL
    """Any level of the book tree."""
    measure: Measure
    """What is limited. Greeks and positions count whatever their sign."""
    threshold: Amount
    """The limit is breached above this amount, which may be written like 2.5m."""
    warning: Share = 0.8
    """The utilisation from which the status is `warning`."""
    name: str | None = None
    """Default: the measure, and whatever narrows it."""
    scenarios: list[str] | None = Field(default=None, min_length=1)
    """For stress: names, with * for anything, or the families evt, replay and hypothetical. Default: all."""
    method: str | None = None
    """For VaR and ES. Default: the first of var.methods."""
    confidence: Share | None = None
    """For VaR and ES. Default: the first that is reported."""
    horizon: int | None = None
    """For VaR and ES. Default: the first that is reported."""
    underlying: Name | None = None
    """For Greeks. Default: all of them together."""
    currency: CurrencyCode | None = None
    """For an open position or PV01. Default: all currencies."""
    tenor: str | None = None
    """For vega, PV01 and a commodity's delta: the pillars that count, as 3M, 1M-6M, 0-1M or 1Y+. Default: all."""
    period: Period | None = None
    """For a stop-loss: the loss of the day, or of the week, month or year to date. Default: day."""
    may_be_empty: bool = False
    """Whether the book may have no trades. Otherwise that is refused, as a likely misspelling."""
    first_day: datetime.date | None = Field(default=None, alias="from")
    """The first day on which the limit holds. While a dated limit lasts, it replaces the standing one."""
    until: datetime.date | None = None
    """The last day on which the limit holds."""
    approved_by: str | None = None
    """Who approved the limit."""
    comment: str | None = None
    """Why the limit is as it is."""

    @field_validator("tenor")
    @classmethod
    def _is_a_bucket(cls, text: str | None) -> str | None:
        if text is not None:
            TenorBucket.parse(text := "".join(text.upper().split()).replace("TO", "-").replace("\N{EN DASH}", "-"))
        return text

    @field_validator("book", "name", mode="before")
    @classmethod
    def _as_text(cls, name: Any) -> Any:
        return str(name) if isinstance(name, int) else name

    @field_validator("scenarios", mode="before", json_schema_input_type=list[str] | str | None)
    @classmethod
    def _listed(cls, names: Any) -> Any:
        return names if names is None else [str(name) for name in (names if isinstance(names, list) else [names])]

    @model_validator(mode="after")
    def _keys_suit_the_measure(self) -> Self:
        for key, measures in APPLIES_TO.items():
            if getattr(self, key) is not None and self.measure not in measures:
                raise ValueError(f"{key} applies to {', '.join(measures)}, not to {self.measure}; leave it out")
        if self.measure == "delta" and self.tenor and not self.underlying:
            raise ValueError("delta has tenors only in a commodity's contracts; name it with `underlying`")
        if self.first_day and self.until and self.until < self.first_day:
            raise ValueError(f"until ({self.until}) is before from ({self.first_day}); swap them")
        return self

    @property
    def label(self) -> str:
        """The name, or else the measure and whatever narrows it, as they were written."""
        horizon, period = self.horizon and f"{self.horizon}d", self.period != "day" and self.period
        narrowed = *(self.scenarios or ()), self.method, self.confidence, horizon, self.underlying, self.currency
        return self.name or " ".join(str(part) for part in (self.measure, *narrowed, self.tenor, period) if part)

    def definition(self, var: VarSettings) -> str:
        """What is measured, in one spelling and with the defaults filled in. The journal stores it: keep its form."""
        parts: list[object] = [self.currency, self.period != "day" and self.period]
        if self.measure in ("var", "es"):
            levels = var.confidence if self.measure == "var" else var.es_confidence
            parts += [self.method or var.methods[0], self.confidence or levels[0], self.horizon or var.horizon[0]]
        patterns = {pattern.lower() for pattern in self.scenarios or ["*"]}
        if "*" not in patterns and not patterns >= STRESS_FAMILIES:
            parts += sorted(patterns)
        measure, name = str(self.measure), self.underlying or ""
        if len(name) == 6 and inverted(name) < name:
            measure, name = OTHER_RHO.get(measure, measure), inverted(name)
        parts.append(name)
        if (bucket := TenorBucket.parse(self.tenor or "0+")) != (0, math.inf):
            parts.append(f"{bucket.shortest:g}-{bucket.longest:g} days")
        return "|".join(str(part) for part in (measure, *parts) if part)

    @property
    def key(self) -> tuple[str, str]:
        return self.book, self.label

    @property
    def is_dated(self) -> bool:
        return bool(self.first_day or self.until)

    @property
    def is_by_pillar(self) -> bool:
        """Whether the limit is read from the bucketed sensitivities."""
        return self.measure == "pv01" or self.tenor is not None

    def greek_of(self, underlying: str) -> str:
        """The Greek that counts for trades on `underlying`, which may be the inverse of the limit's pair."""
        return self.measure if self.underlying in (None, underlying) else OTHER_RHO.get(self.measure, self.measure)

    def lasts_on(self, day: datetime.date) -> bool:
        return (self.first_day or day) <= day <= (self.until or day)
