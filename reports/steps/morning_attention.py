"""What needs attention in a day's P&L, stress losses and limits.

It is read from the tables alone, so a day that an earlier release stored is judged by the same rule.
"""

from collections.abc import Iterable

import pandas as pd

from reports.result import Result
from reports.rows import total
from reports.steps.stress import appetite_findings
from reports.wording import counted, first_phrases, limit_on
from risk.book import TOTAL

MOST_LIMITS_NAMED = 20
LEAST_EXCESS = 0.5  # a book without risk has a VaR of zero, and its rounding is no exception


def add(result: Result) -> None:
    """Add the findings, warnings and tests not run that the result does not list already."""
    manifest = result.manifest
    limits = result["limits"]
    exceptions, elsewhere = var_exceptions(result, limits.loc[limits["measure"].isin(["var", "es"]), "book"])
    findings = [*exceptions, *_beyond_appetite(result)]
    warnings = [*_tight_limits(limits), *elsewhere]
    result.findings = [*result.findings, *(line for line in findings if line not in result.findings)]
    manifest["warnings"] = [*manifest["warnings"], *(line for line in warnings if line not in manifest["warnings"])]
    manifest["not_run"] = list(dict.fromkeys([*manifest.get("not_run", ()), *_not_run(result)]))


def var_exceptions(result: Result, limited_books: Iterable[str]) -> tuple[list[str], list[str]]:
    """Findings for the firm and for books with a limit on VaR or ES, and one warning for all other books.

    One book in a hundred has an exception on an ordinary day, so a finding for each would never let a large firm pass.
    """
    if "daily_pnl" not in result:
        return [], []
    daily = result["daily_pnl"]
    missed = daily[daily["exception"] & (-daily["hypothetical"] - daily["var"] >= LEAST_EXCESS)]
    is_watched = missed["book"].isin([TOTAL, *limited_books])
    findings = [
        f"VaR exception: {row.book} lost {-row.hypothetical:,.0f} since {row.since:%Y-%m-%d}, beyond that day's VaR "
        f"of {row.var:,.0f}"
        for row in missed[is_watched].itertuples()
    ]
    others = missed[~is_watched].sort_values("hypothetical")["book"].tolist()
    warning = f"VaR exception in {counted(len(others), 'book')} without a VaR limit: {first_phrases(others)}"
    return findings, [warning] * bool(others)


def _beyond_appetite(result: Result) -> list[str]:
    appetite = result.manifest["settings"].get("appetite")
    findings = appetite_findings(result["stress"], appetite)
    if appetite and "daily_pnl" in result:
        findings += [
            f"Beyond the appetite of {appetite:,.0f}: {TOTAL} lost {-row.hypothetical:,.0f} since {row.since:%Y-%m-%d}"
            for row in total(result["daily_pnl"]).itertuples()
            if -row.hypothetical > appetite
        ]
    return findings


def _tight_limits(limits: pd.DataFrame) -> list[str]:
    limits = limits.sort_values("utilisation", ascending=False, kind="stable")
    near = limits[limits["status"] == "warning"]
    lines = [
        f"Limit nearly reached: {limit_on(row.limit, row.book)} is {row.utilisation:.0%} used"
        for row in near.head(MOST_LIMITS_NAMED).itertuples()
    ]
    lines += [f"Limits nearly reached: {len(near) - len(lines):,} more, in limits.parquet"] * (len(near) > len(lines))
    if "threshold_after" in limits:  # days stored by earlier releases lack it
        lines += [
            f"{limit_on(row.limit, row.book)} is kept only by a limit that ends on {row.until:%Y-%m-%d}: it is "
            f"{row.value:,.0f}, against {row.threshold_after:,.0f} afterwards"
            for row in limits[
                (limits["value"] > limits["threshold_after"]) & (limits["status"] != "breach")
            ].itertuples()
        ]
    return lines


def _not_run(result: Result) -> list[str]:
    lines = []
    if "daily_pnl" not in result:
        lines.append("VaR against the day's P&L, as no earlier day was compared with this one")
    elif total(result["daily_pnl"])["var"].isna().any():
        lines.append("VaR against the day's P&L, as no one-day VaR is stored for the previous scenario day")
    if result["stress"].empty:
        lines.append("Stress, as the config has no scenario")
    if result["limits"].empty:
        lines.append("Limits, as none is in force")
    return lines
