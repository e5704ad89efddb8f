"""Positions in several files. Each file is a part, which is read and checked on its own."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from risk.market.history import History
from risk.portfolio import KeptBook, Portfolio, hashes_of, repeated, stacked
from risk.positions import exercises
from risk.positions.columns import ALL_SKIPPED, positions_frame, reopen_positions, tag_columns
from risk.positions.loading import LoadedBook, read_book
from risk.problems import InputError, Problem
from risk.products.settings import PricingSettings
from risk.spill import Kept
from risk.tables import ReadOptions, Table
from risk.tables.names import name_key
from risk.workspace import Workspace

SOURCE_FILE = "source_file"  # beside `row`, where the positions are in several files
MOST_DUPLICATES_LISTED = 1000


@dataclass(frozen=True, eq=False)
class Intake:
    """The problems, warnings and counts from reading the positions. `inputs` has each file's SHA-256.

    `files` names the file of each part. One whose rows are all skipped is an input, but no part.
    """

    inputs: dict[str, str]
    files: list[str]
    problems: list[Problem]
    trade_problems: list[Problem]
    warnings: list[str]
    findings: list[str]
    tags: list[str]
    statuses: dict[str, int]  # the tickets in each

    @classmethod
    def of(cls, loaded: LoadedBook) -> "Intake":
        statuses = {str(name): int(n) for name, n in loaded.book.ticket_rows["status"].value_counts().items() if n}
        inputs, notes = {loaded.table.name: loaded.table.sha256}, (loaded.warnings, loaded.findings)
        return cls(inputs, [*inputs], loaded.problems, loaded.trade_problems, *notes, loaded.tags, statuses)

    @classmethod
    def of_skipped(cls, table: Table) -> "Intake":
        """For a file whose rows are all left out by `positions.skip`."""
        return cls({table.name: table.sha256}, [], table.problems, [], table.notes, [], [], {})

    @classmethod
    def of_all(cls, parts: Sequence["Intake"]) -> "Intake":
        def each_once(field: str) -> list:
            return list(dict.fromkeys(one for part in parts for one in getattr(part, field)))

        return cls(
            inputs={name: sha256 for part in parts for name, sha256 in part.inputs.items()},
            files=each_once("files"),
            problems=each_once("problems"),
            trade_problems=[problem for part in parts for problem in part.trade_problems],
            warnings=_with_counts_added(warning for part in parts for warning in part.warnings),
            findings=each_once("findings"),
            tags=each_once("tags"),
            statuses=dict(sum((Counter(part.statuses) for part in parts), Counter()).most_common()),
        )


def _with_counts_added(warnings: Iterable[str]) -> list[str]:
    """Merge the files' warnings, adding up the counts in those that start with a number of trades."""
    counts = Counter[str]()
    for warning in warnings:
        counted = re.match(r"[\d,]+(?= of the trades )", warning)
        counts[warning[counted.end() :] if counted else warning] += int(counted[0].replace(",", "")) if counted else 0
    return [f"{count:,}{words}" if count else words for words, count in counts.items()]


class Parts(NamedTuple):
    """The positions as read. `tables`, `booked` and `ids` have an entry for each part.

    `tables` have a row for each leg, and `booked` the rows as given. Several parts have `ids`, as sorted hashes.
    """

    portfolio: Portfolio
    intake: Intake
    tables: Sequence[Kept[Table]]
    booked: Sequence[Kept[Table]]
    ids: Sequence[Kept[np.ndarray]]


class _Part(NamedTuple):
    book: KeptBook
    intake: Intake
    table: Kept[Table]
    booked: Kept[Table]
    ids: Kept[np.ndarray]
    tags: list[str]  # as the file spells them
    has_deliveries: bool


def read_parts(
    openers: Sequence[Callable[[], Table]], history: History, settings: PricingSettings, space: Workspace
) -> Parts:
    """Read each table against the market. Raises InputError, with every file's problems, if one cannot be opened."""
    space.share(history)
    are_several = len(openers) > 1

    def read(opener: Callable[[], Table], respelt: Mapping[str, str]) -> _Part | Intake | InputError:
        try:
            table = opener()
        except InputError as error:
            return error
        if not len(table):
            return Intake.of_skipped(table)
        clashing = {tag: f"tag_{SOURCE_FILE}" for tag in table.columns if are_several and tag.lower() == SOURCE_FILE}
        for theirs, ours in (*clashing.items(), *respelt.items()):
            table = table.renamed(theirs, ours)
            table.harmless.update([ours] * (theirs in table.harmless))
        loaded = read_book(table, history, settings)
        book, ids = loaded.book, np.zeros(0, np.uint64)
        if are_several:
            name = pd.Categorical.from_codes(np.zeros(len(book), np.int8), [table.name])
            book = replace(book, details=book.details.assign(**{SOURCE_FILE: name}))
            ids = np.sort(hashes_of((texts := table.codes("trade_id")[1])[texts != ""]))
        legs = space.keep(loaded.table)
        booked = legs if loaded.table is table else space.keep(table)
        has_deliveries = are_several and not exercises.deliveries(book.details).empty
        kept = KeptBook.of(book, space)
        return _Part(kept, Intake.of(loaded), legs, booked, space.keep(ids), tag_columns(table), has_deliveries)

    outcomes = list(space.map(read, openers, [{}] * len(openers)))
    if again := _respellings([one.tags if isinstance(one, _Part) else [] for one in outcomes]):
        for at, outcome in zip(again, space.map(read, [openers[at] for at in again], again.values()), strict=True):
            outcomes[at] = outcome
    parts = [part for part in outcomes if isinstance(part, _Part)]
    opened = [one.intake if isinstance(one, _Part) else one for one in outcomes if not isinstance(one, InputError)]
    intake = Intake.of_all(opened)
    if unopened := [problem for error in outcomes if isinstance(error, InputError) for problem in error.problems]:
        raise InputError([*unopened, *intake.problems, *intake.trade_problems])
    if not parts:
        raise InputError([*intake.problems, *(Problem(ALL_SKIPPED, name) for name in intake.inputs)])
    books, _, tables, booked, ids, *_ = zip(*parts, strict=True)
    found = Parts(Portfolio.of_parts(books, space), intake, tables, booked, ids)
    intake.problems.extend(_duplicates(found) if are_several else [])
    if any(part.has_deliveries for part in parts):
        others = [line for line in intake.findings if not line.startswith(exercises.BOTH_COUNT)]
        intake.findings[:] = [*others, *_exercises_booked_twice(found.portfolio)]
    return found


