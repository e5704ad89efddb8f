"""Cells that could change a trade but that nothing reads. They are refused, so that no trade is valued in part."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from risk.kernel.arrays import Indices, Mask
from risk.positions.binding import Binding
from risk.positions.columns import BUY_SELL, tag_columns
from risk.positions.status import STATUS_OF_WORD, WITHOUT_RISK
from risk.products import Product, registry
from risk.products.assembly import BARRIER_COLUMNS, of_products, product_columns
from risk.products.contract import CALL_PUT
from risk.products.splitting import LEG_WEIGHT, TICKET_PRODUCT
from risk.tables import Table
from risk.tables.names import name_key, quoted
from risk.tickets import Tickets

NOTHING = r"[-+]?[0.,]*%?|none|no|n|false"  # what exports put where a term does not apply
YES = ("yes", "y", "true", "t", "1")
# Values that change nothing on a product that lacks the column.
USUAL = {"monitoring": "continuous", "pay_at": "expiry", "touched": "f", "weight": "1", "leverage": "1"}
HARMLESS = ("accrued_date",)  # on any row, as `positions.defaults` fills a whole column
LABEL = r"\b(id|ref|reference|name|desc|description|comment|comments|trader|user|by|desk|book)$|^(business|org|legal) "
DECLARE = "if it changes no trade, list it under positions.tags in the config"


@dataclass(eq=False)
class _UnreadColumn:
    """A column that no product reads, with the trades' terms to compare it against."""

    name: str
    binding: Binding

    @cached_property
    def words(self) -> str:
        """The header split into words: FarLegAmt2 and FAR_LEG_AMT_2 are both `far leg amt 2`."""
        parts = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", self.name)
        return " ".join(_split_words(part.lower()) or part.lower() for part in parts)

    @cached_property
    def cells(self) -> pd.Series:
        return _plain(self.binding.table, self.name)

    @cached_property
    def kind(self) -> str:
        """As `Table.kind`, but 20250701 is a date, and so is a spreadsheet's day number under a date's header."""
        table = self.binding.table
        if (kind := table.kind(self.name)) == "number" and self.filled.any():
            forms = r"(19|20)\d\d[01]\d[0-3]\d" + r"|[2-7]\d{4}" * bool(re.search(r"\b(date|dt)\b", self.words))
            return "date" if self.cells[self.filled].str.fullmatch(forms).all() and not self.is_amount else kind
        return kind

    @cached_property
    def is_amount(self) -> bool:
        return re.search(r"\b(amount|amt|notional|nominal|quantity|qty|principal)\b", self.words) is not None

    @cached_property
    def filled(self) -> Mask:
        return _filled(self.binding.table, self.name) & self.live

    @cached_property
    def rows(self) -> Tickets:
        """The legs that come from each row of the file."""
        rows = self.binding.table.rows
        return Tickets(np.cumsum(np.diff(rows, prepend=rows[:1]) != 0))

    @cached_property
    def live(self) -> Mask:
        return self.rows.any(self.binding.live)[self.rows.of_leg]

    def product_is(self, test: Callable[[Product], bool]) -> Mask:
        return of_products(self.binding.shared.product, test, False)

    def holds(self, *words: str) -> Mask:
        """Which cells are one of these words."""
        codes, texts = self.binding.table.codes(self.name)
        return np.array([name_key(text.removesuffix(".0")) in words for text in texts], bool)[codes]

    def repeats(self, *columns: str) -> Mask:
        """Which cells equal the row's cell in one of these columns."""
        table = self.binding.table
        same = [(self.cells == _plain(table, column)).to_numpy(bool) for column in columns if column in table]
        return np.any([np.zeros(len(table), bool), *same], axis=0)

    def dates(self) -> np.ndarray:
        days = np.full(len(self.filled), np.datetime64("NaT", "D"))
        if self.kind == "date":
            days[self.filled] = self.binding.table.take(self.filled).dates(self.name)
        return days


@cache
def _split_words(letters: str) -> str:
    """Put spaces between words that are run together; "" unless all of them are in `VOCABULARY`."""
    if letters in VOCABULARY:
        return letters
    rests = ((word, _split_words(letters.removeprefix(word))) for word in VOCABULARY if letters.startswith(word))
    return next((f"{word} {rest}" for word, rest in rests if rest), "")


