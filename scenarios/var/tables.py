"""The tables `var` and `pnl`, and the methods in words."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from risk.book import TOTAL
from risk.kernel.arrays import Array
from scenarios.var.measures import QUANTILE_RULES, SHORTFALL_RULES, Measure
from scenarios.var.methods import VarPlan
from scenarios.var.settings import PARAMETRIC, VarSettings


def levels(settings: VarSettings) -> list[tuple[Measure, float]]:
    """Each measure and confidence that the run reports."""
    var: list[tuple[Measure, float]] = [("var", level) for level in settings.confidence]
    return var + [("es", level) for level in settings.es_confidence]


def headline(settings: VarSettings) -> dict[Measure, float]:
    """The confidence of the headline VaR, and of the headline ES."""
    return {"var": settings.confidence[0], "es": settings.es_confidence[0]}


def var_table(plans: Sequence[VarPlan], pnls: Sequence[Array], books: list[str], settings: VarSettings) -> pd.DataFrame:
    """The table `var`.

    The first row of each book and measure is its headline figure. `threshold` is the VaR at a row's confidence.
    """
    parts = []
    for plan, pnl in zip(plans, pnls, strict=True):
        distribution = plan.distribution(pnl, books)
        for measure, confidence in levels(settings):
            lower, upper = distribution.interval(measure, confidence)
            figures = {"value": distribution.value(measure, confidence), "lower": lower, "upper": upper}
            figures["threshold"] = distribution.value("var", confidence)
            keys = {"method": plan.method, "book": books, "measure": measure, "confidence": confidence}
            scaled = {name: plan.multiplier * figure for name, figure in figures.items()}
            parts.append({**keys, "horizon": plan.horizon, **scaled, "scaling": plan.scaling})
    return pd.DataFrame({name: np.ravel([np.full(len(books), part[name]) for part in parts]) for name in parts[0]})


def pnl_table(plans: Sequence[VarPlan], pnls: Sequence[Array], books: list[str]) -> pd.DataFrame:
    """The vectors behind the figures. Those that are scaled by root time stand here unscaled, with a horizon of 1."""
    parts = {}
    is_weighted = any(plan.scenarios.weights is not None for plan in plans)
    for plan, pnl in zip(plans, pnls, strict=True):
        scenarios = plan.scenarios
        if plan.method not in PARAMETRIC:
            counted = np.zeros(pnl.T.shape, bool)
            for its_own, book in zip(counted, books, strict=True):
                its_own[plan.rows(book)] = True
            book_of, scenario_of = np.nonzero(counted)
            columns = {
                "method": plan.method,
                "book": pd.array(books, dtype="str").take(book_of),
                "scenario": scenarios.labels.astype("str").array.take(scenario_of),
                "pnl": pnl.T[counted],
                "horizon": scenarios.horizon,
            }
            if is_weighted:
                columns["weight"] = (
                    len(books) / len(book_of) if scenarios.weights is None else scenarios.weights[scenario_of]
                )
            parts[plan.method, scenarios.horizon] = pd.DataFrame(columns, copy=False)
    types = {"method": "str", "book": "str", "scenario": "str", "pnl": float, "horizon": int}
    return pd.concat(parts.values(), ignore_index=True) if parts else pd.DataFrame(columns=list(types)).astype(types)


def in_words(plans: Sequence[VarPlan], settings: VarSettings) -> dict[str, str]:
    """The VaR methods' assumptions in words, for the manifest and the report."""
    paths, covariance = settings.monte_carlo, settings.covariance
    from_moves = f"the {covariance.kind} covariance of {settings.window:,} daily moves"
    from_moves += f" (decay {covariance.decay:g})" if covariance.kind == "ewma" else ""
    shape = "normal" if paths.distribution == "normal" else f"Student-t ({paths.degrees_of_freedom:g} degrees)"
    bounds = f"vol floor {settings.filtered.floor:g}, move cap {settings.filtered.cap:g}"
    texts = {
        "historical": "{moves}, equally weighted.",
        "age_weighted": f"{{moves}}, with weights that decay by {settings.age_weighted.decay:g} a day.",
        "filtered_ewma": f"{{moves}}, rescaled to today's EWMA vols (decay {settings.filtered.decay:g}; {bounds}).",
        "filtered_garch": f"{{moves}}, rescaled to today's GARCH(1,1) vols ({bounds}).",
        "stressed": f"{{moves}}: the window with the largest VaR for {TOTAL}. Each book has its own worst window.",
        "monte_carlo": f"{paths.paths:,} {shape} scenarios from {from_moves}, fully revalued.",
        "delta_normal": f"Linear in every factor, with {from_moves}.",
        "delta_gamma": f"DeltaGamma in prices and linear in rates and vols, with {from_moves}.",
        "evt": f"A generalised Pareto on the worst {settings.evt.share:.0%} of {{moves}}.",
    }
    words = {}
    for plan in plans:
        labels, days = plan.scenarios.labels[plan.rows(TOTAL)], plan.horizon
        moves = f"{len(labels):,} moves from {labels[0]} to {labels[-1]}" if len(labels) else ""
        scaling = {
            "none": "",
            "overlapping": f" Each spans {days} days, and they overlap.",
            "root_time": f" The one-day figure is multiplied by the square root of {days}.",
            "scaled_covariance": f" The covariance is multiplied by {days}.",
        }
        name = f"VaR, {plan.method}" + (f", {days} days" if days > 1 else "")
        words[name] = texts[plan.method].format(moves=moves) + scaling[plan.scaling]
    words["Quantile rule"] = (
        f"Of n scenarios with tail share p, VaR is the loss of rank {QUANTILE_RULES[settings.quantile][0]} "
        f"({settings.quantile}), and ES the mean of the worst {SHORTFALL_RULES[settings.shortfall][0]}. No time passes."
    )
    return words
