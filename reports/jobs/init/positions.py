"""Draft the config's `positions` from a booking system's export."""

from pathlib import Path

from reports.jobs.init.questions import question, questions_about, scalar, section
from risk.positions.columns import REQUIRED, SHARED, SYNONYMS
from risk.products import registry
from risk.products.assembly import product_columns
from risk.tables import Table, read_table
from risk.tables.names import name_key

# Headers that are mapped if the file has just one of them and lacks our column, and headers that are only proposed.
LIKELY = {
    "trade_id": "deal no,deal number,deal id,deal ref,trade no,trade number,trade ref,ticket,ticket no,id,ref",
    "book": "folder,portfolio,trading book,book name,book id,desk",
    "product": "type,product type,deal type,trade type,instrument type",
    "underlying": "pair,fx pair,commodity",
    "notional": "nominal,notional amount,base amount",
    "buy_sell": "direction,buy or sell",
    "delivery": "value date",
    "call_put": "c/p,p/c,cp",
}
POSSIBLE = {
    "product": "instrument",
    "underlying": "symbol,ticker,currency,ccy,instrument",
    "notional": "amount,quantity,qty,lots,volume,size,principal",
    "strike": "rate,price,deal rate,forward rate,trade price",
    "expiry": "maturity,maturity date,exercise date",
    "delivery": "settlement date,settle date,maturity,maturity date",
}
PRODUCT_CODES = {"fwd": "forward", "fxfwd": "forward", "fxforward": "forward", "outright": "forward", "fut": "future"}
PRODUCT_CODES |= {"futures": "future"}
PROPOSED_CODES = dict.fromkeys(("fxo", "option", "fxoption", "opt", "vanilla"), "european")
LEAST_KNOWN = 3


def open_export(path: Path, name: str) -> Table:
    headers = [theirs for words in LIKELY.values() for theirs in words.split(",")]
    return read_table(path, expect=[*SHARED, *product_columns(), *headers], synonyms=SYNONYMS, name=name)


def holds_trades(table: Table) -> bool:
    """Whether several columns look like a trade's, one of them its size or its side."""
    found = {ours for ours in (*REQUIRED, "book", "buy_sell", "strike", "sold_amount") if ours in table}
    found |= {ours for ours in LIKELY if _candidates(table, LIKELY, ours)}
    has_size = found & {"notional", "buy_sell", "sold_amount"} or _candidates(table, POSSIBLE, "notional")
    return len(found) >= LEAST_KNOWN and bool(has_size)


def draft_positions(table: Table) -> list[str]:
    """The lines under `positions`, after its `file`."""
    found = {ours: _candidates(table, LIKELY, ours) for ours in LIKELY if ours not in table}
    mapped = {ours: columns[0] for ours, columns in found.items() if len(columns) == 1}
    columns = [f"{scalar(_typed(table, theirs))}: {ours}" for ours, theirs in mapped.items()]
    for ours in dict.fromkeys([*LIKELY, *POSSIBLE]):
        if ours not in table and ours not in mapped:
            choices = [_typed(table, one) for one in (*found.get(ours, ()), *_candidates(table, POSSIBLE, ours))]
            if choices or (ours in REQUIRED and "sold_amount" not in table):
                answers = (f"{scalar(theirs)}: {ours}" for theirs in choices or ["Its header"])
                columns += question(f"which column holds {ours}" + ", if any" * (ours not in REQUIRED) + "?", *answers)
    values = section("values", section("product", _product_codes(table, mapped.get("product", "product"))))
    return [*section("columns", columns), *values, *questions_about(table.problems)]


def _product_codes(table: Table, column: str) -> list[str]:
    known, lines = set(map(name_key, registry())), []
    for code in [code for code in table.codes(column)[1] if code and name_key(code) not in known][:50]:
        if sure := PRODUCT_CODES.get(name_key(code)):
            lines.append(f"{scalar(code)}: {sure}")
        elif proposed := PROPOSED_CODES.get(name_key(code)):
            lines += question(f"is every {code} a plain {proposed} option?", f"{scalar(code)}: {proposed}")
        else:
            lines += question(f"which product is {code}? Ours are {', '.join(registry())}", f"{scalar(code)}: ...")
    return lines


def _candidates(table: Table, headers: dict[str, str], ours: str) -> list[str]:
    keys = set(map(name_key, headers.get(ours, "").split(",")))
    return [column for column in table.columns if name_key(column) in keys]


def _typed(table: Table, column: str) -> str:
    return [*table.headers[column], column][0]
