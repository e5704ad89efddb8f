"""The page of `mrisk cycles`."""

from collections.abc import Mapping
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from reports.html import Chart, Page, Tile, code, day, money, number, status, text
from reports.html.charts import COLOURS
from reports.jobs.cycles.wording import route
from reports.result import Result

MOST_DRAWN = 100
MOST_ROWS = 200  # of one cycle
LONGEST_LABEL = 24
TONES: dict[Any, Any] = {"finding": "bad", "out of order": "warn"}
CYCLE_COLUMNS = {"rank": number("Rank", 0), "verdict": status("Verdict", TONES), "route": text("Route")}
CYCLE_COLUMNS |= {"amount": money("Went round", "", 2), "score": number("Score", 0)}


def with_verdicts(cycles: pd.DataFrame) -> pd.DataFrame:
    """The cycles with their `verdict` and their `route` in words."""
    cases = {"finding": cycles["finding"], "out of order": cycles["order"] == "out of order"}
    verdict = np.select(list(cases.values()), list(cases), "may be chance")
    return cycles.assign(verdict=verdict, route=[route(nodes) for nodes in cycles["nodes"]])


def dates_used(manifest: Mapping[str, Any]) -> str:
    if not (column := manifest["settings"]["date"]):
        return "No dates are used, so a cycle's transfers may come in any order."
    found = ", which was found in the file; --date names another and --no-date ignores it" * manifest["date_was_found"]
    return f"Dates are from the column {column}{found}."


def cycles_page(result: Result) -> Page:
    manifest, cycles = result.manifest, result.cycles
    settings = manifest["settings"]
    page = Page("Circular flows", ", ".join(manifest["inputs"]), manifest)
    lengths = f"of {settings['shortest']} to {settings['longest']} parties"
    page.banner(result.findings, manifest["warnings"], ok=f"No cycle {lengths} stands out from chance")
    page.tiles(
        Tile("Findings", f"{cycles['finding'].sum():,}", lengths),
        Tile("Money round them", f"{cycles['amount'][cycles['finding']].sum():,.0f}", "counted once for each lap"),
        Tile("Transfers", f"{manifest['transfers']['used']:,}", f"of {manifest['rows']:,} rows"),
        Tile("Parties", f"{manifest['parties']:,}"),
    )
    page.note(dates_used(manifest))
    page.section(
        "Cycles",
        "A surprise of 2 or more is a finding: chance would give such a cycle in one file of a hundred, and at 3 in "
        "one of a thousand. The score, up to 100, weighs that with the amount.",
    )
    shown = with_verdicts(cycles)
    columns = CYCLE_COLUMNS | {"surprise": number("Surprise", 1), "laps": number("Laps", 0), "reasons": text("Why")}
    page.table(shown, columns, source="cycles.parquet", empty="No cycle was found.")
    if len(cycles):
        _each_cycle(page, shown, result.cycle_rows)
    if flow := manifest["flow"]:
        page.section("The context", "Where money that can return goes in the long run, if each party pays as it did.")
        page.facts(
            {
                "Back and forth between two parties": f"{flow['reversible']:.1%}",
                "Circulating with the file's usual flow": f"{flow['in_context']:.1%}",
                "Circulating against or across it": f"{flow['out_of_context']:.1%}",
            }
        )
    return page


def _each_cycle(page: Page, cycles: pd.DataFrame, rows: pd.DataFrame) -> None:
    page.section("Each cycle", "An arrow shows all that the cycle's rows moved on that hop.")
    columns = {"lap": number("Lap", 0), "row": code("Row"), "from": text("From"), "to": text("To")}
    columns["amount"] = money("Amount", "", 2)
    if rows["date"].notna().any():
        is_step = rows["date"].dtype == float
        has_times = not is_step and (rows["date"].dropna() != rows["date"].dropna().dt.normalize()).any()
        columns["date"] = text("Step") if is_step else text("Time") if has_times else day("Date")
        written = rows["date"].map("{:.15g}".format, na_action="ignore") if is_step else rows["date"]
        rows = rows.assign(date=written.astype("str"))
    by_rank = rows.groupby("rank")
    for cycle in cycles.head(MOST_DRAWN).itertuples():
        own = by_rank.get_group(cycle.rank)
        with page.option("Cycle", f"{cycle.rank}: {cycle.route}"):
            page.charts(_drawing(cycle, own))
            page.table(own, columns, limit=MOST_ROWS, source="cycle_rows.parquet")
    if len(cycles) > MOST_DRAWN:
        page.note(f"The first {MOST_DRAWN} cycles are drawn; cycle_rows.parquet has the rows of all.")


def _drawing(cycle: Any, rows: pd.DataFrame) -> Chart:
    """The parties clockwise from the top, with an arrow for each hop."""
    chart = Chart(f"Cycle {cycle.rank}", note=f"Why: {cycle.reasons}.", height=380 + 22 * min(cycle.length, 20))
    colour = TONES.get(cycle.verdict, "plain")
    points = 1j * np.exp(-2j * np.pi * np.arange(cycle.length) / cycle.length)
    chart.scatter(points.real, points.imag, colour="main", labels=cycle.nodes, size=16)
    hidden = {"visible": False, "fixedrange": True}
    chart.layout["xaxis"] |= hidden | {"range": [-1.7, 1.7]}
    chart.layout["yaxis"] |= hidden | {"range": [-1.2, 1.2], "scaleanchor": "x"}
    marks = chart.layout["annotations"] = []
    for name, start, end, (_, hop) in zip(cycle.nodes, points, np.roll(points, -1), rows.groupby("hop"), strict=True):
        aside = 0.12j * (end - start) / 2 * (cycle.length == 2)  # or the way back would hide the way there
        tail, head = start + aside, end + aside
        arrow = {"ax": tail.real, "ay": tail.imag, "axref": "x", "ayref": "y", "standoff": 11, "startstandoff": 11}
        marks.append(_mark(head, "") | arrow | {"showarrow": True, "arrowhead": 2, "arrowcolor": COLOURS[colour]})
        when = hop["date"].iloc[0] if len(hop) == 1 and pd.notna(hop["date"].iloc[0]) else ""
        detail = f"{len(hop):,} transfers" if len(hop) > 1 else f"step {when}" if "-" not in when[1:] and when else when
        label = "<br>".join(filter(None, [f"{hop['amount'].sum():,.2f}", detail]))
        marks.append(_mark((start + end) / 2 + 2 * aside, label) | {"bgcolor": "white", "font": {"size": 11}})
        short = name if len(name) <= LONGEST_LABEL else f"{name[: LONGEST_LABEL - 3]}..."
        side = "left" if start.real > 0.1 else "right" if start.real < -0.1 else "center"
        marks.append(_mark(1.1 * start, f"<b>{escape(short, quote=False)}</b>") | {"xanchor": side})
    return chart


def _mark(point: complex, words: str) -> dict[str, Any]:
    return {"x": point.real, "y": point.imag, "text": words, "showarrow": False}
