"""Bloomberg's, Refinitiv's and Yahoo's tickers as risk factors. docs/tickers.md lists them."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from risk.market.contracts import MONTH_CODES, contract_month, year_ending_in
from risk.market.conventions import CURRENCIES, Conventions
from risk.market.kinds import ATM, Kind

BLOOMBERG, REFINITIV, YAHOO = "Bloomberg", "Refinitiv", "Yahoo"
PRICED_IN_DOLLARS = {"EUR", "GBP", "AUD", "NZD", "XAU", "XAG", "XPT", "XPD"}  # EUR is EURUSD, but JPY is USDJPY
NEVER_PER_HUNDRED = PRICED_IN_DOLLARS | {"USD", "CAD", "CHF"}  # other bases may be quoted for 100 units

# Bloomberg's codes: of NDFs; of countries, in deposits such as USDRC; and of overnight index swaps.
NDF_CODES = {"KWN": "KRW", "IRN": "INR", "NTN": "TWD", "IHN": "IDR", "PPN": "PHP", "CCN": "CNY", "MRN": "MYR"}
NDF_CODES |= {"BCN": "BRL", "CHN": "CLP", "CLN": "COP"}
POINT_SIZES = {"KWN": 1.0, "IRN": 0.01, "NTN": 1.0, "IHN": 1.0, "CHN": 1.0, "THB": 0.01, "USDTHB": 0.01}
COUNTRY_CODES = {"US": "USD", "EU": "EUR", "BP": "GBP", "JY": "JPY", "SF": "CHF", "CD": "CAD", "AD": "AUD", "ND": "NZD"}
COUNTRY_CODES |= {"SK": "SEK", "NK": "NOK", "DK": "DKK", "PZ": "PLN", "HF": "HUF", "CK": "CZK", "MP": "MXN"}
COUNTRY_CODES |= {"SA": "ZAR", "IS": "ILS", "HD": "HKD", "SD": "SGD", "KW": "KRW", "IR": "INR", "NT": "TWD"}
COUNTRY_CODES |= {"TB": "THB", "IH": "IDR", "PP": "PHP", "BC": "BRL", "CH": "CLP", "CG": "CNH", "RN": "RON"}
OIS_CODES = {"USOSFR": "USD", "USSO": "USD", "EESWE": "EUR", "EUSWE": "EUR", "BPSWS": "GBP", "JYSO": "JPY"}
OIS_CODES |= {"SFSNT": "CHF", "CDSO": "CAD", "ADSO": "AUD", "NDSO": "NZD"}
ANNUAL_OIS = {"USD", "EUR", "GBP", "JPY", "CHF", "AUD", "NZD"}
FUTURES = {
    BLOOMBERG: {"CL": "WTI", "CO": "BRENT", "NG": "NATGAS", "XB": "RBOB", "HO": "HO"},
    REFINITIV: {"CL": "WTI", "LCO": "BRENT", "NG": "NATGAS", "RB": "RBOB", "HO": "HO"},
    YAHOO: {"CL": "WTI", "BZ": "BRENT", "NG": "NATGAS", "RB": "RBOB", "HO": "HO"},
}
IN_CENTS = {(BLOOMBERG, "XB"), (BLOOMBERG, "HO")}
REFINITIV_VOLS = {"O": ATM, "RR": "RR25", "BF": "BF25", "R10": "RR10", "B10": "BF10"}

_TENOR = r"(?P<tenor>[1-9]\d?[DWMY]|ON|TN|SN|SW)"
_PAIR = r"(?P<code>[A-Z]{3}|[A-Z]{6})"
_CONTRACT = rf"(?P<month>[{MONTH_CODES}])(?P<year>\d\d?)"
_YELLOW_KEY = re.compile(r"(?P<code>[A-Z0-9+]+)(?:[ @_.][A-Z][A-Z0-9]{1,3})?[ _.](?P<key>CURNCY|COMDTY)")
_BLOOMBERG_RATE = re.compile(
    rf"(?:(?P<ois>{'|'.join(OIS_CODES)})|(?P<country>{'|'.join(COUNTRY_CODES)})DR)"
    r"(?:(?P<weeks>[1-3])Z|(?P<days>[1-3])T|(?=.)(?P<years>[1-9]\d?)?(?P<months>[A-L])?)"
)
_BLOOMBERG_FX = re.compile(rf"{_PAIR}(?:(?P<what>\+|V|(?P<delta>5|10|15|25|35)[RB]|){_TENOR})?")
_REFINITIV_FX = re.compile(rf"{_PAIR}(?:{_TENOR}(?P<what>D|OIS|V|NDF|NDFOR|{'|'.join(REFINITIV_VOLS)}|))?=[A-Z]{{0,4}}")
_REFINITIV_OIS = re.compile(rf"(?P<code>USD(?=SROIS)|EUR(?=EST|EON))(?:SROIS|EST|EON){_TENOR}=[A-Z]{{0,4}}")
_FUTURE = {
    BLOOMBERG: re.compile(rf"(?P<root>[A-Z]{{2,3}}?)(?:(?P<nearby>[1-9]\d?)|{_CONTRACT})"),
    REFINITIV: re.compile(rf"(?P<root>[A-Z]{{1,4}})(?:C(?P<nearby>[1-9]\d?)|{_CONTRACT}(?:\^(?P<decade>\d))?)"),
    YAHOO: re.compile(rf"(?P<root>[A-Z]{{1,4}})(?:=(?P<nearby>F)|{_CONTRACT}\.(?:NYM|CMX|CBT|NYB))"),
}


class Ticker(NamedTuple):
    """What a column's name says of its numbers. A name that is known but cannot be used has only `why_not`."""

    factor: str = ""
    vendor: str = ""
    quotes: Literal["deposit", "par"] | None = None  # par is with yearly coupons, on the currency's day count
    is_outright: bool = False
    point: float | None = None  # only where the currency has no usual size
    is_in_cents: bool = False
    why_not: str = ""


