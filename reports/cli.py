"""The `mrisk` command: one subcommand for each job in `reports.jobs`."""

import gc
import os
import sys
from contextlib import suppress
from importlib import import_module
from pkgutil import iter_modules
from typing import Annotated

import typer

from reports import jobs
from reports.command_line import streams, terminal
from reports.command_line.overview import CommandsByTask

app = typer.Typer(
    cls=CommandsByTask,
    help="Market risk for FX and commodity books. Start with: mrisk init demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in iter_modules(jobs.__path__):
    app.command(module.name)(terminal.guarded(import_module(f"reports.jobs.{module.name}.command").command))


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        typer.echo(f"mrisk {version('mrisk')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Declares the options of `mrisk` itself."""


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # our own threads fill the cores, and starting more takes time
    gc.set_threshold(2_000_000)  # imports make many objects and no garbage; collecting costs a tenth of a small run
    sys.stdout, sys.stderr = streams.tolerant(sys.stdout), streams.tolerant(sys.stderr)
    try:
        app(prog_name="mrisk")
    except Exception:
        with suppress(OSError):  # the error may be that nothing can be printed
            terminal.report_unexpected_error()
        sys.exit(terminal.UNEXPECTED_ERROR)
    finally:
        gc.freeze()  # spares the garbage collector's last pass, at exit
