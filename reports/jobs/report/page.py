"""The morning report: report.html and report.xlsx, made from a run's tables and the days stored before it."""

from datetime import timedelta
from pathlib import Path
from typing import Any

from reports.html import Page
from reports.jobs.report import workbook
from reports.jobs.report.digest import Digest, headline
from reports.jobs.report.sections import (
    barriers,
    books,
    cash_flows,
    checks_and_methods,
    greeks,
    imported_and_correlations,
    limits,
    model_risk,
    redemptions,
    stress,
    summary,
    var,
)
from reports.result import Result
from reports.rows import total
from reports.store.journal import Journal, read, version_of


def files(result: Result, output: Path, journal: Journal, *, full: bool = False) -> dict[str, str | bytes]:
    """Render report.html and report.xlsx.

    `output` holds the earlier days, and `journal` their breaches and signatures.
    With `full`, the workbook has every row of every table.
    """
    digest = Digest(result, output, journal)
    return {"report.html": _page(digest).render(), "report.xlsx": workbook.render(digest, full=full)}


def report_page(result: Result) -> Page:
    """The page alone. It compares a stored run with the days that are stored beside it."""
    output = result.folder.resolve().parent if result.folder else None
    return _page(Digest(result, output, journal_of(result, output, [])))


def journal_of(run: Result, output: Path | None, notes: list[str]) -> Journal:
    """The journal as it bears on a finished run, which may lie outside the stored days."""
    own = version_of(run)
    known = read(output, notes, around=own.as_of) if output else Journal()
    if any(version.id == own.id for version in known.versions):
        return known
    return known.until(own.as_of - timedelta(days=1)).with_version(own)


def _page(digest: Digest) -> Page:
    page = Page("Morning risk report", f"As of {digest.as_of}, in {digest.currency}", digest.manifest)
    headlines, exotics = (summary, limits, books, var, stress), (barriers, redemptions, model_risk)
    for section in *headlines, greeks, cash_flows, *exotics, imported_and_correlations, checks_and_methods:
        section.add(page, digest)
    return page


def for_history(result: Result) -> dict[str, Any]:
    """The headline figures that later reports chart. The manifest keeps them, to save opening a year of tables."""
    if "daily_pnl" not in result:
        return headline(result)
    return headline(result) | {
        "pnl": total(result["daily_pnl"])[["hypothetical", "var", "exception"]].iloc[0].to_dict()
    }
