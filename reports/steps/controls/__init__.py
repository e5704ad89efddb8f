"""Checks on the run's own inputs and results. They change no figure."""

import pandas as pd

from reports.day import Day
from reports.result import Result
from reports.steps.controls.market import market_rows
from reports.steps.controls.results import result_rows
from reports.steps.controls.round_trips import round_trip_rows
from reports.steps.controls.trades import MOST_LISTED, trade_rows
from reports.steps.values import Risks
from reports.steps.var import VarRun

MOST_SPELT_OUT = 3
COLUMNS = {
    **dict.fromkeys(["check", "status", "subject", "book"], "str"),
    **dict.fromkeys(["start", "end"], "datetime64[ms]"),
    "detail": "str",
    **dict.fromkeys(["value_effect", "var_effect"], "float64"),
    "file": "str",
    "row": "Int64",
}
NAMES = {
    "spike": "Spikes that reverse",
    "gap": "Gaps in the history",
    "stale": "Stale quotes",
    "booked_twice": "Trades that look booked twice",
    "outsized": "Outsized notionals",
    "off_market": "Off-market strikes",
    "round_trip": "Round trips",
    "var_jump": "Jumps in VaR",
    "pnl_jump": "Jumps in P&L",
}


def add(result: Result, day: Day, risks: Risks, var: VarRun) -> None:
    trades, counts = trade_rows(day, risks)
    trips, trip_counts = round_trip_rows(day, risks)
    counts |= trip_counts
    parts = market_rows(day, var.forecaster, result["pnl"]), trades, trips, result_rows(day, result)
    table = pd.concat(parts, ignore_index=True).reindex(columns=list(COLUMNS)).astype(COLUMNS)
    result.tables["controls"] = table
    for check, rows in table[table["status"] == "suspect"].groupby("check", sort=False):
        count = counts.get(str(check), len(rows))
        sentences = [f"Check {_sentence(row, day.config.currency)}" for _, row in rows.head(MOST_SPELT_OUT).iterrows()]
        if count > MOST_SPELT_OUT:
            listed = f"the largest {MOST_LISTED:,}" if count > len(rows) else "them"
            sentences = [f"{NAMES[str(check)]}: {count:,} (controls.parquet lists {listed}). {sentences[0]}"]
        result.findings += sentences
    result.manifest["warnings"][:0] = _to_confirm(table, day.config.currency)


def _to_confirm(table: pd.DataFrame, currency: str) -> list[str]:
    """Warnings for quotes that may be right: a devaluation today looks like a bad tick, and a peg like a stale feed."""
    return [f"Confirm {_sentence(row, currency)}" for _, row in table[table["status"] == "unconfirmed"].iterrows()]


def _sentence(row: pd.Series, currency: str) -> str:
    when = ""
    if pd.notna(row["start"]):
        when = f" on {row['start']:%Y-%m-%d}" if row["start"] == row["end"] else f" from {row['start']:%Y-%m-%d}"
    figures = {"value": row["value_effect"], "VaR": row["var_effect"]}
    effects = [f"on {name}: {amount:+z,.0f} {currency}" for name, amount in figures.items() if pd.notna(amount)]
    effect = f". Effect {'; '.join(effects)}" if effects else ""
    return f"{row['subject']}{when}: it {row['detail']}{effect}"