def _plain(table: Table, column: str) -> pd.Series:
    return table.text(column).str.lower().str.removesuffix(".0")


def _filled(table: Table, column: str) -> Mask:
    filled = ~table.blank(column)
    filled[filled] = ~table.take(filled).text(column).str.fullmatch(NOTHING, case=False).to_numpy(bool)
    return filled


def _unpaid_premium(column: _UnreadColumn) -> Mask:
    """The rows whose premium is still to be paid: on its own date, or else on the spot date of the trade."""
    binding = column.binding
    if column.kind == "date":
        return column.filled & (column.dates() >= binding.as_of)
    shared, due = binding.shared, binding.table.dates("premium_date")
    for other in (_UnreadColumn(name, binding) for name in tag_columns(binding.table)):
        if re.search(rf"\b({PREMIUM})\b", other.words):
            due = np.fmax(due, other.dates())
    undated = column.filled & np.isnat(due) & ~np.isnat(shared.trade_date)
    for number in np.unique(shared.underlying_of[undated]):
        rows = undated & (shared.underlying_of == number)
        due[rows] = binding.layout.calendars.spot(shared.underlyings[number], shared.trade_date[rows])
    return column.filled & column.cells.str.contains(r"\d").to_numpy(bool) & ~(due < binding.as_of)


def _other_currency(column: _UnreadColumn) -> Mask:
    """The rows that name a currency other than the notional's or, for a commodity, that of its price."""
    shared, conventions = column.binding.shared, column.binding.layout.conventions
    quote = np.array([*map(conventions.quote_currency, shared.underlyings), ""])[shared.underlying_of]
    own = [name[:3] if conventions.is_pair(name) else conventions.quote_currency(name) for name in shared.underlyings]
    expected = np.where(shared.in_quote_currency, quote, np.array([*own, ""])[shared.underlying_of])
    expected = np.where(shared.kind == "factor", column.binding.layout.currency, expected)
    is_own = column.cells.str.upper().to_numpy(str) == expected
    return column.filled & ~is_own & ~column.repeats("underlying")


def _other_side(column: _UnreadColumn) -> Mask:
    is_long = column.binding.shared.notional * np.nan_to_num(column.binding.table.numbers(LEG_WEIGHT), nan=1.0) > 0
    buys, sells = (column.holds(*(word for word, sign in BUY_SELL.items() if sign == way)) for way in (1, -1))
    ways = {BUY_SELL[word] for word in column.words.split() if len(word) > 2 and word in BUY_SELL}
    filled = column.filled
    if len(ways) == 1:  # a header such as Is Buy is answered by yes or no
        yes, no = column.holds(*YES), column.holds("no", "n", "false", "f", "0")
        buys, sells = (buys | yes, sells | no) if ways == {1} else (buys | no, sells | yes)
        filled = filled | no & column.live
    return filled & ~np.where(is_long, buys, sells)


def _not_live(column: _UnreadColumn) -> Mask:
    if re.search(r"\b(active|live|valid|alive)\b", column.words):  # here it is a no that matters
        return column.live & ~column.binding.table.blank(column.name) & ~column.holds(*YES, "live", "active")
    return column.filled & ~column.holds(*(word for word, status in STATUS_OF_WORD.items() if status == "live"))


def _other_date(column: _UnreadColumn) -> Mask:
    binding, days = column.binding, column.dates()
    if column.kind != "date":
        return np.zeros(len(days), bool)
    if re.search(rf"\b({DEALT})\b", column.words):
        return column.filled & (days != binding.shared.trade_date)
    is_expiry = (days == binding.expiry) & (not re.search(r"settl|value|deliver|pay", column.words))
    is_delivery = (days == binding.delivery) & ~((binding.shared.kind == "option") & ("exp" in column.words))
    return column.filled & ~is_expiry & ~is_delivery


def _only_known_start(column: _UnreadColumn) -> Mask:
    """When a trade was booked matters only if it has a barrier to watch and no trade_date."""
    table = column.binding.table
    undated = np.isnat(column.binding.shared.trade_date) & table.blank("window_start") & table.blank("touched")
    return column.filled & undated & _filled(table, "barrier_type") & (column.kind == "date")


