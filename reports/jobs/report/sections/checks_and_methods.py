"""The report's last sections: overrides, checks, controls, and the methods and assumptions behind the figures."""

import pandas as pd

from reports.html import Page, code, number, text
from reports.jobs.report.digest import Digest
from reports.jobs.report.sections import overrides
from reports.jobs.report.sections.controls import add_controls
from reports.wording import counts_in_words, in_words

COMPARISON = {
    "value": number("Ours"),
    "finite_difference": number("Finite difference"),
    "tolerance": number("Tolerance"),
}
CHECKS = {
    "greek_checks": ("Greeks", {"trade_id": text("Trade"), "greek": code("Greek")}),
    "sensitivity_checks": ("sensitivities", {"book": text("Book"), "factor": text("Factor")}),
}
STAND_INS = {
    "proxies": "Proxies",
    "fixed": "Factors held fixed",
    "carried": "Quotes carried from an earlier day",
    "bridged_today": "Levels bridged for closed centres",
}


def add(page: Page, digest: Digest) -> None:
    overrides.add(page, digest)
    _add_checks(page, digest)
    add_controls(page, digest.result["controls"], digest.currency)
    manifest = digest.manifest
    page.section("Methods", "The assumptions behind this report. manifest.json has the full settings.")
    facts = {
        "Trades": counts_in_words(manifest["trades"]),
        "Models": "; ".join(
            f"{in_words(product)}: {count:,} {in_words(model)}" for (product, model), count in digest.models.items()
        ),
        "History": "{moves:,} daily moves since {first_day}; {skipped_days:,} thin weekdays left out".format(
            **manifest["history"]
        ),
        "Greeks": f"Derivatives, not bumps. Delta in {digest.currency} is the base amount at today's spot.",
        **manifest["assumptions"],
    }
    for key, title in STAND_INS.items():
        facts[title] = "; ".join(f"{name}: {stand_in}" for name, stand_in in manifest.get(key, {}).items()) or "None"
    page.facts(facts)
    if len(bridged := digest.result.get("bridged", ())):
        _add_bridged(page, bridged)
    inputs = pd.DataFrame({"file": list(manifest["inputs"]), "hash": [sha[:16] for sha in manifest["inputs"].values()]})
    page.table(inputs, {"file": text("File"), "hash": text("SHA-256 begins")}, title="Inputs", source="manifest.json")


def _add_bridged(page: Page, bridged: pd.DataFrame) -> None:
    by_factor = bridged.groupby("factor")["date"].agg(days="size", last="max").sort_values("days", ascending=False)
    rows = by_factor.assign(last=by_factor["last"].dt.strftime("%Y-%m-%d")).reset_index()
    columns = {"factor": text("Factor"), "days": number("Days"), "last": text("Latest")}
    page.table(rows, columns, title="Quotes bridged in the VaR's history", limit=50, source="bridged.parquet")


def _add_checks(page: Page, digest: Digest) -> None:
    page.section("Checks")
    refused = digest.trades.rows[digest.trades.rows["status"] == "refused"]
    if len(refused):
        columns = {"trade_id": text("Trade"), "book": text("Book"), "reason": text("Reason")}
        page.table(refused, columns, title="Refused trades, which are in no figure", source="valuations.parquet")
    for name, (what, keys) in CHECKS.items():
        count, failed = digest.result.rows(name), digest.failed(name)
        page.note(f"{count - len(failed):,} of {count:,} {what} agree with finite differences.")
        if len(failed):
            page.table(failed, keys | COMPARISON, title=f"The {what} that do not", limit=200, source=f"{name}.parquet")
