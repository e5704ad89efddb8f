"""The stored days before a run's own, any of which may be damaged."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import pandas as pd

from reports import store
from reports.result import Result
from risk.problems import InputError, Problem
from scenarios.limits.identity import with_definitions

DAYS_OF_HISTORY = 250  # the report charts so many from their manifests
DAYS_CHECKED_WHOLE = 10


def folders_before(output: Path, as_of: date) -> list[Path]:
    """The folders of the days stored before `as_of`, the latest first."""
    return [output / str(day) for day in reversed(store.days(output)) if day < as_of]


def last_stored_before(output: Path, as_of: date, tables: Collection[str], notes: list[str]) -> Result | None:
    """The latest earlier run that can be read. `notes` gains the name of any that is skipped."""
    runs = (store.load_or_skip(folder, tables, notes) for folder in folders_before(output, as_of))
    return next((run for run in runs if run is not None), None)


def name_damaged_days(output: Path, as_of: date, notes: list[str]) -> None:
    """Add to `notes` each day that the report's history lacks, and each recent one with a damaged table."""
    for age, folder in enumerate(folders_before(output, as_of)[:DAYS_OF_HISTORY]):
        with store.skipping_damage(folder, notes):
            (store.check_whole if age < DAYS_CHECKED_WHOLE else store.read_manifest)(folder)


@dataclass
class ConsecutiveDays:
    """Yields the table `limits` of each earlier day, the latest first, to count consecutive days in breach.

    It stops at a day that cannot be read, since that day may have ended the breach. `ended_at` then names the day.
    """

    output: Path
    as_of: date
    notes: list[str]
    ended_at: str | None = field(default=None, init=False)

    def __iter__(self) -> Iterator[pd.DataFrame]:
        for folder in folders_before(self.output, self.as_of):
            if (stored := store.load_or_skip(folder, ["limits"], self.notes)) is None:
                self.ended_at = folder.name
                return
            if "limits" in stored:
                yield with_definitions(stored["limits"], stored.manifest["settings"])


def stored_day(output: Path, wanted: date | None) -> Path:
    """The folder of the stored day `wanted`, or else of the last one."""
    days = store.days(output)
    if not days:
        raise InputError(Problem("no day is stored here; start with `mrisk run`", str(output)))
    if wanted and wanted not in days:
        remedy = f"run it first, or pick one from {days[0]} to {days[-1]} with --as-of"
        raise InputError(Problem(f"{wanted} is not stored here; {remedy}", str(output)))
    return output / str(wanted or days[-1])
