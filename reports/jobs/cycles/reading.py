"""From a user's table of transfers to a network, with every row accounted for."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from reports.table_jobs import column_named, missing_columns, rows_named
from risk.controls.cycles.network import Network
from risk.problems import InputError, Problem
from risk.tables import Table
from risk.tables.names import name_key, quoted

STEP_NAMES = {"step", "time", "timestep", "timestamp", "ts", "t", "tick", "day", "date", "period", "txdate", "txtime"}
OF_THE_TRANSFER = re.compile("^date$|^time|trans|trade|tx|book|post|pay|paid|sent")
OF_SOMETHING_ELSE = re.compile("birth|dob|open|clos|due|expir|matur|since|report|extract|asof|updat|modif")


@dataclass(frozen=True, eq=False)
class Transfers:
    """The transfers as a `network`, with each one's row number in the file and its date or step as read."""

    network: Network
    names: np.ndarray
    rows: np.ndarray
    dates: np.ndarray
    columns: dict[str, str]
    counts: dict[str, int]
    warnings: list[str]


def read_transfers(table: Table, asked: dict[str, str], *, find_date: bool) -> Transfers:
    """`asked` names the columns `from`, `to`, `amount` and perhaps `date`."""
    columns, warnings = _columns(table, asked), list(table.notes)
    amount = table.numbers(columns["amount"])
    dates = _dates(table, columns["date"]) if "date" in columns else np.full(len(table), np.nan)
    table.raise_problems()
    if find_date and (column := _date_column(table, columns)):
        read = _dates(table, column)
        if table.problems:
            warnings.append(f"Dates were not used. Mend {column}, or name another with --date: {table.problems[0]}")
        else:
            dates, columns["date"] = read, column

    (payer, payers), (payee, payees) = table.codes(columns["from"]), table.codes(columns["to"])
    spelt = pd.concat([_without_decimals(payers), _without_decimals(payees)])
    code, names = pd.factorize(spelt.array, sort=True)
    payer, payee = code[payer], code[len(payers) + payee]
    unnamed = [table.blank(columns[end]) & (table.text(columns[end]) != "NA").to_numpy() for end in ("from", "to")]
    faults = {
        "no payer or no payee": unnamed[0] | unnamed[1],
        "no amount": np.isnan(amount),
        "an amount of zero": amount == 0,
        "the same payer and payee": payer == payee,
    }
    used, counts = np.ones(len(table), bool), {}
    for fault, rows in faults.items():
        if (rows := rows & used).any():
            warnings.append(f"Left out, with {fault}: {rows_named(table.rows[rows])}")
            used, counts[fault] = used & ~rows, int(rows.sum())
    backwards = used & (amount < 0)
    if backwards.any() and (backwards == used).all():
        warnings.append("Every amount is negative, so each was read as a payment of that size")
    elif backwards.any():
        warnings.append(f"A negative amount was read as money going the other way: {rows_named(table.rows[backwards])}")
        payer, payee = np.where(backwards, payee, payer), np.where(backwards, payer, payee)
    time = dates if dates.dtype == float else (dates - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    if "date" in columns and (undated := used & np.isnan(time)).any():
        warnings.append(
            f"With no {columns['date']}, so taken to fit anywhere in a cycle: {rows_named(table.rows[undated])}"
        )
    warnings += _doubts(table, names)
    kept = np.flatnonzero(used)  # sorted, so that the file's order cannot break a tie
    kept = kept[np.lexsort((time[kept], np.abs(amount[kept]), payer[kept] * len(names) + payee[kept]))]
    network = Network(payer[kept], payee[kept], np.abs(amount[kept]), time[kept])
    counts = {"used": len(network)} | counts
    return Transfers(network, np.asarray(names, object), table.rows[kept], dates[kept], columns, counts, warnings)


def _without_decimals(names: np.ndarray) -> pd.Series:
    """A column of ids such as 7.0, as pandas writes whole numbers if one is blank, with those ids as 7."""
    spelt = pd.Series(names, dtype="str")
    return spelt.str.removesuffix(".0") if spelt.str.fullmatch(r"(-?\d+\.0)?").all() else spelt


def _columns(table: Table, asked: dict[str, str]) -> dict[str, str]:
    found = {role: column_named(table, name) for role, name in asked.items()}
    problems = missing_columns(table, asked.items())
    if not problems and len(set(found.values())) < len(found):
        problems = [Problem(f"name a different column for each of --{', --'.join(found)}", table.name)]
    if problems:
        raise InputError(table.problems + problems)
    return found


def _date_column(table: Table, columns: dict[str, str]) -> str | None:
    """A column of dates, or else one of numbers with a name such as `step`. The likeliest name wins, then the first."""

    def doubt(column: str) -> int | None:
        key, kind = name_key(column), table.kind(column)
        if kind == "date" and not OF_SOMETHING_ELSE.search(key):
            return 0 if OF_THE_TRANSFER.search(key) else 1
        return 2 if kind == "number" and key in STEP_NAMES else None

    doubts = {column: doubt(column) for column in table.columns if column not in columns.values()}
    likely = {column: each for column, each in doubts.items() if each is not None}
    return min(likely, key=likely.__getitem__, default=None)


def _dates(table: Table, column: str) -> np.ndarray:
    """Dates with their times, or numbered steps. Numbers such as 20250131 are dates."""
    if table.kind(column) == "number":
        filled = table.text(column)[~table.blank(column)]
        if not filled.head(1000).str.fullmatch(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d").all():
            return table.numbers(column)
    return table.times(column, periods=True)


def _doubts(table: Table, names: pd.api.extensions.ExtensionArray) -> list[str]:
    """What would hide a cycle: one party under two spellings, or amounts in several currencies."""
    doubts, folded = [], pd.Series(names).str.lower().str.replace(r"^0+|\.0$|[ .,'_-]", "", regex=True)
    if (again := folded.duplicated() & folded.ne("")).any():
        alike = " and ".join(map(quoted, pd.Series(names)[folded == folded[again].iloc[0]].head(2)))
        how = "case, spacing, punctuation or leading zeros"
        doubts.append(f"Names that differ only in {how} are different parties, such as {alike}: {again.sum():,} in all")
    for column in table.columns:
        if re.search("currency$|ccy$", name_key(column)) and len(set(table.codes(column)[1]) - {""}) > 1:
            doubts.append(f"{column} has several currencies, but amounts are compared as they are; convert them to one")
    return doubts
