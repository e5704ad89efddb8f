from reports.command_line import terminal
from reports.command_line.options import DEFAULT_CONFIG, AllowPartial, AsOf, ConfigFile, Out, Strict, Threads


def command(
    config: ConfigFile = DEFAULT_CONFIG,
    as_of: AsOf = None,
    out: Out = None,
    allow_partial: AllowPartial = False,
    strict: Strict = False,
    threads: Threads = None,
) -> None:
    """Our prices and Greeks against QuantLib's."""
    from reports.jobs.validate.job import validate
    from reports.jobs.validate.page import LIMITS, by_check

    result = validate(config, as_of=as_of, out=out, allow_partial=allow_partial, threads=threads)
    terminal.heading(result)
    columns = ["trades", "passed_by_quantlib", "passed_by_another_check", "failed", "not_checked"]
    rows = (
        [kind, *(f"{count:,}" if count else "-" for count in counts)]
        for kind, *counts in result.coverage[["kind", *columns]].to_numpy()
    )
    terminal.table("Coverage", ["Kind", "Trades", "QuantLib", "Other check", "Failed", "Unchecked"], rows)
    terminal.say()
    for row in by_check(result).itertuples():
        terminal.say(f"{row.check}: {row.passed:,} of {row.comparisons:,} figures agree.")
    if unchecked := result.coverage["unchecked_value"].sum():
        terminal.say(f"{LIMITS} No check covers {terminal.money(unchecked)} {result.manifest['currency']} gross.")
    terminal.warnings(result)
    terminal.finish(result, strict=strict)
