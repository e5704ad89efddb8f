"""Which risk factor each series of a file holds: by the config's mapping, by its name, or by its ticker."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from risk.market.conventions import Conventions
from risk.market.factors import factor
from risk.market.kinds import KINDS
from risk.market.settings import MarketSource
from risk.market.sources.tickers import PRICED_IN_DOLLARS, REFINITIV, YAHOO, Ticker, read_ticker
from risk.market.sources.vol_grids import grid_quote, underlyings
from risk.problems import Problem
from risk.tables.series import SeriesFile
from risk.tables.series_names import Series, default_field, field_kind

NO_FACTORS = "not risk factors"
OTHER_FIELD, NOT_MAPPED, SKIPPED = "another field is read", "not named under `columns`", "named under `skip`"
EMPTY = "empty"
INTENDED = (OTHER_FIELD, NOT_MAPPED, SKIPPED, EMPTY)  # reasons to leave a column out that need no note
_WILDCARD = re.compile(r"\*|\{\w+\}")
_SHAPES = {"{pair}": r"[A-Z]{3}/?[A-Z]{3}", "{ccy}": "[A-Z]{3}", "{tenor}": r"\d+[DWMY]|ON"}
_MNEMONIC = re.compile(r"[A-Z0-9]+(_[A-Z0-9]+)+|TR\..+")
_FIELD_AT_END = re.compile(r"(.+?)[ _.:|(-]+((?:PX[ _.]|ADJ )?[A-Z]+(?:[ _]PRICE)?)\)?", re.IGNORECASE)


class LeftOut(NamedTuple):
    """A column that was not read, and the reason."""

    column: str
    field: str
    why: str


@dataclass
class Columns:
    """What was found in one file: the series to read by name, each name's ticker, and the columns left out."""

    chosen: dict[str, list[Series]] = field(default_factory=dict)
    tickers: dict[str, Ticker] = field(default_factory=dict)
    left_out: list[LeftOut] = field(default_factory=list)


