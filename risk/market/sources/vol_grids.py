"""A grid of vols by tenor and delta: each cell's row and column name its quote, and a title names its underlying."""

import re
from collections.abc import Callable, Iterable, Sequence
from unicodedata import normalize

from risk.market.conventions import COMMODITIES, Conventions
from risk.market.kinds import ATM, Kind
from risk.market.sources.tickers import Ticker

_TENOR = re.compile(r"(ON|O/N|OVERNIGHT)|(SW)|([1-9]\d?) ?(D|W|M|Y)(?:AYS?|K|KS|EEKS?|O|TH|THS|ONTHS?|R|RS|EARS?)?")
_DELTA = r"(?P<delta>\d\d?)(?:DELTA|D|Δ)?"
_SIDE = r"(?P<side>CALL|PUT|C|P|RR|RISKREVERSAL|BF|BUTTERFLY|FLY)"
_POINTS = [re.compile(rf"{shape}(?P<currency>[A-Z]{{3}})?") for shape in (_DELTA + _SIDE, _SIDE + _DELTA)]
_SPREADS = {"RR": "RR", "RISKREVERSAL": "RR", "BF": "BF", "BUTTERFLY": "BF", "FLY": "BF"}


def grid_quote(
    cells: Sequence[str], titles: Iterable[str], labels: Callable[[], set[str]], conventions: Conventions
) -> Ticker | None:
    """The vol quote that these cells name, such as 1M and 25D Call; None if they name none.

    The underlying is among the cells, or else in the first of `titles` that names one. `labels` gives the
    underlyings that any row or column names: a title holds only if they have no other.
    """
    tenors = [match for cell in cells if (match := _TENOR.fullmatch(cell.upper()))]
    keys = [re.sub(r"[\W_]", "", cell.upper()) for cell in cells]
    points = [match for key in keys for shape in _POINTS if (match := shape.fullmatch(key))]
    if not tenors or not (points or {ATM, "ATMVOL", "ATMDNS"} & set(keys)):
        return None
    tenor = "ON" if tenors[0][1] else "1W" if tenors[0][2] else tenors[0][3] + tenors[0][4]
    subjects = next(filter(None, (underlyings(text, conventions) for text in (*cells, *titles))), set())
    if len(subjects) != 1:
        return Ticker(why_not="vols of a grid whose title or file name does not name one underlying, such as EURUSD")
    if labels() - subjects and not any(underlyings(cell, conventions) for cell in cells):
        return Ticker(why_not="vols of several underlyings in one grid, which must then name one in every row")
    (subject,) = subjects
    if not points:
        return Ticker(Kind.VOL.factor(subject, tenor, ATM))
    delta, side, currency = points[0].group("delta", "side", "currency")
    if delta not in ("10", "25"):
        return Ticker(why_not="at a delta other than 25 and 10")
    if currency not in (None, subject[:3]):
        return Ticker(why_not="options on another currency than the pair's first")
    return Ticker(Kind.VOL.factor(subject, tenor, _SPREADS[side] + delta if side in _SPREADS else delta + side[0]))


def underlyings(text: str, conventions: Conventions) -> set[str]:
    """The currency pairs that a text names, or else the commodities."""
    text = normalize("NFKC", text).upper()
    halves = re.findall(r"(?<![A-Z])(?=([A-Z]{3})[ /_-]?([A-Z]{3})(?![A-Z]))", text)
    pairs = {base + quote for base, quote in halves if base != quote and conventions.is_pair(base + quote)}
    return pairs or {*COMMODITIES, *conventions.settings.commodities} & set(re.findall(r"[A-Z]+", text))
