"""`mrisk evt`: extreme value theory on each price's tails, and the stress limits that follow from it."""

import datetime
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from reports import store
from reports.arguments import load_setup, should_write
from reports.config.loading import ConfigSource, Setup, load_config
from reports.day import Day, MarketFrames, Positions, folder_for, market_manifest, open_day, open_history
from reports.jobs.evt import proposal
from reports.jobs.evt.page import evt_page
from reports.result import Result
from reports.steps.stress import add_coverage, appetite_findings, drift_findings, unmoved_warnings
from reports.wording import in_words
from risk import progress
from risk.book import TOTAL, Book
from risk.greeks.buckets import sensitivities
from risk.greeks.tables import book_greeks, exposures, ladders
from risk.greeks.trades import trade_risk
from risk.market.factors import factor
from risk.market.history import History
from risk.problems import InputError, Problem
from scenarios.evt.evidence import SEED, evidence
from scenarios.evt.levels import level_table, warnings_of
from scenarios.evt.settings import EvtSettings
from scenarios.limits import proposals
from scenarios.limits.in_force import in_force
from scenarios.limits.settings import Limit
from scenarios.stress.correlations import correlation_tables
from scenarios.stress.coverage import Coverage
from scenarios.stress.extremes import drift, fitted_extremes, frozen
from scenarios.stress.losses import shock_table, stress_tables
from scenarios.stress.plan import StressPlan, fits_for
from scenarios.stress.reverse import reverse_problems, reverse_stress


def evt(
    config: ConfigSource | None = None,
    *,
    as_of: datetime.date | str | None = None,
    out: Path | str | None = None,
    underlyings: Sequence[str] | str | None = None,
    horizon: int | None = None,
    return_period: float | None = None,
    start: datetime.date | str | None = None,
    appetite: float | str | None = None,
    loss: float | str | None = None,
    positions: Positions | None = None,
    market: MarketFrames | None = None,
    use_positions: bool = True,
    write: bool | None = None,
) -> Result:
    """Extreme moves with their evidence and, given positions, the losses in them. Arguments override the config.

    `appetite` is the loss from which limits are proposed, and `loss` the one that reverse stress looks for.
    """
    changes = {"underlyings": underlyings, "horizon": horizon, "return_period": return_period, "start": start}
    configured = load_setup(config, as_of, has_market=market is not None)
    setup, settings = _overridden(configured, changes, appetite, loss)
    stress, appetite = setup.config.stress, setup.config.appetite
    plan, day, losses = StressPlan(), None, ({TOTAL: appetite} if appetite else {}) | stress.reverse

    def fit(history: History, books: list[Book], problems: list[Problem]) -> None:
        try:
            plan.fits = fits_for(plan, history, settings, books)
            if not plan.fits:
                raise InputError("there is no pair or commodity to fit; name one under `evt`, or with --underlying")
            plan.extremes = fitted_extremes(history, plan.fits, settings, history.layout.names)
        except InputError as error:
            problems = [*problems, *error.problems]
        if problems:
            raise InputError(problems)

    if use_positions and (positions is not None or setup.config.positions):
        checks = [lambda day: fit(day.history, [day.book], reverse_problems(day.book, day.history, settings, losses))]
        day = open_day(setup, positions=positions, market=market, checks=checks)
        history, manifest = day.history, day.manifest("evt", seeds={"goodness_of_fit": SEED})
    else:
        history = open_history(setup, market)
        needless = [Problem("reverse stress needs positions; name some, or leave out --loss")] if loss else []
        fit(history, [], [*history.quotes.problems, *needless])
        manifest = market_manifest(setup, history, "evt", seeds={"goodness_of_fit": SEED})
    plan.scenarios = [scenario for extreme in plan.extremes for scenario in extreme.scenarios()]

    result = Result({"evt": level_table(plan.fits, settings), **evidence(plan.fits, settings)}, manifest)
    with progress.task("Asking pyextremes"):
        from scenarios.evt.second_opinion import second_opinion

        result.tables["evt_second_opinion"] = second_opinion(plan.fits, settings)
    result.manifest["warnings"] += plan.warnings
    _report_poor_fits(result)
    if stress.approved and stress.approved.answers(settings):
        result.tables["evt_drift"] = drift(stress.approved, result["evt"], stress.drift)
        result.findings += drift_findings(result["evt_drift"])
    result.tables["stress_shocks"] = shock_table(history, plan.scenarios)
    risks, coverage = _add_losses(result, day, plan, settings, losses) if day else ({}, None)
    approved, limits = frozen(history, plan.extremes, settings), list[Limit]()
    if appetite:
        limits = _propose(result, history, plan, appetite, day.book.tree.nodes if day else [])
        if day:
            result.findings += appetite_findings(result["stress"], appetite)
            day = replace(
                day, setup=replace(configured, config=configured.config.with_books_spelt_as(day.book.tree.leaves))
            )
        current = day.limits if day else in_force(configured.config.limits, approved.fitted, configured.config.var)
        proposal.review(result, current, limits, day, risks, coverage)
    if not should_write(write, config, out):
        return result
    files: dict[str, str | bytes] = {**proposal.files(limits, approved), "evt.html": evt_page(result).render()}
    return store.publish(result, folder_for(setup, "evt", history.as_of, out), files)


