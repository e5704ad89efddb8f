"""Backtest statistics: Basel's traffic light, Kupiec, Christoffersen, Acerbi-Szekely and FRTB's P&L attribution test.

A loss is a negative P&L, and VaR and ES are positive.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

from risk.kernel.arrays import Array
from scenarios.backtest.exceptions import is_exception

ZONES = ("green", "amber", "red")
BASEL_DAYS, BASEL_CONFIDENCE = 250, 0.99
# By exceptions, from 4 or fewer to 10 or more: the 1996 framework, and MAR32.9.
MULTIPLIERS = {
    "multiplier": (3.0, 3.4, 3.5, 3.65, 3.75, 3.85, 4.0),
    "frtb_multiplier": (1.5, 1.7, 1.76, 1.83, 1.88, 1.92, 2.0),
}
DESK_LIMITS = {0.99: 12, 0.975: 30}  # exceptions in a year (MAR32.19)
FEWEST_ATTRIBUTION_DAYS = 100  # the zones are set for 250, and KS moves in steps of 1 / days
FEWEST_DAYS, TOO_FEW_DAYS = 100, "too few days"
AMBER_CHANCE, RED_CHANCE = 0.05, 0.0001


class LikelihoodRatio(NamedTuple):
    """A likelihood-ratio statistic and its chi-squared p-value."""

    statistic: float
    p_value: float

    @classmethod
    def of(cls, statistic: float, degrees: int = 1) -> "LikelihoodRatio":
        return cls(max(float(statistic), 0.0), float(special.chdtrc(degrees, max(statistic, 0.0))))


def zone_of_chance(chance: float) -> str:
    return ZONES[int(chance <= AMBER_CHANCE) + int(chance <= RED_CHANCE)]


def traffic_light(exceptions: int, days: int, confidence: float) -> str:
    """The Basel zone: amber from where the cumulative binomial reaches 95%, and red from 99.99%."""
    return zone_of_chance(special.bdtrc(exceptions, days, 1 - confidence) if exceptions else 1.0)


def multiplier_for(exceptions: int, name: str = "multiplier") -> float:
    """One of `MULTIPLIERS`, for so many exceptions in 250 days."""
    return MULTIPLIERS[name][min(max(exceptions - 4, 0), 6)]


def can_pass(days: int, confidence: float) -> bool:
    """Whether so many days can clear a model: 100 or more, and enough to expect one exception.

    Fewer can still reject it, as three exceptions in eight days do.
    """
    return days >= max(FEWEST_DAYS, round(1 / (1 - confidence)))


def _log_likelihood(exceptions: float, others: float, chance: float | None = None) -> float:
    chance = exceptions / max(exceptions + others, 1) if chance is None else chance
    return special.xlogy(exceptions, chance) + special.xlog1py(others, -chance)


def kupiec(exceptions: int, days: int, confidence: float) -> LikelihoodRatio:
    """Whether exceptions come at the promised rate (Kupiec 1995)."""
    counts = exceptions, days - exceptions
    return LikelihoodRatio.of(2 * (_log_likelihood(*counts) - _log_likelihood(*counts, 1 - confidence)))


def christoffersen(n00: int, n01: int, n10: int, n11: int) -> LikelihoodRatio:
    """Whether an exception makes the next day's likelier; n01 counts calm days before one (Christoffersen 1998)."""
    return LikelihoodRatio.of(
        2 * (_log_likelihood(n01, n00) + _log_likelihood(n11, n10) - _log_likelihood(n01 + n11, n00 + n10))
    )


def acerbi_szekely(pnl: Array, var: Array, es: Array, confidence: float) -> float:
    """Z2 (Acerbi and Szekely 2014), with `var` at ES's confidence. Below zero, ES is too low."""
    beyond = pnl < -var
    if (es[beyond] <= 0).any():
        return -np.inf
    return float(1 + np.sum(pnl[beyond] / es[beyond]) / (len(pnl) * (1 - confidence)))


@cache
def z2_distribution(days: int, confidence: float) -> tuple[Array, Array]:
    """The distribution of Z2 for normal P&L: its values in rising order, and the cumulative probability of each.

    It is computed because the published limits hold only for 250 days.
    """
    expected, quantile, cells = days * (1 - confidence), special.ndtri(confidence), 2**15
    es = stats.norm.pdf(quantile) / (1 - confidence)
    sums = np.linspace(0, expected + 15 * np.sqrt(expected) + 15, cells)  # of losses beyond VaR, in units of ES
    one_day = np.diff(special.ndtr(np.maximum((sums + sums[1] / 2) * es, quantile)), prepend=0.0)
    return 1 - sums[::-1] / expected, np.cumsum(np.fft.irfft(np.fft.rfft(one_day) ** days)[::-1]).clip(0, 1)


def attribution_zone(spearman: float, distance: float) -> str:
    """The zone of the P&L attribution test, by the limits of MAR32.42."""
    return "red" if spearman < 0.7 or distance > 0.12 else "green" if spearman > 0.8 and distance < 0.09 else "amber"


