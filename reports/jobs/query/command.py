import sys
import warnings
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from reports.command_line import terminal
from reports.command_line.options import DEFAULT_CONFIG, ConfigFile
from reports.wording import counted

MOST_ROWS_SHOWN = 100


def command(
    sql: Annotated[str, Argument(metavar="SQL", help='In DuckDB\'s dialect; try "show tables".')],
    config: ConfigFile = DEFAULT_CONFIG,
    store: Annotated[Path | None, Option("--store", metavar="DIR", help="Default: the config's output folder.")] = None,
    csv: Annotated[bool, Option("--csv", help="Print every row and digit as CSV.")] = False,
) -> None:
    """SQL over the tables of all stored days."""
    from reports.jobs.query.csv_output import write_csv
    from reports.jobs.query.job import query
    from reports.store import SkippedDayWarning

    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always", SkippedDayWarning)
        try:
            answer = query(sql, store, config=config)
        finally:
            for note in dict.fromkeys(str(note.message) for note in notes):
                terminal.console(stderr=True).print(f"Note: {note}", style="yellow", soft_wrap=True)
    if csv:
        write_csv(answer, sys.stdout.buffer)
        return
    if len(answer):
        shown = answer.head(MOST_ROWS_SHOWN)
        terminal.say(shown.to_string(index=False, na_rep="", float_format="{:,.10g}".format))
    more = f"; the first {MOST_ROWS_SHOWN} are shown, and --csv prints all" if len(answer) > MOST_ROWS_SHOWN else ""
    terminal.say(counted(len(answer), "row") + more, "dim")
