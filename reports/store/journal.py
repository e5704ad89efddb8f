"""The append-only journal: every version of every stored day, and every comment and sign-off.

It lies beside the days, since a rerun replaces a day's folder. Each entry is a file of its own, which is renamed into
place and never changed. A version without an entry, such as one that a killed run or an earlier release stored, is
read from its folder, and the next writer records it. So is one whose entry does not say what its limits measure.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from reports import store
from reports.result import Result
from reports.store import folders
from reports.store.publishing import writing_to
from reports.store.tables import FORMAT_VERSION, reading
from risk.problems import InputError, Problem
from scenarios.limits.breaches import Version
from scenarios.limits.identity import LimitState, with_definitions

FOLDER = "journal"
DAYS_SEARCHED_AGAIN = 10  # a run looks for unrecorded versions in so many of the recorded days
MOST_DRIVERS_KEPT = 3


@dataclass(frozen=True)
class Signature:
    """A comment on a breach, or the sign-off of a day. `sha256` is the hash of the version that it was made on."""

    kind: Literal["comment", "sign-off"]
    as_of: date
    signed_by: str
    login: str
    signed_at: datetime
    version_id: str
    sha256: str
    comment: str = ""
    book: str = ""
    limit: str = ""

    @property
    def who_and_when(self) -> str:
        return f"{self.signed_by}, {self.signed_at:%Y-%m-%d %H:%M} UTC"


@dataclass
class Journal:
    """The versions and the signatures, each the oldest first. `unrecorded` are the versions without an entry."""

    versions: list[Version] = field(default_factory=list)
    signatures: list[Signature] = field(default_factory=list)
    unrecorded: list[Version] = field(default_factory=list)

    def of_day(self, day: date) -> "Journal":
        versions = [version for version in self.versions if version.as_of == day]
        return Journal(versions, [signature for signature in self.signatures if signature.as_of == day])

    def until(self, last: date) -> "Journal":
        versions = [version for version in self.versions if version.as_of <= last]
        return Journal(versions, [signature for signature in self.signatures if signature.as_of <= last])

    def with_version(self, version: Version) -> "Journal":
        return replace(self, versions=[*self.versions, version])

    def next_time(self) -> datetime:
        """Now, or later if another machine's clock ran ahead: these times put the versions in order."""
        return max([datetime.now(UTC), *(version.stored + timedelta(microseconds=1) for version in self.versions[-1:])])


def read(output: Path, notes: list[str] | None = None, *, around: date | None = None) -> Journal:
    """The journal of the days in `output`. A damaged file is named in `notes`, or in a warning, and skipped.

    With `around`, only that day, the last few and those without an entry are searched for unrecorded versions.
    """
    journal, paths = Journal(), sorted((output / FOLDER).glob("[0-9]*_*.json"))
    for path in paths:
        with store.skipping_damage(path, notes, "the journal's entry"):
            entry = _read_entry(path)
            journal.versions.append(entry) if isinstance(entry, Version) else journal.signatures.append(entry)
    known = {(version.as_of, version.id): version for version in journal.versions}
    outdated = {key for key, version in known.items() if not all(state.definition for state in version.limits)}
    days = store.days(output)
    if around and len(journal.versions) + len(journal.signatures) == len(paths):
        settled = {day for day, _ in known} - {day for day, _ in outdated} - {around, *days[-DAYS_SEARCHED_AGAIN:]}
        days = [day for day in days if day not in settled]
    ids: dict[date, set[str]] = {day: set() for day in days}
    for day, id in known.keys() - outdated:
        ids.get(day, set()).add(id)
    for day in days:
        journal.unrecorded += versions_in(output / str(day), day, notes, ids[day], name_superseded=around is None)
    journal.unrecorded = [
        version for version in journal.unrecorded if version != known.get((version.as_of, version.id))
    ]
    known |= {(version.as_of, version.id): version for version in journal.unrecorded}
    journal.versions = sorted(known.values(), key=lambda version: version.stored)
    return journal


def versions_in(
    folder: Path, day: date, notes: list[str] | None, known: set[str], *, name_superseded: bool = False
) -> Iterator[Version]:
    """The versions in a run's folder, oldest first, except those whose ids are `known`.

    A repaired day keeps its damaged version for ever, so `notes` names that only with `name_superseded`.
    """
    # `mrisk report` also puts what it replaces there, and that has no tables.
    earlier = [path.parent for path in folder.glob(f"{folders.SUPERSEDED}/*/limits.parquet")]
    for place in [*sorted(earlier, key=lambda path: (len(path.name), path.name)), folder]:
        what = "the stored day" if place == folder else f"{day}'s superseded version"
        with store.skipping_damage(place, notes if place == folder or name_superseded else [], what):
            manifest = store.read_manifest(place)
            if manifest.get("command") == "run" and "limits" in manifest["tables"] and id_of(manifest) not in known:
                version = version_of(store.load(place, ["limits", "limit_drivers"]))
                known.add(version.id)
                if manifest["as_of"] == str(day):
                    yield version


