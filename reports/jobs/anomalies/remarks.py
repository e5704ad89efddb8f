"""The findings and warnings of `mrisk anomalies`, in words."""

from collections.abc import Mapping

import pandas as pd

from reports.html import day, number
from reports.wording import counted
from risk.controls.anomalies.detection import TOO_SHORT_FOR_A_SEASON
from risk.controls.anomalies.spells import stale_run
from risk.problems import first_few

LONGEST_HOLIDAY = 2  # weekdays in a row


def findings(tables: Mapping[str, pd.DataFrame]) -> list[str]:
    """A line for each series with anomalies. It spells out steps, as one marked value understates them."""
    steps = tables["episodes"][tables["episodes"]["kind"] == "step"].sort_values("start")
    lines = []
    for row in tables["series"][tables["series"]["anomalies"] > 0].itertuples():
        own = steps[steps["series"] == row.series]
        moves = [
            f"{'up' if change > 0 else 'down'} by about {_roughly(abs(change))} from {when(start, row.step)}"
            for start, change in zip(own["start"], own["change"], strict=True)
        ]
        verb = "stands" if row.anomalies == 1 else "stand"
        line = (
            f"{row.series}: {row.anomalies:,} of {row.values:,} values {verb} out, in {counted(row.episodes, 'place')}"
        )
        lines.append(line + f". Its level steps {first_few(moves, 3)}" * bool(moves))
    return lines


def warnings(tables: Mapping[str, pd.DataFrame], end_of_file: pd.Timestamp, *, is_ledger: bool) -> list[str]:
    """The series that could not be judged, missing and stale values, and outliers too frequent to list."""
    series = tables["series"].set_index("series")
    lines = [f"{name} is {note}" for name, note in series.loc[series["threshold"].isna(), "note"].items()]
    for name, gaps in tables["gaps"].groupby("series", sort=False):
        step = series.at[name, "step"]
        gaps = gaps[gaps["missing"] > LONGEST_HOLIDAY * (step == "weekday")]
        spans = [
            " to ".join(dict.fromkeys([when(start, step), when(end, step)]))
            for start, end in zip(gaps["start"], gaps["end"], strict=True)
        ]
        if spans:
            lines.append(f"{name} has no {'rows' if is_ledger else 'value'} for {first_few(spans, 3)}")
    for name, own in tables["anomalies"].sort_values("time", kind="stable").groupby("series", sort=False):
        if series.at[name, "threshold"] > 0 and (run := stale_run(own["value"].to_numpy())):
            first, final = (when(time, series.at[name, "step"]) for time in own["time"].iloc[list(run)])
            lines.append(f"{name} may be stale: it stays at {own['value'].iloc[run[0]]:,.10g} from {first} to {final}")
    last = series["last"].dropna()
    if early := [f"{name} ({when(time, series.at[name, 'step'])})" for name, time in last[last < end_of_file].items()]:
        lines.append(f"The last date is {when(end_of_file)}, but these series end before it: {first_few(early, 3)}")
    return lines + [
        f"{name} is so often far from its pattern that only the worst cases are listed, and {count:,} others are not"
        for name, count in series.loc[series["habitual"] > 0, "habitual"].items()
    ]


def not_run(series: pd.DataFrame) -> list[str]:
    short = series.loc[series["note"].str.endswith(TOO_SHORT_FOR_A_SEASON), "series"].tolist()
    reason = "it takes two and a half years, so a month that is high every year may be listed"
    return [f"the test for a yearly season in {first_few(short)}: {reason}"] * bool(short)


def _roughly(size: float) -> str:
    return number()(float(f"{size:.3g}"))


def when(time: pd.Timestamp, step: str = "") -> str:
    return f"{time:%Y-%m}" if step == "month" else day("")(time)