def _overridden(setup: Setup, changes: dict[str, Any], appetite: Any, loss: Any) -> tuple[Setup, EvtSettings]:
    """The setup with the call's arguments in place of the config's, checked as a config would be."""
    config, given = setup.config, {key: value for key, value in changes.items() if value is not None}
    section = (config.evt.model_dump() if config.evt else {}) | given
    listed = section.get("underlyings", [])
    section["underlyings"] = [
        name for names in ([listed] if isinstance(listed, str) else listed) for name in names.split(",")
    ]
    absolute = section.pop("absolute", [])
    reverse = {} if loss is None else {TOTAL: loss}
    asked = load_config({"evt": section, "appetite": appetite, "stress": {"reverse": reverse}}).config
    assert asked.evt
    settings = asked.evt.model_copy(update={"absolute": absolute})
    stress = config.stress.model_copy(update={"reverse": config.stress.reverse | asked.stress.reverse})
    update = {"evt": settings, "stress": stress, "appetite": asked.appetite or config.appetite}
    return replace(setup, config=config.model_copy(update=update)), settings


def _report_poor_fits(result: Result) -> None:
    """Stress shocks come from peaks over threshold, so block maxima give only warnings."""
    warnings = result.manifest["warnings"]
    warnings += warnings_of(result["evt"])
    for row in result["evt_fit"].query("not passed").itertuples():
        (result.findings if row.method == "pot" else warnings).append(
            f"{row.underlying} {row.direction}: the model of {in_words(row.method)} fits poorly "
            f"(Anderson-Darling p {row.anderson_darling_p:.3f}); look at its QQ plot"
        )
    for row in result["evt_second_opinion"].query("not agrees").itertuples():
        (result.findings if row.method == "pot" else warnings).append(
            f"{row.underlying} {row.direction}: pyextremes' level by {in_words(row.method)} differs by {row.gap:+.1%}"
        )


def _add_losses(
    result: Result, day: Day, plan: StressPlan, settings: EvtSettings, losses: dict[str, float]
) -> tuple[dict[str, pd.DataFrame], Coverage | None]:
    """Add the stress losses. Return the tables that limits are read from, and which risks the scenarios cover."""
    tables = stress_tables(day.book, day.history, plan, day.config.stress.steps)
    result.tables |= {"stress": tables["stress"].drop(columns="point"), "stress_scenarios": tables["stress_scenarios"]}
    result.manifest["warnings"] += unmoved_warnings(tables["stress_scenarios"])
    risk = trade_risk(day.book, day.market)
    risks = {"greeks": book_greeks(risk), "sensitivities": sensitivities(risk, day.market)[0]}
    risks |= {"ladders": ladders(day.book, day.market), "exposures": exposures(risk, day.market)}
    result.tables |= (correlations := correlation_tables(day.book, day.market))
    coverage = add_coverage(result, risks, day.history, plan)
    gaps = result["stress_gaps"].loc[result["stress_gaps"]["book"] == TOTAL, "factor"]
    if others := [name for name in gaps if factor(name).is_price]:
        result.manifest["warnings"].append(
            f"No tail is fitted for {', '.join(others)}, so losses and limits count only their joint moves"
        )
    if losses:
        result.tables["reverse_stress"] = reverse_stress(day.book, day.history, plan, settings, losses)
    return risks | correlations | {"stress": result["stress"]}, coverage


def _propose(result: Result, history: History, plan: StressPlan, appetite: float, nodes: Sequence[str]) -> list[Limit]:
    """Add the tables behind the proposed limits, and return those limits."""
    positions = result.tables["proposed_positions"] = proposals.largest_positions(history, plan.extremes, appetite)
    books: pd.DataFrame | None = None
    if "stress" in result:
        books = result.tables["proposed_limits"] = proposals.stress_limits(result["stress"], nodes, appetite)
    with_correlations = set(result["correlation_stress"]["book"]) if "correlation_stress" in result else set()
    return proposals.as_limits(positions, books, appetite, with_correlations)
