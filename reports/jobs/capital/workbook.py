"""capital.xlsx. Excel's format is slow to write, so a long table gives only its first rows."""

from io import BytesIO

import pandas as pd
from xlsxwriter import Workbook

from reports.attention import Attention
from reports.jobs.capital.wording import OUT_OF_SCOPE, choices_in_words, label
from reports.jobs.report.sheets import Sheets, capped, write_words
from reports.result import Result

MOST_ROWS = 2_000
TITLES = {
    "capital_books": "Books",
    "capital": "Scenarios",
    "capital_classes": "Classes",
    "capital_buckets": "Buckets",
    "capital_trades": "Trades",
    "capital_residual": "Residual risk",
    "capital_sensitivities": "Sensitivities",
    "capital_change": "Change",
    "capital_bucket_change": "Change by bucket",
    "var_charge": "Charge from VaR",
}
NOT_AMOUNTS = {"tenor": "0.##", "underlying_tenor": "0.##", "weight": "0.0%", "side": "0", "multiplier": "0.00"}


def render(result: Result) -> bytes:
    file, manifest = BytesIO(), result.manifest
    amount = f'#,##0 "{manifest["currency"]}"'
    with Workbook(file, {"in_memory": True}) as book:
        sheets, first, contents = Sheets(book), book.add_worksheet("Summary"), {}
        for name, title in TITLES.items():
            if name in result:
                table = result[name].drop(columns="terms", errors="ignore")
                is_whole = len(table) <= MOST_ROWS
                title += " (part)" * (not is_whole)
                rows = table[:MOST_ROWS] if manifest["complete"] else table[:MOST_ROWS].assign(complete=False)
                sheets.add(title, rows, dict.fromkeys(table.select_dtypes(float), amount) | NOT_AMOUNTS)
                holds = "All rows" if is_whole else f"PART: the first {MOST_ROWS:,} of {len(table):,} rows"
                contents[title] = f"{holds} of {name}.parquet"
        first.set_column(0, 0, 80)
        first.set_column(1, 1, 24)
        first.hide_gridlines(2)
        title = "FRTB standardised capital" + ": INCOMPLETE" * (not manifest["complete"])
        first.write_string(0, 0, title, sheets.style(bold=True, font_size=16))
        write_words(first, 1, 0, manifest.get("sensitivities") or f"As of {manifest['as_of']}")
        row = 3
        for heading, lines in _summary(result, contents).items():
            first.write_row(row, 0, [heading, ""], sheets.heading(False))
            for words, value in lines.items():
                row += 1
                write_words(first, row, 0, words)
                if isinstance(value, str):
                    write_words(first, row, 1, value)
                else:
                    first.write_number(row, 1, value, sheets.style(num_format=amount))
            row += 2
    return file.getvalue()


def _summary(result: Result, contents: dict[str, str]) -> dict[str, dict[str, str | float]]:
    firm, attention = result["capital_books"].iloc[0], Attention.of(result)
    figures = {label(name): firm[name] for name in ("capital", "rwa", "delta", "vega", "curvature")}
    figures["Residual risk add-on"] = firm["add_on"]
    if "var_charge" in result:
        figures["Older charge from VaR"] = result["var_charge"]["charge"].iloc[0]
    return {
        f"The firm, under {firm['scenario']} correlations": {
            name: "not known" if pd.isna(figure) else figure for name, figure in figures.items()
        },
        attention.verdict(): {words: "" for words, _ in capped(attention.lines())},
        "Out of scope": {**OUT_OF_SCOPE},
        "Rules, with their settings": {**choices_in_words(result.manifest)},
        "Sheets": {**contents},
    }
