"""The change in value and VaR between two days, for `mrisk explain` and the daily run."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from reports.day import Day, as_typed
from reports.jobs.explain.earlier_positions import EarlierRows, KeptRows, rows_by_part
from reports.long_table import Frame
from reports.result import Result
from reports.steps.values import Risks
from reports.store.manifest import SETTINGS_WITHOUT_EFFECT_ON_RISK, changes_since
from reports.wording import in_words
from risk import progress
from risk.book import Book
from risk.greeks.trades import TradeRisk
from risk.kernel.arrays import Indices
from risk.market.history import History
from risk.market.market import Market
from risk.portfolio import KeptBook, Piece, Portfolio
from risk.positions.columns import positions_frame, reopen_positions
from risk.positions.loading import LoadedBook, read_book
from risk.problems import InputError, Problem
from risk.spill import Kept
from risk.tables import Table
from risk.valuation.revaluation import prepared
from scenarios.backtest.exceptions import is_exception
from scenarios.explain import value
from scenarios.explain.value import ValuationDay
from scenarios.explain.var import KEYS, Side, changed_tickets, figures_of, ticket_causes, var_change
from scenarios.past import history_until
from scenarios.var.settings import VarSettings

KEPT_TABLES = ("booked", "quotes", "valuations", "var")
NOT_OF_THE_MODEL = (
    *SETTINGS_WITHOUT_EFFECT_ON_RISK,
    "as_of",
    "positions",
    "evt",
    "stress",
    "appetite",
    "include",
)


def keep_inputs(result: Result, day: Day) -> None:
    """Add the positions and quotes, so that a later run can revalue this day after the user's files change."""
    space, quotes = day.portfolio.space, day.history.quotes.table.iloc[-1].dropna()
    result.put(
        "booked", list(space.map(lambda table: Piece.of(positions_frame(table), space), day.parts.booked)), space
    )
    result.tables["quotes"] = quotes.rename_axis("factor").reset_index(name="quote")


def stored_date(stored: Result) -> datetime.date:
    assert stored.folder is not None
    return datetime.date.fromisoformat(stored.folder.name)


def _load(terms: pd.DataFrame, history: History, day: Day, name: str, refused: Any = (), books: Any = ()) -> LoadedBook:
    """Load stored positions. It is an error if a trade is refused now that is not among the ids `refused` then."""
    table = reopen_positions(terms, as_typed(day.config), name)
    if len(refused):  # `vetted` skips some checks, which would now accept these trades
        table.refuse(table.text("trade_id").isin(refused).to_numpy(), None, "was refused on that day")
    loaded = read_book(table, history, day.config, books=books, vetted=True)
    trades = loaded.book.trades
    if not trades.loc[trades["status"] == "refused", "trade_id"].isin(refused).all():
        raise InputError(loaded.trade_problems)
    return replace(loaded, book=prepared(loaded.book, history.today))


def _stored_side(rows: Sequence[EarlierRows], history: History, day: Day, tags: list[str], books: Any) -> ValuationDay:
    """Some of a stored day's tickets, read against its market, with the values that it reported."""
    terms, reported = (pd.concat(tables, ignore_index=True) for tables in zip(*rows, strict=True))
    terms = terms.drop(columns="complete", errors="ignore")
    terms = terms.rename(columns={tag: f"tag_{tag}" for tag in tags if tag != "status"})
    refused = reported.loc[reported["status"] == "refused", "trade_id"]
    loaded = _load(terms, history, day, f"the positions of {history.as_of}", refused, books)
    side = ValuationDay(history, loaded.book, terms if loaded.table is loaded.booked else positions_frame(loaded.table))
    return side.as_reported(reported["pv"].fillna(0.0).to_numpy())


def _emptied(side: ValuationDay) -> ValuationDay:
    return ValuationDay(side.history, side.book.take(slice(0)), side.terms.iloc[:0])


