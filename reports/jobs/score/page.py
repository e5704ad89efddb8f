"""The page of `mrisk score`."""

import pandas as pd

from reports.html import Chart, HtmlColumn, Page, Tile, number, percent, text
from reports.jobs.score.verdicts import auc_in_words, labels_in_words, method_in_words
from reports.result import Result

ROWS_SHOWN = 500
MOST_OWN_COLUMNS = 8
MOST_FEATURES = 15
LIFT_COLUMNS = {
    "share": percent("Top share", 0),
    "rows": number("Rows", 0),
    "found": percent("Positives found"),
    "precision": percent("Hit rate"),
    "lift": number("Lift", 1),
}
ROW_COLUMNS = {"rank": number("Rank", 0), "row": text("Row"), "score": percent("Score"), "reasons": text("Reasons")}


def headline_lift(lift: pd.DataFrame) -> pd.DataFrame:
    """The rows of the lift table for the top 1%, 5%, 10%, 20% and 50%."""
    return lift.iloc[lift["share"].searchsorted([0.01, 0.05, 0.1, 0.2, 0.5])].drop_duplicates()


def score_page(result: Result) -> Page:
    manifest, check = result.manifest, result.validation.iloc[0]
    settings, positive = manifest["settings"], " or ".join(manifest["labels"]["positive"])
    page = Page("Scores", ", ".join(manifest["inputs"]), manifest)
    page.banner(result.findings, manifest["warnings"], ok="The model beats chance, and no column leaks the label")
    tenth = result.lift.iloc[result.lift["share"].searchsorted(0.1)]
    inspected = result.scores["label"].dropna()
    tone = "plain" if check["beats_chance"] else "bad"
    page.tiles(
        Tile("AUC", auc_in_words(check["auc"]), f"{method_in_words(check['by'], settings)}; 0.5 is chance", tone),  # type: ignore[arg-type]
        Tile(f"Found in the top {tenth['share']:.0%}", f"{tenth['found']:.0%}", f"a lift of {tenth['lift']:.1f}"),
        Tile("Inspected", f"{len(inspected):,}", f"{inspected.mean():.1%} were positive"),
        Tile("Not inspected", f"{len(result.ranked):,}", f"of {manifest['rows']:,} rows"),
    )
    page.facts(labels_in_words(manifest), f"How {settings['label']} was read")
    _rows(page, result, positive)
    _validation(page, result)
    page.section(
        "What the model uses", "A feature's weight is its share of all that raises the inspected rows' scores."
    )
    if check["beats_chance"]:
        top = result.features.head(MOST_FEATURES)
        weights = Chart("Features", x="Weight", x_format=".0%", height=90 + 24 * len(top))
        page.charts(weights.bar(top["feature"], top["weight"], horizontal=True))
    columns = {"column": text("Column"), "kind": text("Kind"), "used": text("Used"), "leaks": text("Leaks")}
    page.table(result.columns, columns | {"auc_alone": number("AUC alone", 3), "note": text("Note")}, title="Columns")
    return page


def _rows(page: Page, result: Result, positive: str) -> None:
    if not result.validation["beats_chance"].iloc[0]:
        page.section("Rows to look at next", "None can be named, as nothing was learned.")
        return
    label = result.manifest["settings"]["label"]
    page.section(
        "Rows to look at next",
        f"The score is the chance that {label} is {positive}, among inspected rows like this one. "
        "If rows were picked for inspection on grounds that the file does not hold, it overstates the chance here.",
    )
    own: dict[str, HtmlColumn] = {
        name: number(name, _places(cells)) if pd.api.types.is_float_dtype(cells) else text(name)
        for name, cells in result.ranked.iloc[:, len(ROW_COLUMNS) :].iloc[:, :MOST_OWN_COLUMNS].items()
    }
    empty = "Every row was inspected."
    page.table(result.ranked, ROW_COLUMNS | own, limit=ROWS_SHOWN, source="ranked.parquet", empty=empty)
    scores = result.scores
    doubtful = scores[(scores["label"].fillna(1) == 0) & (scores["score"] >= 0.5)].sort_values("rank")
    if len(doubtful):
        title, note = "Passed, but like the positives", "These were inspected and passed. They may repay a second look."
        shown = doubtful.drop(columns="rank")
        page.table(shown, ROW_COLUMNS, title=title, note=note, limit=ROWS_SHOWN // 5, source="scores.parquet")


def _places(cells: pd.Series) -> int | None:
    """Whole numbers and sums of money are shown in full, so that they can be found in the books."""
    return next((places for places in (0, 2) if cells.round(places).equals(cells)), None)


def _validation(page: Page, result: Result) -> None:
    page.section("How well it ranks", "Each inspected row was scored by a model that had not seen it.")
    lift, bands, checks = result.lift, result.calibration, result.validation
    share = "Share of the inspected rows, highest scores first"
    gains = Chart("Positives found", x=share, y="Share of the positives", x_format=".0%", y_format=".0%")
    gains.line([0, *lift["share"]], [0, *lift["found"]], "By score", colour="main")
    times = Chart("Lift", x=share, y="Times the hit rate of all", x_format=".0%", from_zero=True)
    times.line(lift["share"], lift["lift"], "By score", colour="main").rule(y=1, name="At random")
    page.charts(times, gains.line([0, 1], [0, 1], "At random", colour="plain", dash=True))
    page.table(headline_lift(lift), LIFT_COLUMNS)
    methods = [method_in_words(by, result.manifest["settings"]) for by in checks["by"]]
    columns = {"by": text("Validation"), "rows": number("Rows", 0), "positives": number("Positives", 0)}
    columns |= {"auc": number("AUC", 4), "lower": number("95% from", 4), "upper": number("to", 4)}
    page.table(checks.assign(by=methods), columns)
    page.section("Calibration", "Where scores can be read as chances, the points lie near the line.")
    fit = Chart("Calibration", x="Mean score of a band", y="Share that was positive", x_format=".0%", y_format=".0%")
    fit.line([0, 1], [0, 1], "Exact", colour="plain", dash=True)
    counts = [f"{rows:,} rows" for rows in bands["rows"]]
    page.charts(fit.scatter(bands["score"], bands["observed"], "Observed", colour="main", labels=counts, size=9))
