"""Tables on a page: how each column is shown, and the rows as HTML."""

import json
import math
import re
import zlib
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from html import escape
from typing import Any, Literal

import numpy as np
import pandas as pd
from markupsafe import Markup

from reports.html.markup import optional, tag
from reports.wording import as_heading, in_words
from risk.book import TOTAL

Tone = Literal["good", "warn", "bad", "plain"]

BLANK = "\N{EN DASH}"
LONGEST_TEXT = 2_000
CELLS_FOR_BOOKS = 50_000  # for all books together, in a table that follows the chosen book
HIDDEN_DIGITS = re.compile("<td class=n title=[^>]*>")
PLAIN_ROWS, PLAIN_BYTES = 100, 150_000  # a longer table that is tied to books has its later rows compressed
SEARCH = Markup('<input type="search" placeholder="Search" aria-label="Search this table">')
SHOW_ALL = Markup('<p class="aside"><span class="count"></span> <button hidden>Show all</button></p>')
TONES: dict[str, Tone] = {
    **dict.fromkeys(["ok", "pass", "passed", "match", "within", "green", "yes"], "good"),
    **dict.fromkeys(
        ["warning", "warn", "incomplete", "amber", "yellow", "explained", "missing_ours", "missing_vendor"], "warn"
    ),
    **dict.fromkeys(["breach", "breached", "break", "fail", "failed", "error", "rejected", "red", "no"], "bad"),
}


@dataclass(frozen=True)
class HtmlColumn:
    """A heading with its unit, and a format. Calling it formats one value, for tiles and sentences."""

    label: str
    kind: Literal["text", "number", "percent", "date", "status", "code"] = "text"
    unit: str = ""
    decimals: int | None = None
    tones: Mapping[Any, Tone] | None = None

    @property
    def numeric(self) -> bool:
        return self.kind in ("number", "percent")

    def __call__(self, value: Any) -> str:
        if pd.isna(value) is True:
            return BLANK
        if self.kind == "percent":
            return f"{_digits(100 * value, self.decimals)}%"
        if self.kind == "number":
            return _digits(value, self.decimals)
        if self.kind == "date":
            return str(value).removesuffix(" 00:00:00")
        if self.kind in ("code", "status") and isinstance(value, str):
            return in_words(value)
        return ("yes" if value else "no") if isinstance(value, bool) else shortened(str(value))

    def heading(self) -> Markup:
        return tag('th tabindex="0"' + ' class="n"' * self.numeric, self.label, optional("small", self.unit))

    def cells(self, column: pd.Series) -> list[str]:
        if self.numeric:
            scale, suffix = (100, "%") if self.kind == "percent" else (1, "")
            return [
                f"<td class=n title={value:.12g}>{_digits(scale * value, self.decimals)}{suffix}"
                if value == value
                else f"<td class=n>{BLANK}"
                for value in column.to_numpy(float, na_value=math.nan).tolist()
            ]
        return list(map(lru_cache(None, typed=True)(self._cell), column.tolist()))

    def _cell(self, value: Any) -> str:
        shown = escape(self(value), quote=False)
        if self.kind == "status" and shown != BLANK:
            tone = (self.tones or {}).get(value) or TONES.get(shown.lower().replace(" ", "_"), "plain")
            return f'<td><span class="badge {tone}">{shown}</span>'
        return f"<td class=long>{shown}" if len(shown) > 32 else f"<td>{shown}"


def text(label: str) -> HtmlColumn:
    return HtmlColumn(label)


def code(label: str) -> HtmlColumn:
    """One of mrisk's own words, such as `monte_carlo`, shown as a reader would write it."""
    return HtmlColumn(label, "code")


def money(label: str = "", unit: str = "", decimals: int = 0) -> HtmlColumn:
    """An amount; `unit` is its currency, with any "per vol point" after it."""
    return HtmlColumn(label, "number", unit, decimals)


def number(label: str = "", decimals: int | None = None, unit: str = "") -> HtmlColumn:
    """A number with `decimals` places, or else six significant digits."""
    return HtmlColumn(label, "number", unit, decimals)


def percent(label: str = "", decimals: int | None = 1, unit: str = "") -> HtmlColumn:
    """A decimal shown in percent."""
    return HtmlColumn(label, "percent", unit, decimals)


def day(label: str) -> HtmlColumn:
    return HtmlColumn(label, "date")


