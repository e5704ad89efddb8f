"""Futures contracts as desks write them: 2026-01, Jan26 or NGF26."""

import re

MONTH_NAMES = (
    *("JANUARY", "FEBRUARY", "MARCH", "APRIL", "MAY", "JUNE"),
    *("JULY", "AUGUST", "SEPTEMBER", "OCTOBER", "NOVEMBER", "DECEMBER"),
)
MONTH_CODES = "FGHJKMNQUVXZ"
SPOT, FRONT = "SPOT", "FRONT"


def contract_month(text: str) -> tuple[str, str]:
    """The month that a contract's name stands for, as 2026-01, and the exchange's symbol in it, such as NG.

    Any other text comes back in capitals. M1 to M99 are nearby contracts, so June 2026 needs its symbol or its name.
    """
    text = text.strip().upper()
    if dated := re.match(r"(\d{4}-\d\d)-01\b", text):  # a spreadsheet turns a month into its first day
        return dated[1], ""
    if named := re.fullmatch(r"([A-Z]{3,9})[ '/-]?(?:20)?(\d\d)", text):
        for number, name in enumerate(MONTH_NAMES, 1):
            if name.startswith(named[1]):
                return f"20{named[2]}-{number:02}", ""
    coded = re.fullmatch(rf"([A-Z]{{0,4}}) ?([{MONTH_CODES}]) ?(?:20)?(\d\d)", text)
    if coded and not re.fullmatch(r"M\d\d", text):
        return f"20{coded[3]}-{MONTH_CODES.index(coded[2]) + 1:02}", coded[1]
    return text, ""


def year_ending_in(digit: str, this_year: int) -> int:
    """The year that the last digit of CLZ5 stands for: from last year to eight years ahead."""
    return this_year - 1 + (int(digit) - this_year + 1) % 10
