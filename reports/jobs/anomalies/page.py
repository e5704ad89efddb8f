"""The page of `mrisk anomalies`."""

import pandas as pd

from reports.html import Chart, Page, day, number, text
from reports.result import Result

MOST_CHARTS = 40
SERIES_COLUMNS = {
    "series": text("Series"),
    "pattern": text("Pattern"),
    "values": number("Values", 0),
    "anomalies": number("Anomalies", 0),
}
EPISODE_COLUMNS = {
    "series": text("Series"),
    "kind": text("Kind"),
    "start": day("From"),
    "end": day("To"),
    "points": number("Values", 0),
    "score": number("Score", 2),
    "value": number("Farthest value"),
    "expected": number("Expected"),
    "change": number("Difference"),
}
GAP_COLUMNS = {"series": text("Series"), "start": day("From"), "end": day("To"), "missing": number("Values", 0)}
MARKS: dict[str, str | int] = {"point": "bad", "stretch": "warn", "step": 3, "swing": 2}
KINDS = (
    "A point is one odd value, and a stretch a run of them. A step is the first value on a new level, and its"
    " difference is that of the levels. A swing is the peak of a slow excursion from the usual level. A score above 1"
    " is beyond the threshold."
)


def patterns(series: pd.DataFrame) -> pd.DataFrame:
    """The summary of each series, with its seasons in words. Those with the most anomalies come first."""

    def seasons(step: str, *periods: float) -> str:
        unit = f"steps of {step}" if step[:1].isdigit() else f"{step}s"
        found = [f"{round(period, 2):g}" for period in periods if period > 0]
        return f"repeats every {' and '.join(found)} {unit}" if found else "no season"

    series = series.sort_values("anomalies", ascending=False, kind="stable")
    described = map(seasons, series["step"], series["period"], series["second_period"])
    return series.assign(pattern=[note or words for note, words in zip(series["note"], described, strict=True)])


def anomalies_page(result: Result) -> Page:
    learned = ", by autoencoder" * (result.manifest["settings"].get("method") == "autoencoder")
    page = Page("Anomalies", ", ".join(result.manifest["inputs"]) + learned, result.manifest)
    page.banner(result.findings, result.manifest["warnings"], ok="No anomalies")
    series = patterns(result.series)
    page.section("Series", "The threshold for a single point is in standard deviations of the series' own noise.")
    page.table(series, SERIES_COLUMNS | {"threshold": number("Threshold", 1)})
    drawn = series.loc[series["values"] > 0, "series"]
    by_series = result.anomalies.groupby("series")
    for name in drawn[:MOST_CHARTS]:
        points = by_series.get_group(name)
        odd = points[points["anomaly"]]
        values = Chart(name, y="Value", height=380).line(points["time"], points["expected"], "Expected", colour="plain")
        values.line(points["time"], points["value"], "Observed", colour="main")
        scores = Chart("Score", y="Score", height=220).line(points["time"], points["score"], "Score", colour="main")
        for kind, own in odd.groupby("kind"):
            values.scatter(own["time"], own["value"], kind.capitalize(), colour=MARKS[kind])
        with page.option("Series", name):
            page.charts(values)
            page.charts(scores.rule(y=1, name="Threshold", colour="bad"))
    if len(drawn) > MOST_CHARTS:
        page.note(f"The {MOST_CHARTS} series with the most anomalies are drawn; anomalies.parquet has them all.")
    page.section("What stands out", KINDS)
    page.table(result.episodes, EPISODE_COLUMNS, source="episodes.parquet", empty="Nothing.")
    if len(gaps := result.gaps):
        page.section("Missing values", "They are not judged, and not taken for zero.")
        page.table(gaps, GAP_COLUMNS, source="gaps.parquet")
    return page
