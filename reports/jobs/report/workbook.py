"""report.xlsx. Excel's format is slow to write and to open, so a daily workbook leaves long tables to parquet."""

from collections.abc import Sequence
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from xlsxwriter import Workbook
from xlsxwriter.worksheet import Worksheet

from reports.attention import Attention
from reports.jobs.report.digest import COMPONENTS, Digest, TradeRows, failures, same_trades
from reports.jobs.report.sheets import Sheets, capped, write_words
from reports.jobs.report.signing import notices
from reports.rows import total

WHOLE_BOOK = 5_000  # trades; a larger book is listed in part and summed for the rest
LISTED_TRADES = 500
MOST_SUMS = 500
OTHER_CELLS = 30_000  # for the other tables together
NOT_LISTED = "(not listed)"

FIRST_TABLES = ["var", "limits", "stress", "greeks", "exposures", "sensitivities"]
ADDITIVE = ["pv", "pv_local", "delta", "delta_value", "gamma", "vega", "theta", "rho_dom", "rho_for"]
ADDITIVE += ["vanna", "volga", "charm", "pv_flat", *COMPONENTS]
UNIT_COLUMNS = ["local_ccy", "delta_unit"]  # the same for all trades in one underlying
# The columns that are amounts in the reporting currency, and the tables in which every figure is one.
IN_CURRENCY = ["pv", "pv_flat", "std_error", "delta_value", "gamma_value", "vega", "theta", "rho_dom", "rho_for"]
IN_CURRENCY += ["volga", "pnl", "loss", "value_jump", "value_gap", "component_var", "component_es", "var_effect"]
IN_CURRENCY += ["value_effect", "pnl_down", "pnl_up", "remaining_value"]
ALL_IN_CURRENCY = {"books", "var", "limits", "limit_drivers", "stress", "sensitivities", "sensitivity_checks"}
ALL_IN_CURRENCY |= {"breaches", "period_pnl", "book_attribution", "model_risk", "model_values"}
ALL_IN_CURRENCY |= {"attribution", "trade_attribution", "daily_pnl", "explain_trades", "var_change", "stress_gaps"}
ALL_IN_CURRENCY |= {"imported", "correlation_stress"}
WORDS = {"valuations": "trades", "var": "VaR", "pnl": "P&L", "evt": "EVT"}
# The daily workbook leaves out the first of these, and has only the firm's rows or the failures of the second.
SUPPORTING_TABLES = {
    "book_attribution",
    "evt_curve",
    "evt_peaks",
    "scenario_moves",
    "stress_shocks",
    "trade_attribution",
}
CORE_ONLY = {"pnl", "ladders", "greek_checks", "sensitivity_checks"}
WORKING_TABLES = {"booked", "quotes", "stress_points", "stress_grid"}  # kept for explain and whatif, not for reading
SHARES = ["confidence", "utilisation", "warning", "share", "spot_move", "vol_move", "vol", "touch_probability"]
SHARES += ["unmoved_share", "ends_next", "ends_next_down", "ends_next_up"]
UNITS = (
    "delta is in delta_unit, as are gamma (per 1% of spot), vanna (per vol point) and charm (per day). Vega is per "
    "vol point, theta per day and rho per basis point. VaR and ES are positive for a loss."
)


class Extract(NamedTuple):
    """The rows of a table that go into its sheet, and how the Summary sheet describes them."""

    rows: pd.DataFrame
    holds: str = "All rows"


def render(digest: Digest, *, full: bool) -> bytes:
    file, result = BytesIO(), digest.result
    whole = full or result.rows("valuations") <= WHOLE_BOOK
    names = [*FIRST_TABLES, *sorted(result.keys() - {"valuations", *FIRST_TABLES, *WORKING_TABLES})]
    others = {name: Extract(result[name]) for name in names} if full else _what_fits(digest, names)
    extracts = {"valuations": _trades(digest, whole), **others}

    def marked(rows: pd.DataFrame) -> pd.DataFrame:
        return rows if digest.manifest["complete"] else rows.assign(complete=False)

    with Workbook(file, {"in_memory": not full, "constant_memory": full, "use_zip64": full}) as book:
        sheets, first = Sheets(book), book.add_worksheet("Summary")
        books = marked(digest.books.reset_index())
        sheets.add("Books", books, _formats("books", books, digest.currency))
        contents = [("Books", len(books), "", "Every level of the book tree")]
        if len(breaches := digest.breaches):
            sheets.add("Breaches", marked(breaches), _formats("breaches", breaches, digest.currency))
            contents.append(("Breaches", len(breaches), "", "Those that are open, or ended in the last month"))
        for name, (rows, holds) in extracts.items():
            title = _title(name) + " (part)" * holds.startswith("PART")
            titles = sheets.add(title, marked(rows), _formats(name, rows, digest.currency)) if len(rows) else []
            if result.rows(name):
                contents.append((", ".join(titles) or "(none)", result.rows(name), f"{name}.parquet", holds))
        _summary(sheets, first, digest, contents)
    return file.getvalue()


