"""The `var`, `attribution`, `backtest` and `explain` sections of the config."""

import datetime
import re
from decimal import Decimal
from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from risk.settings import Settings
from scenarios.var.measures import QuantileRule, ShortfallRule, fewest_scenarios

Method = Literal[
    "historical",
    "age_weighted",
    "filtered_ewma",
    "filtered_garch",
    "stressed",
    "monte_carlo",
    "delta_normal",
    "delta_gamma",
    "evt",
]
METHODS: tuple[Method, ...] = get_args(Method)
PARAMETRIC = ("delta_normal", "delta_gamma")
OTHER_NAMES = {"all": METHODS, "filtered": ("filtered_ewma",), "parametric": PARAMETRIC}
FEWEST_TO_FIT = 20  # moves for a covariance, or losses for a tail


def _listed(given: Any) -> list[Any]:
    if isinstance(given, str):
        return [part.strip() for part in given.split(",")]
    return list(given) if isinstance(given, list | tuple) else [given]


def method_names(given: Any) -> list[str]:
    """The methods that the user typed, with `all`, `filtered` and `parametric` spelt out."""
    names: list[str] = []
    for typed in _listed(given):
        name = re.sub(r"[\s-]", "_", str(typed).lower())
        if name not in (*METHODS, *OTHER_NAMES):
            near = get_close_matches(name, METHODS, 1, 0.5)
            remedy = f"did you mean {near[0]}?" if near else f"write all, or some of {', '.join(METHODS)}"
            raise ValueError(f"{typed} is not a method; {remedy}")
        names += OTHER_NAMES.get(name, [name])
    return list(dict.fromkeys(names))


def _confidence(given: Any) -> float:
    """Read 0.99, 99 or 99% as the same confidence. None is under a half, so none is ambiguous."""
    typed = re.fullmatch(r"(\d*\.?\d+)\s*(%?)", str(given).strip())
    level = Decimal(typed[1]) / (100 if typed[2] or Decimal(typed[1]) > 1 else 1) if typed else 0
    if not 0.5 <= level < 1:
        raise ValueError(f"{given} is not a confidence level; write one from 50% to under 100%, such as 0.99 or 99%")
    return float(level)


def _confidences(given: Any) -> list[float]:
    return list(dict.fromkeys(map(_confidence, _listed(given))))


Methods = Annotated[list[Method], BeforeValidator(method_names, Method | list[Method] | str), Field(min_length=1)]
Levels = Annotated[list[float], BeforeValidator(_confidences, float | str | list[float | str]), Field(min_length=1)]
Days = Annotated[int, Field(ge=1, le=250)]
Decay = Annotated[float, Field(ge=0.5, lt=1)]


class AgeWeighted(Settings):
    decay: Decay = 0.99
    """Each scenario weighs this much of the next day's."""


class Filtered(Settings):
    decay: Decay = 0.94
    """Of the EWMA variance."""
    floor: float = Field(default=0.2, gt=0, le=1)
    """No day's vol is taken as less than this share of the window's, so that a jump after a calm stays in bounds."""
    cap: float = Field(default=2, ge=1)
    """No rescaled move is more than this many times the factor's largest real move in the window."""


class Stressed(Settings):
    window: int = Field(default=250, ge=2)
    """The number of scenarios in the stressed period."""
    start: datetime.date | None = None
    """Where the search begins. Default: where the whole market has a history, but no later than 2007."""


class MonteCarlo(Settings):
    paths: int = Field(default=10_000, ge=2, le=1_000_000)
    """The number of scenarios drawn."""
    distribution: Literal["normal", "student_t"] = "normal"
    """Of the factors' moves. Both have the same covariance."""
    degrees_of_freedom: float = Field(default=5, gt=2)
    """Of the Student-t."""
    seed: int = Field(default=1, ge=0)
    """The same seed gives the same draws."""


class Covariance(Settings):
    kind: Literal["sample", "ewma"] = "sample"
    """Equal weights about the mean, or RiskMetrics' declining weights about zero."""
    decay: Decay = 0.94
    """Of the EWMA."""


class EvtTail(Settings):
    share: float = Field(default=0.1, gt=0, le=0.5)
    """The share of the losses that the generalised Pareto is fitted to."""


