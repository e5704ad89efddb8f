from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from reports.command_line import terminal
from reports.command_line.first_rows import first_rows
from reports.command_line.loose_files import Reading, default_folder, read_options
from reports.command_line.options import Out, Strict, Threads

if TYPE_CHECKING:
    from reports.result import Result

ROWS_SHOWN = 10


def _repeated(metavar: str, words: str) -> Any:
    return Option(metavar=metavar, help=f"{words}; may be repeated.")


def command(
    file: Annotated[Path, Argument(metavar="FILE", help="A table: CSV, Excel or parquet.")],
    label: Annotated[str, Option(metavar="COLUMN", help="What the inspection found; blank where there was none.")],
    group: Annotated[str | None, Option(metavar="COLUMN", help="Validate on unseen vendors or people.")] = None,
    date: Annotated[str | None, Option(metavar="COLUMN", help="Validate on later rows.")] = None,
    positive: Annotated[list[str] | None, _repeated("VALUE", "A label that means a finding")] = None,
    negative: Annotated[list[str] | None, _repeated("VALUE", "A label that means a clean row")] = None,
    unlabelled: Annotated[list[str] | None, _repeated("VALUE", "A label that means not inspected")] = None,
    ignore: Annotated[list[str] | None, _repeated("COLUMN", "Do not learn from this column")] = None,
    keep: Annotated[list[str] | None, _repeated("COLUMN", "Use this column although it seems to leak")] = None,
    category: Annotated[list[str] | None, _repeated("COLUMN", "Read this column as a category")] = None,
    number: Annotated[list[str] | None, _repeated("COLUMN", "Read this column as a number, not as an id")] = None,
    seed: Annotated[int, Option(help="Decides the folds and the trees.")] = 0,
    threads: Threads = None,
    read: Reading = None,
    out: Out = None,
    strict: Strict = False,
) -> None:
    """Learn from the rows that were inspected, and rank all rows."""
    from reports.jobs.score.job import score
    from risk.kernel.threads import limited_to

    with limited_to(threads):
        result = score(
            file,
            label=label,
            group=group,
            date=date,
            positive=positive,
            negative=negative,
            unlabelled=unlabelled,
            ignore=ignore,
            keep=keep,
            category=category,
            number=number,
            seed=seed,
            options=read_options(read),
            out=out or default_folder("score", file),
        )
    _show(result)
    terminal.finish(result, strict=strict)


def _show(result: "Result") -> None:
    from reports.jobs.score.page import LIFT_COLUMNS, ROW_COLUMNS, headline_lift
    from reports.jobs.score.verdicts import auc_in_words, labels_in_words, method_in_words

    manifest, columns = result.manifest, result.columns
    meanings = "; ".join(f"{meaning.lower()}: {values}" for meaning, values in labels_in_words(manifest).items())
    terminal.say(f"{manifest['rows']:,} rows. In {manifest['settings']['label']}, {meanings}")
    headings = {"number": "Numbers", "date": "Dates", "category": "Categories", "reference": "Ids and free text"}
    for heading, names in columns.groupby(columns["kind"].map(headings).where(columns["used"], "Left out"))["column"]:
        terminal.say(f"{heading}: {', '.join(names)}")
    terminal.say()
    for check in result.validation.itertuples():
        auc, lower, upper = map(auc_in_words, (check.auc, check.lower, check.upper))
        terminal.say(f"AUC {auc} ({lower} to {upper}), {method_in_words(check.by, manifest['settings'])}", "bold")
    if result.validation["beats_chance"].iloc[0]:
        first_rows("Among the inspected rows", headline_lift(result.lift), LIFT_COLUMNS, ROWS_SHOWN)
        shown = {name: ROW_COLUMNS[name] for name in ("row", "reasons", "score")}
        first_rows("Rows to look at next", result.ranked, shown, ROWS_SHOWN)
    terminal.warnings(result, most=None)
