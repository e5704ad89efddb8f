from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from reports.command_line import terminal
from reports.command_line.options import DEFAULT_CONFIG, AllowPartial, AsOf, ConfigFile, Out, Scheduler, Strict, Threads
from reports.wording import counts_in_words, rerun_sentence
from risk.problems import InputError

if TYPE_CHECKING:
    from reports.result import Result

MOST_DAYS_SHOWN = 10


def command(
    config: ConfigFile = DEFAULT_CONFIG,
    as_of: AsOf = None,
    out: Out = None,
    start: Annotated[
        str | None, Option("--from", metavar="DATE", help="Fill in each day from this one; --out then holds the days.")
    ] = None,
    end: Annotated[str | None, Option("--to", metavar="DATE", help="The last day to fill in. Default: as_of.")] = None,
    rerun: Annotated[bool, Option("--rerun", help="With --from: also run the days that are stored already.")] = False,
    allow_partial: AllowPartial = False,
    strict: Strict = False,
    threads: Threads = None,
    scheduler: Scheduler = None,
) -> None:
    """The daily run: values, Greeks, VaR, stress, limits, report."""
    from reports.jobs.run.backfill import backfill
    from reports.jobs.run.job import run
    from reports.jobs.run.summary import say_summary

    if (end and (as_of or not start)) or (rerun and not start):
        raise InputError("give --as-of for one day, or --from with --to and --rerun for many")
    if start:
        filled = backfill(
            config, start=start, end=end or as_of, out=out, rerun=rerun, allow_partial=allow_partial, threads=threads,
            scheduler=scheduler,
        )  # fmt: skip
        return _finish_days(filled, strict)
    result = run(config, as_of=as_of, out=out, allow_partial=allow_partial, threads=threads, scheduler=scheduler)
    terminal.heading(result)
    if "rerun" in result.manifest:
        terminal.say(rerun_sentence(result.manifest["rerun"]), "yellow")
    say_summary(result)
    terminal.warnings(result)
    terminal.finish(result, strict=strict)


def _finish_days(result: "Result", strict: bool) -> None:
    days = result["days"]
    counts = counts_in_words(days["status"].value_counts())
    rows = (
        [f"{row.date:%Y-%m-%d}", row.status, terminal.money(row.var), f"{row.findings:,}"]
        for row in days.tail(MOST_DAYS_SHOWN).itertuples()
    )
    title = f"Days: {counts}" + (f"; the last {MOST_DAYS_SHOWN}" if len(days) > MOST_DAYS_SHOWN else "")
    terminal.table(title, ["Day", "Status", f"VaR, {result.manifest['currency']}", "Findings"], rows, text_columns=2)
    if (days["status"] == "kept").any():
        terminal.say("Days that were stored already are kept; --rerun runs them again.")
    terminal.warnings(result)
    for finding in result.findings:
        terminal.say(f"! {finding}", "bold red")
    terminal.say(f"Written to {result.folder}")
    if result.findings or (strict and days["findings"].any()):
        raise Exit(terminal.REFUSED if result.findings else terminal.FINDINGS)
