"""The model-validation page of `mrisk validate`."""

import pandas as pd

from reports.html import Chart, Page, Tile, code, money, number, percent, status, text
from reports.html.tables import Tone
from reports.result import Result
from reports.wording import as_heading

LIMITS = (
    "QuantLib checks barriers and averages without the smile and the term structure. Local vol is checked with both, "
    "but without mixing."
)
MOST_TRADES = 2000
TONES: dict[str, Tone] = {
    "passed by QuantLib": "good",
    "passed by another check": "good",
    "failed": "bad",
    "not checked": "warn",
}
METHOD = {
    "QuantLib": "Forwards, discount factors and ATM variances come from its own curves on our pillars, and prices from "
    "its engines. Its Greeks are small differences of those prices.",
    "Monte Carlo": "Our closed forms against our simulation. Values only.",
    "Local vol both ways": "On the whole market, the finite-difference solver against the simulation of the same local "
    "vols. Values only.",
    "Quadrature": "Barriers monitored on given days, and Asians, by quadrature, against our simulation or solver.",
    "In + out parity": "On the whole market, a barrier and its opposite add up to QuantLib's plain option.",
    "Smile quotes": "Each smile gives back its ATM, risk reversal and strangle under QuantLib's deltas.",
    "Taken from us": "Dates, pillars, which barriers have been touched, past fixings, and the smile between quotes.",
    "Tolerances": "What the reference engine can resolve, five standard errors where we simulate, and the "
    "mesh's error where we solve.",
}


def by_check(result: Result) -> pd.DataFrame:
    """How many comparisons each check made, and how many of them passed."""
    smiles = result.smile_checks.assign(check="smile quotes")
    both = pd.concat([result.validation[["check", "passed"]], smiles[["check", "passed"]]])
    counts = both.groupby("check", sort=False)["passed"].agg(comparisons="size", passed="sum").reset_index()
    return counts.assign(check=counts["check"].map(as_heading))


def validate_page(result: Result) -> Page:
    manifest, trades, table = result.manifest, result.trades, result.validation
    currency, verdicts = manifest["currency"], trades["verdict"].value_counts()
    subtitle = f"As of {manifest['as_of']}, in {currency}, against QuantLib {manifest['versions']['QuantLib']}"
    page = Page("Model validation", subtitle, manifest)
    page.banner(result.findings, manifest["warnings"], ok="Every trade passed its checks")
    priced = max(len(trades) - verdicts.get("not priced", 0), 1)
    tiles = []
    for name, tone in TONES.items():
        count = verdicts.get(name, 0)
        share = f"{count / priced:.1%} of priced trades"
        tiles.append(Tile(as_heading(name), f"{count:,}", share, tone if count else "plain"))
    page.tiles(*tiles)
    named = {"trade_id": text("Trade"), "product": code("Product"), "underlying": text("Underlying")}
    compared = named | {
        "check": text("Check"),
        "measure": code("Measure"),
        "ours": number("Ours"),
        "reference": number("Reference"),
    }
    compared |= {"tolerance": number("Tolerance"), "used": percent("Of tolerance")}
    table = table.assign(used=(table["difference"].abs() / table["tolerance"]).fillna(0.0)).sort_values(
        "used", ascending=False
    )
    if not table["passed"].all():
        page.section("Failures")
        page.table(table[~table["passed"]], compared, limit=300, source="validation.parquet")
    page.section("Coverage", f"{LIMITS} The last column is the value that no check covers.")
    columns = {"kind": text("Kind"), "trades": number("Trades", 0), "passed_by_quantlib": number("QuantLib", 0)}
    columns |= {"passed_by_another_check": number("Other check", 0), "failed": number("Failed", 0)}
    columns |= {"not_checked": number("Unchecked", 0), "gross_value": money("Gross value", currency)}
    page.table(result.coverage, columns | {"unchecked_value": money("Not covered", currency)})
    page.table(
        result.coverage,
        {"kind": text("Kind"), "engines": text("QuantLib's engines"), "other_checks": text("Other checks")},
        title="Engines",
    )
    _add_trades(page, trades, named, currency)
    page.section("Where QuantLib is no reference", "These trades never count as passed by QuantLib.")
    others = trades[trades["why_not_quantlib"] != ""].groupby(["why_not_quantlib", "other_checks", "verdict"])
    others = others["trade_id"].agg(trades="size", first="first").reset_index()
    columns = {"why_not_quantlib": text("Why"), "trades": number("Trades", 0), "first": text("Such as")}
    columns |= {
        "other_checks": text("Checked by"),
        "verdict": status("Verdict", TONES),
    }
    page.table(others, columns, empty="QuantLib covers every trade.")
    _add_agreement(page, table, compared)
    if len(result.smile_checks):
        page.section("Smiles", "The quotes that our smiles imply, the largest miss first.")
        smiles = result.smile_checks.assign(
            miss=lambda t: (t["implied"] - t["quoted"]).abs(),
            passed=lambda t: t["passed"].map({True: "passed", False: "failed"}),
        )
        columns = {
            "quote": text("Quote"),
            "quoted": percent("Quoted", 4),
            "implied": percent("Implied", 4),
            "passed": status(),
        }
        page.table(smiles.sort_values("miss", ascending=False), columns, limit=10, source="smile_checks.parquet")
    page.section("Method")
    page.facts(METHOD)
    return page


def _add_trades(page: Page, trades: pd.DataFrame, named: dict, currency: str) -> None:
    page.section("What checked each trade", "Failed and unchecked trades come first, then the most value not covered.")
    trades = trades[trades["verdict"] != "not priced"].assign(
        is_passed=lambda t: t["verdict"].str.startswith("passed"), left=lambda t: (t["pv"] - t["pv_checked"]).abs()
    )
    columns = {"model": text("Model"), "engine": text("QuantLib's engine"), "other_checks": text("Other checks")}
    columns |= {
        "verdict": status("Verdict", TONES),
        "pv": money("Value", currency),
        "left": money("Not covered", currency),
    }
    ordered = trades.sort_values(["is_passed", "left"], ascending=[True, False], kind="stable")
    page.table(ordered, named | columns, limit=MOST_TRADES, source="trades.parquet")


def _add_agreement(page: Page, table: pd.DataFrame, compared: dict) -> None:
    page.section("Agreement", "A figure passes up to 100% of its tolerance.")
    if len(table):
        chart = Chart("Differences", x="Share of the tolerance used", y="Figures", x_format=".0%", log_y=True)
        page.charts(chart.histogram(table["used"].clip(upper=2.0)).rule(x=1.0, name="Tolerance", colour="bad"))
    worst = table.drop_duplicates(["check", "product", "measure"]).sort_values("product", kind="stable")
    for check in table["check"].value_counts().index:
        rows = worst[worst["check"] == check]
        with page.option("The worst figure of each product and measure, against", str(check)):
            page.table(rows, {name: column for name, column in compared.items() if name != "check"})
