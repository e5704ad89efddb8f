"""A day's inputs, read and checked: where every job that has a config starts."""

import datetime
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ParamSpec, TypeAlias, TypeVar

import pandas as pd

from reports import store
from reports.config.loading import Setup
from reports.config.model import Config
from reports.missing_files import missing_files
from risk import progress
from risk.book import Book
from risk.market.factors import factor
from risk.market.history import History, load_history
from risk.market.late_sources import late_sources
from risk.market.market import Market
from risk.market.sources.files import dated_path
from risk.market.surfaces import arbitrage
from risk.portfolio import Portfolio
from risk.positions.columns import open_positions
from risk.positions.loading import LoadedBook
from risk.positions.parts import Intake, Parts, as_one, read_parts
from risk.problems import InputError, Problem
from risk.tables import ReadOptions, Table
from risk.tables.opening import as_source
from risk.tables.paths import files_named
from risk.valuation.revaluation import prepared
from risk.workspace import Workspace
from scenarios.limits.in_force import in_force
from scenarios.limits.settings import Limit

MOST_NAMED = 6

Positions: TypeAlias = pd.DataFrame | Path | str
MarketFrames: TypeAlias = pd.DataFrame | pd.Series | Sequence[pd.DataFrame | pd.Series]


Arguments = ParamSpec("Arguments")
Outcome = TypeVar("Outcome")


