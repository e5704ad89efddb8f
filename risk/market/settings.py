"""What config.yaml says about the market: its files, its conventions and the handling of missing history."""

import datetime
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, field_validator

from risk.market.factors import Tenor
from risk.market.kinds import MONTH, ShockKind
from risk.market.units import UNITS, unit_named
from risk.settings import Settings
from risk.tables import ReadOptions


def _upper(text: object) -> object:
    return text.upper().replace("/", "") if isinstance(text, str) else text


def _decimal(level: object) -> object:
    return float(level.strip()[:-1]) / 100 if isinstance(level, str) and level.strip().endswith("%") else level


def _known_unit(text: str) -> str:
    if not (unit := unit_named(text)):
        raise ValueError(f"{text} is not a known unit; write one of {', '.join(UNITS)}")
    return unit


Name = Annotated[str, BeforeValidator(_upper)]
CurrencyCode = Annotated[str, StringConstraints(pattern=r"^[A-Z]{3}$"), BeforeValidator(_upper)]
PairCode = Annotated[str, StringConstraints(pattern=r"^[A-Z]{6}$"), BeforeValidator(_upper)]
Month = Annotated[str, StringConstraints(pattern=f"^{MONTH}$")]


class MarketSource(ReadOptions):
    """A file of daily quotes, or several. A ticker brings its own unit and kind of rate, unless they are set here."""

    file: Path
    """CSV, Excel or parquet; or a folder of such files, or a pattern such as eod/*.csv. The path may hold {as_of}."""
    columns: dict[str, str] | None = None
    """The file's names and the factors or tickers that they stand for. A pattern maps a family: {SPOT_*: FX.*}."""
    read_others: bool = False
    """Whether factors and tickers that `columns` does not name are read too. Without `columns` they always are."""
    skip: list[str] = Field(default_factory=list)
    """Columns or factors to leave out; * stands for anything: ["USDR* Curncy"]."""
    field: str | None = None
    """The field to read, such as PX_BID. Default: last, close or mid, or else the mean of bid and ask."""
    stamps: Literal["opening", "closing"] | None = None
    """Whether a bar's time is its opening, so that one after noon counts for the next day, or its close."""
    shift_days: int | None = Field(default=None, ge=-5, le=5)
    """Weekdays to move each row by: -1 if it holds the close of the day before. 0 confirms the dates."""
    dated_by: Literal["name", "contents"] | None = None
    """Which date of a snapshot to believe: that in its path, or that inside it. By default they must agree."""
    unit: Literal["percent", "decimal"] | None = None
    """Of the rates and vols; required where the file holds any."""
    quotes: Literal["zero", "deposit", "par"] = "zero"
    """What the IR columns are: continuous zero rates, simple deposit rates, or par yields."""
    coupons_per_year: Literal[1, 2, 4] = 2
    """Of par yields."""
    day_count: Literal[360, 365] | None = None
    """ACT/360 or ACT/365. Default: a bond's basis for par yields, and the currency's own for deposits."""


class OverridesSource(ReadOptions):
    """A file of corrections, with the columns factor, date, value (or drop) and reason."""

    file: Path
    """CSV, Excel or parquet. The path may hold {as_of}."""


class CurrencySettings(Settings):
    """Adds a currency, or changes a known one."""

    calendar: str | None = None
    """A QuantLib calendar such as Japan or UnitedStates.FederalReserve."""
    holidays: list[datetime.date] = Field(default_factory=list)
    """Further days without settlement."""
    friday_weekend_until: datetime.date | None = None
    """The last day of a Friday and Saturday weekend, whose Sunday counts towards spot; 2099-12-31 if it goes on."""
    spot_lag: int | None = Field(default=None, ge=0, le=5)
    """Business days to spot against USD."""
    two_us_days: bool | None = None
    """Whether a US holiday on the day after the trade delays spot, as for Latin American currencies."""
    day_count: Literal[360, 365] | None = None
    """Days in a year of deposit interest."""


class PairSettings(Settings):
    """How a pair is quoted, where that differs from the default."""

    spot_lag: int | None = Field(default=None, ge=0, le=5)
    """Business days to spot."""
    delta: Literal["spot", "forward"] | None = None
    """The delta of the smile's quotes."""
    spot_delta_until: str = "1Y"
    """The longest tenor quoted in spot delta; longer ones are in forward delta."""
    premium_adjusted: bool | None = None
    """Whether delta is net of a premium paid in the base currency."""
    atm: Literal["delta_neutral", "forward"] | None = None
    """The strike of the ATM vol."""
    strangle: Literal["market", "smile"] | None = None
    """Whether BF quotes are the brokers' one-vol strangle or the smile's own."""
    point: float | None = Field(default=None, gt=0)
    """The size of one forward point, such as 0.0001."""
    mixing: float | None = Field(default=None, ge=0, le=1)
    """How much of the smile's convexity `local_vol` puts down to stochastic vol. The default, 0, is pure local vol."""

    @field_validator("spot_delta_until")
    @classmethod
    def _is_tenor(cls, text: str) -> str:
        return str(Tenor.parse(text.upper()))


