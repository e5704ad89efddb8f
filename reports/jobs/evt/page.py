"""The page of `mrisk evt`."""

from reports.config import joint_moves
from reports.html import Chart, Page, money, number, percent, text
from reports.jobs.evt.paper import add_decision
from reports.jobs.evt.tails import add_evidence, add_levels, format_years
from reports.result import Result
from risk.book import TOTAL
from risk.market.factors import factor

MOST_BOOKS = 50


def evt_page(result: Result) -> Page:
    manifest = result.manifest
    page = Page(
        "Tail study and proposed limits" if "proposed_positions" in result else "Tail study",
        f"As of {manifest['as_of']}",
        manifest,
    )
    page.banner(result.findings, manifest["warnings"], ok="Every fit passed its checks")
    if "limit_review" in result:
        add_decision(page, result)
    add_levels(page, result)
    if "stress" in result:
        _add_losses(page, result)
    if "proposed_positions" in result:
        _add_proposals(page, result)
    page.new_sheet()
    add_evidence(page, result)
    _add_joint_moves(page, result)
    return page


def _add_losses(page: Page, result: Result) -> None:
    currency, stress = result.manifest["currency"], result["stress"]
    page.section("Losses", "A book with options or barriers may lose most part of the way through a move.")
    columns = {"scenario": text("Scenario"), "pnl": money("P&L at its end", currency)}
    columns |= {"worst_pnl": money("Worst on the way", currency), "worst_at": text("Where")}
    columns["unmoved_share"] = percent("Risk unmoved")
    for book in stress["book"].unique()[:MOST_BOOKS]:
        rows = stress[stress["book"] == book].sort_values("worst_pnl")
        with page.option("Book", book):
            if book == TOTAL:
                chart = Chart("P&L by scenario", x=currency, x_format=",.0f", height=120 + 26 * len(rows))
                for name, label in ("pnl", "At its end"), ("worst_pnl", "Worst on the way"):
                    chart.bar(rows["scenario"], rows[name], label, horizontal=True)
                page.charts(chart)
            page.table(rows, columns, source="stress.parquet")
    if stress["book"].nunique() > MOST_BOOKS:
        page.note(f"These are the first {MOST_BOOKS} books; stress.parquet has them all.")
    if "reverse_stress" in result:
        table = result["reverse_stress"]
        page.table(
            table.assign(
                moves=table["moves"] + table["note"],
                period=table["return_period"].map(format_years, na_action="ignore"),
            ),
            {"book": text("Book"), "loss": money("Loss", currency), "scenario": text("Direction")}
            | {"period": text("Once in so many years"), "moves": text("Prices move by")},
            title="Reverse stress: the smallest move that loses the amount, the most plausible first",
        )


def _add_proposals(page: Page, result: Result) -> None:
    currency, appetite = result.manifest["currency"], result.manifest["settings"]["appetite"]
    page.section("How the limits follow", f"From a loss appetite of {appetite:,.0f} {currency}.")
    page.table(
        result["proposed_positions"],
        {"underlying": text("Underlying"), "position": text("Position in")}
        | {"long_loses": percent("A long loses", 2), "short_loses": percent("A short loses", 2)}
        | {"largest_long": money("Largest long", currency), "largest_short": money("Largest short", currency)}
        | {"threshold": money("Proposed limit", currency)},
        title="The largest position",
        note="Each of these loses the whole appetite alone. The stress limits bind them together.",
    )
    if "proposed_limits" in result:
        page.table(
            result["proposed_limits"],
            {"book": text("Book"), "loss": money("Worst loss today", currency)}
            | {"threshold": money("Proposed limit", currency), "utilisation": percent("Used today", 0)},
            title="Stress limits",
            note="Each book's limit is shared among those under it, in proportion to their worst losses today.",
            source="proposed_limits.parquet",
        )


def _add_joint_moves(page: Page, result: Result) -> None:
    page.section(
        "Joint moves", "How the rest of the market moved on each tail's largest days, scaled to its extreme move."
    )
    shocks = result["stress_shocks"]
    columns = {"factor": text("Factor"), "kind": text("Kind"), "shock": number("Shock", 5)}
    page.note(f"These are the prices. {joint_moves.FILE} has the rates and vols too.")
    for name, rows in shocks[shocks["scenario"].str.endswith(", joint")].groupby("scenario", sort=False):
        with page.option("Scenario", name):
            shown = columns | {"today": number("Today"), "stressed": number("Stressed")}
            page.table(rows[[factor(one).is_price for one in rows["factor"]]], shown)
