"""The page of `mrisk capital`."""

import pandas as pd

from reports.html import Chart, HtmlColumn, Page, Tile, money, number, percent, text
from reports.jobs.capital.wording import OUT_OF_SCOPE, choices_in_words, label
from reports.result import Result
from reports.rows import largest_first, total
from reports.wording import in_words
from scenarios.capital.changes import CAUSES
from scenarios.capital.correlations import SCENARIOS
from scenarios.capital.rules import rulebook
from scenarios.capital.var_charge import AVERAGE_DAYS

MOST_BARS, MOST_TRADES = 12, 200


def capital_page(result: Result) -> Page:
    manifest = result.manifest
    source = f"From {manifest['sensitivities']}" if "sensitivities" in manifest else f"As of {manifest['as_of']}"
    page = Page("FRTB standardised capital", f"{source}, {manifest['rules']}", manifest)
    page.banner(result.findings, manifest["warnings"], ok="Every trade is in the figures")
    page.tiles(*_tiles(result))
    page.note(f"For FX, commodities and interest rates. Not covered: {', '.join(map(str.lower, OUT_OF_SCOPE))}.")
    _add_classes(page, result)
    _add_books(page, result)
    if "capital_trades" in result:
        _add_trades(page, result)
    if "since" in manifest:
        _add_change(page, result)
    if "var_charge" in result:
        _add_var_charge(page, result)
    page.section("Rules and scope", "Each reading is a setting under capital in the config, named here in brackets.")
    page.facts(choices_in_words(manifest))
    page.facts(OUT_OF_SCOPE, "Out of scope")
    return page


def _tiles(result: Result) -> list[Tile]:
    firm, currency, amount = result["capital_books"].iloc[0], result.manifest["currency"], money()
    method = amount(firm["delta"] + firm["vega"] + firm["curvature"])
    add_on = "Not known without trades" if pd.isna(firm["add_on"]) else ""
    tiles = [
        Tile("Capital", amount(firm["capital"]), f"RWA {amount(firm['rwa'])}", unit=currency),
        Tile("Delta, vega and curvature", method, f"Under {firm['scenario']} correlations", unit=currency),
        Tile("Residual risk add-on", amount(firm["add_on"]), add_on, unit=currency),
    ]
    if "since" in result.manifest:
        change = result["capital_change"].iloc[0]
        since = f"Since {result.manifest['since']}"
        tiles.append(Tile("Change", f"{change['after'] - change['before']:+z,.0f}", since, unit=currency))
    if "var_charge" in result:
        older = result["var_charge"].iloc[0]
        stored = f"{older['var_days']} of {AVERAGE_DAYS} days stored, {older['stressed_var_days']} with stressed VaR"
        detail = stored if pd.isna(older["charge"]) else f"Multiplier {older['multiplier']:.2f}"
        tiles.append(Tile("Older charge from VaR", amount(older["charge"]), detail, unit=currency))
    return tiles


def _amounts(result: Result, *names: str, **labels: str) -> dict[str, HtmlColumn]:
    headings = {name: label(name) for name in names} | labels
    return {name: money(heading, result.manifest["currency"]) for name, heading in headings.items()}


def _named(parts: pd.DataFrame, result: Result) -> pd.DataFrame:
    """The table with each row's class and measure in words, as `part`, and a commodity bucket's contents named."""
    buckets = rulebook(result.manifest["choices"]["rules"]).commodity.buckets
    holds = {name: [one.holds for key, one in buckets.items() if name in (key, one.part_of)] for name in buckets}
    named = parts.replace({"bucket": {name: f"{name}: {', '.join(words)}" for name, words in holds.items()}})
    return named.assign(part=pd.array(list(map(label, parts["risk_class"], parts["measure"])), "str"))


def _add_classes(page: Page, result: Result) -> None:
    currency = result.manifest["currency"]
    page.section(
        "Classes and buckets",
        "The firm's charges are added up under low, medium and high correlations, and the largest total counts. A "
        "bucket's contribution is its part of that total, and is negative for a hedge.",
    )
    classes = _named(total(result["capital_classes"]), result)
    buckets = largest_first(_named(total(result["capital_buckets"]), result), "contribution")
    by_class = Chart("Capital by class", y=currency, y_format=",.0f").bar(classes["part"], classes["value"])
    top = buckets[:MOST_BARS]
    by_bucket = Chart("Largest buckets", y=currency, y_format=",.0f")
    page.charts(by_class, by_bucket.bar((top["part"] + " " + top["bucket"]).str.strip(), top["contribution"]))
    sums = pd.DataFrame([{"part": "Total", **classes[[*SCENARIOS, "value"]].sum()}])
    columns = {"part": text("Class")} | _amounts(result, *SCENARIOS, value="Counted")
    page.table(pd.concat([classes, sums]), columns, title="By class")
    columns = {"part": text("Class"), "bucket": text("Bucket")}
    columns |= _amounts(result, standalone="On its own", contribution="Contribution")
    page.table(buckets, columns, title="By bucket", source="capital_buckets.parquet")


