"""`mrisk reconcile`: our numbers against a vendor's, with the cause of each break."""

import datetime
import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from reports import store
from reports.arguments import load_setup, should_write
from reports.config.document import Node, parse_document
from reports.config.loading import ConfigSource
from reports.config.validation import validated
from reports.day import Day, MarketFrames, Positions, folder_for, open_day
from reports.jobs.reconcile.page import reconcile_page
from reports.result import Result
from reports.wording import counted, first_phrases
from risk.kernel.threads import limited_to
from risk.problems import InputError, first_few
from risk.tables.opening import Source
from risk.tables.sources import read_bytes
from risk.validation.repricing import Repricer
from scenarios.reconciliation.booking_errors import booking_errors
from scenarios.reconciliation.books.table import reconcile_books
from scenarios.reconciliation.profile import VendorProfile
from scenarios.reconciliation.trades import summary
from scenarios.reconciliation.trades.table import CANCELLED, EXPIRED, reconcile_trades
from scenarios.reconciliation.vendor import Vendor, read_vendor

FINDINGS = {
    "break": "Breaks without a cause",
    "missing_ours": "Missing on our side",
    "missing_vendor": "Missing at the vendor",
}
MOST_NAMED = 3
PROFILE_HEADING = (
    "# Pass this with --profile. Keep only the conventions that you accept: they no longer show as differences.\n"
)


def reconcile(
    vendor: Source | Sequence[Source],
    config: ConfigSource | None = None,
    *,
    profile: Path | str | Mapping[str, Any] | None = None,
    as_of: datetime.date | str | None = None,
    out: Path | str | None = None,
    positions: Positions | None = None,
    market: MarketFrames | None = None,
    allow_partial: bool = False,
    threads: int | None = None,
    write: bool | None = None,
) -> Result:
    """Compare one or more of a vendor's files, or DataFrames, with our figures. Raises InputError on bad input.

    The tables are `reconciliation` and `causes`. The manifest's `systematic` lists the causes that hold for whole
    groups, and its `next_profile` is the profile that would remove them.
    """
    with limited_to(threads):
        setup, (known, hashes) = load_setup(config, as_of, has_market=market is not None), _load_profile(profile)
        sources = [vendor] if isinstance(vendor, str | Path | pd.DataFrame) else vendor
        files: list[Vendor] = []

        def reader(source: Source) -> Any:
            return lambda day: files.append(read_vendor(source, known, day.history.as_of, day.book.tree.nodes))

        checks = [*map(reader, sources), lambda _: _refuse_overlap(files)]
        day = open_day(setup, positions=positions, market=market, allow_partial=allow_partial, checks=checks)
        result = _compare(day, files, known)
        result.manifest["inputs"] |= hashes | {file.name: file.sha256 for file in files}
        if not should_write(write, config, out):
            return result
        written = yaml.safe_dump(
            result.manifest["next_profile"], sort_keys=False, default_flow_style=None, allow_unicode=True
        )
        pages = {
            "reconciliation.html": reconcile_page(result).render(),
            "next_profile.yaml": (PROFILE_HEADING + written).encode(),
        }
        return store.publish(result, folder_for(setup, "reconcile", day.as_of, out), pages)


def _load_profile(source: Path | str | Mapping[str, Any] | None) -> tuple[VendorProfile, dict[str, str]]:
    if not isinstance(source, str | Path):
        return validated(Node.of(source or {}, "the profile"), VendorProfile), {}
    data = read_bytes(Path(source), str(source))
    return validated(parse_document(data, str(source)), VendorProfile), {str(source): hashlib.sha256(data).hexdigest()}


def _refuse_overlap(files: Sequence[Vendor]) -> None:
    by_trade = [file.name for file in files if file.by_trade]
    if len(by_trade) > 1:
        raise InputError(
            f"{' and '.join(by_trade)} each hold values or Greeks by trade; join them, or reconcile one at a time"
        )


def _compare(day: Day, files: Sequence[Vendor], profile: VendorProfile) -> Result:
    repricer = Repricer(day.book, day.loaded.table, day.history, day.config)
    parts = [reconcile_trades(repricer, file, profile) for file in files if file.by_trade]
    parts += [
        reconcile_books(day.book, day.history, day.config.var, file.by_book, profile, file.name)
        for file in files
        if len(file.by_book)
    ]
    table, systematic = (
        summary.joined([part.table for part in parts]),
        [each for part in parts for each in part.systematic],
    )
    table["booking_error"] = booking_errors(table, systematic)
    causes = summary.by_cause(table)
    manifest = day.manifest(
        "reconcile",
        vendor=profile.name or ", ".join(Path(file.name).name for file in files),
        profile=profile.model_dump(mode="json", exclude_defaults=True),
        tolerances={name: profile.tolerance(name) for name in table["measure"].unique()},
        standard_errors=profile.standard_errors,
        statuses={str(name): int(count) for name, count in table["status"].value_counts().items()},
        systematic=systematic,
        next_profile=summary.next_profile(profile, systematic),
    )
    manifest["warnings"][:0] = [warning for each in (*files, *parts) for warning in each.warnings]  # type: ignore[attr-defined]
    manifest["warnings"][:0] = summary.wide_breaks(table)
    manifest["warnings"] += _other_differences(table, day.config.currency)
    return Result(
        {"reconciliation": table, "causes": causes}, manifest, [*_errors(table, day.config.currency), *_findings(table)]
    )


def _errors(table: pd.DataFrame, currency: str) -> list[str]:
    rows = summary.telling_figures(table[table["booking_error"]])
    if rows.empty:
        return []
    named = first_phrases([f"{trade}: {cause}" for trade, cause in rows[["trade_id", "cause"]].to_numpy()], MOST_NAMED)
    stake = f"{rows['at_stake'].sum():,.0f} {currency} at stake"
    return [f"Booking errors on one side: {counted(len(rows), 'trade')}, {stake} ({named})"]


def _other_differences(table: pd.DataFrame, currency: str) -> list[str]:
    """A warning, since a cause such as a stale quote is not agreement. A convention in the profile is."""
    rows = table[(table["status"] == "explained") & ~table["booking_error"]]
    figures = f"{counted(len(rows), 'figure')}, {summary.at_stake(rows):,.0f} {currency} at stake"
    return [f"Differences with a cause: {figures}. Have them corrected, or accept them in a profile"] * bool(len(rows))


def _findings(table: pd.DataFrame) -> list[str]:
    """Breaks and missing figures. An expired trade that the vendor has dropped is no finding."""
    rows = table[table["status"].isin(FINDINGS) & ~table["hint"].isin([EXPIRED, CANCELLED])].sort_values(
        "at_stake", ascending=False
    )
    findings = []
    for status, words in FINDINGS.items():
        for by_trade, own in rows[rows["status"] == status].groupby(rows["trade_id"] != ""):
            names = own["trade_id" if by_trade else "book"].unique()
            of = counted(len(names), "trade" if by_trade else "book")
            findings.append(f"{words}: {counted(len(own), 'figure')} of {of} ({first_few(names, MOST_NAMED)})")
    return findings
