"""The page of `mrisk reconcile`, written to be attached to a vendor ticket."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from reports.html import Chart, HtmlColumn, Page, Tile, code, money, number, percent, status, text
from reports.html.tables import Tone
from reports.result import Result
from reports.wording import counted, in_words
from risk.products import has_trait
from risk.validation.figures import IN_BASE_CURRENCY
from scenarios.reconciliation.trades.summary import at_stake
from scenarios.reconciliation.trades.wording import JOINT

STATUS_WORDS = {
    "match": "match",
    "explained": "explained",
    "break": "break",
    "missing_ours": "missing on our side",
    "missing_vendor": "missing at the vendor",
}
BOOKING_ERROR = "booking error"
STATUS = status(
    tones={BOOKING_ERROR: "bad", STATUS_WORDS["missing_ours"]: "warn", STATUS_WORDS["missing_vendor"]: "warn"}
)
PER = {"vega": " per point", "vanna": " per point", "volga": " per point\N{SUPERSCRIPT TWO}", "gamma": " per 1%"}
PER |= {"theta": " a day", "charm": " a day", "rho_dom": " per bp", "rho_for": " per bp"}
AT_STAKE = (
    "Money at stake is the difference in value, or in the P&L of a 1% move in spot, a vol point, a day or a basis "
    "point. Each trade counts with its largest figure."
)
MOST_CAUSES, ROWS_A_CAUSE, ROWS, MOST_VECTORS = 60, 25, 300, 12


def systematic_lines(manifest: Mapping[str, Any]) -> list[str]:
    return [
        found["statement"] + (f" (fits as well: {'; '.join(found['rivals'][:3])})" if found["rivals"] else "")
        for found in manifest["systematic"]
    ]


def reconcile_page(result: Result) -> Page:
    manifest, table, causes = result.manifest, result.reconciliation, result.causes
    currency, counts = manifest["currency"], manifest["statuses"]
    page = Page(f"Reconciliation with {manifest['vendor']}", f"As of {manifest['as_of']}, in {currency}", manifest)
    page.banner(result.findings, manifest["warnings"], ok="Every figure matches")
    is_marked = table.get("booking_error", False)  # earlier releases did not mark them
    is_error = is_marked & (table["status"] == "explained")

    def tile(label: str, rows: pd.DataFrame, tone: Tone) -> Tile:
        stake = f"figures; {at_stake(rows):,.0f} {currency} at stake" if len(rows) else ""
        return Tile(label, f"{len(rows):,}", stake, tone if len(rows) else "plain")

    page.tiles(
        Tile("Match", f"{counts.get('match', 0):,}", f"of {len(table):,} figures"),
        tile("Booking errors", table[is_error], "bad"),
        tile("Otherwise explained", table[(table["status"] == "explained") & ~is_error], "warn"),
        tile("Breaks", table[table["status"] == "break"], "bad"),
        tile("Missing on one side", table[table["status"].str.startswith("missing")], "warn"),
    )
    if lines := systematic_lines(manifest):
        page.section("Systematic differences", "Each holds for a whole group. next_profile.yaml would remove them.")
        page.table(pd.DataFrame({"line": lines}), {"line": text("Finding")})
    page.section("Differences by cause", AT_STAKE)
    columns = {"cause": text("Cause"), "state": STATUS, "at_stake": money("At stake", currency), "what": text("For")}
    columns |= {
        "measures": text("Measures"),
        "underlyings": text("Underlyings"),
        "rivals": text("Fits as well (on how many)"),
    }
    listed = causes.assign(
        state=causes["status"]
        .map(STATUS_WORDS)
        .mask(causes["cause"].isin(table.loc[is_error, "cause"]), BOOKING_ERROR),
        what=list(map(counted, causes["count"], causes["of"].str.removesuffix("s"))),
        measures=causes["measures"].map(lambda names: "; ".join(map(in_words, names.split(", ")))),
    )
    page.table(
        listed if causes["rivals"].any() else listed.drop(columns="rivals"),
        columns,
        source="causes.parquet",
        empty="There is no difference.",
    )
    differing = table[table["status"] != "match"].sort_values("at_stake", ascending=False, kind="stable")
    differing = differing.assign(unit=_units(differing, currency), state=differing["status"].map(STATUS_WORDS))
    _add_details(page, differing, causes, currency)
    if "scenario" in table:
        _add_books(page, table, currency)
    _add_basis(page, table, manifest)
    return page


def _units(rows: pd.DataFrame, currency: str) -> pd.Series:
    """The unit of each row's figures. It is blank where the profile converts ours to the vendor's convention."""
    is_pair, measure = rows["underlying"].str.len() == 6, rows["measure"]
    base = rows["underlying"].str[:3].where(is_pair | has_trait(rows["product"], "is_cash"), "units")
    units = base.where(measure.isin(IN_BASE_CURRENCY), currency).mask(measure == "pv_local", "local")
    return (units + measure.map(PER).astype("str").fillna("")).where(rows["convention"] == "", "")


def _columns(rows: pd.DataFrame, currency: str, **more: HtmlColumn) -> dict[str, HtmlColumn]:
    """The columns to show for these rows, leaving out those that are empty."""
    columns = {"trade_id": text("Trade"), "product": code("Product"), "underlying": text("Underlying")}
    if (rows["trade_id"] == "").any():
        columns |= {"book": text("Book"), "scenario": text("Scenario")}
    columns |= {
        "measure": code("Measure"),
        "unit": text("Our unit"),
        "ours": number("Ours", 2),
        "vendor": number("Vendor", 2),
    }
    columns |= {"recomputed": number("Recomputed", 2), "at_stake": money("At stake", currency), **more}
    return {
        name: column
        for name, column in columns.items()
        if name in rows and any(cell == cell and cell != "" for cell in rows[name].tolist())
    }


def _add_details(page: Page, differing: pd.DataFrame, causes: pd.DataFrame, currency: str) -> None:
    source = "reconciliation.parquet"
    if len(breaks := differing[differing["status"] == "break"]):
        page.section("Breaks", "No cause has the evidence. A hint is a question for the vendor, not a finding.")
        page.table(breaks, _columns(breaks, currency, hint=text("Hint")), limit=ROWS, source=source)
    if len(explained := differing[differing["status"] == "explained"]):
        page.section(
            "Evidence", "Recomputed is our figure under the cause. It agrees with the vendor's within tolerance."
        )
        codes, joined = pd.factorize(explained["cause"])
        parts = [each.split(JOINT) for each in joined]
        for cause in causes.loc[causes["status"] == "explained", "cause"].unique()[:MOST_CAUSES]:
            also = np.array([JOINT.join(part for part in own if part != cause) for own in parts], object)
            chosen = np.flatnonzero(np.array([cause in own for own in parts])[codes])
            rows = explained.take(chosen := chosen[np.argsort(also[codes[chosen]] != "", kind="stable")])
            rows = rows.assign(also=also[codes[chosen]])
            with page.option("Cause", cause):
                columns = _columns(
                    rows.head(ROWS_A_CAUSE),
                    currency,
                    also=text("Together with"),
                    evidence=text("Evidence"),
                    rivals=text("Fits as well"),
                )
                page.table(rows, columns, limit=ROWS_A_CAUSE, source=source)
                names = rows["trade_id"].where(rows["trade_id"] != "", rows["book"]).unique()
                page.names(names, f"Every trade or book with this cause: {len(names):,}", source=source)
    if len(missing := differing[differing["status"].str.startswith("missing")]):
        page.section("Missing on one side", "Each trade or book stands here once, with its largest figure.")
        once = missing.drop_duplicates(["trade_id", "book", "status"])
        page.table(once, _columns(once, currency, state=STATUS, hint=text("Note")), limit=ROWS, source=source)


def _add_books(page: Page, table: pd.DataFrame, currency: str) -> None:
    if len(figures := table[table["measure"].isin(["var", "es"])]):
        page.section("VaR and ES")
        columns = {"book": text("Book"), "measure": code("Measure"), "method": code("Method")}
        columns |= {"confidence": percent("Confidence"), "horizon": number("Days", 0), "ours": money("Ours", currency)}
        page.table(figures, columns | {"vendor": money("Vendor", currency), "status": status(), "cause": text("Cause")})
    if len(pnl := table[table["measure"] == "pnl"].dropna(subset=["ours", "vendor"])):
        page.section("P&L vectors", f"Up to {MOST_VECTORS} vectors, the most money at stake first.")
        name = pnl["trade_id"].where(pnl["trade_id"] != "", pnl["book"])
        for largest in pnl.groupby(name)["at_stake"].max().nlargest(MOST_VECTORS).index:
            rows = pnl[name == largest].assign(ours=lambda own: own["recomputed"].fillna(own["ours"]))
            with page.option("Vector", str(largest)):
                chart = Chart("The vendor's P&L against ours", x="Ours, recomputed where explained", y="Vendor")
                ends = [rows["ours"].min(), rows["ours"].max()]
                chart.line(ends, ends, "Equal", colour="plain", dash=True)
                for state, colour in (("match", "good"), ("explained", "warn"), ("break", "bad")):
                    if len(some := rows[rows["status"] == state]):
                        chart.scatter(some["ours"], some["vendor"], state, colour=colour, labels=some["scenario"])
                page.charts(chart)


def _add_basis(page: Page, table: pd.DataFrame, manifest: Mapping[str, Any]) -> None:
    page.section(
        "Basis of comparison",
        "A figure matches within the sum of the absolute and relative tolerances, the rounding that the vendor's "
        f"column shows, and {manifest['standard_errors']:g} standard errors where we simulate.",
    )
    counts = table.groupby(["measure", "status"], sort=False).size().unstack(fill_value=0)
    tolerances = pd.DataFrame(manifest["tolerances"], ["absolute", "relative"]).T
    columns = {"measure": code("Measure"), "absolute": number("Absolute"), "relative": percent("Relative", 3)}
    columns |= {name: number(words.capitalize(), 0) for name, words in STATUS_WORDS.items()}
    page.table(tolerances.join(counts).rename_axis("measure").reset_index(), columns)
    facts = {
        "Value": "Discounted from delivery to the as-of date, and converted at the rate for settlement today.",
        "Delta, gamma": "Amounts of base currency, with no premium taken off; gamma is per 1% of spot.",
        "Vega, theta, rho": f"In {manifest['currency']}: per vol point, calendar day and basis point. No bumps.",
        "Time and rates": "Vol runs to expiry in days / 365. Rates are continuous, ACT/365, from spot to delivery.",
    }
    if len(restated := table.loc[table["convention"] != "", "convention"].unique()):
        facts["Restated by the profile"] = "; ".join(restated[:20])
    page.facts(facts, "Our conventions")