def _add_books(page: Page, result: Result) -> None:
    page.section(
        "Books",
        "Each book stands on its own, under the correlations that are worst for it. The contributions of a level add "
        "up to the firm's capital. Click a book to see its buckets.",
    )
    columns = {"book": text("Book"), "scenario": text("Correlations")}
    columns |= _amounts(result, "delta", "vega", "curvature", add_on="Add-on", capital="Capital")
    columns |= _amounts(result, contribution="Contribution to the firm's")
    page.table(result["capital_books"], columns, role="tree", source="capital_books.parquet")
    buckets = result["capital_buckets"]
    ranked = largest_first(buckets, "contribution").groupby("book", sort=False).head(MOST_BARS)
    columns = {"part": text("Class"), "bucket": text("Bucket")}
    columns |= _amounts(result, standalone="On its own", contribution="Contribution to the book's")
    note = f"The {MOST_BARS} largest of each book. All are in capital_buckets.parquet."
    page.table(_named(ranked, result), columns, title="Buckets", note=note, role="at", limit=10_000)


def _add_trades(page: Page, result: Result) -> None:
    page.section("Trades", "Each ticket's part of the firm's capital. The parts add up to it.")
    columns = {"trade_id": text("Trade"), **{name: text(label(name)) for name in ("book", "product", "underlying")}}
    columns |= _amounts(result, sensitivities="Delta, vega and curvature", add_on="Add-on", contribution="Contribution")
    page.table(result["capital_trades"], columns, limit=MOST_TRADES, source="capital_trades.parquet")
    residual = (
        result["capital_residual"].groupby(["product", "weight"], as_index=False)[["gross_notional", "add_on"]].sum()
    )
    cancelled = residual["add_on"].sum() - result["capital_books"]["add_on"].iloc[0]
    columns = {"product": text("Product"), "weight": percent("Weight")}
    columns |= _amounts(result, "gross_notional", add_on="Add-on")
    note = f"Back-to-back pairs take {cancelled:,.0f} off this." * bool(cancelled >= 0.5)
    residual["product"] = residual["product"].map(in_words)
    page.table(residual, columns, title="Residual risk", note=note, empty="No trade bears residual risk.")


def _add_change(page: Page, result: Result) -> None:
    page.section(
        f"Since {result.manifest['since']}",
        "Ended trades are taken out first. The held trades then move to today's market, dates and terms, and new "
        "trades are added last.",
    )
    columns = {"book": text("Book")} | _amounts(result, "before", *CAUSES, "after")
    page.table(result["capital_change"], columns, title="By cause", source="capital_change.parquet")
    buckets = largest_first(_named(total(result["capital_bucket_change"]), result), "change")
    columns = {"part": text("Class"), "bucket": text("Bucket")} | _amounts(result, "before", "after", "change")
    page.table(buckets, columns, title="The firm's contributions by bucket", source="capital_bucket_change.parquet")


def _add_var_charge(page: Page, result: Result) -> None:
    page.section(
        "The older charge from VaR",
        f"For ten-day VaR at 99%, the larger of the latest figure and the multiplier times its {AVERAGE_DAYS}-day "
        "average; plus the same for stressed VaR. A figure is blank where too few days are stored.",
    )
    for reason in result.manifest["not_run"]:
        page.note(f"Not run: {reason}.", "warn")
    table = result["var_charge"].merge(result["capital_books"][["book", "capital"]], how="left")
    columns = {"book": text("Book")} | _amounts(result, "var", var_average="Its average", stressed_var="Stressed VaR")
    columns |= _amounts(result, stressed_var_average="Its average") | {"multiplier": number("Multiplier", 2)}
    columns |= _amounts(result, "charge", capital="FRTB")
    known = table.dropna(subset=["var", "stressed_var"], how="all")
    page.table(known, columns, source="var_charge.parquet", empty="No stored run has a VaR at 99%.")
    page.facts(result.manifest["var_charge"])
