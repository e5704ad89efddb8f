"""`mrisk explain`: why value and VaR moved since an earlier day."""

import datetime
from dataclasses import replace
from pathlib import Path

import numpy as np

from reports import store
from reports.arguments import DateLike, as_date, load_setup, should_write, with_settings
from reports.config.loading import ConfigSource
from reports.day import Day, MarketFrames, Positions, folder_for, open_day
from reports.jobs.explain.page import explain_page
from reports.jobs.explain.two_days import KEPT_TABLES, TwoDays, side_of, stored_date
from reports.result import Result
from reports.steps.morning_attention import var_exceptions
from reports.store.earlier_days import last_stored_before
from risk import cluster
from risk.kernel.threads import limited_to
from risk.problems import InputError
from scenarios.explain.var import figures_of
from scenarios.var.methods import refuse_too_many_paths


def explain(
    config: ConfigSource | None = None,
    *,
    since: DateLike | None = None,
    before: Positions | None = None,
    as_of: DateLike | None = None,
    out: Path | str | None = None,
    positions: Positions | None = None,
    market: MarketFrames | None = None,
    threads: int | None = None,
    scheduler: str | None = None,
    write: bool | None = None,
) -> Result:
    """Explain the change in value and VaR from `since` to the as-of date.

    `since` defaults to the last stored day, or else the last scenario day. The earlier positions are `before`, or
    that day's stored run, or else what the config names for that day.
    """
    with limited_to(threads), cluster.using(scheduler):
        day = open_day(load_setup(config, as_of, has_market=market is not None), positions=positions, market=market)
        refuse_too_many_paths(day.book, day.config.var)
        manifest = day.manifest("explain")
        stored = None if since else last_stored_before(day.output, day.as_of, KEPT_TABLES, manifest["warnings"])
        first = _earlier_day(day, since, stored)
        if since and before is None and first in store.days(day.output):
            stored = store.load(day.output / str(first), KEPT_TABLES)
        if before is None and stored is not None:
            days = TwoDays.from_store(day, stored)
            manifest["earlier_inputs"] = stored.manifest["inputs"]
        else:
            if np.datetime64(first) not in day.history.days:
                raise InputError(f"the market has no quotes on {first}; give a quoted or stored day with --from")
            given = positions if before is None else before
            setup = replace(day.setup, positions_day=day.as_of if before is None else first)
            earlier = open_day(with_settings(setup, as_of=first), positions=given, market=market)
            side, manifest["earlier_inputs"] = side_of(earlier), earlier.manifest("explain")["inputs"]
            if before is None and earlier.loaded.table.name == day.loaded.table.name:
                known = np.flatnonzero(~(side.book.trades["trade_date"] > np.datetime64(first)))
                side = replace(side, book=side.book.take(known), terms=side.terms.iloc[known].reset_index(drop=True))
                manifest["warnings"].append(
                    f"no run of {first} is stored, so today's positions stand in for its own, less any with a later "
                    "trade_date; give that day's file with --before"
                )
            days = TwoDays.of(day, side)
        result = Result({}, manifest | {"since": days.since, "complete": days.complete})
        days.add_values(result)
        result.tables |= days.var_tables(day.config.var, figures_of(days.after, day.config.var, day.history))
    result.manifest["warnings"] += [*days.warnings(), *days.var_warnings(result["var_change"])]
    limited = [limit.book for limit in day.limits if limit.measure in ("var", "es")]
    result.findings, elsewhere = var_exceptions(result, limited)
    result.manifest["warnings"] += elsewhere
    if not should_write(write, config, out):
        return result
    folder = folder_for(day.setup, "explain", day.as_of, out)
    return store.publish(result, folder, {"explain.html": explain_page(result).render()})


def _earlier_day(day: Day, since: DateLike | None, stored: Result | None) -> datetime.date:
    earlier = [date for date in day.history.scenario_days[-2:].tolist() if date < day.as_of]
    latest = max(earlier, default=None) if stored is None else stored_date(stored)
    first = as_date(since, "--from") if since else latest
    if first is None or first >= day.as_of:
        raise InputError(
            f"there is nothing to explain up to {day.as_of}; give an earlier day with --from, and its quotes"
        )
    return first
