"""The P&L distribution, VaR's history, and what drives VaR."""

from typing import Any

import pandas as pd

from reports.html import Chart, Page, code, number, percent, text
from reports.jobs.explain.page import add_explain
from reports.jobs.report.digest import BASIS, Digest, upper_books_first
from reports.rows import largest_first, total
from reports.wording import as_heading, in_words
from risk.book import TOTAL

MOST_GROUPS = 100


def add(page: Page, digest: Digest) -> None:
    page.section("VaR", "VaR and ES are positive for a loss; P&L is negative for a loss.")
    if charts := [*_scenario_charts(digest), *_history_charts(digest)]:
        page.charts(*charts)
    _add_methods(page, digest)
    if "attribution" in digest.result:
        _add_attribution(page, digest)
    add_explain(page, digest.result, follows_book=True)


def _scenario_charts(digest: Digest) -> list[Chart]:
    pnl, var, es = total(digest.result["pnl"]), digest.headline["var"], digest.headline["es"]
    if pnl.empty:
        return []
    method, horizon = pnl["method"].iloc[0], pnl["horizon"].iloc[0]
    pnl = pnl[(pnl["method"] == method) & (pnl["horizon"] == horizon)]
    axis = f"{horizon}-day P&L, {digest.currency}"
    spread = Chart(f"P&L distribution: {len(pnl):,} {in_words(method)} scenarios", x=axis, y="Scenarios")
    charts = [spread.histogram(pnl["pnl"])]
    if (method, horizon) == (var["method"], var["horizon"]):
        spread.rule(x=-var["value"], name=digest.label("var"), colour="bad")
        spread.rule(x=-es["value"], name=digest.label("es"), colour="warn")
    if method != "monte_carlo":
        note = "Not a backtest, as VaR is drawn from these same moves; `mrisk backtest` makes one."
        dated = Chart("Today's book under each past move", y=axis, note=note)
        dated.bar(pd.to_datetime(pnl["scenario"].astype("str")), pnl["pnl"])
        charts.append(dated)
        if (method, horizon) == (var["method"], var["horizon"]):
            dated.rule(y=-var["value"], name=digest.label("var"), colour="bad")
    return charts


def _history_charts(digest: Digest) -> list[Chart]:
    if not digest.earlier:
        return []
    days = {pd.Timestamp(manifest["as_of"]): manifest for manifest in digest.earlier}
    headlines = {day: manifest["headline"] for day, manifest in days.items()}
    headlines[pd.Timestamp(digest.as_of)] = digest.manifest["headline"]
    partial = [day for day, manifest in days.items() if not manifest["complete"]]
    note = f"Incomplete runs among these days: {len(partial)}." if partial else ""
    levels = Chart("VaR and ES on the stored days", y=digest.currency, from_zero=True, note=note)
    for measure, basis in digest.headline.items():
        figures = pd.DataFrame([headline[measure] for headline in headlines.values()], list(headlines))
        figures = figures["value"].where((figures[BASIS] == pd.Series(basis)[BASIS]).all(axis=1))
        levels.line(figures.index, figures, digest.label(measure))
    moves = pd.DataFrame.from_dict({day: row["pnl"] for day, row in headlines.items() if "pnl" in row}, "index")
    if moves.empty:
        return [levels]
    exceptions, tested = moves[moves["exception"]], moves["var"].astype(float).dropna()
    title = f"P&L against the previous day's VaR. Exceptions: {len(exceptions)} of {len(tested)}"
    outcomes = Chart(title, y=digest.currency, note="The P&L of the previous day's book, without new trades.")
    outcomes.bar(moves.index, moves["hypothetical"], "P&L").line(tested.index, -tested, "VaR", colour="warn")
    outcomes.scatter(exceptions.index, exceptions["hypothetical"], "Exception", colour="bad", size=10)
    return [levels, outcomes]


def _add_methods(page: Page, digest: Digest) -> None:
    rows = upper_books_first(digest.result["var"])
    scaling = (", " + rows["scaling"].map(in_words).astype("str")).mask(rows["scaling"] == "none", "")
    rows = rows.assign(
        method=rows["method"].map(in_words),
        measure=rows["measure"].map({"var": "VaR", "es": "ES"}),
        horizon=rows["horizon"].astype("str") + "-day" + scaling,
    )
    columns = {
        "method": text("Method"),
        "measure": text("Measure"),
        "horizon": text("Horizon"),
        "confidence": percent("Confidence", None),
        "value": digest.money("Loss"),
        "lower": digest.money("95% interval: from"),
        "upper": digest.money("to"),
    }
    page.table(
        rows,
        columns,
        title="By method",
        note="The interval is that of sampling error.",
        role="at",
        source="var.parquet",
    )


def _add_attribution(page: Page, digest: Digest) -> None:
    parts, worst = digest.result["attribution"], digest.result["worst_scenarios"]
    figures = {
        "component_var": digest.money("Part of VaR"),
        "component_es": digest.money("Part of ES"),
        "standalone_var": digest.money("VaR alone"),
        "incremental_var": digest.money("Incremental VaR"),
    }
    # Where the firm alone is split, its tables stay in sight whichever book is chosen.
    scope: dict[str, Any] = {"limit": MOST_GROUPS}
    if (parts["book"] != TOTAL).any():
        scope |= {"role": "at", "empty": "This book is not among the config's attribution.books."}
    splits = dict(iter(parts.groupby("by", sort=False, observed=True)))
    for by in sorted(splits, key=lambda by: by != "underlying"):
        rows = splits[by] if by == "book" else largest_first(splits[by], "component_es")
        columns = {"group": (code if by in ("product", "risk_class") else text)(as_heading(by))}
        columns |= {name: column for name, column in figures.items() if rows[name].notna().any()}
        note = f"By {in_words(rows['method'].iloc[0])} VaR. Parts add up to the whole; a negative part is a hedge."
        with page.option("What drives it", f"By {in_words(by)}"):
            page.table(rows, columns, note=note, source="attribution.parquet", **scope)
    columns = {"rank": number("Rank"), "scenario": text("Scenario"), "pnl": digest.money("P&L")}
    columns["drivers"] = text(f"Largest moves, and their P&L in {digest.currency}")
    page.table(worst, columns, title="Worst scenarios", source="worst_scenarios.parquet", **scope)
