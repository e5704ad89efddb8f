"""Put a run's new notes before those that the last stored day had too, so that a new one is seen."""

import datetime
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from reports import store
from reports.store.earlier_days import folders_before
from risk.problems import InputError

_NUMBER = re.compile(r"(?<![\w.-])\d[\d,]*(?:\.\d+)?(?![\w-]|\.\w)")


def put_new_notes_first(manifest: dict[str, Any], output: Path) -> None:
    """Reorder the manifest's warnings, and record under `repeated_warnings` how many at the end are not new."""
    for folder in folders_before(output, datetime.date.fromisoformat(manifest["as_of"]))[:1]:
        with suppress(InputError):  # a damaged day has a note of its own
            before = store.read_manifest(folder)
            known = {_pattern(note, before["as_of"]) for note in before["warnings"]}
            old = [note for note in manifest["warnings"] if _pattern(note, manifest["as_of"]) in known]
            manifest["warnings"][:] = [*(note for note in manifest["warnings"] if note not in old), *old]
            manifest["repeated_warnings"] = {"count": len(old), "as_on": before["as_of"]}


def _pattern(note: str, as_of: str) -> str:
    """A note without its date, and with each number's order of magnitude, so that a small change is not a new note."""
    note = note.replace(as_of, "today").replace(as_of.replace("-", ""), "today")
    return _NUMBER.sub(lambda number: "#" * len(number[0].partition(".")[0]), note)