def _respellings(tags: Sequence[list[str]]) -> dict[int, dict[str, str]]:
    """For each file that spells a tag otherwise than an earlier one, as desk for Desk, its spelling and the first."""
    first: dict[str, str] = {}
    found: dict[int, dict[str, str]] = {}
    for at, own in enumerate(tags):
        for tag in own:
            usual = first.setdefault(name_key(tag) or tag, tag)
            if usual not in own and usual not in found.get(at, {}).values():
                found.setdefault(at, {})[tag] = usual
    return found


def _exercises_booked_twice(portfolio: Portfolio) -> list[str]:
    """The finding for the whole book: options and forwards often come in different files."""
    options = stacked(portfolio.map(lambda book: exercises.deliveries(book.details))).rename_axis("place").reset_index()
    twins = stacked(portfolio.map(lambda book: exercises.with_forwards(options, book.details)), "place")
    return exercises.finding(twins.drop_duplicates("place"))


def _duplicates(parts: Parts) -> list[Problem]:
    """A problem for each id that is in two files. Hashes find the suspects, and their texts decide."""
    space = parts.portfolio.space
    if not len(suspects := repeated(parts.ids, len(parts.portfolio), space, MOST_DUPLICATES_LISTED)):
        return []

    def places(table: Table) -> pd.DataFrame:
        ids = table.text("trade_id")
        own = pd.DataFrame({"id": ids, "file": table.name, "row": table.rows})[np.isin(hashes_of(ids), suspects)]
        return own.drop_duplicates("id")

    found = pd.concat(space.map(places, parts.booked))
    again = found[found.duplicated("id")].merge(found.drop_duplicates("id"), on="id", suffixes=("", "_first"))
    remedy = "give every trade its own id, and keep all the legs of a ticket in one file"
    problems = [
        Problem(
            f"{one.id} is a duplicate of the id in {one.file_first}, row {one.row_first}; {remedy}",
            one.file, one.row, "trade_id",
        )
        for one in again.head(MOST_DUPLICATES_LISTED).itertuples()
    ]  # fmt: skip
    more = Problem(f"more ids may be in two files; only {MOST_DUPLICATES_LISTED:,} are listed")
    return problems + [more] * (len(again) >= MOST_DUPLICATES_LISTED)


def as_one(parts: Parts, name: str, history: History, settings: PricingSettings, options: ReadOptions) -> Parts:
    """The parts as one book in memory. Each file's cells count as they were read in that file."""
    given = [kept.get() for kept in parts.booked]
    frames = [positions_frame(own).assign(**{tag: own.text(tag) for tag in tag_columns(own)}) for own in given]
    table = reopen_positions(pd.concat(frames, ignore_index=True), options, name)
    table.harmless.update(*(own.harmless for own in given))
    reasons = np.concatenate([own.reasons() for own in given])
    table.refuse(reasons != "", None, lambda row: reasons[row])
    loaded, intake = read_book(table, history, settings, joined=True), parts.intake
    place = np.searchsorted(table.rows, loaded.book.details["row"])
    origin = {
        "row": np.concatenate([own.rows for own in given])[place],
        SOURCE_FILE: pd.Categorical.from_codes(
            np.repeat(np.arange(len(given)), list(map(len, given)))[place], [own.name for own in given]
        ),
    }
    book = replace(loaded.book, details=loaded.book.details.assign(**origin))
    if not intake.problems and not intake.trade_problems:  # else the files' own problems say the same, and where
        intake = replace(intake, problems=loaded.problems, trade_problems=loaded.trade_problems)
    intake = replace(intake, findings=loaded.findings, tags=loaded.tags, statuses=Intake.of(loaded).statuses)
    return Parts(Portfolio.of(book), intake, [Kept(loaded.table)], [Kept(table)], [])
