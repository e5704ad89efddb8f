"""Which columns of a ledger hold the amount, the vendor, the date and the reference."""

import re
import unicodedata
from collections.abc import Mapping

import pandas as pd

from reports.table_jobs import are_day_numbers, column_named, missing_columns
from risk.problems import InputError, Problem
from risk.tables import Table
from risk.tables.names import suggestion

NONE = "none"
ROLES_IN_WORDS = {"amount": "amounts", "group": "groups", "date": "dates", "text": "references"}

_NUMBERED = "id|no|nr|num|number|nummer|numero|n|code|key|ref|reference"
_PAYEE = "vendor|supplier|payee|beneficiary|merchant|creditor|recipient|counterparty|paidto"
_PAYEE += "|lieferant(en)?|kreditor(en)?|empfanger|fournisseur|beneficiaire|proveedor|fornitore|leverancier"
_INVOICE = "invoice|inv|bill|rechnungs?|facture|factura|fattura|factuur"
_DOCUMENT = "document|doc|voucher|receipt|cheque|check|transaction|trans|txn|payment|beleg"
_DETAIL = "net|gross|total|invoice|payment|transaction|line|paid|ap|in|local|gbp|usd|eur|chf|cad|aud|(ex|in)c?l?vat"

# For each role, patterns for a whole header without spaces and punctuation. The earlier one wins.
_HEADERS = {
    "group": [
        rf"(nom)?({_PAYEE})(name)?",
        rf"({_NUMBERED})?({_PAYEE})(account)?({_NUMBERED})?",
        rf"(customer|client|kunden?|employee|claimant|cardholder|salesperson|company)(name|{_NUMBERED})?",
        rf"(account|konto|book)(name|{_NUMBERED})?|name",
    ],
    "text": [
        rf"({_PAYEE})?({_NUMBERED})?(de)?({_INVOICE})({_NUMBERED})?",
        rf"(payment|your|our|external)?(ref|reference|referenz|referencia)({_NUMBERED})?",
        rf"({_DOCUMENT})({_NUMBERED})|voucher|receipt|document|beleg",
    ],
    "date": [
        rf"({_INVOICE}|document|doc|beleg)(date|datum)|date(of|de)?({_INVOICE})",
        "date|datum|fecha|data",
        rf".*({_DOCUMENT}|paid|post|trade|buchung).*",
        "(?!.*(due|birth|expir|matur|fallig|echeance|period|export|report)).*",
    ],
    "amount": [
        "amount",
        rf"({_DETAIL})*(amount|amt|betrag|montant|importe|importo|bedrag)({_DETAIL})*",
        rf"({_DETAIL})*(value|val|total|spend|cost)({_DETAIL})*",
    ],
}
_KINDS = {"group": ("text", "number"), "text": ("text", "number"), "date": ("date",), "amount": ("number",)}
_FIRM = re.compile(r"\b(ltd|limited|plc|llp|llc|inc|corp|gmbh|ag|sarl|bv|pty)\b", re.IGNORECASE)
_SAMPLE, _LEAST_FIRMS = 500, 0.2


def find_columns(table: Table, asked: Mapping[str, str]) -> dict[str, str]:
    """The column for each role: the one that was asked for, or else one that its header and cells point to.

    A role that is asked for as "none" stays empty.
    """
    problems = table.problems + missing_columns(table, [item for item in asked.items() if item[1].lower() != NONE])
    found = {role: column for role, name in asked.items() if (column := column_named(table, name))}
    kinds = {column: _kind(table, column) for column in table.columns}

    def free(role: str) -> list[str]:
        return [column for column, kind in kinds.items() if kind in _KINDS[role] and column not in found.values()]

    for role in [role for role in ("date", "group", "text") if role not in asked]:
        columns = [column for column in free(role) if role == "date" or not _has_cents(table, column)]
        if fitting := _by_header(role, columns) or [c for c in columns if role == "group" and _holds_firms(table, c)]:
            found[role] = fitting[0]
    if "amount" not in asked:
        numeric = free("amount")
        fitting = [plain] if (plain := column_named(table, "amount")) else _by_header("amount", numeric)
        if len(fitting := fitting or numeric * ("text" not in asked)) == 1:
            found["amount"] = fitting[0]
        elif "text" not in asked:
            choices = suggestion("", fitting or table.columns)
            problems.append(Problem(f"name the column of amounts with --amount; {choices}", table.name))
    if problems:
        raise InputError(problems)
    return {role: found[role] for role in ROLES_IN_WORDS if role in found}


def columns_in_words(settings: Mapping[str, str], found: list[str]) -> str:
    """Which columns were found without being named; empty if none was."""
    listed = ", ".join(f"{ROLES_IN_WORDS[role]} in {settings[role]!r}" for role in found)
    options = ", ".join(f"--{role}" for role in found)
    return f"Found {listed}. To change that, give {options} another column, or none." * bool(found)


def _kind(table: Table, column: str) -> str:
    if (kind := table.kind(column)) != "number" or not re.search("date|datum", column, re.IGNORECASE):
        return kind
    return "date" if are_day_numbers(pd.to_numeric(table.text(column), errors="coerce").to_numpy(float)) else kind


def _by_header(role: str, columns: list[str]) -> list[str]:
    """The columns that fit the role's best pattern."""
    keys = {column: re.sub(r"[^a-z]", "", unicodedata.normalize("NFKD", column).lower()) for column in columns}
    fitting = ([column for column in columns if re.fullmatch(pattern, keys[column])] for pattern in _HEADERS[role])
    return next(filter(None, fitting), [])


def _has_cents(table: Table, column: str) -> bool:
    """Whether a column that is headed `Invoice`, say, holds amounts and not their numbers."""
    return table.kind(column) == "number" and table.text(column).head(_SAMPLE).str.contains(r"[.,]\d?[1-9]\b").any()


def _holds_firms(table: Table, column: str) -> bool:
    texts = table.text(column).head(_SAMPLE)
    return texts.str.len().median() < 40 and sum(bool(_FIRM.search(text)) for text in texts) > _LEAST_FIRMS * len(texts)