def _title(name: str) -> str:
    title = " ".join(WORDS.get(word, word) for word in name.split("_"))
    return title[0].upper() + title[1:24]


def _formats(name: str, rows: pd.DataFrame, currency: str) -> dict[str, str]:
    amounts = IN_CURRENCY
    if name in ALL_IN_CURRENCY:
        amounts = [column for column, kind in zip(rows, rows.dtypes, strict=True) if kind.kind == "f"]
    amounts = [*amounts, "value"] if name in ("exposures", "cash_flows") else amounts
    return dict.fromkeys(amounts, f'#,##0 "{currency}"') | dict.fromkeys(SHARES, "0.0#%")


def _what_fits(digest: Digest, names: list[str]) -> dict[str, Extract]:
    """Choose rows within `OTHER_CELLS`: first each table's `_core`, then whole tables, the smaller ones first."""
    taken, result = dict.fromkeys(names, Extract(pd.DataFrame(), "LEFT OUT, for speed")), digest.result
    tables = {name: result[name] for name in names if name not in result.long or result.rows(name) <= OTHER_CELLS}
    cores = {name: _core(name, table) for name, table in tables.items() if name not in SUPPORTING_TABLES}
    whole = {name: Extract(tables[name]) for name in cores if name not in CORE_ONLY}
    cores |= {name: _failed(digest.failed(name)) for name in ["greek_checks"] if name not in tables}
    room = OTHER_CELLS
    for offers in cores, whole:
        for name, offer in sorted(offers.items(), key=lambda item: (item[0] not in FIRST_TABLES, item[1].rows.size)):
            if (more := offer.rows.size - taken[name].rows.size) <= room:
                taken[name] = offer if len(offer.rows) < result.rows(name) else Extract(offer.rows)
                room -= more
    return taken


def _core(name: str, table: pd.DataFrame) -> Extract:
    """The rows to keep when a table is too long: the nearest barriers, the failed checks or the firm's total."""
    if name == "barrier_watch":
        return Extract(table.head(LISTED_TRADES), f"PART: the nearest {LISTED_TRADES}")
    if name == "redemption_watch":
        return Extract(table.head(LISTED_TRADES), f"PART: the largest {LISTED_TRADES}")
    if "passed" in table:
        return _failed(failures(table))
    if "book" in table and len(firm := total(table)):
        return Extract(firm, f"PART: the {len(firm):,} rows of the book ALL")
    return Extract(table)


def _failed(rows: pd.DataFrame) -> Extract:
    return Extract(rows, f"PART: the {len(rows):,} rows that failed" if len(rows) else "LEFT OUT: all passed")


def _trades(digest: Digest, whole: bool) -> Extract:
    """One flat row for each trade. Those that are not listed are summed, so that a pivot table's totals are right."""
    holds = "One flat row for each trade, fit for pivot tables"
    if whole:
        every = TradeRows.joined(digest.of_each_part(lambda part: part))
        trades = every.with_components(every.rows.assign(trades=1))
    else:
        named = digest.trades
        listed = named.with_components(named.rows.take(named.ranking[:LISTED_TRADES]).assign(trades=1))
        for keys in ["book", "product", "underlying"], ["book", "underlying"], ["underlying"]:
            if (rest := _rest(digest, keys, listed, MOST_SUMS if len(keys) > 1 else np.inf)) is not None:
                break
        assert rest is not None
        unknown = ["trade_id", "book", "product", "status", *(tag for tag in digest.manifest["tags"] if tag in listed)]
        rest = rest.assign(**{name: NOT_LISTED for name in unknown if name not in rest})
        trades = pd.concat([listed, rest], ignore_index=True)
        holds = f"PART: the {LISTED_TRADES} largest trades, and the sums of the rest by {', '.join(keys)}"
    levels = trades["book"].astype("str").str.split("/", n=5, expand=True).rename(columns=lambda n: f"book_{n + 1}")
    leading = ["trade_id", "book", *levels, "product", "underlying", "status", "trades", "pv", "pv_local", "local_ccy"]
    trades = trades.assign(**{name: level for name, level in levels.items() if name not in trades})
    order = dict.fromkeys([*leading, "delta", "delta_unit", "delta_value", *trades])
    return Extract(trades[list(order)], holds)


