"""The `mrisk` command: one subcommand for each module in `reports.commands`."""

import gc
import os
from importlib import import_module
from pkgutil import iter_modules

import typer

from reports import commands
from reports.terminal import guarded

app = typer.Typer(
    help="Market risk for FX and commodity books. Start with: mrisk init demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in iter_modules(commands.__path__):
    app.command(module.name)(guarded(import_module(f"reports.commands.{module.name}").command))


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # our own threads fill the cores, and starting more takes time
    gc.set_threshold(2_000_000)  # importing makes many objects and no garbage; searching them is a tenth of a small run
    try:
        app(prog_name="mrisk")
    finally:
        gc.freeze()  # nor need the interpreter search them on its way out
