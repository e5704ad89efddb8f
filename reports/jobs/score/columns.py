"""What each column of the user's table is: a number, a date, a category or a reference."""

import re

import numpy as np
import pandas as pd

from reports.table_jobs import are_day_numbers, unclear_cells, unread_cells
from risk.controls.scoring.columns import FeatureColumn, is_serial_number
from risk.problems import InputError
from risk.tables import Table

_CODE_ENDINGS = {"id", "no", "nr", "num", "number", "ref", "reference", "key", "code", "index", "idx", "row", "seq"}
_CODE_ENDINGS |= {"vendor", "supplier", "customer", "employee", "account", "centre", "center", "zip", "postcode", "mcc"}
_CODE_ENDINGS |= {"category", "type", "dept", "department", "region", "branch", "product", "merchant"}
_AMOUNT_WORDS = {"amount", "amt", "value", "val", "total", "sum", "cost", "gross", "net"}


def _words(name: str) -> list[str]:
    """VendorNum and vendor_num are both "vendor" and "num"."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def read_column(table: Table, name: str, warnings: list[str], *, kind: str = "") -> FeatureColumn:
    """Read a column as `kind`, or else as what it looks like. Unreadable cells are blank, and go into `warnings`."""
    words, looks = _words(name), table.kind(name)
    is_code = not kind and _is_code(table, name)
    if kind == "date" or (not kind and looks == "date" and not is_code):
        times = table.times(name, periods=True, utc=False)
        return _checked(
            table, FeatureColumn(name, "date", (times - np.datetime64(0, "s")) / np.timedelta64(1, "D")), warnings
        )
    if kind == "number" or (not kind and looks == "number" and not is_code):
        column = _checked(table, FeatureColumn(name, "number", table.numbers(name, unit="decimal")), warnings)
        if not kind and "date" in words and are_day_numbers(column.values):
            return read_column(table, name, warnings, kind="date")
        if kind or _AMOUNT_WORDS.intersection(words) or not is_serial_number(column.values):
            return column
        kind = "reference"
    codes, texts = table.codes(name)
    places, names = pd.factorize(pd.array(texts, "str"), sort=True)
    folded, first = _ignoring_case(pd.Series(names))
    values = np.where(texts == "", np.nan, folded[places])[codes]
    filled = values[np.isfinite(values)].astype(int)
    is_mostly_new = np.count_nonzero(np.bincount(filled) == 1) > len(filled) / 2
    is_reference = kind == "reference" if kind else is_mostly_new
    return FeatureColumn(name, "reference" if is_reference else "category", values, first)


def _ignoring_case(names: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """A code for each name that is the same for ACME and Acme, and the first spelling of each code."""
    codes = pd.factorize(names.str.lower(), sort=True)[0]
    return codes, names.to_numpy(object)[np.unique(codes, return_index=True)[1]]


def _is_code(table: Table, name: str) -> bool:
    """Whether numbers are labels: they have leading zeros, or are whole and have a name such as vendor_id."""
    words, top = _words(name), table.text(name).head(5_000)
    is_named = bool(words) and words[-1] in _CODE_ENDINGS and not {"per", "by", "of"}.intersection(words)
    has_fractions = top.str.fullmatch(r"-?\d*[.,]\d*[1-9]\d*").any()
    return bool(top.str.fullmatch(r"0\d+").any() or (is_named and not has_fractions))


def _checked(table: Table, column: FeatureColumn, warnings: list[str]) -> FeatureColumn:
    if unclear := unclear_cells(table, column.name):
        raise InputError(unclear)
    if unread := unread_cells(table, column.name, column.values):
        warnings.append(f"Cells of {column.name} that are not {column.kind}s count as blank: {unread}")
    return column


def main_amount(columns: list[FeatureColumn]) -> FeatureColumn | None:
    """The number that the audit's tests take: one named like an amount, and of those the most varied."""
    numbers = [column for column in columns if column.kind == "number" and column.levels > 10]
    return max(numbers, key=lambda each: (not _AMOUNT_WORDS.isdisjoint(_words(each.name)), each.levels), default=None)
