"""EVT return levels and the evidence for each, as evt.html, the morning report and the terminal show them."""

from collections.abc import Mapping

import pandas as pd

from reports.html import Chart, HtmlColumn, Page, Tile, day, number, percent, status, text
from reports.rows import rows_with

METHODS = {"pot": "Peaks over threshold", "block_maxima": "Yearly maxima"}
SETTINGS = {"threshold": "Threshold (quantile)", "start": "First day", "cluster_gap": "Quiet days that end a cluster"}
TAIL = {"underlying": text("Underlying"), "direction": text("Direction")}


def move_format(kind: str, label: str = "") -> HtmlColumn:
    """The format of a move: log moves in percent, and absolute ones in the price's units."""
    return percent(label, 2) if kind == "log" else number(label, 2)


def format_years(period: float) -> str:
    """A return period to two or three significant digits."""
    if period == float("inf"):
        return "never"
    if period < 10:
        return f"{period:.2g}"
    return f"{float(f'{period:.3g}'):,.0f}" if period < 1e9 else f"{period:.0e}".replace("e+0", "e").replace("e+", "e")


def reverse_stress_lines(tables: Mapping[str, pd.DataFrame]) -> list[str]:
    """A sentence for each book on the most plausible move that causes its loss."""
    lines = []
    for row in tables["reverse_stress"].drop_duplicates("book").itertuples() if "reverse_stress" in tables else ():
        what = f"{row.book} loses {row.loss:,.0f}"
        if row.most_plausible:
            lines.append(f"{what} once in {format_years(row.return_period)} years. {row.scenario}: {row.moves}.")
        else:
            lines.append(f"{what} in no move that the data can speak for.")
    return lines


def add_levels(page: Page, tables: Mapping[str, pd.DataFrame], *, tiles: bool = True) -> None:
    """Add the section on return levels, and their drift from the approved moves if there are any."""
    levels, first = tables["evt"], tables["evt"].iloc[0]
    page.section(
        "Extreme moves",
        f"The {first.horizon}-day move expected once in {first.return_period:g} years, with its profile-likelihood "
        "interval. Percentages are log moves. Stress scenarios take the level from peaks over threshold.",
    )
    if tiles:
        page.tiles(*(_tile(row) for _, row in levels.query("method == 'pot'").head(8).iterrows()))
    for kind, rows in levels.groupby("kind", sort=False):
        sizes = {name: move_format(kind, name.capitalize()) for name in ("move", "lower", "upper")}
        rest = {"shape": number("Shape", 2), "peaks": number("Peaks", 0), "years": number("Years", 1)}
        page.table(
            _named(rows),
            TAIL | {"method": text("Method")} | sizes | rest | {"start": day("From")},
            title="" if kind == "log" else "Moves in the units of the price",
            source="evt.parquet",
        )
    for kind, rows in tables["evt_drift"].groupby("kind") if "evt_drift" in tables else ():
        columns = {"approved": move_format(kind, "Approved, used in stress"), "refit": move_format(kind, "Today's fit")}
        columns |= {"drift": percent("Drift"), "drifted": status("To review", {True: "bad", False: "good"})}
        page.table(rows, TAIL | columns, title="Against the approved moves")


def add_evidence(page: Page, tables: Mapping[str, pd.DataFrame]) -> None:
    page.section(
        "Evidence",
        "Each tail in turn: the days on which the level was exceeded, how well the model fits, and how much the "
        "level owes to the choices behind it.",
    )
    for _, level in tables["evt"].query("method == 'pot'").iterrows():
        own = {
            name: _of_tail(table, level)
            for name, table in tables.items()
            if name.startswith("evt") and {"underlying", "direction"} <= set(table)
        }
        with page.option("Tail", f"{level.underlying} {level.direction}"):
            _add_episodes(page, level, own["evt_episodes"])
            page.charts(*_fit_charts(level, own), *_threshold_charts(level, own["evt_thresholds"]))
            _add_sensitivity(page, level, own["evt_sensitivity"])

    page.section(
        "Checks",
        "A small p-value speaks against the model. The extremal index is one over the mean number of days in a "
        "cluster. pyextremes declusters and fits the same moves with its own code.",
    )
    checks = tables["evt_fit"].merge(tables["evt_second_opinion"], on=[*TAIL, "method"])
    kinds = checks["underlying"].map(tables["evt"].groupby("underlying")["kind"].first())
    for name in "move", "pyextremes":
        checks[name] = [move_format(kind)(value) for kind, value in zip(kinds, checks[name], strict=True)]
    columns = {
        "method": text("Method"),
        "anderson_darling_p": number("Anderson-Darling p", 3),
        "kolmogorov_smirnov_p": number("Kolmogorov-Smirnov p", 3),
        "passed": status("Fits"),
        "extremal_index": number("Extremal index", 2),
        "move": text("Our level"),
        "pyextremes": text("pyextremes"),
        "gap": percent("Gap", 3),
        "agrees": status("Agrees"),
    }
    page.table(_named(checks), TAIL | columns)