class CommoditySettings(Settings):
    """How a commodity trades."""

    currency: CurrencyCode = "USD"
    """The currency of its prices."""
    vols: Literal["lognormal", "normal"] = "lognormal"
    """Normal vols are in price units a year, whatever the file's unit; options on them are priced by Bachelier."""
    expiry_rule: Literal["wti", "brent", "natural_gas", "month_end", "gold"] | None = None
    """When monthly contracts stop trading; month_end is the last business day of the month before."""
    expiries: dict[Month, datetime.date] = Field(default_factory=dict)
    """Last trading days by contract month. They override the rule; without one they list every contract."""
    calendar: str | None = None
    """The exchange's QuantLib calendar."""
    holidays: list[datetime.date] = Field(default_factory=list)
    """Further days on which the exchange is shut, and nothing fixes."""
    option_expiries: dict[Month, datetime.date] = Field(default_factory=dict)
    """Last days of listed options by contract month. They override the rule."""
    symbols: list[Name] = Field(default_factory=list)
    """The exchange's symbols by which positions may name a contract, such as NG for NGF26."""
    unit: Annotated[str, AfterValidator(_known_unit)] | None = None
    """What a price is for, such as bbl, gal, mmbtu or mt."""
    payment_days: int = Field(default=5, ge=0, le=60)
    """Business days from the end of a swap's month, or of a rolling average, to its payment."""
    correlation_decay: float = Field(default=0.0, ge=0, le=20)
    """In a rolling average, two contracts correlate as exp(-this x the years between their last days)."""


class Accepted(Settings):
    """Something that looks wrong and that you have found to be right."""

    factor: Name | None = None
    """A risk factor; * stands for anything."""
    date: datetime.date | None = None
    """The day of its quote; without it, all its quotes."""
    trade: str | None = None
    """The id of a trade whose strike or barrier is far from spot."""


class HistorySettings(Settings):
    """Which days count, and how much may be missing from them."""

    calendar: str | None = None
    """A QuantLib calendar, such as TARGET, for the scenario days. Default: weekdays with half the prices or more."""
    max_gap_days: int = Field(default=14, ge=1)
    """The most calendar days from one quote to the next that are bridged."""
    max_skipped_share: float = Field(default=0.15, ge=0, le=1)
    """The most holes, holidays apart, that one factor may have in a window, as a share of its days."""
    stale_days: int = Field(default=0, ge=0)
    """Calendar days for which a factor's last quote may stand in as today's. Each use is listed."""


class MarketSettings(Settings):
    """The top-level keys of config.yaml that describe the market."""

    currency: CurrencyCode = "USD"
    """The reporting currency."""
    market: list[MarketSource] = Field(default_factory=list)
    """Files of daily quotes. The as-of row is today's market; the rows before it are the history."""
    overrides: OverridesSource | None = None
    """A file that corrects or drops single quotes. The report and the manifest list each."""
    smile: Literal["sticky_delta", "sticky_strike"] = "sticky_delta"
    """How the smile moves with spot, in Greeks and scenarios alike."""
    currencies: dict[CurrencyCode, CurrencySettings] = Field(default_factory=dict)
    """New currencies, and extra holidays."""
    pairs: dict[PairCode, PairSettings] = Field(default_factory=dict)
    """Quoting conventions by pair."""
    commodities: dict[Name, CommoditySettings] = Field(default_factory=dict)
    """Currency, contract expiries and kind of vol by commodity."""
    shocks: dict[Name, ShockKind] = Field(default_factory=dict)
    """The kind of historical move by factor, where it differs from the default; * stands for anything."""
    proxies: dict[Name, Name] = Field(default_factory=dict)
    """Factors that borrow another's moves where they have none: {VOL.EURJPY.*: VOL.USDJPY.*}."""
    fixed: dict[Name, Annotated[float | None, BeforeValidator(_decimal)]] | list[Name] = Field(default_factory=list)
    """Factors that history does not move: a list, held at their last quote, or levels such as {IR.CAD.1Y: 2.5%}."""
    accept: list[Accepted] = Field(default_factory=list)
    """Quotes and trades that the plausibility checks should let through."""
    history: HistorySettings = HistorySettings()
    """Which days count, and how much may be missing from them."""

    @field_validator("overrides", mode="before")
    @classmethod
    def _as_source(cls, source: object) -> object:
        return {"file": source} if isinstance(source, str | Path) else source

    @field_validator("market", mode="before")
    @classmethod
    def _spell_out(cls, sources: object) -> object:
        listed = sources if isinstance(sources, list) else [sources]
        return [{"file": source} if isinstance(source, str) else source for source in listed]
