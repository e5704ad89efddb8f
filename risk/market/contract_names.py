"""The commodity and the contract that a trade's cells name."""

import re
from unicodedata import normalize

from risk.market.contracts import FRONT, MONTH_CODES, SPOT, contract_month, year_ending_in
from risk.market.kinds import CONTRACT, Kind
from risk.market.layout import Layout

UNREADABLE = "is not a contract; write a month such as 2026-03, Mar26 or CLH26, a nearby such as M1, front or spot"


def split_underlying(text: str, layout: Layout) -> tuple[str, str]:
    """The market's commodity in a name such as WTI, CMD.WTI.M1 or CLH26, or else "", and the contract's text in it."""
    typed = normalize("NFKC", text).upper().removeprefix(f"{Kind.COMMODITY}.")
    name, _, contract = typed.partition(".")
    if layout.named(Kind.COMMODITY, name):
        return name, contract
    symbol = _month_and_symbol(typed, layout)[1]
    owners = [name for name in layout.subjects(Kind.COMMODITY) if symbol and _answers_to(name, symbol, layout)]
    return (owners[0], typed) if len(owners) == 1 else ("", "")


def read_contract(commodity: str, in_name: str, in_column: str, layout: Layout) -> tuple[str, str]:
    """The contract as we spell it, from the underlying's name and the column; and what is wrong, or ""."""
    found = set()
    for contract, symbol in (_month_and_symbol(text, layout) for text in (in_name, in_column) if text):
        if not re.fullmatch(f"{SPOT}|{FRONT}|{CONTRACT}", contract):
            return "", UNREADABLE
        if symbol and not _answers_to(commodity, symbol, layout):
            remedy = f"correct it, or list it under commodities.{commodity}.symbols in the config"
            return "", f"{symbol} is not a symbol of {commodity}; {remedy}"
        found.add(contract)
    if len(found) > 1:
        return "", "differs from the contract in the underlying's name; keep one"
    return "".join(found), ""


def commodity_and_contract(underlying: str, contract: str, layout: Layout) -> tuple[str, str, str]:
    """The commodity, or "" if the market has none of that name; its contract; and what is wrong with that."""
    commodity, in_name = split_underlying(underlying, layout)
    return (commodity, *read_contract(commodity, in_name, contract, layout)) if commodity else ("", "", "")


def _month_and_symbol(text: str, layout: Layout) -> tuple[str, str]:
    """As `contract_month`. A year of one digit after a symbol, as in CLZ5, is the first such from last year on."""
    if short := re.fullmatch(rf"([A-Z]{{2,4}} ?[{MONTH_CODES}])(\d)", text.strip().upper()):
        text = f"{short[1]}{year_ending_in(short[2], int(str(layout.as_of)[:4]))}"
        if not contract_month(text)[1]:  # a month's name, such as JAN5, could as well be a day
            return short[0], ""
    return contract_month(text)


def _answers_to(commodity: str, symbol: str, layout: Layout) -> bool:
    return symbol in (commodity, *layout.conventions.commodity(commodity).symbols)
