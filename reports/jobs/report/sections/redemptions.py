"""TARFs and accumulators: how long they are likely to run, and what they hold after an extreme move."""

from reports.html import Page, code, day, money, number, percent, text
from reports.jobs.report.digest import Digest
from risk.problems import first_few

MOST_TRADES, MOST_NAMED = 300, 8
SOURCE = "redemption_watch.parquet"
CASES = {"": "today", "_down": "after fall", "_up": "after rise"}


def add(page: Page, digest: Digest) -> None:
    if "redemption_watch" not in digest.result:
        return
    page.section("TARFs and accumulators", "Their open fixings, with the largest remaining notional first.")
    watch = digest.result["redemption_watch"]
    watch = watch.assign(unit=digest.delta_units(watch["underlying"]), used=watch["accrued"] / watch["target"])
    named = {"trade_id": text("Trade"), "underlying": text("Underlying")}
    life = {
        "product": code("Product"),
        "next_fixing": day("Next fixing"),
        "open_fixings": number("Fixings left", 0),
        "used": percent("Target used", 0),
        "ends_next": percent("Chance of ending", 0, "at the next fixing"),
        "expected_life": number("Expected life", 2, "years"),
        "remaining_notional": money("Notional if it never ends", "units, with leverage"),
        "unit": text("Unit"),
    }
    page.table(watch, named | life, title="Life", role="under", limit=MOST_TRADES, source=SOURCE)

    unmoved = watch.loc[watch["pnl_down"].isna() | watch["pnl_up"].isna(), "underlying"].astype("str").unique()
    note = "Each trade's own underlying falls or rises by its EVT move, and nothing else moves."
    if len(unmoved):
        note += f" Not run for {first_few(unmoved, MOST_NAMED)}: no tail is fitted; see `evt` in the config."
    exposure = {f"delta{case}": money(f"Delta {words}", "units") for case, words in CASES.items()}
    exposure |= {"unit": text("Unit"), "pv": digest.money("Value today")}
    exposure |= {f"pnl{case}": digest.money(f"P&L {words}") for case, words in CASES.items() if case}
    exposure |= {f"expected_life{case}": number(f"Life {words}", 2, "years") for case, words in CASES.items()}
    title = "Exposure today and under the EVT move"
    page.table(watch, named | exposure, title=title, note=note, role="under", limit=MOST_TRADES, source=SOURCE)
