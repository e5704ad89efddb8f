"""What commands print: tables, progress, refusals and the exit status. Users' text is never read as markup."""

import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, wraps
from typing import TYPE_CHECKING, Any

import typer

from reports.attention import Attention
from reports.wording import counted, counts_in_words
from risk import progress
from risk.problems import InputError, Problem, folded

if TYPE_CHECKING:
    from rich.console import Console

    from reports.result import Result

MOST_FINDINGS_SHOWN = 10
FINDINGS, REFUSED, UNEXPECTED_ERROR = 1, 2, 3  # exit statuses


@cache
def console(stderr: bool = False) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def say(text: str = "", style: str | None = None) -> None:
    console().print(text, style=style, soft_wrap=True)


def table(title: str, headers: Sequence[str], rows: Iterable[Sequence[str]], *, text_columns: int = 1) -> None:
    """Print formatted cells; the columns after the first `text_columns` are numbers and align right."""
    from rich import box
    from rich.table import Table

    shown = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, header in enumerate(headers):
        shown.add_column(header, justify="left" if position < text_columns else "right", overflow="fold")
    for row in rows:
        shown.add_row(*row)
    say(f"\n{title}", "bold")
    console().print(shown)


def money(amount: float) -> str:
    return f"{round(amount):,}" if amount == amount else "-"


def incomplete_mark(manifest: dict[str, Any]) -> str:
    return "" if manifest["complete"] else " INCOMPLETE."


def heading(result: "Result") -> None:
    """The day, the currency and the trades by status."""
    manifest = result.manifest
    mark, statuses = incomplete_mark(manifest), counts_in_words(manifest["trades"])
    say(f"{manifest['as_of']}, in {manifest['currency']}.{mark} Trades: {statuses}.", "bold")


def warnings(result: "Result", most: int | None = 3) -> None:
    """The first few notes, with like ones on one line. Those that the last stored day had too are only counted."""
    noted, repeated = result.manifest["warnings"], result.manifest.get("repeated_warnings", {"count": 0})
    new = folded(list(map(Problem, dict.fromkeys(noted[: len(noted) - repeated["count"]]))))
    most = MOST_FINDINGS_SHOWN if most and "as_on" in repeated else most
    if noted:
        say()
    for warning in new[:most]:
        say(f"{'New' if 'as_on' in repeated else 'Note'}: {warning}", "yellow")
    if most and len(new) > most:
        say(f"... and {len(new) - most:,} more notes in manifest.json", "yellow")
    if repeated["count"]:
        say(f"{counted(repeated['count'], 'note')} as on {repeated['as_on']}: see the report or manifest.json")


def finish(result: "Result", *, strict: bool = False) -> None:
    """The last lines of every command: what needs attention, its folder and its exit status."""
    attention = Attention.of(result)
    say()
    for test in attention.not_run:
        say(f"Not run: {test}", "yellow")
    for finding in result.findings[:MOST_FINDINGS_SHOWN]:
        say(f"! {finding}", "bold red")
    if len(result.findings) > MOST_FINDINGS_SHOWN:
        say(f"! ... and {len(result.findings) - MOST_FINDINGS_SHOWN:,} more in manifest.json", "bold red")
    if attention.tone != "good":
        say(f"{attention.verdict()}.", "bold")
    if result.folder is not None:
        say(f"Written to {result.folder}")
    if strict and attention.is_needed:
        raise typer.Exit(FINDINGS)


def _bars() -> progress.Listener:
    """Progress bars for a terminal."""
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    spinner = SpinnerColumn("line" if console(stderr=True).options.ascii_only else "dots")
    columns = spinner, TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    bars = Progress(*columns, console=console(stderr=True), transient=True)

    @contextmanager
    def listener(description: str, steps: int | None) -> Iterator[progress.Advance]:
        if not bars.tasks:
            bars.start()
        bar = bars.add_task(description, total=steps)
        try:
            yield lambda: bars.advance(bar)
        finally:
            bars.remove_task(bar)
            if not bars.tasks:
                bars.stop()

    return listener


def _log() -> progress.Listener:
    """Progress for output that is no terminal: no bars, only one line to say that kernels are being compiled."""
    say_once = cache(console(stderr=True).print)

    def listener(description: str, _: int | None) -> AbstractContextManager[progress.Advance]:
        if description == progress.COMPILING:
            say_once(description)
        return nullcontext(lambda: None)

    return listener


@contextmanager
def showing_progress() -> Iterator[None]:
    listener = _bars() if console(stderr=True).is_terminal else _log()
    progress.listeners.append(listener)
    try:
        yield
    finally:
        progress.listeners.remove(listener)


def report_unexpected_error() -> None:
    """Print the exception that is being handled."""
    verdict = "mrisk stopped on an unexpected error. Please report it with the lines above."
    typer.echo(traceback.format_exc() + verdict, err=True)


def guarded(command: Callable[..., None]) -> Callable[..., None]:
    """Show progress while `command` runs, and give refused input and unexpected errors their exit statuses."""

    @wraps(command)
    def run(*args: Any, **kwargs: Any) -> None:
        try:
            with showing_progress():
                command(*args, **kwargs)
        except InputError as error:
            lines = [f"- {problem}" for problem in folded(error.problems)]
            verdict = f"Refused: {counted(len(error.problems), 'problem')}. Nothing was written."
            typer.echo("\n".join([*lines, verdict]), err=True)
            raise typer.Exit(REFUSED) from None
        except typer.Exit:
            raise
        except Exception:  # caught here, as Typer would give an EOFError or a lost connection the status of findings
            report_unexpected_error()
            raise typer.Exit(UNEXPECTED_ERROR) from None

    return run