def _other_terms(column: _UnreadColumn) -> Mask:
    is_american = column.product_is(lambda product: product.exercises_early)
    is_vanilla = column.product_is(lambda product: product.payoff == "vanilla" and not product.has_barriers)
    agrees = column.repeats("product", TICKET_PRODUCT, "call_put", "strike", "barrier", "barrier_type", "contract")
    agrees |= column.holds("european", "e") & ~is_american
    agrees |= column.holds("american", "a") & is_american
    agrees |= column.holds("vanilla") & is_vanilla
    in_cash = column.product_is(lambda product: product.settles_in_cash) | ~column.binding.table.blank("settlement_ccy")
    agrees |= np.where(in_cash, column.holds("cash"), column.holds("physical", "delivery", "deliverable"))
    return column.filled & ~agrees


def _other_size(column: _UnreadColumn) -> Mask:
    is_scale = re.search(r"mult|factor|leverage|gearing|ratio|weight|size", column.words) is not None
    return column.filled & ~column.repeats("notional", "multiplier") & ~(column.holds("1") & is_scale)


class _Suspect(NamedTuple):
    """A kind of column that could change a trade. `matters` gives the rows in which it would."""

    words: str  # any of them in a header
    what: str
    remedy: str
    matters: Callable[[_UnreadColumn], Mask]


PREMIUM = "premiums?|prem|upfront"
DEALT = "trade|traded|deal|dealt|trans|transaction|trn|execution|start|effective|inception"
MAP = "map it to {} under positions.columns"
SUSPECTS = (
    _Suspect(
        PREMIUM,
        "a premium that is still to be paid",
        MAP.format("premium, premium_ccy or premium_date"),
        _unpaid_premium,
    ),
    _Suspect(
        r"legs?|far|near|second|(strike|underlying|expiry|delivery|barrier|notional) 2|(put|call) strike",
        "another leg",
        MAP.format("far_strike, far_delivery, put_strike or call_strike; or give each leg a row, and map it to leg"),
        lambda column: column.filled & ~(column.holds("1") & ("leg" in column.words)),
    ),
    _Suspect(
        rf"{DEALT}|maturity|mat|exp|expiry|expiration|exercise|settle|settlement|value|delivery|pay|payment|end|fixing",
        "one of the trade's dates",
        MAP.format("trade_date, expiry, delivery, window_start or window_end"),
        _other_date,
    ),
    _Suspect(
        "booking date|booked (on|date)|entry date|created",
        "the trade date",
        MAP.format("trade_date"),
        _only_known_start,
    ),
    _Suspect(
        r"status|state|cancel\w*|void\w*|deleted|active|live|alive|valid|dead|terminat\w+|unw[io]u?nd|novat\w+|exercised",
        "the trade's status",
        MAP.format("status"),
        _not_live,
    ),
    _Suspect(
        r"ccy|currency|cur|curr",
        "the currency of an amount",
        MAP.format("notional_ccy, bought_ccy or sold_ccy"),
        _other_currency,
    ),
    _Suspect(
        r"notional|nominal|nom|amount|amt|quantity|qty|lots?|volume|size|units?|uo ?m|multiplier|mult|contracts|"
        r"principal|face|leverage|gearing|participation|ratio|weight|scal\w+|(price|conversion) factor|^factor$|"
        r"^position$|(point|tick) value|val pt",
        "the trade's size",
        MAP.format("notional, multiplier, bought_amount or sold_amount"),
        _other_size,
    ),
    _Suspect(
        r"side|direction|buy|sell|bought|sold|long|short|pay rec\w*|payer|way|sign|b s|bs",
        "the trade's side",
        MAP.format("buy_sell"),
        _other_side,
    ),
    _Suspect(
        r"strike|barriers?|rebate|knock\w*|ko|ki|trigger\w*|touch\w*|hit|payout|payoff|style|exercise|averag\w+|avg|"
        r"asian|fixings?|cap|floor|target|quanto|call|put|option type|settle(ment)?( type| method)?$|deliverable|ndf|"
        r"(contract|delivery|futures?) month|prompt|maturity|expiry|^(price|rate)$|"
        r"(trade|deal|dealt|contract|fixed|forward|fwd|all in) (price|rate)",
        "one of the trade's terms",
        MAP.format("the column that it stands for"),
        _other_terms,
    ),
)

