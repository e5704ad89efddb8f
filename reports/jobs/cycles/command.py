from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from reports.command_line import terminal
from reports.command_line.first_rows import first_rows
from reports.command_line.loose_files import Reading, default_folder, read_options
from reports.command_line.options import Out, Strict
from risk.problems import InputError

ROWS_SHOWN = 10


def command(
    file: Annotated[Path, Argument(metavar="FILE", help="A row for each transfer or trade between two parties.")],
    from_: Annotated[str, Option("--from", metavar="COLUMN", help="Who pays.")] = "from",
    to: Annotated[str, Option(metavar="COLUMN", help="Who is paid.")] = "to",
    amount: Annotated[str, Option(metavar="COLUMN", help="How much, in one currency.")] = "amount",
    date: Annotated[
        str | None, Option(metavar="COLUMN", help="Dates, times or numbered steps. By default an obvious one is used.")
    ] = None,
    no_date: Annotated[bool, Option("--no-date", help="Use no dates, though the file has some.")] = False,
    shortest: Annotated[int, Option(metavar="N", help="The fewest parties in a cycle; 2 adds there and back.")] = 3,
    longest: Annotated[int, Option(metavar="N", help="The most parties in a cycle.")] = 20,
    top: Annotated[int, Option(metavar="N", help="List so many cycles, or more if more are findings.")] = 25,
    read: Reading = None,
    out: Out = None,
    strict: Strict = False,
) -> None:
    """Circular flows: money that goes round in a circle, out of context."""
    from reports.jobs.cycles.job import cycles
    from reports.jobs.cycles.page import CYCLE_COLUMNS, dates_used, with_verdicts

    if date and no_date:
        raise InputError("give --date or --no-date, not both")
    result = cycles(
        file,
        from_=from_,
        to=to,
        amount=amount,
        date=False if no_date else date,
        shortest=shortest,
        longest=longest,
        top=top,
        options=read_options(read),
        out=out or default_folder("cycles", file),
    )
    manifest = result.manifest
    terminal.say(f"Transfers: {manifest['transfers']['used']:,}. Parties: {manifest['parties']:,}.", "bold")
    terminal.say(dates_used(manifest))
    first_rows("Cycles", with_verdicts(result.cycles), CYCLE_COLUMNS, ROWS_SHOWN)
    if not result.findings and not manifest["not_run"]:
        terminal.say(f"\nNo cycle of {shortest} to {longest} parties is a finding.")
    terminal.warnings(result, most=None)
    terminal.finish(result, strict=strict)
