"""`mrisk audit`: Benford, duplicates, NFF and RSF on any table."""

from pathlib import Path

import numpy as np
import pandas as pd

from reports import store
from reports.jobs.audit.columns import NONE, find_columns
from reports.jobs.audit.page import NOT_RUN, audit_page
from reports.result import Result
from reports.table_jobs import table_manifest, unclear_cells, unread_cells
from risk.controls.benford import SIGNIFICANCE, default_minimum, least_tested, publication_floor
from risk.controls.groups import merge_letter_case
from risk.controls.ledger import HIGH_RSF, TEST_NAMES, AuditLedger, audit_tables, duplicates_not_sought
from risk.problems import InputError
from risk.tables import ReadOptions, Table, read_table


def audit(
    source: str | Path | pd.DataFrame,
    *,
    amount: str | None = None,
    group: str | None = None,
    date: str | None = None,
    text: str | None = None,
    minimum: float | None = None,
    floor: float | None = None,
    options: ReadOptions | None = None,
    out: str | Path | None = None,
) -> Result:
    """Test a table, whose columns `amount`, `group`, `date` and `text` name. Results are written only with `out`.

    A column that is not named is sought, unless it is given as "none"; the manifest's `found` lists those found.
    The digit tests take amounts of size `minimum` or more: by default 10, or all if most are smaller. They allow
    for a `floor` under which amounts were not published: by default it is sought, and 0 means that there is none.
    The tables are `ranked`, `duplicates` and, with amounts, `benford`, `benford_digits`, `benford_rows`, `groups`
    and `amounts`.
    """
    for name, size in ("minimum", minimum), ("floor", floor):
        if size is not None and not 0 <= size < np.inf:
            raise InputError(f"the {name} is {size}; give a size of 0 or more")
    roles = {"amount": amount, "group": group, "date": date, "text": text}
    asked = {role: name for role, name in roles.items() if name}
    table = read_table(source, options, expect=[name for name in asked.values() if name.lower() != NONE])
    columns = find_columns(table, asked)
    unused = [] if "date" in asked else _drop_unclear_dates(table, columns)
    ledger, warnings = _ledger(table, columns)
    warnings += unused
    if ledger.amount is None and ledger.text is None:
        raise InputError("there is nothing to test; name a column with --amount or --text")
    if minimum is None:
        minimum = 0.0 if ledger.amount is None else default_minimum(ledger.amount)
    if floor is None:
        floor = 0.0 if ledger.amount is None else publication_floor(ledger.amount, minimum)
    tables = audit_tables(ledger, minimum, floor)
    if ledger.amount is not None:
        least = least_tested(ledger.amount, minimum, floor)
        tables["amounts"] = _amounts(ledger.amount, table.blank(columns["amount"]), least)
        tests = tables["benford"][tables["benford"]["sign"] == tables["benford"]["sign"][0]]
        if len(void := tests[~tests["applies"]]):
            names = ", ".join(void["test"].map(TEST_NAMES))
            warnings.append(f"Benford's law does not apply to the {names}. The sample is {void['note'].iloc[0]}")
        doubtful = tables["benford"].query(f"applies and conformity == 'marginal' and p_value < {SIGNIFICANCE}")
        for sign, names in doubtful["test"].map(TEST_NAMES).groupby(doubtful["sign"]).agg(", ".join).items():
            warnings.append(f"The {sign} amounts conform only marginally to Benford's law, and not by chance: {names}")
    settings = columns | {"minimum": minimum, "floor": floor}
    manifest = table_manifest("audit", table, options, settings, warnings=warnings, rows=len(table))
    manifest["found"] = [role for role in columns if role not in asked]
    not_run = duplicates_not_sought(ledger) + ["amounts"] * (ledger.amount is None)
    not_run += ["rsf"] * (ledger.amount is not None and bool(tables["groups"]["rsf"].isna().all()))
    manifest["not_run"] = [NOT_RUN[test] for test in not_run]
    result = Result(tables, manifest, _findings(tables))
    return result if out is None else store.publish(result, out, {"audit.html": audit_page(result).render()})


