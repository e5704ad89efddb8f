"""Jumps in the stored VaR and P&L series."""

from datetime import date

import numpy as np
import pandas as pd

from reports import store
from reports.day import Day
from reports.result import Result
from reports.store.earlier_days import folders_before
from risk.book import TOTAL
from risk.controls.results import pnl_jumps, var_jumps

DAYS_BACK = 10
LEAST_SHARE = 0.05  # of the whole book's VaR; smaller books jump with every trade
HEADLINE = "method", "measure", "confidence", "horizon"


def result_rows(day: Day, today: Result) -> pd.DataFrame:
    days = _stored_days(day, today) | {day.as_of: today}
    if len(days) < 2:
        return pd.DataFrame()
    headline = today["var"].iloc[0]
    var = pd.DataFrame([_like(each["var"], headline) for each in days.values()], pd.to_datetime(list(days)))
    material = var.columns[var.max() >= LEAST_SHARE * var[TOTAL].iloc[-1]]
    var, currency, rows = var[material], day.config.currency, []
    for when, book in _where(var_jumps(var)):
        before, since = var.shift().loc[when, book], var.index[var.index.get_loc(when) - 1]
        detail = f"saw its VaR go from {before:,.0f} to {var.loc[when, book]:,.0f} {currency} since {since:%Y-%m-%d}"
        rows.append(("var_jump", book, when, detail))
    if explained := {pd.Timestamp(when): each["daily_pnl"] for when, each in days.items() if "daily_pnl" in each}:
        table = pd.concat(explained, names=["day", None]).reset_index("day")
        table = table[table["book"].isin(material)]
        table["days"] = np.busday_count(*(pd.to_datetime(table[end]).to_numpy("M8[D]") for end in ("since", "day")))
        pnl, allowed, span = (
            table.pivot(index="day", columns="book", values=n) for n in ("hypothetical", "var", "days")
        )
        for when, book in _where(pnl_jumps(pnl, allowed, span, headline["confidence"])):
            beside = f", beside a VaR of {allowed.loc[when, book]:,.0f}" * bool(allowed.loc[when, book] > 0)
            rows.append(("pnl_jump", book, when, f"had a P&L of {pnl.loc[when, book]:+,.0f} {currency}{beside}"))
    found = pd.DataFrame(rows, columns=["check", "subject", "start", "detail"])
    status = np.where(found["start"] == pd.Timestamp(day.as_of), "suspect", "earlier")
    return found.assign(status=status, book=found["subject"], end=found["start"])


def _stored_days(day: Day, today: Result) -> dict[date, Result]:
    """The latest earlier days in today's currency. One that cannot be read does not stop today's run."""
    days = {}
    for folder in reversed(folders_before(day.output, day.as_of)[:DAYS_BACK]):
        stored = store.load_or_skip(folder, ["var", "daily_pnl"], today.manifest["warnings"])
        if stored and "var" in stored and stored.manifest.get("currency") == day.config.currency:
            days[date.fromisoformat(folder.name)] = stored
    return days


def _like(var: pd.DataFrame, headline: pd.Series) -> dict[str, float]:
    """Each book's VaR by today's headline method, confidence and horizon. Empty if that day had other settings."""
    same = np.all([var[name].to_numpy() == headline[name] for name in HEADLINE], axis=0)
    return dict(zip(var["book"].to_numpy()[same], var["value"].to_numpy()[same], strict=True))


def _where(jumps: pd.DataFrame) -> list[tuple[pd.Timestamp, str]]:
    return [(jumps.index[row], jumps.columns[column]) for row, column in np.argwhere(jumps.to_numpy())]