def status(label: str = "Status", tones: Mapping[Any, Tone] | None = None) -> HtmlColumn:
    """A coloured badge. `tones` adds to, or overrides, the usual words of `TONES`."""
    return HtmlColumn(label, "status", tones=tones)


def inferred(name: str, values: pd.Series) -> HtmlColumn:
    label = as_heading(str(name))
    if pd.api.types.is_bool_dtype(values):
        return text(label)
    if pd.api.types.is_numeric_dtype(values):
        return number(label)
    return day(label) if pd.api.types.is_datetime64_any_dtype(values) else text(label)


def shortened(words: str) -> str:
    return words if len(words) <= LONGEST_TEXT else f"{words[:LONGEST_TEXT]}… ({len(words):,} characters)"


def _digits(value: float, decimals: int | None) -> str:
    if decimals is not None:
        return f"{value:z,.{decimals}f}"
    return f"{value:z,.6g}" if abs(value) < 1e5 or math.isinf(value) else f"{value:,.0f}"


@dataclass
class HtmlTable:
    """A DataFrame as a block of a page; `Page.table` describes the fields."""

    frame: pd.DataFrame
    columns: dict[str, HtmlColumn]
    title: str
    note: str
    limit: int
    source: str
    empty: str
    role: Literal["", "tree", "at", "under"] = ""
    rows_a_book: int = 2

    def __call__(self, share: float) -> Markup:
        shown, source = self.frame.take(self._kept(share)), self.source or "the parquet files beside it"
        follows, rows, count = self.role in ("at", "under"), len(self.frame), len(shown)
        chosen = [": ", tag('span class="chosen"', TOTAL)] if follows else []
        caption = [tag("h3", self.title, *chosen) if self.title else "", SEARCH * (count > 12)]
        body = self._table(shown) + SHOW_ALL if count else tag('p class="aside"', self.empty)
        cut = f"This page holds {'' if follows else 'the first '}{count:,} of {rows:,} rows. All are in {source}."
        notes = optional('p class="aside cut"', cut * (count < rows)), optional('p class="aside"', self.note)
        data = {"data_role": self.role} | ({"data_empty": self.empty, "data_source": source} if follows else {})
        return tag('div class="table"', tag('div class="caption"', *caption), body, *notes, **data)

    def _kept(self, share: float) -> np.ndarray:
        """The rows that there is room for: the first ones, and in a table that follows the book, some of every book."""
        first = np.arange(len(self.frame)) < math.ceil(self.limit * share)
        if self.role in ("at", "under") and not first.all():
            books = pd.Series(pd.factorize(self.frame["book"])[0])
            places = books.groupby(books).cumcount().to_numpy()
            room = CELLS_FOR_BOOKS * share / len(self.columns)
            each = np.searchsorted(np.cumsum(np.bincount(places)), room, "right")
            first |= places < max(each, math.floor(self.rows_a_book * min(4 * share, 1)))
        return np.flatnonzero(first)

    def _table(self, shown: pd.DataFrame) -> Markup:
        cells = [column.cells(shown[name]) for name, column in self.columns.items()]
        rows, packed = list(map("".join, zip(*cells, strict=True))), Markup()
        books = shown["book"].tolist() if self.role else []
        is_long = bool(self.role) and sum(map(len, rows[PLAIN_ROWS:])) > PLAIN_BYTES
        is_cut = self.role in ("at", "under") and len(shown) < len(self.frame)
        if is_long or is_cut:
            # The counts let the page say what it lacks of the chosen book. The hidden digits would double the size.
            counts = list(self.frame["book"].astype("str").value_counts(sort=False).items()) if is_cut else None
            plain = PLAIN_ROWS if is_long else len(rows)
            later = json.dumps(
                [books[plain:], [HIDDEN_DIGITS.sub("<td class=n>", row) for row in rows[plain:]], counts]
            )
            packed = tag('script type="text/plain"', Markup(b64encode(zlib.compress(later.encode(), 5)).decode()))
            books, rows = books[:plain], rows[:plain]
        starts = [f'<tr data-book="{escape(book)}">' for book in books] if self.role else ["<tr>"] * len(rows)
        body = tag("tbody", Markup("\n".join(map("".join, zip(starts, rows, strict=True)))))
        headings = tag("thead", tag("tr", *(column.heading() for column in self.columns.values())))
        return tag('div class="scroll"', tag("table", headings, body)) + packed