_OTHER_WORDS = "is date dt level type flag id booking legs lots units barriers cancelled void premium fixing touched"
VOCABULARY = sorted({*re.findall(r"(?<!\\)[a-z]{2,}", " ".join([_OTHER_WORDS, *(one.words for one in SUSPECTS)]))})


def refuse_unread(binding: Binding) -> None:
    """Refuse the trades that still have risk and have a cell that could change them but is not read."""
    _refuse_ignored_columns(binding)
    table = binding.table
    for column in (_UnreadColumn(name, binding) for name in tag_columns(table) if name not in table.harmless):
        named = () if re.search(LABEL, column.words) else SUSPECTS
        found = [suspect for suspect in named if re.search(rf"\b({suspect.words})\b", column.words)]
        found = [suspect for suspect in found if suspect.matters is not _other_date or column.kind == "date"]
        for suspect in found[:1] or _suspected_by_cells(column):
            _refuse(column, suspect)


def _suspected_by_cells(column: _UnreadColumn) -> list[_Suspect]:
    """Recognise a column by its cells: whatever the header, some words can only be a side, a status or a term."""
    texts = column.binding.table.codes(column.name)[1]
    words = {name_key(text) for text in texts[:30]} - {""}
    gone = [word for word, status in STATUS_OF_WORD.items() if status in WITHOUT_RISK]
    if words.intersection(gone) and len(texts) <= 30:
        return [_Suspect("", "the trade's status", MAP.format("status"), lambda c: c.filled & c.holds(*gone))]
    if (
        words <= BUY_SELL.keys()
        and any(BUY_SELL[word] < 0 for word in words)
        and "buy_sell" not in column.binding.table
    ):
        return [_Suspect("", "the trade's side", MAP.format("buy_sell"), _other_side)]
    if words <= {"american", "european", "bermudan", *(word for word in CALL_PUT if len(word) > 1)}:
        return [SUSPECTS[-1]]
    return []


def _refuse(column: _UnreadColumn, suspect: _Suspect) -> None:
    table = column.binding.table
    texts, advice = table.text(column.name), f"would be ignored; {suspect.remedy}; {DECLARE}"
    if not (rows := suspect.matters(column)).any():
        return
    # A cell passes if it agrees with any leg of its row, the premium aside.
    is_payment = (column.binding.shared.kind == "cash") & ~table.blank(TICKET_PRODUCT)
    if (rows := rows & ~column.rows.any(~rows & ~is_payment)[column.rows.of_leg]).any():
        shown = quoted(texts.iloc[int(rows.argmax())])
        table.refuse(rows, column.name, f"may hold {suspect.what}, such as {shown}, which {advice}", once=True)


def refuse_foreign_cells(table: Table, product: Indices, among: Mask, but: Collection[str] = ()) -> None:
    """Refuse cells in our own columns that the row's product does not use."""
    for column in (name for name in product_columns() if name in table and name not in (*but, *HARMLESS)):
        foreign = ~of_products(product, lambda product: column in product.columns, True)  # noqa: B023
        if not len(rows := np.flatnonzero(foreign & among & ~table.blank(column))):
            continue
        cells = table.take(rows)
        rows = rows[_filled(cells, column) & (_plain(cells, column) != USUAL.get(column, "")).to_numpy(bool)]
        for number in np.unique(product[rows]):
            message = f"the product {list(registry())[number]} has no {column}; clear the cell or change the product"
            table.take(rows).refuse(product[rows] == number, column, message)


def _refuse_ignored_columns(binding: Binding) -> None:
    table, shared = binding.table, binding.shared
    refuse_foreign_cells(table, shared.product, binding.live, but=BARRIER_COLUMNS)  # `Assembly` checks those
    if "contract" in table:
        is_pair = np.array([*map(binding.layout.conventions.is_pair, shared.underlyings), False])[shared.underlying_of]
        named = _filled(table, "contract") & (_plain(table, "contract") != "spot").to_numpy(bool)
        message = "only a commodity has a contract; clear the cell, as `expiry` and `delivery` date a currency trade"
        table.refuse(named & is_pair & binding.live, "contract", message)
