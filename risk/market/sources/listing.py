"""How each column of the market's files was read, in words, for `mrisk check` and `mrisk init`."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from risk.market.conventions import Conventions
from risk.market.sources.columns import LeftOut
from risk.market.sources.files import MarketFile, Origin
from risk.tables.series_names import Series

LEFT_OUT = "left out"


class FileListing(NamedTuple):
    """What the listing needs of a file. Its cells are left out, to free their memory."""

    entry: str
    origins: list[Origin]
    chosen: dict[str, list[Series]]
    left_out: list[LeftOut]


def listing(file: MarketFile) -> FileListing:
    return FileListing(file.entry, file.origins, file.chosen, file.left_out)


def column_table(files: Sequence[FileListing], conventions: Conventions) -> pd.DataFrame:
    """`file`, `column`, `field`, `factor` and `reading` of each column. One that was left out has no factor."""
    rows = dict.fromkeys(row for file in files for row in _rows(file, conventions))
    return pd.DataFrame(list(rows), columns=["file", "column", "field", "factor", "reading"], dtype="str")


def _rows(file: FileListing, conventions: Conventions) -> Iterator[tuple[str, ...]]:
    for origin in file.origins:
        series = file.chosen[origin.column]
        fields = " and ".join(dict.fromkeys(one.field for one in series if one.field))
        column = series[0].name if origin.column in (origin.source.columns or {}).values() else origin.column
        yield file.entry, column, fields, str(origin.quoted), _reading(origin, conventions)
    for one in file.left_out:
        yield file.entry, one.column, one.field, "", f"{LEFT_OUT}: {one.why}"


def _reading(origin: Origin, conventions: Conventions) -> str:
    quoted, ticker, source = origin.quoted, origin.ticker, origin.source
    if quoted.is_fx_spot:
        words = f"spot, {quoted.subject[3:]} per {quoted.subject[:3]}"
    elif quoted.is_forward_points:
        point = conventions.point(quoted.subject)
        words = (
            "outright, less spot" if ticker.is_outright else f"points of {f'{point:g}' if point else 'unknown size'}"
        )
    elif quoted.is_rate:
        basis = source.day_count or conventions.currencies[quoted.subject].day_count * (source.quotes == "deposit")
        coupons = f", {source.coupons_per_year} coupon{'s' * (source.coupons_per_year > 1)} a year"
        words = f"{source.quotes} rate" + coupons * (source.quotes == "par")
        words += f", ACT/{basis}" * bool(basis and source.quotes != "zero")
    else:
        words = "vol quote" if quoted.is_vol else "price" + ", in cents" * ticker.is_in_cents
    return f"{ticker.vendor} {words}".strip() + f", in {source.unit}" * conventions.in_percent(quoted)
