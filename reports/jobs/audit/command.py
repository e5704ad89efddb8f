from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from reports.command_line import terminal
from reports.command_line.first_rows import first_rows
from reports.command_line.loose_files import Reading, default_folder, read_options
from reports.command_line.options import Out, Strict

if TYPE_CHECKING:
    from reports.result import Result

ROWS_SHOWN = 10
GROUPS_SHOWN = 5


def command(
    file: Annotated[Path, Argument(metavar="FILE", help="A table: CSV, Excel or parquet.")],
    amount: Annotated[str | None, Option(metavar="COLUMN", help="The amounts.")] = None,
    group: Annotated[str | None, Option(metavar="COLUMN", help="The vendor, account or book.")] = None,
    date: Annotated[str | None, Option(metavar="COLUMN", help="The date of each row.")] = None,
    text: Annotated[str | None, Option(metavar="COLUMN", help="A reference, name or address to compare.")] = None,
    minimum: Annotated[float | None, Option(metavar="SIZE", help="The least amount in the digit tests: 10.")] = None,
    floor: Annotated[
        float | None, Option(metavar="SIZE", help="Smaller amounts were not published; 0 if all were. Default: sought.")
    ] = None,
    read: Reading = None,
    out: Out = None,
    strict: Strict = False,
) -> None:
    """Benford, duplicates, NFF and RSF on any table.

    Columns that you do not name are sought by their headers. Give `none` to do without one.
    """
    from reports.jobs.audit.job import audit

    folder, options = out or default_folder("audit", file), read_options(read)
    result = audit(
        file,
        amount=amount,
        group=group,
        date=date,
        text=text,
        minimum=minimum,
        floor=floor,
        options=options,
        out=folder,
    )
    _show(result)
    terminal.finish(result, strict=strict)


def _show(result: "Result") -> None:
    from reports.html import number, text
    from reports.jobs.audit.page import how_read, verdicts

    terminal.say(f"{result.manifest['rows']:,} rows")
    for sentence in how_read(result):
        terminal.say(sentence)
    if "benford" in result:
        counts = [f"{count:,} {kind}" for kind, count in result.amounts[["kind", "count"]].to_numpy() if count]
        terminal.say(f"{result.manifest['settings']['amount']}: {'; '.join(counts) or 'no amounts'}")
        columns = {"test": text("Test"), "verdict": text("Verdict"), "n": number("Amounts", 0)}
        columns |= {"mad": number("MAD", 5), "chi_square": number("Chi-square", 1)}
        for sign, tests in verdicts(result.benford).groupby("sign", sort=False):
            first_rows(f"Benford's law, {sign} amounts", tests, columns, ROWS_SHOWN)
        columns = {"group": text("Group"), "n": number("Amounts", 0), "nff": number("NFF", 3), "rsf": number("RSF", 3)}
        first_rows("Groups by relative size", result.groups, columns, GROUPS_SHOWN)
    columns = {"row": text("Row"), "reasons": text("Reasons"), "amount": number("Amount", 2)}
    first_rows("Rows to look at", result.ranked, columns, ROWS_SHOWN)
    if result.ranked.empty:
        terminal.say("\nNo row stands out.")
    terminal.warnings(result, most=None)