class _Change(NamedTuple):
    """The change in value of one of today's parts, against the earlier day's tickets that belong with it."""

    trades: Piece  # of the table `explain_trades`
    sums: pd.DataFrame  # of those rows, by book
    restated: int
    earlier: KeptBook
    causes: tuple[Kept[Indices], Kept[Indices]]  # of the earlier tickets, and of today's

    @classmethod
    def of(cls, before: ValuationDay, after: ValuationDay, day: Day) -> "_Change":
        def load_on(date: np.datetime64, terms: pd.DataFrame) -> tuple[Book, Market]:
            history = history_until(day.history, date)
            loaded = _load(terms.reset_index(drop=True), history, day, f"the trades that ended on {date}")
            return loaded.book, history.today

        trades, space = value.ValueChange(before, after, load_on).trades(), day.portfolio.space
        changes = changed_tickets(before.book, after.book, trades)
        was, now = (space.keep(ticket_causes(side.book, changes)) for side in (before, after))
        return cls(
            Piece.of(value.largest_change_first(trades), space),
            trades.select_dtypes(float).groupby(trades["book"]).sum().reset_index(),
            int((trades["restated"] != 0).sum()),
            KeptBook.of(before.book, space),
            (was, now),
        )


@dataclass(frozen=True, eq=False)
class TwoDays:
    """An earlier day against today, part by part. `history` ends on that day, and `stored` is its run, if any."""

    day: Day
    history: History
    parts: Sequence[_Change]
    stored: Result | None = None

    @classmethod
    def of(cls, day: Day, before: ValuationDay) -> "TwoDays":
        """Compare with an earlier day that is not stored. Today's positions must be one part."""
        with progress.task(f"Explaining the change since {before.history.as_of}"):
            return cls(day, before.history, [_Change.of(before, side_of(day), day)])

    @classmethod
    def from_store(cls, day: Day, stored: Result, risks: Risks = (), booked: Sequence[Frame] = ()) -> "TwoDays":
        """`risks` and `booked` are today's values and rows for each part, if the run has them already."""
        since, space, count = stored_date(stored), day.portfolio.space, len(day.portfolio.books)
        if stored.manifest["currency"] != day.config.currency or len(stored) < len(KEPT_TABLES):
            raise InputError(
                Problem(f"is no daily run in {day.config.currency}; run that day again", str(stored.folder))
            )
        history = history_until(day.history, np.datetime64(since), stored["quotes"].set_index("factor")["quote"])
        space.share(history)
        tags, books = stored.manifest["tags"], stored["var"]["book"].unique().tolist()
        earlier = partial(_stored_side, history=history, day=day, tags=tags, books=books)
        earlier_rows = rows_by_part(stored, day)
        # A table without rows cannot be read. So a part whose tickets are all new reads another's, and drops them.
        spare = min((share for own in earlier_rows for share in own if share.rows), key=lambda share: share.rows)

        def of_part(
            book: Book, table: Table, risk: TradeRisk | None, terms: pd.DataFrame | None, shares: Sequence[KeptRows]
        ) -> _Change:
            own = [share.kept.get() for share in shares if share.rows]
            before = earlier(own) if own else _emptied(earlier([spare.kept.get()]))
            terms = positions_frame(table) if terms is None else terms
            return _Change.of(before, ValuationDay(day.history, book, terms, risk.pv if risk else None), day)

        # Where no ticket was split into legs, the table `booked` is reused instead of being built again.
        given = zip_longest(booked, day.parts.tables, day.parts.booked)
        frames = [frame if legs is rows else None for frame, legs, rows in given]
        with progress.task(f"Explaining the change since {since}"):
            parts = day.portfolio.map(of_part, day.parts.tables, risks or [None] * count, frames, earlier_rows)
            return cls(day, history, list(parts), stored)

    @property
    def since(self) -> str:
        return str(self.history.as_of)

    @property
    def complete(self) -> bool:
        return self.day.complete and (self.stored is None or self.stored.manifest["complete"])

    @cached_property
    def before(self) -> Side:
        portfolio = Portfolio.of_parts([part.earlier for part in self.parts], self.day.portfolio.space)
        return Side(self.history, portfolio, [part.causes[0] for part in self.parts])

    @cached_property
    def after(self) -> Side:
        return Side(self.day.history, self.day.portfolio, [part.causes[1] for part in self.parts])

    def add_values(self, result: Result) -> None:
        """Add the tables that explain the change in value."""
        leaves = {*self.before.portfolio.tree.leaves, *self.after.portfolio.tree.leaves}
        books = value.by_book(pd.concat([part.sums for part in self.parts], ignore_index=True), leaves)
        daily = books[["pv_before", "pv_after", "risk_theoretical"]].assign(since=pd.Timestamp(self.since))
        daily["hypothetical"], daily["var"] = books[list(value.HELD_CAUSES)].sum(axis=1), self._reported_var()
        daily["exception"] = is_exception(daily["hypothetical"], daily["var"]) & daily["var"].notna()
        result.tables["explain"] = value.explain_table(books)
        result.put("explain_trades", [part.trades for part in self.parts], self.day.portfolio.space)
        result.tables["daily_pnl"] = daily.reset_index()

    def _reported_var(self) -> pd.Series | float:
        """The earlier day's first one-day VaR, if no scenario day lies between the two."""
        days = self.day.history.scenario_days
        if self.stored is None or (days > self.history.as_of).sum() > 1:
            return np.nan
        var = self.stored["var"].query("horizon == 1 and measure == 'var'")
        return var.drop_duplicates("book").set_index("book")["value"]

    def var_tables(
        self, settings: VarSettings, now: pd.Series, known: pd.DataFrame | None = None
    ) -> dict[str, pd.DataFrame]:
        """Split the change in VaR and ES into its causes.

        The earlier figures are read from the stored run. If the model or the history has changed since, they are
        worked out again.
        """
        if self.stored is not None and not self._changes:
            was = chosen_figures(self.stored["var"], settings)
        else:
            was = figures_of(self.before, settings, history_until(self.day.history, self.history.as_of))
        return var_change(self.before, self.after, settings, was, now, known)

    @cached_property
    def _changes(self) -> list[str]:
        """What changed in the model or the history since the stored run. Its effect is no change in positions."""
        assert self.stored is not None
        then, settings = self.stored.manifest, self.day.config.model_dump(mode="json", by_alias=True)
        changes = changes_since(then, settings, NOT_OF_THE_MODEL)
        if stored := then["history"].get("sha256"):
            days, names = (then["history"]["first_day"], self.since), self.stored["quotes"]["factor"]
            changes += ["the market history"] * (stored != self.day.history.quotes.digest(names, *days))
        return changes

    def warnings(self) -> list[str]:
        restated = sum(part.restated for part in self.parts)
        notes = {
            f"{restated:,} trades are now valued differently on {self.since} than its run reported": restated > 0,
            f"trades that were refused today or on {self.since} are not in the explain": not self.complete,
        }
        return [note for note, applies in notes.items() if applies]

    def var_warnings(self, change: pd.DataFrame) -> list[str]:
        """A warning if an earlier VaR or ES was worked out again and differs from what that day's run reported."""
        if self.stored is None or not self._changes:
            return []
        both = change[change["before"] != 0].merge(self.stored["var"], "left", KEYS)
        for row in both[~np.isclose(both["before"], both["value"], rtol=1e-9, atol=0.5)].head(1).itertuples():
            name = f"{row.book}'s {row.method} {in_words(row.measure)}"
            was = "not reported" if np.isnan(row.value) else f"reported as {row.value:,.0f}"
            return [
                f"the VaR of {self.since} was worked out again, as {', '.join(self._changes[:3])} changed since its "
                f"run: {name} was {was}, and is now {row.before:,.0f}"
            ]
        return []


def chosen_figures(var: pd.DataFrame, settings: VarSettings) -> pd.Series:
    """The values of the table `var` for the methods and horizons in `settings`."""
    return var[var["method"].isin(settings.methods) & var["horizon"].isin(settings.horizon)].set_index(KEYS)["value"]


def side_of(day: Day) -> ValuationDay:
    """A day's book and market, as one side of the comparison."""
    return ValuationDay(day.history, day.book, positions_frame(day.loaded.table))