def _rest(digest: Digest, keys: list[str], listed: pd.DataFrame, most: float) -> pd.DataFrame | None:
    """The sums by `keys` of the trades that are not `listed`; None if there are more than `most` such sums."""

    def of_part(own: TradeRows) -> pd.DataFrame | None:
        rows, places = same_trades(own.rows, listed)
        rows = rows[own.rows["row"].to_numpy()[rows] == listed["row"].to_numpy()[places]]  # refused rows share ids
        if len(sums := _sums(own.rows.assign(trades=1), keys, rows)) > most:
            return None
        if len(components := own.components):
            unlisted = _sums(components, keys, same_trades(components, listed)[0])
            sums = sums.merge(unlisted[[*keys, *COMPONENTS]], "left", keys)
        return sums

    found = []
    for rest in digest.of_each_part(of_part):
        if rest is None:
            return None
        found.append(rest)
    rest = _sums(pd.concat(found), keys)
    return rest if len(rest) <= most else None


def _sums(trades: pd.DataFrame, keys: list[str], left_out: Any = ()) -> pd.DataFrame:
    """Sum by `keys`, without the rows at the positions `left_out`. A sum is blank where no trade has a figure."""
    units, figures = ([name for name in names if name in trades] for names in (UNIT_COLUMNS, ["trades", *ADDITIVE]))
    kept = trades[[*keys, *units, *figures]].take(np.delete(np.arange(len(trades)), left_out))
    groups = kept.groupby(keys, observed=True, dropna=False)
    return groups[units].first().join(groups[figures].sum(min_count=1)).reset_index()


def _summary(sheets: Sheets, sheet: Worksheet, digest: Digest, contents: list[tuple[str, int, str, str]]) -> None:
    def listing(top: int, headers: list[str], rows: Sequence[tuple[Any, ...]], format: str) -> None:
        """Write a small table at row `top`, with numbers in its second column."""
        for place, header in enumerate(headers):
            sheet.write_string(top, place, header, sheets.heading(place == 1))
        for row, (name, number, *more) in enumerate(rows, top + 1):
            sheet.write_row(row, 0, [name, None, *more])
            if np.isfinite(number):
                sheet.write_number(row, 1, number, sheets.style(num_format=format))

    for place, width in enumerate([30, 20, 30, 90]):
        sheet.set_column(place, place, width)
    sheet.hide_gridlines(2)
    alarm = sheets.style(bold=True, font_color="#b42b22")
    sheet.write_string(0, 0, "Morning risk report", sheets.style(bold=True, font_size=16))
    sheet.write_string(1, 0, "As of")
    sheet.write_datetime(1, 1, digest.as_of, sheets.style(num_format="yyyy-mm-dd"))
    attention = Attention.of(digest.result)
    lines = [
        (words, alarm if tone == "bad" else None) for words, tone in capped([*notices(digest), *attention.lines()])
    ]
    state = "INCOMPLETE. " * (not attention.complete) + attention.verdict() + "; see below" * bool(lines)
    sheet.write_string(2, 0, state, alarm if attention.is_needed else None)

    firm = digest.books.iloc[0]
    names = {"var": digest.label("var"), "es": digest.label("es"), "worst_stress": "Worst stress P&L", "pv": "Value"}
    names["pnl"] = f"P&L since {digest.manifest.get('since')}"
    figures = [(name, firm[key]) for key, name in names.items() if key in firm]
    listing(4, ["Firm", "Amount"], figures, f'#,##0 "{digest.currency}"')
    row = len(figures) + 6
    if any(holds.startswith(("PART", "LEFT")) for *_, holds in contents):
        remedy = "The parquet files have every row, and so does the workbook of `mrisk report --full`."
        sheet.write_string(row, 0, f"Some tables are here in part or not at all. {remedy}", alarm)
    listing(row + 1, ["Sheet", "Rows in all", "File", "Holds"], contents, "#,##0")
    for number, (words, style) in enumerate([(UNITS, None), ("", None), *lines], row + len(contents) + 3):
        write_words(sheet, number, 0, words, style)