def _drop_unclear_dates(table: Table, columns: dict[str, str]) -> list[str]:
    """Dates that nobody asked for do not stop the audit. Returns the warning, if they are dropped from `columns`."""
    if "date" in columns:
        table.dates(columns["date"], periods=True)
        if unclear := unclear_cells(table, columns["date"]):
            return [f"The dates in {columns.pop('date')!r} are not used: {unclear[0].message}"]
    return []


def _ledger(table: Table, columns: dict[str, str]) -> tuple[AuditLedger, list[str]]:
    """Cells that are no number or date are reported and count as blank. Those with two readings are refused."""
    amount = table.numbers(columns["amount"]) if "amount" in columns else None
    date = table.dates(columns["date"], periods=True).astype("M8[s]") if "date" in columns else None
    if unclear := [each for column in dict.fromkeys(columns.values()) for each in unclear_cells(table, column)]:
        raise InputError(unclear)
    warnings = list(table.notes) if len(table) else [f"{table.name} has no rows"]
    for role, values, kind in ("amount", amount, "numbers"), ("date", date, "dates"):
        if values is not None and (unread := unread_cells(table, columns[role], values)):
            warnings.append(f"Cells of {columns[role]} that are not {kind}: {unread}")
    coded = {name: table.codes(name) for name in table.columns}
    if "group" in columns:
        coded[columns["group"]] = merge_letter_case(*coded[columns["group"]])
    cells = {name: codes for name, (codes, _) in coded.items()}
    if amount is not None:  # compared by value, so that 59.0 is 59.00
        by_value, distinct = pd.factorize(amount)
        cells[columns["amount"]] = np.where(by_value < 0, len(distinct) + cells[columns["amount"]], by_value)
    group, text = (coded.get(columns.get(role, "")) for role in ("group", "text"))
    return AuditLedger(table.rows, list(cells.values()), amount, group, date, text), warnings


def _amounts(amount: np.ndarray, blank: np.ndarray, least: np.ndarray) -> pd.DataFrame:
    """Count and total the rows by sign and size, with blanks and text apart. Each row counts once."""
    small = np.abs(amount) < least
    classes = {
        "positive": (amount > 0) & ~small,
        "positive, under the minimum": (amount > 0) & small,
        "zero": amount == 0,
        "negative": (amount < 0) & ~small,
        "negative, under the minimum": (amount < 0) & small,
        "blank": np.isnan(amount) & blank,
        "text": np.isnan(amount) & ~blank,
    }
    counts = [(name, int(mask.sum()), float(np.nansum(amount[mask]))) for name, mask in classes.items()]
    return pd.DataFrame(counts, columns=["kind", "count", "total"])


def _findings(tables: dict[str, pd.DataFrame]) -> list[str]:
    findings = []
    if "benford" in tables:
        nonconforming = tables["benford"].query("applies and conformity == 'nonconforming'")
        for sign, failed in nonconforming.groupby("sign", sort=False):
            names = ", ".join(f"{TEST_NAMES[row.test]} (MAD {row.mad:.5f})" for row in failed.itertuples())
            despite = f", even allowing for their floor of {floor:,.10g}" if (floor := failed["floor"].max()) else ""
            findings.append(f"The {sign} amounts do not conform to Benford's law{despite}: {names}")
        if outsized := (tables["groups"]["rsf"] >= HIGH_RSF).sum():
            findings.append(f"Groups whose largest amount is {HIGH_RSF:g} or more times the next: {outsized:,}")
    exact = tables["duplicates"]["kind"] == "exact"
    counts = {"exactly": exact.sum(), "nearly": (~exact).sum()}
    return findings + [f"Rows that repeat an earlier row {how}: {count:,}" for how, count in counts.items() if count]