def return_level_chart(level: pd.Series, tables: Mapping[str, pd.DataFrame]) -> Chart:
    """The return level plot for one row of the table `evt`."""
    title = f"Return level: {level.underlying} {level.direction}"
    chart = Chart(title, x="Return period (years)", y="Move", y_format=_axis_format(level), log_x=True)
    peaks = _of_tail(tables["evt_peaks"], level, method="pot")
    for colour, method in enumerate(METHODS):
        if (curve := _of_tail(tables["evt_curve"], level, method=method)).empty:
            continue
        if method == "pot":
            chart.band(curve["return_period"], curve["lower"], curve["upper"], "Interval")
        chart.line(curve["return_period"], curve["move"], METHODS[method], colour=colour, dash=method != "pot")
    chart.scatter(peaks["observed_period"], peaks["move"], "Cluster peaks", colour="plain", labels=peaks["end"].dt.date)
    return chart.rule(x=level.return_period)


def _of_tail(table: pd.DataFrame, level: pd.Series, **more: str) -> pd.DataFrame:
    return rows_with(table, underlying=level["underlying"], direction=level["direction"], **more)


def _tile(level: pd.Series) -> Tile:
    shown = move_format(level.kind)
    return Tile(
        f"{level.underlying} {level.direction}", shown(level.move), f"{shown(level.lower)} to {shown(level.upper)}"
    )


def _add_episodes(page: Page, level: pd.Series, episodes: pd.DataFrame) -> None:
    shown = move_format(level.kind, "Move")
    page.table(
        episodes.assign(**{name: episodes[name].map(format_years) for name in ("return_period", "normal_period")}),
        {
            "start": day("From"),
            "end": day("To"),
            "move": shown,
            "deviations": number("Standard deviations", 1),
            "return_period": text("Once in so many years: this fit"),
            "normal_period": text("Once in so many years: a normal"),
        },
        title=f"It has happened: moves beyond {shown(level.move)}",
        note=f"{len(episodes)} in {level.years:.0f} years of data, where the fit expects "
        f"{level.years / level.return_period:.1f}.",
        empty="No move in the data was as large.",
    )


def _fit_charts(level: pd.Series, own: Mapping[str, pd.DataFrame]) -> list[Chart]:
    axis = _axis_format(level)
    charts = [return_level_chart(level, own)]
    for colour, (method, peaks) in enumerate(own["evt_peaks"].groupby("method", sort=False)):
        dates, ends = peaks["end"].dt.date, peaks["fitted"].agg(["min", "max"])
        if method == "pot":
            history = Chart("Cluster peaks through time", y="Move", y_format=axis)
            charts.append(history.scatter(peaks["end"], peaks["move"]).rule(y=level.move, name="Level", colour="bad"))
        qq = Chart(f"QQ plot: {METHODS[method].lower()}", x="Fitted", y="Observed", x_format=axis, y_format=axis)
        qq.line(ends, ends, colour="plain", dash=True)
        charts.append(qq.scatter(peaks["fitted"], peaks["move"], colour=colour, labels=dates))
    return charts


def _threshold_charts(level: pd.Series, scan: pd.DataFrame) -> list[Chart]:
    axis, charts = _axis_format(level), []
    for name, title, y_format, note in (
        ("mean_excess", "Mean excess", axis, "It should run straight from the threshold on."),
        ("shape", "Threshold stability", ".2f", "The shape should stay inside its band from the threshold on."),
    ):
        label, error = name.replace("_", " ").capitalize(), 1.96 * scan[f"{name}_error"]
        chart = Chart(title, x="Threshold", y=label, x_format=axis, y_format=y_format, note=note)
        chart.band(scan["threshold"], scan[name] - error, scan[name] + error, "95% interval")
        charts.append(chart.line(scan["threshold"], scan[name]).rule(x=level.location, name="Threshold"))
    return charts


def _add_sensitivity(page: Page, level: pd.Series, rows: pd.DataFrame) -> None:
    values = rows["value"] + rows["chosen"].map({True: " (chosen)", False: ""})
    sizes = {name: move_format(level.kind, name.capitalize()) for name in ("move", "lower", "upper")}
    page.table(
        rows.assign(setting=rows["setting"].map(SETTINGS), value=values),
        {"setting": text("Choice"), "value": text("Value"), **sizes, "change": percent("Change")}
        | {"shape": number("Shape", 2), "peaks": number("Peaks", 0)}
        | ({"note": text("Note")} if rows["note"].any() else {}),
        title="The level under other choices",
    )


def _axis_format(level: pd.Series) -> str:
    return ".1%" if level.kind == "log" else ".3~r"


def _named(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(method=table["method"].map(METHODS))
