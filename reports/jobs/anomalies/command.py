from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from reports.command_line import terminal
from reports.command_line.first_rows import first_rows
from reports.command_line.loose_files import Reading, default_folder, read_options
from reports.command_line.options import Out, Strict

ROWS_SHOWN = 15


def command(
    file: Annotated[Path, Argument(metavar="FILE", help="A date column, and one or more columns of values.")],
    value: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Only this column or series; may be repeated.")
    ] = None,
    method: Annotated[
        Literal["seasonal", "autoencoder"],
        Option(help="The autoencoder is a neural network; it needs the learn extra."),
    ] = "seasonal",
    seed: Annotated[int, Option(help="For the autoencoder.")] = 0,
    total: Annotated[
        Literal["day", "week", "month"] | None,
        Option(help="Add up a ledger's rows by this. Default for a ledger: day."),
    ] = None,
    by: Annotated[str | None, Option(metavar="COLUMN", help="Total a ledger apart for each account, say.")] = None,
    read: Reading = None,
    out: Out = None,
    strict: Strict = False,
) -> None:
    """Anomalies in any time series: odd points, odd stretches and lasting steps."""
    from reports.jobs.anomalies.job import anomalies
    from reports.jobs.anomalies.page import EPISODE_COLUMNS, SERIES_COLUMNS, patterns

    options, out = read_options(read), out or default_folder("anomalies", file)
    result = anomalies(file, values=value, method=method, seed=seed, total=total, by=by, options=options, out=out)
    first_rows("Series", patterns(result.series), SERIES_COLUMNS, ROWS_SHOWN)
    names = ["series"] * (len(result.series) > 1) + ["kind", "start", "points", "score", "value", "expected"]
    first_rows("What stands out most", result.episodes, {name: EPISODE_COLUMNS[name] for name in names}, ROWS_SHOWN)
    if result.episodes.empty and result.series["threshold"].notna().any():
        terminal.say("\nNo anomalies.")
    for warning in result.manifest["warnings"]:
        terminal.say(warning, "yellow")
    terminal.finish(result, strict=strict)
