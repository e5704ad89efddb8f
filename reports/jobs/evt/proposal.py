"""What the limits committee is asked to approve: the files, and each limit beside the current one and today's use."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import yaml

from reports.config import joint_moves
from reports.day import Day
from reports.result import Result
from reports.steps import stress, var
from reports.steps.daily import new_result
from reports.wording import counted, limit_on
from risk.book import book_spellings
from risk.problems import InputError
from scenarios.limits.gaps import material_gaps
from scenarios.limits.proposals import labels_as_in
from scenarios.limits.settings import Limit
from scenarios.limits.usage import measure_limits, source_table
from scenarios.stress.coverage import Coverage
from scenarios.stress.settings import Approved

PROPOSAL = "proposed_limits.yaml"
HEADING = """\
# Proposed by `mrisk evt` on the data up to {as_of}; evt.html explains it. To approve it, copy it and
# {table} beside the config, edit what you like, and add `include: <its name>` to the config.
# The shocks then stay as they are here. A move of kind log is a log change: 0.05 is about 5%.
"""
REVIEW = {"book": "str", "limit": "str", "measure": "str", "value": float, "current": float, "proposed": float}
REVIEW |= {"current_status": "str", "proposed_status": "str", "uncovered": "str"}


def files(limits: Sequence[Limit], approved: Approved) -> dict[str, str]:
    """The short file to approve, with a line for each limit and each move, and the table of joint moves."""
    table = joint_moves.as_table(approved)
    section: dict[str, Any] = approved.model_dump(exclude={"shocks": {"__all__": {"__all__": {"joint"}}}})
    section["joint_moves"] = {"file": joint_moves.FILE, "sha256": joint_moves.digest(table)}
    listed: list[dict[str, Any]] = [{"book": limit.book} | limit.model_dump(exclude_unset=True) for limit in limits]
    text = HEADING.format(as_of=approved.fitted, table=joint_moves.FILE) + "limits:\n" * bool(listed)
    style: dict[str, Any] = {"sort_keys": False, "width": 9999, "allow_unicode": True}
    for keys in listed:
        keys["threshold"] = int(keys["threshold"]) if keys["threshold"].is_integer() else keys["threshold"]
        text += "- " + yaml.safe_dump(keys, default_flow_style=True, **style)
    text += yaml.safe_dump({"stress": {"approved": section}}, default_flow_style=None, **style)
    return {PROPOSAL: text, joint_moves.FILE: table.to_csv(index=False, lineterminator="\n")}


def review(
    result: Result,
    current: Sequence[Limit],
    proposed: Sequence[Limit],
    day: Day | None,
    risks: Mapping[str, pd.DataFrame],
    coverage: Coverage | None,
) -> None:
    """Add the table `limit_review`, and a finding for each proposal that would be breached on approval.

    `day` has the config's own settings, and `risks` the book's Greeks, exposures and losses in the study's scenarios.
    """
    gaps, notes = material_gaps(proposed, coverage), result.manifest["warnings"]
    now = _measured(current, day, _daily_run_tables(current, day, risks, notes) if day else {}, [""] * len(current))
    then = _measured(proposed, day, risks, gaps)
    now["book"] = now["book"].map(book_spellings(now["book"], then["book"])).astype("str")
    then["limit"] = labels_as_in(current, proposed)
    now = now.drop(columns="uncovered").rename(columns={"threshold": "current", "status": "current_status"})
    then = then.rename(columns={"threshold": "proposed", "status": "proposed_status"})
    both = then.merge(now, "outer", ["book", "limit"], suffixes=("", "_now"))
    both = both.fillna({"value": both["value_now"], "measure": both["measure_now"]})
    table = (
        both[list(REVIEW)].astype(REVIEW).fillna(dict.fromkeys(["current_status", "proposed_status", "uncovered"], ""))
    )
    used = table["value"] / table["proposed"].fillna(table["current"])
    order = np.lexsort([-used.fillna(0.0), table["proposed"].isna()])
    result.tables["limit_review"] = table = table.iloc[order].reset_index(drop=True)
    result.findings += [
        f"Breached on approval: {limit_on(row.limit, row.book)} is {row.value:,.0f} "
        f"against the proposed {row.proposed:,.0f}"
        for row in table[table["proposed_status"] == "breach"].itertuples()
    ]
    if count := int((table["proposed_status"] == "incomplete").sum()):
        notes.append(f"{counted(count, 'proposed limit')} would be incomplete, as the study leaves a material risk out")
    if day is None and proposed:
        result.manifest["not_run"] = ["The proposals against today's positions, as none were read"]


def _measured(
    limits: Sequence[Limit], day: Day | None, tables: Mapping[str, pd.DataFrame], gaps: list[str]
) -> pd.DataFrame:
    columns = ["book", "limit", "measure", "value", "threshold", "status", "uncovered"]
    if day is None:
        rows = [(*limit.key, limit.measure, np.nan, limit.threshold, "", "") for limit in limits]
        return pd.DataFrame(rows, columns=columns).astype({"book": "str", "limit": "str"})
    table = measure_limits(limits, tables, day.market, gaps, complete=True)[columns]
    return table.assign(status=table["status"].mask(table["value"].isna(), "not measured"))


def _daily_run_tables(
    limits: Sequence[Limit], day: Day, risks: Mapping[str, pd.DataFrame], notes: list[str]
) -> dict[str, pd.DataFrame]:
    """The tables that the current limits are read from. Their stress is the daily run's, not the study's."""
    run, needed = new_result(day), set(map(source_table, limits))
    steps = {"var": lambda: var.add(run, day), "stress": lambda: stress.add(run, day, stress.plan_for(day))}
    run.tables |= {name: table for name, table in risks.items() if name != "stress"}
    for name in needed & steps.keys():
        try:
            steps[name]()
        except InputError as error:
            notes.append(f"Today's use of the current {name} limits is not shown: {error.problems[0]}")
    return run.tables
