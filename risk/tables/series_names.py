"""Find the series in a table of any layout. A series is named by its header cells and the texts beside its rows."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from risk.tables.names import name_key
from risk.tables.table import Table

# Keys of headers, the likeliest first.
DATES = ["date", "dates", "observationdate", "timeperiod", "asof", "asofdate", "timestamp", "datetime", "datum", "day"]
DATES += ["time", "unix", "unixtime", "epoch", "period", "month", "year"]
_NAMES = ["factor", "riskfactor", "key", "series", "seriesid", "name", "ticker", "symbol", "security", "ric"]
_NAMES += ["instrument", "variable", "code", "id"]
_FIELDS = ("field", "fields", "fieldname", "attribute")
_PRICES = ("obsvalue", "value", "quote", "last", "close", "settle", "price", "rate", "mid", "level", "adjclose")
_VAGUE = ("obsvalue", "value", "quote", "price", "rate", "level")
_FIELD = re.compile(r"(?:px|cf|tr)?(last|close|settle|mid|bid|ask|open|high|low|volume|spread)(?:price|rate|close)?")
_SPELT = {"offer": "ask", "trdprc1": "last", "closelast": "last", "settlement": "settle"} | {x: x for x in _PRICES}
_SPELT["cfclose"] = "other"  # Refinitiv's close of the day before
_OTHER = re.compile(r"(?i)(PX|CF|CHG|FUT|VOLATILITY|OPEN|HIGH|LOW|LAST|SETTLE)_\w+|(bid|ask|mid).?(open|high|low)")


class Series(NamedTuple):
    """One column's numbers in some rows. `cells` are all the texts that name it, other than its `field`."""

    name: str
    field: str
    cells: tuple[str, ...]
    column: str
    positions: np.ndarray
    is_empty: bool


@lru_cache(maxsize=2**17)
def field_kind(cell: str) -> str:
    """The field that a cell names, such as "last" for PX_LAST; "" if it names none."""
    known = _FIELD.fullmatch(key := name_key(cell))
    return _SPELT.get(key) or (known[1] if known else "other" * bool(_OTHER.fullmatch(cell)))


def default_field(alike: Sequence[Series], stated: str | None = None) -> list[Series]:
    """Choose among one ticker's fields: the `stated` one, else last, close or mid, else bid and ask, else no field."""
    if len(alike) == 1 and (not alike[0].field or (not stated and field_kind(alike[0].field) in _PRICES)):
        return list(alike)
    if stated:
        alike = [one for one in alike if _field_key(one.field) == _field_key(stated)]
    elif prices := [one for one in alike if field_kind(one.field) in (*_PRICES, "bid", "ask")]:
        alike = prices  # even if they are empty: a column such as Change does not stand in for them
    alike = [one for one in alike if not one.is_empty] or alike
    if stated:
        return list(alike)
    kinds = [field_kind(one.field) for one in alike]
    best = next((each for each in (*({x} for x in _PRICES), {"bid", "ask"}, {""}) if each <= set(kinds)), ())
    return [one for one, kind in zip(alike, kinds, strict=True) if kind in best]


def _field_key(field: str) -> str:
    """The same for two spellings of one field, such as Bid and PX_BID."""
    return name_key(field) if field_kind(field) in ("", "other") else field_kind(field)


def headed(table: Table, keys: Sequence[str], among: Sequence[str]) -> str | None:
    """The column `among` these whose header has the earliest of the `keys`."""
    found = {name_key(cell): column for column in reversed(among) for cell in table.headers[column]}
    return next((found[key] for key in keys if key in found), None)


