from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from reports.command_line import terminal
from reports.command_line.options import DEFAULT_CONFIG, AllowPartial, AsOf, ConfigFile, Out, Strict, Threads
from reports.wording import counted

if TYPE_CHECKING:
    from reports.result import Result

MOST_CAUSES_SHOWN = 15


def command(
    files: Annotated[
        list[Path], Argument(metavar="VENDOR_FILE...", help="Values and Greeks by trade, VaR by book, or P&L vectors.")
    ],
    profile: Annotated[
        Path | None, Option(metavar="FILE", help="The vendor's names, conventions and tolerances, in YAML.")
    ] = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_of: AsOf = None,
    out: Out = None,
    allow_partial: AllowPartial = False,
    strict: Strict = False,
    threads: Threads = None,
) -> None:
    """Our numbers against a vendor's, with the cause of each break."""
    from reports.jobs.reconcile.job import reconcile

    result = reconcile(
        files, config, profile=profile, as_of=as_of, out=out, allow_partial=allow_partial, threads=threads
    )
    terminal.heading(result)
    _show(result)
    terminal.warnings(result)
    terminal.finish(result, strict=strict)


def _show(result: "Result") -> None:
    from reports.jobs.reconcile.page import STATUS_WORDS, systematic_lines

    manifest, causes = result.manifest, result.causes
    counts = (
        f"{manifest['statuses'][name]:,} {words}"
        for name, words in STATUS_WORDS.items()
        if name in manifest["statuses"]
    )
    terminal.say(f"{counted(len(result.reconciliation), 'figure')} against {manifest['vendor']}: {', '.join(counts)}.")
    if len(shown := causes.head(MOST_CAUSES_SHOWN)):
        some = f", the first {len(shown)} of {len(causes):,}" if len(shown) < len(causes) else ""
        rows = (
            [
                row.cause + " *" * bool(row.rivals),
                row.measures if row.measures.count(",") < 2 else f"{row.measures.count(',') + 1} measures",
                counted(row.count, row.of.removesuffix("s")),
                terminal.money(row.at_stake),
            ]
            for row in shown.itertuples()
        )
        terminal.table(
            f"Differences by money at stake{some}", ["Cause", "In", "For", manifest["currency"]], rows, text_columns=2
        )
        if shown["rivals"].any():
            terminal.say("* On some of these another cause fits as well; the page names it.")
    if lines := systematic_lines(manifest):
        terminal.say("\nSystematic; next_profile.yaml would remove these:", "bold")
        for line in lines:
            terminal.say(f"- {line}")