@lru_cache(maxsize=2**17)  # a history and its snapshots have the same tickers
def read_ticker(text: str, conventions: Conventions) -> Ticker | None:
    """What a vendor's ticker stands for; None if the text is no ticker. `with_year` completes a year of one digit."""
    text = " ".join(text.upper().split())
    if keyed := _YELLOW_KEY.fullmatch(text):
        code = keyed["code"]
        found = _bloomberg_fx(code, conventions) if keyed["key"] == "CURNCY" else _future(BLOOMBERG, code, conventions)
        return (found or Ticker(why_not="not tickers that mrisk knows"))._replace(vendor=BLOOMBERG)
    if yahoo := re.fullmatch(r"([A-Z]{3})?([A-Z]{3})=X", text):
        return Ticker(Kind.FX_SPOT.factor((yahoo[1] or "USD") + yahoo[2]), YAHOO)
    if found := _future(YAHOO, text, conventions):
        return found._replace(vendor=YAHOO)
    found = _future(REFINITIV, text, conventions) or (None if text.endswith("=F") else _refinitiv_fx(text, conventions))
    return found._replace(vendor=REFINITIV) if found else None


def with_year(name: str, last_year: int) -> str:
    """CMD.WTI.2025-12 for CMD.WTI.???5-12, given the year of the column's last quote."""
    return re.sub(r"\?\?\?(\d)", lambda digit: str(year_ending_in(digit[1], last_year)), name)


def _bloomberg_fx(code: str, conventions: Conventions) -> Ticker | None:
    if rate := _BLOOMBERG_RATE.fullmatch(code):
        months = 12 * int(rate["years"] or 0) + " ABCDEFGHIJKL".index(rate["months"] or " ")
        tenor = f"{rate['weeks']}W" if rate["weeks"] else ("", "ON", "TN", "SN")[int(rate["days"] or 0)] or f"{months}M"
        return _rate(OIS_CODES.get(rate["ois"]) or COUNTRY_CODES[rate["country"]], tenor, is_ois=bool(rate["ois"]))
    if not (match := _BLOOMBERG_FX.fullmatch(code)):
        return None
    what, tenor, pair = match["what"], match["tenor"], _pair(NDF_CODES.get(match["code"], match["code"]), conventions)
    if not pair or (match["code"] in NDF_CODES and what not in ("", "+")):
        return None
    if not tenor:
        return _spot(pair)
    if what in ("", "+"):
        return _forward(pair, tenor, is_outright=what == "+")._replace(point=POINT_SIZES.get(match["code"]))
    if match["delta"] not in (None, "10", "25"):
        return Ticker(why_not="at a delta other than 25 and 10")
    return _vol(pair, tenor, ATM if what == "V" else {"R": "RR", "B": "BF"}[what[-1]] + match["delta"])


