"""A rulebook's parameters, read from `rulebooks/`, and the risk weights that they give in a reporting currency."""

import math
import tomllib
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from risk.market.conventions import premium_rank
from risk.problems import InputError, Problem
from risk.settings import Settings
from scenarios.capital.settings import CapitalSettings

GIRR, FX, COMMODITY = RISK_CLASSES = ("girr", "fx", "commodity")
DELTA, VEGA, CURVATURE_UP, CURVATURE_DOWN = MEASURES = ("delta", "vega", "curvature_up", "curvature_down")
CURVATURE = "curvature"
# The GIRR curves that have no tenors.
INFLATION, BASIS_CURVES = "inflation", ("basis_usd", "basis_eur")
FLAT_CURVES = (INFLATION, *BASIS_CURVES)


class Girr(Settings):
    """The parameters of general interest rate risk."""

    tenors: list[float]
    weights: list[float]
    flat_weight: float
    liquid: list[str]
    tenor_decay: float
    tenor_floor: float
    curve_correlation: float
    inflation_correlation: float
    basis_correlation: float
    gamma: float


class Fx(Settings):
    weight: float
    liquid: list[str]
    gamma: float
    cross_curvature_divisor: float


class Bucket(Settings):
    holds: str
    weight: float
    correlation: float
    part_of: str | None = None


class Commodity(Settings):
    tenors: list[float]
    tenor_correlation: float
    place_correlation: float
    gamma: float
    uncorrelated_bucket: str
    buckets: dict[str, Bucket]
    dropped_buckets: tuple[str, ...] = ()
    bucket_of: dict[str, str]
    same_as: dict[str, str]


class VegaRules(Settings):
    tenors: list[float]
    weight: float
    tenor_decay: float


class Erm2(Settings):
    """The EU's relief for currencies in the exchange rate mechanism ERM II."""

    gamma: float
    fx_weights: dict[str, float]


class Rulebook(Settings):
    """The contents of a file in `rulebooks/`, where each figure cites its paragraph."""

    title: str
    rwa_multiple: float
    prescribes_root_two: bool
    root_two_on_inflation_and_basis: bool
    exempts_listed_exotics: bool
    offshore: dict[str, str]
    girr: Girr
    fx: Fx
    commodity: Commodity
    vega: VegaRules
    residual_weights: dict[str, float]
    erm2: Erm2 | None = None


@cache
def rulebook(name: str) -> Rulebook:
    """Basel's parameters, with the named rulebook's changes."""
    folder = Path(__file__).with_name("rulebooks")
    basel, own = (tomllib.loads((folder / f"{stem}.toml").read_text("utf-8")) for stem in ("basel", name))
    return Rulebook.model_validate(_overlaid(basel, own))


def _overlaid(base: Any, changes: Any) -> Any:
    if not isinstance(base, dict):
        return changes
    return base | {key: _overlaid(base.get(key), value) for key, value in changes.items()}


@dataclass(frozen=True, eq=False)
class CapitalRules:
    """The parameters under a bank's settings and reporting currency."""

    settings: CapitalSettings
    currency: str

    def __post_init__(self) -> None:
        faults = [
            f"capital.buckets.{name}: {self.unknown_bucket(bucket)}"
            for name, bucket in self.settings.buckets.items()
            if bucket not in self.buckets
        ]
        faults += [
            f"capital.buckets.{name}: it counts as {self.commodity(name)}; give the bucket under that name"
            for name, bucket in self.settings.buckets.items()
            if bucket != self.bucket_of(name)
        ]
        if self.parameters.prescribes_root_two and not self.settings.root_two:
            faults.append(f"capital.root_two: the {self.settings.rules} rules prescribe it; leave the key out")
        if faults:
            raise InputError(map(Problem, faults))

    @property
    def parameters(self) -> Rulebook:
        return rulebook(self.settings.rules)

    @cached_property
    def choices(self) -> dict[str, Any]:
        """Every setting, with the rulebook's own reading where the config gives none."""
        given = self.settings.model_dump()
        open_points = "root_two_on_inflation_and_basis", "exempts_listed_exotics"
        return given | {key: getattr(self.parameters, key) for key in open_points if given[key] is None}

    @cached_property
    def buckets(self) -> dict[str, Bucket]:
        listed = self.parameters.commodity
        names = sorted(listed.buckets.keys() - listed.dropped_buckets, key=lambda name: (int(name.rstrip("ab")), name))
        return {name: listed.buckets[name] for name in names}

    def unknown_bucket(self, bucket: str) -> str:
        return f"the {self.settings.rules} rules have no bucket {bucket}; write one of {self.bucket_list}"

    @property
    def bucket_list(self) -> str:
        return ", ".join(f"{name} ({bucket.holds})" for name, bucket in self.buckets.items())

    def commodity(self, name: str) -> str:
        """The commodity that an underlying counts as: GOLD for XAU."""
        return (self.parameters.commodity.same_as | self.settings.same_commodity).get(name, name)

    def bucket_of(self, name: str) -> str:
        """A commodity's bucket, or "" if it has none."""
        return (self.parameters.commodity.bucket_of | self.settings.buckets).get(self.commodity(name), "")

    def onshore(self, currency: str) -> str:
        return self.parameters.offshore.get(currency, currency)

    def pair(self, pair: str) -> str:
        """One name for a pair's vega, whichever way up it is quoted."""
        both = self.onshore(pair[:3]), self.onshore(pair[3:])
        seniors = "EUR", "GBP", "AUD", "NZD"  # the market quotes these before the dollar
        order = {code: (seniors.index(code) if code in seniors else len(seniors) + premium_rank(code)) for code in both}
        return "".join(sorted(both, key=lambda code: (order[code], code)))

    def tenors(self, risk_class: str, measure: str) -> list[float]:
        """The prescribed tenors in years; none for curvature and FX delta."""
        if measure == VEGA:
            return self.parameters.vega.tenors
        if measure != DELTA or risk_class == FX:
            return []
        if risk_class == GIRR:
            return self.parameters.girr.tenors
        return self.parameters.commodity.tenors[0 if self.settings.commodity_spot_tenor else 1 :]

    def fx_weight(self, currency: str) -> float:
        """The delta weight, which is also the relative shock for curvature (MAR21.98)."""
        fx, erm2, pair = self.parameters.fx, self.parameters.erm2, {currency, self.onshore(self.currency)}
        for member, weight in erm2.fx_weights.items() if erm2 else ():
            if pair == {"EUR", member}:
                return weight
        return fx.weight / self._relief(pair <= set(fx.liquid))

    def girr_weight(self, currency: str, tenor: float, curve: str = "") -> float:
        girr = self.parameters.girr
        is_liquid = currency in (*girr.liquid, self.onshore(self.currency))
        if curve in FLAT_CURVES:
            return girr.flat_weight / self._relief(is_liquid and self.choices["root_two_on_inflation_and_basis"])
        return girr.weights[girr.tenors.index(tenor)] / self._relief(is_liquid)

    def girr_shock(self, currency: str) -> float:
        """The parallel shift for curvature: the currency's highest delta weight (MAR21.99)."""
        return max(self.girr_weight(currency, tenor) for tenor in self.parameters.girr.tenors)

    def _relief(self, is_liquid: bool) -> float:
        """The square root of two by which a liquid currency's weight is divided, or 1."""
        return math.sqrt(2) if is_liquid and self.settings.root_two else 1.0