def attribution_test(hypothetical: Array, theoretical: Array) -> dict[str, Any]:
    """FRTB's P&L attribution (PLA) test: Spearman's correlation, the Kolmogorov-Smirnov distance and the zone."""
    known = ~np.isnan(hypothetical + theoretical)
    first, second = hypothetical[known], theoretical[known]
    if known.sum() < 3 or not np.ptp(first):
        return {"spearman": np.nan, "ks": np.nan, "pla_zone": ""}
    spearman = round(stats.spearmanr(first, second).statistic, 12) if np.ptp(second) else 0.0
    distance = round(stats.ks_2samp(first, second, method="asymp").statistic, 12)  # 30/250 is not above 0.12
    zone = attribution_zone(spearman, distance) if len(first) >= FEWEST_ATTRIBUTION_DAYS else ""
    return {"spearman": spearman, "ks": distance, "pla_zone": zone}


def summary(table: pd.DataFrame, es_confidence: float) -> pd.DataFrame:
    """One row for each method, book and confidence of the table `backtest`, with the methods ranked in each book."""
    groups = table.groupby(["method", "book", "confidence"], sort=False)
    rows = [
        {"method": method, "book": book, "confidence": confidence, **_tests(days, confidence, es_confidence)}
        for (method, book, confidence), days in groups
    ]
    found = pd.DataFrame(rows)
    ordered = found.assign(zone=found["zone"].replace(TOO_FEW_DAYS, "green").map(ZONES.index)).sort_values(
        ["zone", "score"], kind="stable"
    )
    return found.assign(rank=ordered.groupby(["book", "confidence"]).cumcount() + 1)


def _tests(days: pd.DataFrame, confidence: float, es_confidence: float) -> dict[str, Any]:
    var, pnl, es, threshold = (days[name].to_numpy() for name in ("var", "pnl", "es", "es_threshold"))
    exception, count = days["exception"].to_numpy(), len(days)
    hypothetical = int(days.get("hypothetical_exception", exception).sum())
    counted = max(int(exception.sum()), hypothetical)
    rate = kupiec(int(exception.sum()), count, confidence)
    clustering = christoffersen(*np.bincount(2 * exception[:-1] + exception[1:], minlength=4))
    is_basel = (count, confidence) == (BASEL_DAYS, BASEL_CONFIDENCE)
    known, has_es = ~np.isnan(pnl + var), ~np.isnan(pnl + es)
    z2 = acerbi_szekely(pnl[has_es], threshold[has_es], es[has_es], es_confidence) if has_es.any() else np.nan
    z2_chance = float(np.interp(z2, *z2_distribution(int(has_es.sum()), es_confidence))) if has_es.any() else np.nan
    at_es, held = int(is_exception(pnl, threshold).sum()), days["hypothetical"].to_numpy()
    if "hypothetical_exception" in days:  # a missing one counts only where it does against VaR
        is_due = ~np.isnan(held) | days["hypothetical_exception"].to_numpy()
        at_es = max(at_es, int((is_exception(held, threshold) & is_due).sum()))
    desk_passes = counted <= DESK_LIMITS[0.99] and at_es <= DESK_LIMITS[0.975]
    has_desk_test = is_basel and es_confidence == 0.975 and has_es.any()
    margins = (pnl + var)[known]

    def zone(found: str, days: int = count, level: float = confidence) -> str:
        return found if found != "green" or can_pass(days, level) else TOO_FEW_DAYS

    def chance(p_value: float) -> float:
        return p_value if p_value <= AMBER_CHANCE or can_pass(count, confidence) else np.nan

    return {
        "days": count,
        "exceptions": int(exception.sum()),
        "hypothetical_exceptions": hypothetical,
        "missing": int((~known).sum()),
        "expected": count * (1 - confidence),
        "zone": zone(traffic_light(counted, count, confidence)),
        **{name: multiplier_for(counted, name) if is_basel else np.nan for name in MULTIPLIERS},
        "kupiec": rate.statistic,
        "kupiec_p": chance(rate.p_value),
        "independence": clustering.statistic,
        "independence_p": chance(clustering.p_value) if exception.any() else np.nan,
        "conditional_coverage_p": chance(LikelihoodRatio.of(rate.statistic + clustering.statistic, 2).p_value),
        "es_level_exceptions": at_es,
        "desk_test": ("pass" if desk_passes else "fail") if has_desk_test else "",
        "z2": z2,
        "z2_p": z2_chance,
        "es_zone": zone(zone_of_chance(z2_chance), int(has_es.sum()), es_confidence) if has_es.any() else "",
        **attribution_test(held, days["risk_theoretical"].to_numpy()),
        "mean_var": var[known].mean() if known.any() else np.nan,
        # The quantile score, whose mean is least for the true VaR (Gneiting 2011): caution costs too.
        "score": np.mean(margins * (1 - confidence - (margins < 0))) if known.any() else np.nan,
    }