def find_series(table: Table, kinds: Mapping[str, str], dates: np.ndarray | None, split: bool) -> list[Series]:
    """A series for each column of numbers and each group of rows. `dates` numbers the rows' dates if some repeat."""
    texts = [column for column, kind in kinds.items() if kind in ("text", "date")]
    values = [column for column, kind in kinds.items() if kind in ("number", "blank")]
    corner = [column for column in table.columns[:1] if column in texts and not table.headers[column]]
    label, headers = headed(table, _NAMES, texts) or next(iter(corner), None), _with_subjects(table, kinds)
    has_value = label and (len(values) == 1 or {*_PRICES, "bid"} & set(map(field_kind, values)))
    labels = [label] if label and (has_value or (dates is not None and not split)) else []
    labels = labels if dates is None else telling_apart(table, texts, labels, dates)
    group = pd.MultiIndex.from_arrays([table.codes(c)[0] for c in labels] or [np.zeros(len(table))]).factorize()[0]
    order, ends = np.argsort(group, kind="stable"), np.append(0, np.cumsum(np.bincount(group)))
    members, firsts = [order[start:end] for start, end in pairwise(ends.tolist())], order[ends[:-1]]
    steady = [c for c in texts if (table.codes(c)[0][firsts][group] == table.codes(c)[0]).all()]
    words = {column: table.text(column).iloc[firsts].tolist() for column in steady}
    if not labels:
        return _wide(table, kinds, {c: [*headers[c], *(own[0] for own in words.values())] for c in values})
    naming = labels if label or split else [c for c in steady if c in labels or len(set(words[c])) > 1]
    rows = zip(*(words[column] for column in naming), strict=True)
    names = [".".join(word for word in row if word and not field_kind(word)) or row[0] for row in rows]
    found, stated = [], words.get(headed(table, _FIELDS, steady) or "", [""] * len(names))
    for column in values:
        filled = ~table.blank(column) & ~table.starts_with(column, "#N/A")
        table.refuse(filled & (np.array(names) == "")[group], labels[0], "the series has no name; fill it in")
        counts = np.bincount(group, filled).tolist()
        for name, field, at, count, *own in zip(names, stated, members, counts, *words.values(), strict=True):
            one = _series(name, [name, *own, *headers[column]], column, column, at, not count)
            found += [one._replace(field=field) if field and len(values) == 1 else one] * bool(name)
    return found


def _wide(table: Table, kinds: Mapping[str, str], cells: Mapping[str, list[str]]) -> list[Series]:
    """The series of a table with one in each column. Columns with the same header share a name.

    Where tickers stand above fields such as PX_LAST, the ticker is the name.
    """
    table.notes += [f"{table.name}: column {c} holds no numbers and was left out" for c in kinds if kinds[c] == "text"]
    twins, rows = {tuple(table.headers[c]) or c: c for c in reversed(list(cells))}, np.arange(len(table))
    found = [_series(twins[tuple(table.headers[c]) or c], cells[c], "", c, rows, kinds[c] == "blank") for c in cells]
    has_tickers = len({one.cells[0] for one in found if one.field and one.cells}) > 1
    return [one._replace(name=one.cells[0]) if has_tickers and one.field and one.cells else one for one in found]


def _series(name: str, cells: list[str], unknown: str, column: str, positions: np.ndarray, is_empty: bool) -> Series:
    """Make a series. Its field is the most specific one that the cells name, or else `unknown`."""
    field, subjects = _field_and_subjects(tuple(cells))
    return Series(name, field or unknown, subjects if cells else (name,), column, positions, is_empty)


@lru_cache(maxsize=2**17)  # each day's snapshot has the same names
def _field_and_subjects(cells: tuple[str, ...]) -> tuple[str, tuple[str, ...]]:
    fields = sorted(filter(field_kind, cells), key=lambda cell: field_kind(cell) in _VAGUE)
    return next(iter(fields), ""), tuple(cell for cell in dict.fromkeys(cells) if cell and cell not in fields)


def _with_subjects(table: Table, kinds: Mapping[str, str]) -> dict[str, list[str]]:
    """Each column's header cells, with the ticker added where it stands only above an earlier field or the dates."""
    cells = table.headers
    own = {c: [cell for cell in cells[c] if not field_kind(cell) and name_key(cell) not in DATES] for c in cells}
    lends = [c for c in kinds if 0 < len(own[c]) < len(cells[c])] or [c for c in cells if c not in kinds]
    headers, above, lenders = {}, list[str](), set(lends)
    for column in table.columns:
        if column in kinds and not own[column] and lenders and lends[0] not in headers:
            lenders = set()  # tickers are centred, so a field may as well belong to the one on its right
        headers[column] = cells[column] if own[column] else [*cells[column], *above]
        above = own[column] if column in lenders else [] if own[column] else above
    return headers


def telling_apart(table: Table, columns: list[str], labels: list[str], key: np.ndarray) -> list[str]:
    """`labels`, and the columns needed beside them to tell apart rows with the same `key`.

    Those with the fewest distinct values are tried first, so that a book is preferred to a remark or an id.
    """
    codes = {c: table.codes(c)[0] for c in columns if c in labels or table.blank(c).mean() < 0.5}
    for column in sorted(codes, key=lambda column: (column not in labels, codes[column].max())):
        finer = pd.factorize(key * (codes[column].max() + 1) + codes[column])[0]
        if finer.max() > key.max():
            key, labels = finer, [*labels, column]
    return [column for column in columns if column in labels]