class VarSettings(Settings):
    """How VaR and ES are measured. The first method, confidence and horizon give the headline figure."""

    methods: Methods = Field(default=["historical"])
    """One or several, or `all`."""
    confidence: Levels = Field(default=[0.99])
    """Of VaR: one level or several. 0.99, 99 and 99% are the same."""
    es_confidence: Levels = Field(default=[0.975])
    """Of ES: one level or several."""
    window: int = Field(default=500, ge=2)
    """The number of past moves, up to and including the as-of date."""
    horizon: Annotated[list[Days], BeforeValidator(_listed, int | list[int]), Field(min_length=1)] = Field(default=[1])
    """In quoted days: one or several."""
    scaling: Literal["overlapping", "root_time"] = "overlapping"
    """Past one day: revalue on moves over the whole horizon, or multiply the one-day figure by its square root."""
    quantile: QuantileRule = "ceiling"
    """Which loss is the VaR."""
    shortfall: ShortfallRule = "fractional"
    """How many losses ES averages where n p is not whole."""
    age_weighted: AgeWeighted = AgeWeighted()
    """For the method age_weighted."""
    filtered: Filtered = Filtered()
    """For filtered_ewma and filtered_garch."""
    stressed: Stressed = Stressed()
    """For the method stressed."""
    monte_carlo: MonteCarlo = MonteCarlo()
    """For the method monte_carlo."""
    covariance: Covariance = Covariance()
    """For monte_carlo, delta_normal and delta_gamma."""
    evt: EvtTail = EvtTail()
    """For the method evt."""

    @model_validator(mode="after")
    def _has_enough_scenarios(self) -> Self:
        levels = [*self.confidence, *self.es_confidence]
        fewest = fewest_scenarios(max(levels))
        counts = {"stressed": ("stressed.window", self.stressed.window)}
        counts["monte_carlo"] = "monte_carlo.paths", self.monte_carlo.paths
        for method in self.methods:
            key, count = counts.get(method, ("window", self.window))
            if method not in (*PARAMETRIC, "evt") and count < fewest:
                raise ValueError(
                    f"a {key} of {count:,} is too short for a confidence of {in_percent(max(levels))}: not one "
                    f"scenario would lie in the tail. Give at least {fewest:,}, or lower the confidence"
                )
        if {*self.methods} & {*PARAMETRIC, "monte_carlo"} and self.window < FEWEST_TO_FIT:
            raise ValueError(f"a window of {self.window} is too short for a covariance; give at least {FEWEST_TO_FIT}")
        if "evt" in self.methods and round(self.window * self.evt.share) < FEWEST_TO_FIT:
            raise ValueError(f"evt needs {FEWEST_TO_FIT} losses in its tail; raise the window or evt.share")
        if "evt" in self.methods and min(levels) <= 1 - self.evt.share:
            raise ValueError(f"a confidence of {in_percent(min(levels))} is outside the fitted tail; raise evt.share")
        if len(set(self.horizon)) < len(self.horizon):
            raise ValueError("a horizon is given twice; keep one")
        return self


class AttributionSettings(Settings):
    """What the headline VaR and ES are split by."""

    books: Annotated[list[str], BeforeValidator(_listed, str | list[str])] = Field(default=["ALL"])
    """The books whose figures are split; [] for none."""
    tags: Annotated[list[str], BeforeValidator(_listed, str | list[str])] | None = None
    """The tags to split by. Default: each tag with at most 200 values."""
    each_book: bool = True
    """Whether every book's own ES is split too, for the report's drill-down."""
    largest_trades: int = Field(default=20, ge=0)
    """How many of the trades that contribute most also get standalone and incremental figures."""
    standalone_factors: bool = False
    """Standalone and incremental figures by risk class and currency too. Each costs two more revaluations."""


class BacktestSettings(Settings):
    """How `mrisk backtest` replays the past."""

    refit_days: int = Field(default=20, ge=1)
    """GARCH is fitted, and the stressed window searched for, anew after this many days."""


class ExplainSettings(Settings):
    """Why value and VaR moved."""

    in_run: bool = True
    """Whether `mrisk run` explains the change since the last stored day."""


class VarSections(Settings):
    var: VarSettings = VarSettings()
    """How VaR and ES are measured."""
    attribution: AttributionSettings = AttributionSettings()
    """What the headline VaR and ES are split by."""
    backtest: BacktestSettings = BacktestSettings()
    """How `mrisk backtest` replays the past."""
    explain: ExplainSettings = ExplainSettings()
    """Why value and VaR moved."""


def in_percent(confidence: float) -> str:
    return f"{100 * confidence:.10g}%"
