import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from reports.command_line import terminal
from reports.wording import counted
from risk.problems import InputError


def command(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where to write; it is made if need be.")],
    further: Annotated[list[Path] | None, Argument(metavar="[FILE...]", help="More files, after --from.")] = None,
    files: Annotated[
        list[Path] | None, Option("--from", metavar="FILE...", help="Your positions and market data: files or folders.")
    ] = None,
) -> None:
    """Write a config.yaml: for your own files, or with an example book and market data."""
    from reports.jobs.init.job import init
    from reports.jobs.init.questions import QUESTION_MARKER

    if further and not files:
        raise InputError("put --from before the names of your files")
    config = init(folder, [*(files or ()), *(further or ())])
    if not files:
        terminal.say(f"Wrote {config} with the example book and market data. Next:")
    elif asked := config.read_text("utf-8").count(QUESTION_MARKER):
        terminal.say(f"Wrote {config} with {counted(asked, 'question')}. Answer there, and then:")
    else:
        terminal.say(f"Wrote {config}, and nothing is left open. Next:")
    terminal.say(f"  cd {shlex.quote(str(folder))}\n" + "  mrisk check\n" * bool(files) + "  mrisk run", "bold")