@dataclass
class ColumnReader:
    """Reads the names in all the files of one source. `unused` has the mappings that no file has needed so far."""

    source: MarketSource
    conventions: Conventions
    unused: dict[str, Problem | None] = field(default_factory=dict)
    _meanings: dict[str, Ticker | None] = field(default_factory=dict)

    def read(self, file: SeriesFile) -> Columns:
        columns, taken = Columns(), set[int]()
        self._read_mapped(file, columns, taken)
        alike: dict[str, tuple[Ticker, list[Series]]] = {}
        titles = cache(
            lambda: [*(" ".join(filter(None, row)) for row in file.table.above()), Path(file.table.name).name]
        )
        labels = cache(lambda: self._underlyings_in(file))
        for one in file.series:
            if id(one) not in taken:
                name, ticker, one = self._named(one, file, titles, labels)
                alike.setdefault(name, (ticker, []))[1].append(one)
        has_rics = any(ticker.vendor == REFINITIV for ticker, _ in alike.values())
        for name, (ticker, series) in alike.items():
            # A lone column that the user named is read whatever its field.
            is_lone = len(series) == 1 and not ticker.vendor and bool(self._meanings.get(name))
            best = default_field(series, self.source.field) or series * is_lone
            if ticker.vendor and not self.source.field:
                best = [one for one in best if field_kind(one.field) or not _MNEMONIC.fullmatch(one.field)]
            why = (
                ticker.why_not
                or "without a last, close or mid price, or both bid and ask (`field` picks another)" * (not best)
            )
            if has_rics and ticker.vendor == YAHOO and name[:-2].upper() in PRICED_IN_DOLLARS:
                why = "rates that could be Yahoo's or, the other way up, Refinitiv's"
            if self.source.skip and any(
                fnmatchcase(text.upper(), pattern.upper())
                for pattern in self.source.skip
                for text in (name, ticker.factor)
            ):
                why = SKIPPED
            if not why:
                columns.chosen[name], columns.tickers[name] = [*columns.chosen.get(name, ()), *best], ticker
            if why or len(best) < len(series):
                others = series if why else [one for one in series if not any(one is read for read in best)]
                columns.left_out += [LeftOut(name, one.field, why or OTHER_FIELD) for one in others]
        return columns

    def _read_mapped(self, file: SeriesFile, columns: Columns, taken: set[int]) -> None:
        mapping = {theirs: ours for theirs, ours in (self.source.columns or {}).items() if not _WILDCARD.search(ours)}
        owners: dict[int, str] = {}
        # The order of factors decides the order of sums, and that of a mapping's keys must not change a last digit.
        for theirs, ours in sorted(mapping.items(), key=lambda item: _natural_order(item[1])):
            if not (found := file.named(theirs, self.source.field)):
                self.unused.setdefault(theirs, file.lacks(theirs, ours))
                continue
            self.unused[theirs] = None
            if other := next((owners[id(one)] for one in found if owners.get(id(one), ours) != ours), None):
                message = f"column {theirs!r} is mapped to both {other} and {ours}; keep one"
                file.table.problems.append(Problem(message, file.table.name))
            owners |= dict.fromkeys(map(id, found), ours)
            taken.update(map(id, file.all_fields(theirs)))
            columns.left_out += [
                LeftOut(theirs, one.field, OTHER_FIELD) for one in file.all_fields(theirs) if id(one) not in owners
            ]
            columns.chosen[ours] = [*columns.chosen.get(ours, ()), *found]
            ticker = read_ticker(ours, self.conventions)
            columns.tickers[ours] = ticker if ticker and ticker.factor else Ticker(ours)
        for theirs, ours, _ in self._patterns:
            self.unused.setdefault(
                theirs, Problem(f"no column fits {theirs!r}, to read as {ours}; check it", file.table.name)
            )

    def _underlyings_in(self, file: SeriesFile) -> set[str]:
        texts = {cell for one in file.series for cell in one.cells}
        return {name for text in texts for name in underlyings(text, self.conventions)}

    def _named(
        self, one: Series, file: SeriesFile, titles: Callable[[], list[str]], labels: Callable[[], set[str]]
    ) -> tuple[str, Ticker, Series]:
        """A series' name and its ticker, and the series with any field that the name holds, as in `ATM Bid`."""
        misfit = None
        for name, own_field in _spellings(one, file):
            if name not in self._meanings:
                self._meanings[name] = self._meaning(normalize("NFKC", name))
            if (ticker := self._meanings[name]) and ticker.why_not and not ticker.vendor:
                misfit = misfit or ticker  # fits a pattern, but perhaps better without its field
            elif ticker:
                # A vendor's field such as DAYS_TO_MTY is no quote.
                if ticker.vendor and (own_field or len(one.cells) > 1) and field_kind(own_field) in ("", "value"):
                    own_field = next(
                        (c for c in (*one.cells, own_field) if c != name and _MNEMONIC.fullmatch(c)), own_field
                    )
                return name, ticker, one if own_field == one.field else one._replace(field=own_field)
        if misfit or not self._reads_all:
            return one.name, misfit or Ticker(why_not=NOT_MAPPED), one
        parts = [_without_field(text) for text in (one.name, *one.cells)]
        if ticker := grid_quote([text for text, _ in parts[1:]], titles(), labels, self.conventions):
            own_field = next(filter(field_kind, (one.field, *(its for _, its in parts))), "")
            return " ".join(dict.fromkeys(text for text, _ in parts)), ticker, one._replace(field=own_field)
        is_misspelt = one.name.upper().partition(".")[0].strip() in KINDS  # to be refused, with the right spelling
        return one.name, Ticker(one.name) if is_misspelt else Ticker(why_not=NO_FACTORS), one

    def _meaning(self, name: str) -> Ticker | None:
        for theirs, ours, pattern in self._patterns:
            if match := pattern.fullmatch(name):
                self.unused[theirs] = None
                made = _filled_in(ours, theirs, match)
                return self._known(made) or Ticker(why_not=f"not risk factors when read as {ours}")
        return self._known(name) if self._reads_all else None

    def _known(self, name: str) -> Ticker | None:
        if name.upper().partition(".")[0].strip() not in KINDS:
            return read_ticker(name, self.conventions)
        try:
            return Ticker(str(factor(name)))
        except ValueError:
            return None

    @property
    def _reads_all(self) -> bool:
        return not self.source.columns or self.source.read_others

    @cached_property
    def _patterns(self) -> list[tuple[str, str, re.Pattern[str]]]:
        return [
            (theirs, ours, _compiled(theirs))
            for theirs, ours in (self.source.columns or {}).items()
            if _WILDCARD.search(ours)
        ]


def _spellings(one: Series, file: SeriesFile) -> Iterator[tuple[str, str]]:
    """The texts that may name a series, each with the series' field. A column of closes goes by its file's name."""
    for cell in one.cells:
        yield cell, one.field * (cell != one.field)
    yield from (parts for parts in map(_without_field, one.cells) if parts[1])
    if field_kind(one.field) and len(one.positions) == len(file.table):
        yield Path(file.table.name).stem, one.field


def _without_field(cell: str) -> tuple[str, str]:
    """ATM and Bid for `ATM Bid`; the cell and "" if no field ends it."""
    parts = _FIELD_AT_END.fullmatch(cell)
    return (parts[1], parts[2]) if parts and field_kind(parts[2]) else (cell, "")


def _compiled(theirs: str) -> re.Pattern[str]:
    pieces = re.split(f"({_WILDCARD.pattern})", theirs)
    shapes = (f"({_SHAPES.get(piece, '.+?')})" if at % 2 else re.escape(piece) for at, piece in enumerate(pieces))
    return re.compile("".join(shapes), re.IGNORECASE)


def _filled_in(ours: str, theirs: str, match: re.Match[str]) -> str:
    """`ours`, with each {name} replaced by what it matched, and each * by what the next * matched."""
    for wildcard, text in zip(_WILDCARD.findall(theirs), match.groups(), strict=True):
        ours = ours.replace(wildcard, text, 1 if wildcard == "*" else -1)
    return ours


def _natural_order(name: str) -> list[str | int]:
    """A sort key that puts 3M before 1Y, and 2Y before 10Y."""
    tenor = re.search(r"\.(\d+)([DWMY])\b", name.upper())
    return [name[: tenor.start()], "DWMY".index(tenor[2]), int(tenor[1]), name] if tenor else [name, 0, 0, name]