@contextmanager
def opened(output: Path, notes: list[str], *, around: date | None = None) -> Iterator[Journal]:
    """Hold the journal against other writers, with every version that it lacked recorded."""
    with writing_to(output), folders.locked(output.resolve() / FOLDER):
        journal = read(output, notes, around=around)
        for version in sorted(journal.unrecorded, key=lambda version: version.stored):
            append(output, version)
        yield journal


def append(output: Path, entry: Version | Signature) -> None:
    """Add an entry. The caller has `opened` the journal."""
    folder, kind = output / FOLDER, entry.kind if isinstance(entry, Signature) else "version"
    folder.mkdir(exist_ok=True)
    numbers = (path.name.partition("_")[0] for path in folder.iterdir())
    number = 1 + max((int(number) for number in numbers if number.isdecimal()), default=0)
    content = json.loads(json.dumps(asdict(entry) if isinstance(entry, Signature) else vars(entry), default=str))
    whole = {"format_version": FORMAT_VERSION, "checksum": _digest(content), "entry": content}
    draft = folder / folders.WRITING
    draft.write_text(json.dumps(whole, ensure_ascii=False), "utf-8")
    folders.flush(draft)
    draft.rename(folder / f"{number:07}_{entry.as_of}_{kind}.json")


def id_of(manifest: Mapping[str, Any]) -> str:
    """The id of one version of a day. Rebuilding its reports does not change it."""
    return _digest([manifest.get(key) for key in ("stored", "created", "inputs", "settings")])[:16]


def stored_at(manifest: Mapping[str, Any]) -> datetime:
    return datetime.fromisoformat(manifest.get("stored") or manifest["created"])


def version_of(run: Result) -> Version:
    manifest, drivers = run.manifest, dict[Any, str]()
    table = with_definitions(run["limits"], manifest["settings"])
    table = table.reindex(columns=list(LimitState._fields))  # days stored by earlier releases lack some
    if "limit_drivers" in run and (table["status"] == "breach").any():
        largest = run["limit_drivers"].groupby(["book", "limit"]).head(MOST_DRIVERS_KEPT)
        words = largest["trade_id"] + largest["share"].map(" ({:.0%})".format).astype("str")
        drivers = words.groupby([largest["book"], largest["limit"]]).agg(", ".join).to_dict()
    limits = [
        LimitState(
            *(row.book, row.limit, row.measure, row.status, row.value if pd.notna(row.value) else None, row.threshold),
            until=f"{row.until:%Y-%m-%d}" if pd.notna(row.until) else "",
            approved_by=row.approved_by if pd.notna(row.approved_by) else "",
            drivers=drivers.get((row.book, row.limit), "") if row.status == "breach" else "",
            definition=row.definition,
        )
        for row in table.itertuples()
    ]
    stored, changes = stored_at(manifest), manifest.get("rerun", {}).get("inputs", [])
    return Version(
        id_of(manifest), date.fromisoformat(manifest["as_of"]), stored, manifest["currency"], limits, changes
    )


def content_hash(folder: Path) -> str:
    """The SHA-256 of a stored run: its tables, and its manifest without the list of files, which a rebuild renews."""
    manifest, hashes = store.read_manifest(folder), {}
    for name in manifest["tables"]:
        with reading(path := folder / f"{name}.parquet"), path.open("rb") as file:
            hashes[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return _digest([hashes, {key: value for key, value in manifest.items() if key != "files"}])


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()


def _read_entry(path: Path) -> Version | Signature:
    with suppress(OSError, ValueError, KeyError, TypeError):
        whole = json.loads(path.read_bytes())
        if whole["checksum"] == _digest(entry := whole["entry"]):
            entry["as_of"] = date.fromisoformat(entry["as_of"])
            if "kind" in entry:
                return Signature(**entry | {"signed_at": datetime.fromisoformat(entry["signed_at"])})
            limits = [LimitState(*fields) for fields in entry["limits"]]
            return Version(**entry | {"stored": datetime.fromisoformat(entry["stored"]), "limits": limits})
    raise InputError(Problem("cannot be read; restore it from a backup, or move it out of the folder", str(path)))
