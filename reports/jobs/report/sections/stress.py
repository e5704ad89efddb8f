"""Stress scenarios and the extreme moves behind them."""

from reports.html import Chart, Page, code, percent, text
from reports.jobs.evt import tails
from reports.jobs.report.digest import Digest, upper_books_first
from reports.rows import total

MOST_BARS = 12
MOST_TAILS = 12
MOST_GAPS = 20


def add(page: Page, digest: Digest) -> None:
    if len(digest.result["stress"]):
        _add_scenarios(page, digest)
    if "evt" in digest.result:
        levels = digest.result["evt"]
        tails.add_levels(page, digest.result, tiles=False)
        fitted = levels[levels["method"] == "pot"]
        for underlying, rows in fitted.head(MOST_TAILS).groupby("underlying", sort=False):
            with page.option("Underlying", underlying):
                page.charts(*(tails.return_level_chart(level, digest.result) for _, level in rows.iterrows()))
        page.note("`mrisk evt` plots every tail, with the evidence for its level.")


def _add_scenarios(page: Page, digest: Digest) -> None:
    page.section("Stress", "A book with barriers can lose most inside a move, so the worst point on the way is shown.")
    stress = digest.result["stress"].sort_values(["worst_pnl", "pnl"])
    worst = total(stress).head(MOST_BARS)
    chart = Chart("The firm's worst scenarios", x=f"P&L, {digest.currency}", height=100 + 26 * len(worst))
    chart.bar(worst["scenario"], worst["worst_pnl"], "Worst on the way", colour="bad", horizontal=True)
    page.charts(chart.bar(worst["scenario"], worst["pnl"], "At the end", colour="plain", horizontal=True))
    columns = {
        "scenario": text("Scenario"),
        "family": code("Kind"),
        "pnl": digest.money("P&L at the end"),
        "worst_pnl": digest.money("Worst on the way"),
        "worst_at": text("Worst at"),
    }
    if "unmoved_share" in stress:  # days stored by earlier versions lack it
        columns["unmoved_share"] = percent("Risk unmoved")
    page.table(upper_books_first(stress), columns, title="Scenarios", role="at", source="stress.parquet")
    if len(gaps := digest.result.get("stress_gaps", ())):
        columns = {"factor": text("Factor"), "risk": digest.money("P&L in a standard move")}
        columns |= {"share": percent("Share of its risk"), "cause": text("Why")}
        page.table(
            upper_books_first(gaps),
            columns,
            title="Risk that stress misses",
            role="at",
            limit=MOST_GAPS,
            source="stress_gaps.parquet",
        )
    columns = {"scenario": text("Scenario"), "description": text("What it is")}
    scenarios = digest.result["stress_scenarios"]
    if scenarios["unmoved"].any():
        columns["unmoved"] = text("Left flat for want of history")
    page.table(scenarios, columns, title="What the scenarios are", limit=200, source="stress_scenarios.parquet")
    if "reverse_stress" in digest.result:
        columns = {"book": text("Book"), "loss": digest.money("Loss"), "scenario": text("Scenario")}
        columns |= {"years": text("Once in so many years"), "moves": text("Moves"), "note": text("Note")}
        reverse = digest.result["reverse_stress"]
        reverse = reverse.assign(years=reverse["return_period"].map(tails.format_years, na_action="ignore"))
        page.table(
            reverse, columns, title="What it takes to lose this much", role="under", source="reverse_stress.parquet"
        )
