"""Rebuild the morning report from a stored day."""

import datetime
from dataclasses import replace
from pathlib import Path

from reports import store
from reports.config.loading import ConfigSource, load_config
from reports.jobs.report import page
from reports.result import Result
from reports.steps import morning_attention
from reports.store.earlier_days import name_damaged_days, stored_day
from risk.problems import InputError, Problem


def report(
    folder: Path | str | None = None,
    *,
    config: ConfigSource = "config.yaml",
    as_of: datetime.date | str | None = None,
    out: Path | str | None = None,
    full: bool = False,
) -> Result:
    """Write report.html and report.xlsx again, pricing nothing, and return the stored run.

    The run is the one in `folder`, or in `out` if that holds one, or the config's day (by default the last stored).
    With `full`, the workbook has every row of every table.
    """
    if folder is not None:
        output = Path(folder).resolve().parent
    else:
        setup = load_config(config, as_of)
        output = setup.output
        in_out = out is not None and store.command_in(out) == "run"
        folder = out if out is not None and in_out else stored_day(output, setup.config.as_of)
    result = store.load(folder)
    if result.manifest["command"] != "run":
        raise InputError(
            Problem(f"this is a result of `mrisk {result.manifest['command']}`, not of a run", str(folder))
        )
    if as_of and str(as_of) != result.manifest["as_of"]:
        raise InputError(Problem(f"this is the run of {result.manifest['as_of']}, not of {as_of}", str(folder)))
    notes = list(result.manifest["warnings"])
    name_damaged_days(output, datetime.date.fromisoformat(result.manifest["as_of"]), notes)
    journal = page.journal_of(result, output, notes)
    judged = replace(result, manifest=result.manifest | {"warnings": notes})
    morning_attention.add(judged)
    files = page.files(judged, output, journal, full=full)
    if out is None or Path(out).resolve() == Path(folder).resolve():
        store.replace_files(result, Path(folder), files)
    else:
        store.publish(Result({}, result.manifest | {"command": "report"}, result.findings), out, files)
        result.folder = Path(out)
    result.manifest["warnings"] = notes
    return result
