"""The daily run."""

import datetime
from contextlib import ExitStack, suppress
from pathlib import Path

from reports import store
from reports.arguments import load_setup, should_write
from reports.config.loading import ConfigSource
from reports.day import Day, MarketFrames, Positions, folder_for
from reports.result import Result
from reports.steps.daily import open_checked_day, run_steps
from reports.store import journal
from risk import cluster, progress
from risk.kernel.threads import limited_to


def run(
    config: ConfigSource | None = None,
    *,
    as_of: datetime.date | str | None = None,
    out: Path | str | None = None,
    positions: Positions | None = None,
    market: MarketFrames | None = None,
    allow_partial: bool = False,
    threads: int | None = None,
    scheduler: str | None = None,
    write: bool | None = None,
) -> Result:
    """Values, Greeks, VaR, stress and limits for one day. Raises InputError, with nothing written, on bad input.

    `config` is a YAML file or a mapping with the same keys; by default config.yaml in the current folder.
    `positions` and `market` replace its files; market frames hold rates and vols as decimals. With both, no config is
    needed, and nothing is then written unless `out` or `write=True` asks for it.
    """
    with limited_to(threads), cluster.using(scheduler), ExitStack() as cleanup:
        setup = load_setup(config, as_of, has_market=market is not None)
        day, stress_plan = open_checked_day(
            setup, positions=positions, market=market, allow_partial=allow_partial, cleanup=cleanup, out=out
        )
        result = run_steps(day, stress_plan)
        if should_write(write, config, out):
            return publish_with_report(result, day, out)
        return Result(dict(result), result.manifest, result.findings)  # all in memory, as the parts' files now go


def publish_with_report(result: Result, day: Day, out: Path | str | None = None) -> Result:
    """Store a day's tables, with report.html and report.xlsx. A day under the config's `output` joins the journal."""
    folder, notes = folder_for(day.setup, "run", day.as_of, out), result.manifest["warnings"]
    if folder.resolve() != folder_for(day.setup, "run", day.as_of, None).resolve():
        known = journal.read(day.output, notes, around=day.as_of).until(day.as_of - datetime.timedelta(days=1))
        known.versions += journal.versions_in(folder, day.as_of, [], set())
        return _publish(result, day, folder, known)
    # Held throughout, so that no other run or signature comes between the comparison and the replacement.
    with journal.opened(day.output, notes, around=day.as_of) as known:
        _publish(result, day, folder, known)
        with suppress(OSError):  # the day is stored, and its version is read from there until it is recorded
            journal.append(day.output, journal.version_of(result))
    return result


def _publish(result: Result, day: Day, folder: Path, known: journal.Journal) -> Result:
    from reports.jobs.report import page  # a run that writes nothing need not wait for these imports
    from reports.jobs.run import rerun
    from reports.jobs.run.repeated_notes import put_new_notes_first

    with progress.task("Writing the report"):
        result.manifest["stored"] = known.next_time().isoformat(timespec="microseconds")
        rerun.describe(result, folder, known.of_day(day.as_of))
        put_new_notes_first(result.manifest, day.output)
        result.manifest["headline"] = page.for_history(result)
        files = page.files(result, day.output, known.with_version(journal.version_of(result)))
    return store.publish(result, folder, files)
