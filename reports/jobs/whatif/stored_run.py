"""The run that proposed trades are added to: a stored one if its inputs are unchanged, or else a new one."""

import hashlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from reports import store
from reports.day import Day, folder_for
from reports.result import Result
from reports.steps import limits, stress, values, var
from reports.steps.daily import new_result
from reports.store.manifest import SETTINGS_WITHOUT_EFFECT_ON_RISK, changes_since
from risk.book import Book
from scenarios.stress import risks
from scenarios.stress.plan import StressPlan

NEEDED_TABLES = ("var", "pnl", "exposures", "stress", "stress_points", "stress_grid", *risks.SOURCES)


def run_to_add_to(
    day: Day,
    stored: Result | Path | str | None,
    manifest: dict[str, Any],
    priceable: Callable[[], Book],
    plan: Callable[[], StressPlan],
) -> Result:
    """A run of the day with `NEEDED_TABLES`. The what-if's `manifest` is told where it came from."""
    before: Result | None
    if isinstance(stored, Result):
        folder, before = stored.folder, stored
    else:
        folder = folder_for(day.setup, "run", day.as_of, stored)
        before = store.load(folder, NEEDED_TABLES) if stored else None
        if not stored and day.as_of in store.days(folder.parent):
            before = store.load_or_skip(folder, NEEDED_TABLES, manifest["warnings"])
    missing = "can be read" if folder and folder.exists() else "is stored"
    reason = f"no run of {day.as_of} {missing}" if before is None else _why_stale(before, manifest, day)
    if before is None or reason or before.manifest["settings"]["limits"] != manifest["settings"]["limits"]:
        limits.check(day, plan())
    manifest["stored_run"] = str(folder) if folder and not reason else None
    if before is not None and not reason:
        return before
    manifest["warnings"].insert(0, f"{reason}, so the book was valued afresh; `mrisk run` first makes this quicker")
    return _valued_afresh(day.with_book(priceable()), plan())


def _valued_afresh(day: Day, stress_plan: StressPlan) -> Result:
    """The steps of the daily run that give `NEEDED_TABLES`."""
    result = new_result(day)
    values.add(result, day)
    var.add(result, day)
    stress.add(result, day, stress_plan)
    return result


def _why_stale(run: Result, now: Mapping[str, Any], day: Day) -> str:
    """Why the stored run cannot stand for today's book, or an empty string if it can."""
    if run.manifest.get("command") != "run" or not all(name in run for name in NEEDED_TABLES):
        return f"{run.folder or 'the result'} holds no daily run"
    return what_changed(run, now, day)


def what_changed(stored: Result, now: Mapping[str, Any], day: Day) -> str:
    """The inputs and settings that differ from a stored result's, in words; an empty string if none does."""
    then = stored.manifest
    hashes = {
        name: now["inputs"].get(name) or _hash(day.setup.folder / name) for name in then["inputs"] | now["inputs"]
    }
    changed = [name for name in hashes if name not in day.setup.hashes and hashes[name] != then["inputs"].get(name)]
    # A file that has left the book may still be on the disk, unchanged.
    changed += ["the list of files of positions"] * (not changed and then.get("parts") != now.get("parts"))
    changed += changes_since(then, now["settings"], SETTINGS_WITHOUT_EFFECT_ON_RISK)
    return f"{', '.join(changed[:3])} changed after the stored run" if changed else ""


def _hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else ""
