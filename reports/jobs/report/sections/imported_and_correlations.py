"""Imported sensitivities, and the correlations that price spreads."""

from reports.html import Page, number, text
from reports.jobs.report.digest import Digest
from reports.rows import largest_first

MOST_OPTIONS = 50


def add(page: Page, digest: Digest) -> None:
    if "imported" in digest.result:
        page.section("Imported risk", "Sensitivities from other systems count in VaR, stress and limits, as linear.")
        columns = {"book": text("Book"), "rows": number("Rows", 0), "var": digest.money("VaR")}
        columns |= {"imported_var": digest.money("Imported alone"), "var_without": digest.money("Without them")}
        page.table(digest.result["imported"], columns, role="under", source="imported.parquet")
    if "correlations" in digest.result:
        page.section(
            "Correlations",
            "Each correlation's distance from 1 is doubled, and then halved. No other figure includes these losses.",
        )
        moves = {"pnl_down": digest.money("P&L if lower"), "pnl_up": digest.money("P&L if higher")}
        page.table(
            digest.result["correlation_stress"],
            {"book": text("Book"), **moves},
            role="under",
            source="correlation_stress.parquet",
        )
        columns = {"trade_id": text("Trade"), "first_price": text("Between"), "last_price": text("And")}
        columns |= {"correlation": number("Correlation", 3), "source": text("Source")}
        columns |= {"down": number("Lower", 3), "up": number("Higher", 3), **moves}
        options = largest_first(digest.result["correlations"], "pnl_down")
        page.table(options, columns, title="By option", limit=MOST_OPTIONS, source="correlations.parquet")
