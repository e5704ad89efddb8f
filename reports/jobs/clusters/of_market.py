"""Clusters of a config's risk factors, with the book's ES by cluster and the config lines of its proxies."""

from collections.abc import Mapping

import pandas as pd

from reports.config.loading import Setup
from reports.day import Day, MarketFrames, Positions, market_manifest, open_day, open_history
from reports.jobs.clusters.wording import NO_CLUSTER, cluster_name, config_lines, summary_notes, weak_proxies
from reports.result import Result
from risk import progress
from risk.market.factors import factor
from risk.problems import InputError, first_few, folded
from scenarios.clusters.factors import MarketFactors, moves_for_var
from scenarios.clusters.members import cluster_tables, refuse_too_many
from scenarios.clusters.shortfall import shortfall_by_group
from scenarios.var.methods import refuse_too_many_paths

MOST_LONE_ROWS = 20  # up to so many factors in no cluster each have a row of ES


def market_clusters(
    setup: Setup,
    count: int | None,
    window: int | None,
    positions: Positions | None,
    market: MarketFrames | None,
    allow_partial: bool,
) -> Result:
    config, day = setup.config, None
    if positions is not None or config.positions is not None:
        day = open_day(setup, positions=positions, market=market, allow_partial=allow_partial)
    history = day.history if day else open_history(setup, market)
    if history.quotes.problems:
        raise InputError(history.quotes.problems)
    factors, window = MarketFactors(history), window or config.var.window
    days, needed = factors.days(window), moves_for_var(history, config.var)
    refuse_too_many(len(history.layout.names), len(days) - 1)
    with progress.task("Clustering"):
        moves = factors.own_moves(days).reindex(columns=history.layout.names)
        prices = [name for name in moves if factor(name).is_price]
        tables = cluster_tables(moves, count, left_out=factors.left_out, leaders=prices)
    with progress.task("Choosing proxies"):
        tables["proxies"] = proxies = factors.proxies(needed)
    new = proxies[(proxies["proxy"] != "") & (proxies["proxy"] != proxies["configured"])]
    about = {"period": [str(days[1]), str(days[-1])], "moves": len(days) - 1, "basis": "Daily moves, as VaR takes them"}
    manifest = day.manifest("clusters", **about) if day else market_manifest(setup, history, "clusters", **about)
    manifest["settings"]["clusters"] = {"count": count, "window": window}
    manifest["config_lines"] = config_lines(config.proxies, new)
    manifest["warnings"] += summary_notes(tables, len(days) - 1, window)
    manifest["warnings"] += _without_log_moves(factors, days[0])
    if len(history.scenario_days) <= needed:
        manifest["warnings"].append(f"VaR needs {needed:,} moves, more than the whole market has; no proxy mends that")
    result = Result(tables, manifest)
    if day:
        for name in "members", "proxies":
            tables[name]["in_book"] = tables[name]["series"].isin(day.book.factors)
        _add_shortfall(result, day, dict(zip(new["series"], new["proxy"], strict=True)))
    is_needed = proxies["in_book"] if day else pd.Series(True, proxies.index)
    if len(lacking := proxies[is_needed & ((proxies["proxy"] == "") | proxies.index.isin(new.index))]):
        result.findings.append(
            f"Too little history for VaR, and no usable proxy in the config: {first_few(lacking['series'].tolist())}"
        )
    result.findings += weak_proxies(proxies[is_needed])
    return result


def _without_log_moves(factors: MarketFactors, first: object) -> list[str]:
    lowest = factors.history.quotes.table.loc[first:, factors.names].min()
    names = [name for name in lowest.index[lowest <= 0] if factors.history.shock_kind(name) == "log"]
    remedy = "those days are left out. Give them `absolute` under `shocks` in the config"
    return [f"No log move to or from a price of 0 or less, for {first_few(names)}: {remedy}"] * bool(names)


def _add_shortfall(result: Result, day: Day, proposed: Mapping[str, str]) -> None:
    """Add ES by cluster. Where the run would be refused, it is the ES that the proposed proxies would give."""
    members, centres = result["members"].set_index("series"), result["clusters"].set_index("cluster")["centre"]
    history = day.history.with_proxies(day.history.quotes.proxies | dict(proposed))
    numbers = members["cluster"].reindex(day.book.factors, fill_value=0)
    for name in numbers.index[numbers == 0].intersection(list(history.quotes.proxies)):
        numbers[name] = members["cluster"][history.quotes.proxies[name]]  # it moves as its proxy does
    are_few = (numbers == 0).sum() <= MOST_LONE_ROWS
    group = {
        name: cluster_name(number, centres[number]) if number else name if are_few else NO_CLUSTER
        for name, number in numbers.items()
    }
    try:
        refuse_too_many_paths(day.book, day.config.var)
        with progress.task("Splitting ES"):
            table = shortfall_by_group(day.book, history, day.config.var, group)
    except InputError as error:
        result.manifest["not_run"] = ["ES by cluster, as VaR is refused"]
        result.findings += [f"VaR is refused: {problem}" for problem in folded(error.problems)]
        return
    table.insert(0, "cluster", table["group"].map({group[name]: number for name, number in numbers.items()}))
    result.tables["cluster_es"] = table = table.fillna({"cluster": 0}).astype({"cluster": int})
    by_cluster = table[table["cluster"] > 0].set_index("cluster")["component_es"]
    result["clusters"]["component_es"] = result["clusters"]["cluster"].map(by_cluster).fillna(0.0)
    if used := [name for name in day.book.factors if name in proposed]:
        result.manifest["warnings"].insert(0, f"ES is worked out with the proposed proxies for {first_few(used)}")
