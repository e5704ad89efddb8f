"""Rebuild our book and market under other conventions or models, as a vendor might have them, ready for `revalue`."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from risk.book import Book, ModelGroup
from risk.greeks.units import Marks
from risk.kernel.arrays import Array, Indices
from risk.market.conventions import Conventions
from risk.market.dates import DAYS_A_YEAR
from risk.market.factor_wiring import FactorWiring
from risk.market.factors import matches
from risk.market.grid import Entries, MarketGrid, Wiring
from risk.market.history import History
from risk.market.kinds import Kind
from risk.market.layout import Curve, Layout, Missing
from risk.market.market import Market, spot_weights
from risk.positions.columns import positions_frame, reopen_positions
from risk.positions.loading import read_book
from risk.pricing.slices import CARRY, LOG_DISCOUNT, QUANTITIES, VARIANCE
from risk.problems import InputError
from risk.products import has_trait
from risk.products.settings import PricingSettings
from risk.tables import Table
from risk.validation.models import mixing_weights, with_lognormal_averages
from risk.valuation.revaluation import prepared

Edit = Callable[[pd.DataFrame, pd.DataFrame, History], pd.DataFrame]  # positions as typed, as resolved, and the market
_Reading = tuple[tuple[Edit, ...], History, bool]  # what decides how positions are read: edits, market, vanna-volga
BUSINESS_DAYS_A_YEAR = 252


def set_cells(typed: pd.DataFrame, trades: pd.DataFrame, history: History, **cells: object) -> pd.DataFrame:
    """An edit that gives columns of the positions one value for all rows."""
    return typed.assign(**cells)


def as_on_a_flat_vol(typed: pd.DataFrame, trades: pd.DataFrame, history: History) -> pd.DataFrame:
    """Trades under local vol get the model that they have where no smile is quoted."""
    is_solved = trades["model"] == "local_vol"
    flat = np.where(trades["monitoring"] == "continuous", "closed_form", "monte_carlo")
    typed = typed.reindex(columns=typed.columns.union(["model", "mixing"], sort=False))
    return typed.assign(model=np.where(is_solved, flat, typed["model"]), mixing=typed["mixing"].mask(is_solved))


@dataclass(frozen=True)
class Changes:
    """The conventions and inputs in which a valuation differs from ours. The defaults change nothing."""

    edits: tuple[Edit, ...] = ()
    previous_day: bool = False
    same_day_dates: bool = False  # with no spot lag, tenors and deliveries fall on other days too
    vanna_volga: bool = False
    stale: tuple[str, ...] = ()  # patterns of the factors that keep the previous day's level
    swapped_rates: bool = False
    rate_basis: float = DAYS_A_YEAR
    compounding: Literal["continuous", "annual", "simple"] = "continuous"
    vol_basis: float = DAYS_A_YEAR
    spot_lag: bool = True
    discount_to: Literal["as_of", "spot", "delivery"] = "as_of"
    expiry_days: int = 0
    delivery_days: int = 0
    smile: bool = True
    flat_paths: bool = False
    lognormal_averages: bool = False  # at the smile's vol for their strike

    def __or__(self, other: "Changes") -> "Changes":
        theirs: dict[str, Any] = {
            f.name: getattr(other, f.name) for f in fields(self) if getattr(other, f.name) != f.default
        }
        return replace(replace(self, **theirs), edits=self.edits + other.edits, stale=self.stale + other.stale)

    def accrual(self, ours: Array, years: Array) -> tuple[Array, Array]:
        """The log growth under these rate conventions as a multiple of ours (rate x time), and likewise its slope."""
        basis = DAYS_A_YEAR / self.rate_basis
        if self.compounding == "continuous":
            return np.full(len(ours), basis), np.full(len(ours), basis)
        per_period = ours * basis if self.compounding == "simple" else ours / np.maximum(years, 1e-12)
        ratio = np.divide(np.log1p(per_period), per_period, out=np.ones(len(ours)), where=per_period != 0)
        return basis * ratio, basis / (1 + per_period)


class AlteredWiring(Wiring):
    """A subject's interpolation weights under other day counts, compounding or discounting."""

    def __init__(self, plain: Wiring, market: Market, changes: Changes) -> None:
        vars(self).update(vars(plain))
        self.changes, self.market = changes, market
        if changes.swapped_rates and self.foreign:
            self.domestic, self.foreign = self.foreign, self.domestic
        if changes.discount_to == "spot" and self.quote != self.layout.currency:
            self.fx = spot_weights(self.layout, self.quote + self.layout.currency)

    def growth(self, curve: Curve, years: Array) -> tuple[Array, Array]:
        return self.changes.accrual(self.market.accrued_on(curve, years), years)

    def entries(self, where: Indices, years: Array, forward_years: Array, discount_years: Array) -> Entries:
        to = self.changes.discount_to
        entries = super().entries(where, years, forward_years, discount_years * (to != "delivery"))
        yield from (entry for entry in entries if self.changes.smile or entry[0] <= VARIANCE)
        if to == "spot" and self.domestic:
            spot_years = np.array([self.layout.spot_years(self.subject.underlying)])
            yield from self._accrual(LOG_DISCOUNT, where, self.domestic, spot_years, 1.0)

    def _accrual(self, quantity: int, where: Indices, curve: Curve, years: Array, sign: Array | float) -> Entries:
        changes = self.changes
        if quantity in (CARRY, LOG_DISCOUNT):
            if (changes.rate_basis, changes.compounding) != (DAYS_A_YEAR, "continuous"):
                sign = sign * self.growth(curve, years)[0]
        elif changes.vol_basis == BUSINESS_DAYS_A_YEAR:
            days, as_of = np.maximum(np.ceil(years * DAYS_A_YEAR - 1e-6), 1).astype(int), self.layout.as_of
            sign = sign * np.busday_count(as_of + 1, as_of + 1 + days) / days * DAYS_A_YEAR / changes.vol_basis
        else:
            sign = sign * DAYS_A_YEAR / changes.vol_basis
        yield from super()._accrual(quantity, where, curve, years, sign)