class Problems(list[Problem]):
    """The problems of several steps, gathered so that the user is told of them all at once."""

    def attempt(
        self, step: Callable[Arguments, Outcome], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Outcome | None:
        """What `step` returns, or None if it refuses its input."""
        try:
            return step(*args, **kwargs)
        except InputError as error:
            self.extend(error.problems)
            return None


@dataclass(frozen=True, eq=False)
class Day:
    """One day's settings, market history and positions.

    The daily run takes the positions part by part, through `portfolio`. Other jobs read them as one, through
    `book` and `loaded`.
    """

    setup: Setup
    history: History
    parts: Parts
    is_folder: bool = False  # whether a folder or a pattern names the files of positions

    @property
    def portfolio(self) -> Portfolio:
        return self.parts.portfolio

    @property
    def intake(self) -> Intake:
        return self.parts.intake

    @property
    def book(self) -> Book:
        (whole,) = self.portfolio.books
        return whole.get()

    @property
    def loaded(self) -> LoadedBook:
        """The positions as they were read, and their problems."""
        found, tables = self.intake, (self.parts.tables[0].get(), self.parts.booked[0].get())
        problems = found.problems, found.trade_problems
        return LoadedBook(self.book, *tables, *problems, found.warnings, found.findings, found.tags)

    def with_book(self, book: Book | Portfolio) -> "Day":
        return replace(self, parts=self.parts._replace(portfolio=Portfolio.of(book)))

    @property
    def config(self) -> Config:
        return self.setup.config

    @property
    def market(self) -> Market:
        return self.history.today

    @property
    def as_of(self) -> datetime.date:
        return datetime.date.fromisoformat(str(self.history.as_of))

    @property
    def output(self) -> Path:
        return self.setup.output

    @cached_property
    def limits(self) -> list[Limit]:
        """The limits in force on this day."""
        return in_force(self.config.limits, self.as_of, self.config.var)

    @property
    def complete(self) -> bool:
        return not self.intake.trade_problems

    def manifest(self, command: str, **more: Any) -> dict[str, Any]:
        """The manifest of a job on this day, with the inputs' warnings and each proxied, fixed or carried quote."""
        quotes, factors = self.history.quotes, self.portfolio.factors
        used = {quote for name in factors for quote in self.history.inputs(name)}
        stand_ins = {
            key: {name: text for name, text in listed.items() if name in used}
            for key, listed in (("proxies", quotes.proxies), ("fixed", quotes.fixed), ("carried", quotes.carried))
        }
        notes = {
            "proxies": "{} moves as {} where it has no history",
            "fixed": "{} is held at {}",
            "carried": "{} has no quote today, so that of {} stands in",
        }
        warnings = [notes[key].format(*entry) for key, listed in stand_ins.items() for entry in listed.items()]
        warnings += [f"{name} takes today's level from its proxy" for name in factors if name in quotes.borrowed_levels]
        stand_ins["bridged_today"] = closed = {
            name: f"{100 * quote:.5g}%" if quotes.conventions.in_percent(factor(name)) else f"{quote:.6g}"
            for name, quote in self.history.bridged_today.items()
            if name in used
        }
        manifest = market_manifest(self.setup, self.history, command, complete=self.complete, **stand_ins, **more)
        manifest["warnings"][:0] = _closed_note(closed)
        manifest["inputs"] |= self.intake.inputs
        manifest["warnings"] += [*self.intake.warnings, *warnings, *arbitrage(self.market, factors)]
        manifest["trades"], manifest["tags"], manifest["factors"] = self.intake.statuses, self.intake.tags, factors
        if len(self.intake.inputs) > 1:
            manifest["parts"] = self.intake.files
        if self.is_folder:
            manifest["position_files"] = list(self.intake.inputs)
        return manifest


def _closed_note(levels: dict[str, str]) -> list[str]:
    """A warning that names the factors whose market is closed today, with the levels that were estimated for them."""
    names = sorted(levels, key=lambda name: not factor(name).is_price)
    named = ", ".join(f"{name} {levels[name]}" for name in names[:MOST_NAMED])
    more = f" and {len(names) - MOST_NAMED:,} more, listed in the manifest" * (len(names) > MOST_NAMED)
    return [f"Closed today, so bridged from the last quote by what related quotes imply: {named}{more}"] * bool(names)


def bridged_note(bridged: pd.DataFrame) -> list[str]:
    """A warning that counts the missing quotes that were filled in, if there are any."""
    counts = f"{len(bridged):,} missing quotes of {bridged['factor'].nunique():,} factors"
    return [f"Bridged from related quotes: {counts}, on {bridged['date'].nunique():,} days"] * bool(len(bridged))


def market_manifest(setup: Setup, history: History, command: str, **more: Any) -> dict[str, Any]:
    """The manifest of a job that needs no positions."""
    settings = setup.config.model_dump(mode="json", by_alias=True) | {"as_of": str(history.as_of)}
    return store.new_manifest(
        command,
        settings=settings,
        inputs=setup.hashes | history.quotes.hashes,
        warnings=list(history.quotes.warnings),
        as_of=str(history.as_of),
        currency=setup.config.currency,
        overrides=history.quotes.overrides,
        **more,
    )


def folder_for(setup: Setup, command: str, as_of: Any, out: Path | str | None) -> Path:
    """Where a job writes: `out`, or the config's output folder by command and day."""
    return Path(out) if out else setup.output / ("" if command == "run" else command) / str(as_of)


def open_history(setup: Setup, market: MarketFrames | None = None) -> History:
    """Read the market from the config's files, or from frames with dates and with rates and vols as decimals.

    Faults in single quotes are not raised: they are in `quotes.problems`. `open_day` refuses them.
    """
    frames = () if market is None else market
    with progress.task("Reading the market"):
        return load_history(setup.config, as_of=setup.config.as_of, folder=setup.folder, frames=frames)


def open_day(
    setup: Setup,
    *,
    positions: Positions | None = None,
    market: MarketFrames | None = None,
    allow_partial: bool = False,
    checks: Iterable[Callable[[Day], object]] = (),
    pricing: bool = True,
) -> Day:
    """Read and check a day's market and positions, and return them ready to value.

    One InputError lists every problem of the inputs, and those that `checks` raise. With `allow_partial`, a bad
    trade stays in the book with the status refused and stops nothing. `pricing=False` skips the work that only
    valuing needs. Positions in several files are read as one book.
    """
    problems = Problems()
    day = read_day(setup, problems, positions=positions, market=market)
    for check in checks:
        problems.attempt(check, day)
    return accept_day(day, problems, allow_partial=allow_partial, pricing=pricing)


def read_day(
    setup: Setup,
    problems: Problems,
    *,
    positions: Positions | None,
    market: MarketFrames | None,
    workspace: Callable[[datetime.date], Workspace] | None = None,
) -> Day:
    """Read the inputs, and add their faults to `problems`. It raises only if one of them cannot be read at all.

    Positions in several files stay in parts if there is a `workspace`, which gives the folder to keep them in.
    """
    history, notes = problems.attempt(open_history, setup, market), list[str]()
    with progress.task("Reading the positions"):
        as_of = datetime.date.fromisoformat(str(history.as_of)) if history else None
        name, openers = problems.attempt(_openers, setup, positions, as_of, notes) or ("", [])
        if history is None or as_of is None:
            tables = filter(None, (problems.attempt(opener) for opener in openers))
            faults = [problem for table in tables for problem in table.problems]
            raise InputError([*problems, *faults])
        space = workspace(as_of) if workspace and len(openers) > 1 else Workspace()
        parts = problems.attempt(read_parts, openers, history, setup.config, space) if openers else None
        problems += history.quotes.problems
        if parts is None:
            raise InputError(problems)
        is_folder = list(parts.intake.inputs) != [name]
        if is_folder or positions is None:
            closed = setup.config.positions.closed if setup.config.positions else ()
            folder = setup.folder if positions is None else Path()
            problems += missing_files(name, folder, parts, setup.output, as_of, closed)
        if len(openers) > 1 and workspace is None:
            parts = as_one(parts, name, history, setup.config, as_typed(setup.config))
    problems += parts.intake.problems
    parts.intake.findings[:0] = notes  # what is left out may hold trades
    setup = replace(setup, config=setup.config.with_books_spelt_as(parts.portfolio.tree.leaves))
    return Day(setup, history, parts, is_folder)


def as_typed(config: Config) -> ReadOptions:
    """How to read positions again that were read once. A column that had an unreadable cell is kept as text."""
    return ReadOptions(**config.positions.model_dump(include={"decimal", "date_order"}) if config.positions else {})


def accept_day(day: Day, problems: Problems, *, allow_partial: bool, pricing: bool) -> Day:
    """Refuse the day if it has any problem. Otherwise return it, and with `pricing` make its book ready to value."""
    intake, market = day.intake, day.market
    if problems or (intake.trade_problems and (not allow_partial or intake.statuses.keys() == {"refused"})):
        raise InputError([*problems, *intake.trade_problems])
    intake.findings.extend(late_sources(day.history, day.portfolio.factors))
    if not pricing:
        return day
    ready = day.portfolio.changed(partial(_ready, market=market, tags=intake.tags))
    for superseded in day.portfolio.books:
        superseded.discard()
    return day.with_book(ready)


def _ready(book: Book, market: Market, tags: Sequence[str]) -> Book:
    """Prepare a part for valuation, and give it blank columns for the tags that only other parts have."""
    if absent := [tag for tag in tags if tag not in book.details]:
        book = replace(book, details=book.details.assign(**dict.fromkeys(absent, "")))
    return prepared(book, market)


def is_in_parts(setup: Setup, as_of: datetime.date) -> bool:
    """Whether the config's positions of that day are in several files."""
    found = Problems().attempt(_openers, setup, None, as_of, [])
    return found is not None and len(found[1]) > 1


def _openers(
    setup: Setup, given: Positions | None, as_of: datetime.date | None, notes: list[str]
) -> tuple[str, list[Callable[[], Table]]]:
    """The name of the positions, and a function to open each of their files. `notes` gains the files left out."""
    source = setup.config.positions
    if isinstance(given, Mapping):
        raise InputError("`positions=` takes a DataFrame or a path; settings go in the config, under `positions`")
    given = None if given is None else as_source(given, "the positions")
    is_dated = given is None and source is not None and "{as_of}" in str(source.file)
    opener = partial(open_positions, day=as_of if is_dated else setup.positions_day)
    if isinstance(given, pd.DataFrame):
        return "the positions", [partial(opener, given, name="the positions", tags=setup.config.declared_tags)]
    if given is not None:
        entry, folder = str(Path(given)), Path()
    elif source is not None:
        entry, folder = dated_path(source.file, setup.config.as_of or as_of), setup.folder
    else:
        raise InputError(
            "the config names no positions; add `positions: positions.csv`, or in Python pass `positions=`"
        )
    files = [(name, path.absolute()) for name, path in files_named(entry, folder, notes)]
    return entry, [partial(opener, path, source, name, among_others=len(files) > 1) for name, path in files]
