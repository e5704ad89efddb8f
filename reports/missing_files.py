"""Files of positions that should be there and are not. Their trades would be in no figure."""

import datetime
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePath

import numpy as np

from reports import store
from reports.result import Result
from risk.portfolio import hashes_of
from risk.positions.parts import SOURCE_FILE, Parts
from risk.problems import Problem
from risk.products import has_trait
from risk.tables.paths import TABLE_SUFFIXES

# What changes in a file's name from day to day: a date with any time after it, or a UUID and all that follows.
UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
STAMP = re.compile(
    rf"{UUID}.*|(?<!\d)(20\d\d[-_.]?[01]\d[-_.]?[0-3]\d|[0-3]\d[-_.]?[0-3]\d[-_.]?20\d\d"
    r"|\d\d?[-_ ]?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-_ ]?(20)?\d\d)"
    r"([-_.t ]?[0-2]\d([-_.:]?[0-5]\d){1,2})?(?!\d)"
)
LONG_NUMBER = re.compile(r"[-_. ]?(?<!\d)(?!00)\d{6,}")  # a run's id or a short date; but a book's id is like it
NUMBERED = re.compile(r"(?P<stem>.*?)(?P<number>\d+)([-_ ]?of[-_ ]?(?P<total>\d+))?(-tid)?")
LEAST_SHARE_MOVED = 0.9  # of a file's trades that ended or are in other files, for it to count as renamed or merged
REMEDY = "wait for the export or, if the file is gone for good, list its name under positions.closed in the config"


def missing_files(
    entry: str, folder: Path, parts: Parts, output: Path, as_of: datetime.date, closed: Sequence[str]
) -> list[Problem]:
    """A problem for each gap in a numbered series of files, and for each file of the last stored day that is gone.

    `entry` names today's files, from `folder`. `closed` has patterns of names that may be absent.
    """
    patterns, names = [f"*/{_unstamped(pattern)}" for pattern in closed], list(parts.intake.inputs)

    def is_expected(name: str) -> bool:
        spellings = [f"/{_unstamped(name)}{sign}" for sign in ("", *"-_. ")]  # so that desk_2_* fits desk_2
        return not any(fnmatchcase(spelling, pattern) for spelling in spellings for pattern in patterns)

    def may_leave_gaps(name: str) -> bool:  # Spark writes no file for an empty partition
        return bool(re.search(UUID, name)) and (folder / name).with_name("_SUCCESS").exists()

    problems = [
        Problem(f"{PurePath(name).name} is missing from its numbered series of files; {REMEDY}", entry)
        for name in filter(is_expected, _gaps([one for one in names if one != entry and not may_leave_gaps(one)]))
    ]
    for stored in _last_stored(output, as_of):
        gone = filter(is_expected, _without_namesake(_files_of(stored), names, entry))
        lost = f"was in the run of {stored.manifest['as_of']}, but neither it nor its trades are there now; {REMEDY}"
        problems += [Problem(lost, name) for name in _not_moved(list(gone), stored, parts, as_of)]
    return problems


def _unstamped(name: str) -> str:
    """A path as it stays from day to day: in small letters, and without its suffixes and dates."""
    stem = re.sub(f"({TABLE_SUFFIXES.removesuffix('$')})+$", "", PurePath(name).as_posix().lower())
    return STAMP.sub("", stem).rstrip("-_. ")


def _gaps(names: Sequence[str]) -> Iterator[str]:
    """The names that a series such as part_1, part_2, part_4 lacks. Numbers that start high are only ids."""
    series = defaultdict[tuple[str, int], dict[int, str]](dict)
    for found in filter(None, (NUMBERED.fullmatch(LONG_NUMBER.sub("", _unstamped(name))) for name in names)):
        series[found["stem"], int(found["total"] or 0)][int(found["number"])] = found["number"]
    for (stem, total), typed in series.items():
        is_plain = bool(total) or re.search(r"(?<![a-z])part[-_. ]?$", stem) is not None
        first = min(1, *typed)
        last = max(*typed, total - (first == 0))
        if last - first < (1000 + len(typed) if is_plain else 2 * len(typed) * (len(typed) > 1)):
            width = len(typed[min(typed)])
            yield from (f"{stem}{number:0{width}}" for number in range(first, last + 1) if number not in typed)


def _last_stored(output: Path, as_of: datetime.date) -> Iterator[Result]:
    """The manifests of the day's own earlier run, if there is one, and of the last readable day before it."""
    for day in (day for day in reversed(store.days(output)) if day <= as_of):
        if (stored := store.load_or_skip(output / str(day), [], [])) is not None:
            yield stored
            if day < as_of:
                return


def _files_of(stored: Result) -> list[str]:
    return stored.manifest.get("position_files") or stored.manifest.get("parts", [])


def _without_namesake(earlier: Sequence[str], names: Sequence[str], entry: str) -> list[str]:
    """The earlier files whose name is not among today's. The folders that `entry` names outright may differ."""
    root = next((at for at, part in enumerate(PurePath(entry).parts) if re.search(r"[*?[]", part)), None)
    root = len(PurePath(entry).parts) if root is None else root
    by_ending = defaultdict[str, list[str]](list)
    for name in earlier:
        levels = _unstamped(name).split("/")
        for depth in range(len(levels)):
            by_ending["/".join(levels[depth:])].append(name)
    todays = [_unstamped(str(PurePath(*PurePath(name).parts[root:]))) for name in names]
    # Several files may differ only in their stamps. If there are fewer of them now, any may be the one that is gone.
    kept = {name for ending in todays if len(by_ending[ending]) <= todays.count(ending) for name in by_ending[ending]}
    # A long number may change too, if it is not what tells two files apart.
    by_stem = defaultdict[str, list[str]](list)
    for ending, files in by_ending.items():
        by_stem[LONG_NUMBER.sub("", ending)] += files
    kept.update(*(files for ending in todays if len(files := by_stem[LONG_NUMBER.sub("", ending)]) == 1))
    return [name for name in earlier if name not in kept]


def _not_moved(files: list[str], stored: Result, parts: Parts, as_of: datetime.date) -> list[str]:
    """Those of a stored day's files whose trades have neither ended nor moved to today's other files."""
    assert stored.folder is not None
    whole = store.load_or_skip(stored.folder, ["valuations"], []) if files else None
    if whole is None:
        return files
    todays = np.sort(np.concatenate([hashes_of(table.get().codes("trade_id")[1]) for table in parts.booked]))
    moved = set()
    for piece in whole.pieces("valuations"):
        hashes = hashes_of(piece["trade_id"])
        is_there = todays[todays.searchsorted(hashes).clip(max=len(todays) - 1)] == hashes
        has_ended = (piece["delivery"].to_numpy() < np.datetime64(as_of)) & ~has_trait(piece["product"], "is_cash")
        source = piece[SOURCE_FILE] if len(_files_of(stored)) > 1 else np.full(len(piece), files[0])
        shares = piece.assign(is_known=is_there | has_ended).groupby(source, observed=True)["is_known"].mean()
        moved.update(shares.index[shares >= LEAST_SHARE_MOVED])
    return [name for name in files if name not in moved]