def _refinitiv_fx(text: str, conventions: Conventions) -> Ticker | None:
    if swap := _REFINITIV_OIS.fullmatch(text):
        return _rate(swap["code"], swap["tenor"], is_ois=True)
    if not (match := _REFINITIV_FX.fullmatch(text)):
        return None
    code, tenor, what = match["code"], match["tenor"], match["what"]
    if what in ("D", "OIS"):
        return _rate(code, tenor, is_ois=what == "OIS") if code in conventions.currencies else None
    if not (pair := _pair(code, conventions)):
        return None
    if what == "NDF":
        return Ticker(why_not="NDF quotes that could be points or outrights")
    if what in REFINITIV_VOLS:
        return _vol(pair, tenor, REFINITIV_VOLS[what])
    return _forward(pair, tenor, is_outright=bool(what)) if tenor else _spot(pair)


def _pair(code: str, conventions: Conventions) -> str:
    """A pair, or a currency against the dollar in the direction that the market quotes it; "" if that is not known."""
    if len(code) == 6:
        return code if code[:3] != code[3:] and {code[:3], code[3:]} & conventions.currencies.keys() else ""
    if code in PRICED_IN_DOLLARS:
        return f"{code}USD"
    return f"USD{code}" if code in CURRENCIES and code != "USD" else ""


def _spot(pair: str) -> Ticker:
    if pair[:3] not in NEVER_PER_HUNDRED:
        return Ticker(why_not="rates that could be for one unit or for a hundred")
    return Ticker(Kind.FX_SPOT.factor(pair))


def _forward(pair: str, tenor: str, *, is_outright: bool) -> Ticker:
    if tenor in ("ON", "TN", "SN"):
        return Ticker(why_not="forwards of one day around spot")
    name = Kind.FORWARD_POINTS.factor(pair, tenor.replace("SW", "1W"))
    return _spot(pair) if _spot(pair).why_not else Ticker(name, is_outright=is_outright)


def _vol(pair: str, tenor: str, quote: str) -> Ticker | None:
    return None if tenor in ("TN", "SN") else Ticker(Kind.VOL.factor(pair, tenor.replace("SW", "1W"), quote))


def _rate(currency: str, tenor: str, *, is_ois: bool) -> Ticker:
    """A deposit or OIS rate. Up to a year, interest is paid once at the end; beyond it, once a year."""
    if tenor in ("TN", "SN"):
        return Ticker(why_not="rates for one day that starts later")
    tenor = tenor.replace("SW", "1W")
    is_long = bool(re.fullmatch(r"\d+Y", tenor) and tenor != "1Y") or (tenor[-1] == "M" and int(tenor[:-1]) > 12)
    if is_ois and is_long and currency not in ANNUAL_OIS:
        return Ticker(why_not="swaps whose coupons may not be yearly")
    return Ticker(Kind.RATE.factor(currency, tenor), quotes="par" if is_ois or is_long else "deposit")


def _future(vendor: str, code: str, conventions: Conventions) -> Ticker | None:
    own = {symbol: name for name, given in conventions.settings.commodities.items() for symbol in given.symbols}
    roots = FUTURES[vendor] | own
    if not (match := _FUTURE[vendor].fullmatch(code)):
        return None
    parts = match.groupdict()
    if (root := parts["root"]) not in roots:
        return None
    year = parts["year"] if len(parts["year"] or "") == 2 else f"{parts.get('decade') or ''}{parts['year']}"
    if parts["nearby"]:
        contract = f"M{parts['nearby'].replace('F', '1')}"
    elif len(year) == 2:
        contract = contract_month(f"{root}{parts['month']}20{year}")[0]
    else:
        contract = f"???{year}-{MONTH_CODES.index(parts['month']) + 1:02}"
    return Ticker(Kind.COMMODITY.factor(roots[root], contract), is_in_cents=(vendor, root) in IN_CENTS)