class FlatPathGrid(MarketGrid):
    """On the way to expiry, rates and vol are flat at their levels to expiry."""

    def path_matrix(self, slices: Indices, years: Array, roll_days: float) -> sparse.csr_array:
        whole = self.rolled(slices, roll_days)[0]
        share = np.divide(years, whole, out=np.ones(len(years)), where=whole > 0)
        shares = np.where(np.arange(QUANTITIES) >= CARRY, share[:, None], 1.0)
        at_expiry = self.matrix(roll_days)[(QUANTITIES * slices[:, None] + np.arange(QUANTITIES)).ravel()]
        return sparse.diags_array(shares.ravel()) @ at_expiry

    def smile_matrix(self, slices: Indices, years: Array, roll_days: float) -> sparse.csr_array:
        return self.path_matrix(slices, years, roll_days)

    def surfaces(self, slices: Indices) -> Indices:
        return slices


@dataclass(eq=False)
class Repricer:
    """Makes the altered book and market for some trades. What several hypotheses share is made once."""

    book: Book
    table: Table
    history: History
    settings: PricingSettings
    _markets: dict[Hashable, Market] = field(default_factory=dict)
    _loaded: dict[Hashable, tuple[Indices, Book]] = field(default_factory=dict)
    _typed: tuple[Indices, pd.DataFrame] | None = None  # some trades, and their rows of the positions
    _wirings: dict[Hashable, Wiring] = field(default_factory=dict)

    @cached_property
    def trades(self) -> pd.DataFrame:
        """The book's trades, with further columns that say what each one's market is like."""
        book, conventions = self.book, self.history.layout.conventions
        pairs = [name for name in book.trades["underlying"].cat.categories if conventions.is_pair(name)]
        return book.trades.assign(
            has_smile=np.append(book.grid.has_smile, False)[book.slice_of],
            is_pair=book.trades["underlying"].isin(pairs) | has_trait(book.trades["product"], "is_cash"),
            total_vol=Marks.of(book, self.history.today).total_vol,
            vanna_volga=self.settings.vanna_volga,
            mixing=mixing_weights(book),
        )

    @cached_property
    def previous(self) -> History:
        """The history up to the last earlier scenario day; today's if there is none."""
        days, quotes = self.history.scenario_days, self.history.quotes
        earlier = days[days < self.history.as_of]
        return (
            History(replace(quotes, table=quotes.table.loc[: earlier[-1]], is_past=True))
            if len(earlier)
            else self.history
        )

    @cached_property
    def same_day(self) -> History:
        """The history with no spot lag: every pair settles on the day of the trade."""
        settings, layout = self.history.settings, self.history.layout
        names = {*self.book.trades["underlying"].unique(), *layout.subjects(Kind.FX_SPOT), *layout.subjects(Kind.VOL)}
        conventions = Conventions(settings)
        for pair in filter(conventions.is_pair, names):
            conventions.change_pair(pair, spot_lag=0)
        return History(replace(self.history.quotes, conventions=conventions))

    def _history(self, changes: Changes) -> History:
        return self.previous if changes.previous_day else self.same_day if changes.same_day_dates else self.history

    def market(self, changes: Changes) -> Market:
        key = changes.previous_day, changes.same_day_dates, frozenset(changes.stale), changes.spot_lag
        if key not in self._markets:
            market = self._history(changes).today
            stale = [name for name in self.book.factors if any(matches(name, each) for each in changes.stale)]
            if not changes.spot_lag:
                lagged = self.market(replace(changes, spot_lag=True))
                market = replace(lagged, layout=_without_spot_lag(lagged.layout))
                object.__setattr__(market, "_delta_discounts", lagged._delta_discounts)  # the quotes mean the same
                object.__setattr__(market, "_smiles", lagged._smiles)
            elif stale:
                quoted = ~np.isnan(self.history.quotes.table[stale].to_numpy()[:-1]).all(axis=1)
                recent = self.history.levels(stale, self.history.days[:-1][quoted][-5:])
                market = market.with_levels(recent.ffill().tail(1).stack().dropna().droplevel(0))
            self._markets[key] = market
        return self._markets[key]

    def altered(self, changes: Changes, rows: Indices) -> tuple[Book, Market]:
        """The book of these `rows`, which ascend, and its market, under the changes. Its grid has just their slices."""
        book, market = self._book(changes, rows), self.market(changes)
        if changes.lognormal_averages:
            book = with_lognormal_averages(book)
        grid = book.grid
        assert isinstance(grid, MarketGrid)
        used, slice_of = book.slices_read, np.full(len(book), -1)
        slice_of[book.priced] = np.searchsorted(used, book.slice_of[book.priced])
        subjects, subject_of = np.unique(grid.subject[used], return_inverse=True)
        wirings = [self._wiring(market, grid.wirings[number], changes) for number in subjects]
        years, delivery = grid.years[used], grid.delivery_years[used] if changes.spot_lag else grid.years[used]
        years = np.maximum(years + changes.expiry_days / DAYS_A_YEAR, 0.0)
        moved = changes.delivery_days if changes.spot_lag else changes.expiry_days
        delivery = np.maximum(delivery + moved / DAYS_A_YEAR, 0.0)
        grid = (FlatPathGrid if changes.flat_paths else MarketGrid).of(
            market.layout, wirings, subject_of, years, delivery
        )
        return replace(
            book, grid=grid, slice_of=slice_of, model_groups=on_new_grid(book.model_groups, used, 0, slice_of)
        ), market

    def _wiring(self, market: Market, ours: Wiring, changes: Changes) -> Wiring:
        if ours.subject.factor:  # it has no convention to alter
            return FactorWiring(market.layout, ours.subject)
        if (key := (market.layout, ours.subject, ours.domestic is not None)) not in self._wirings:
            self._wirings[key] = Wiring(*key)
        return AlteredWiring(self._wirings[key], market, changes)

    def read_ahead(self, wanted: Iterable[tuple[Changes, Indices]]) -> None:
        """Read the edited trades of many hypotheses together, as each reading costs what a thousand trades do."""
        batches: dict[Hashable, dict[_Reading, tuple[Changes, Indices]]] = defaultdict(dict)
        for changes, rows in wanted:
            if changes.edits and len(rows) and not self._is_read(changes, rows):
                key = self._key(changes)
                earlier = batches[key[1:]].get(key, (changes, rows))[1]
                batches[key[1:]][key] = changes, np.union1d(earlier, rows)
        if any(one.trade for one in self.history.settings.accept):  # these go by their ids, which must not repeat here
            return
        for batch in batches.values():
            with suppress(InputError, Missing, FloatingPointError):  # each is then read alone, and fails alone
                frame = pd.concat([self._edited(*each) for each in batch.values()], ignore_index=True)
                book, start = self._read(frame.assign(trade_id=frame.index), next(iter(batch.values()))[0]), 0
                for key, (_, rows) in batch.items():
                    self._loaded[key] = rows, book.take(slice(start, start := start + len(rows)))

    def _key(self, changes: Changes) -> _Reading:
        return changes.edits, self._history(changes), changes.vanna_volga

    def _is_read(self, changes: Changes, rows: Indices) -> bool:
        return (key := self._key(changes)) in self._loaded and _is_within(rows, self._loaded[key][0])

    def _book(self, changes: Changes, rows: Indices) -> Book:
        if not changes.smile and (self.trades["model"].take(rows) == "local_vol").any():
            changes = replace(changes, edits=(as_on_a_flat_vol, *changes.edits))
        if (key := self._key(changes)) == self._key(Changes()):
            return self.book.take(rows)
        if not self._is_read(changes, rows):
            self._loaded[key] = rows, self._read(self._edited(changes, rows), changes)
        loaded, book = self._loaded[key]
        return book.take(np.searchsorted(loaded, rows))

    def _edited(self, changes: Changes, rows: Indices) -> pd.DataFrame:
        if self._typed is None or not _is_within(rows, self._typed[0]):
            self._typed = rows, positions_frame(self.table.take(self.book.table_rows[rows]))
        frame = self._typed[1].take(np.searchsorted(self._typed[0], rows)).reset_index(drop=True)
        resolved = self.trades.take(rows).reset_index(drop=True)
        for edit in changes.edits:
            frame = edit(frame, resolved, self._history(changes))
        return frame

    def _read(self, frame: pd.DataFrame, changes: Changes) -> Book:
        history = self._history(changes)
        settings = self.settings.model_copy(update={"vanna_volga": True}) if changes.vanna_volga else self.settings
        return prepared(read_book(reopen_positions(frame), history, settings, vetted=True).book, history.today)


def on_new_grid(model_groups: Sequence[ModelGroup], others: Indices, first: int, slice_of: Indices) -> list[ModelGroup]:
    """The groups on a new grid, where the slices `others` are numbered from `first` and the trades' are `slice_of`."""

    def renumbered(group: ModelGroup) -> ModelGroup:
        reads = first + np.searchsorted(others, group.terms["reads"])
        reads[np.arange(len(reads)), group.terms["place"]] = slice_of[group.trades]
        return replace(group, terms={**group.terms, "reads": reads})

    return [renumbered(group) if "reads" in group.terms else group for group in model_groups]


def _is_within(rows: Indices, ascending: Indices) -> bool:
    return bool((np.searchsorted(ascending, rows, "right") > np.searchsorted(ascending, rows)).all())


def _without_spot_lag(layout: Layout) -> Layout:
    unlagged = copy(layout)
    unlagged.spot_years = lambda underlying: 0.0  # type: ignore[method-assign]
    return unlagged
