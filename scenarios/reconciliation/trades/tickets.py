"""A vendor gives one figure for a ticket, so the search sees one row for it: the sum of its legs."""

from functools import cached_property
from typing import Any

import pandas as pd

from risk.greeks.tickets import TicketSums
from risk.greeks.trades import TradeRisk
from risk.greeks.units import Marks
from risk.kernel.arrays import Array, Indices
from risk.validation.figures import Figures, Moved
from risk.validation.repricing import Repricer


def leading_legs(repricer: Repricer) -> pd.DataFrame:
    """The leading leg of each ticket, which says what causes can apply to it."""
    book = repricer.book
    if book.ticket_of is None:
        return repricer.trades
    leading = repricer.trades.take(TicketSums(book).lead).reset_index(drop=True)
    return leading.assign(product=book.ticket_rows["product"])


def by_ticket(legs: Figures) -> Figures:
    return legs if legs.book.tickets.are_single else TicketFigures(legs)


class TicketFigures(Figures):
    """The sums of the legs' figures. Its `book` holds each ticket's leading leg, which gives the marks and units."""

    def __init__(self, legs: Figures) -> None:
        self.legs, self.sums, self.tickets = legs, TicketSums(legs.book), legs.book.tickets
        super().__init__(legs.book.take(self.sums.lead), legs.market, legs.changes, legs.yesterday, legs.rates)

    def take(self, which: Indices) -> Figures:
        return self if len(which) == len(self) else by_ticket(self.legs.take(self.tickets.legs_of(which)))

    def scaled(self, ratio: Array) -> Figures:
        return TicketFigures(self.legs.scaled(ratio[self.tickets.of_leg]))

    def learn(self, risk: TradeRisk) -> Figures:
        self.legs.learn(risk)
        return self

    @cached_property
    def marks(self) -> Marks:
        return self.legs.marks.take(self.sums.lead)

    def _in_own_currency(self, by_leg: Array) -> Array:
        return self.tickets.sum(by_leg * self.legs.marks.fx_rate) / self.marks.fx_rate

    @property
    def local(self) -> Array:
        return self._in_own_currency(self.legs.local)

    def __getitem__(self, measure: str) -> Array:
        if measure == "pv_local":
            return self.sums.in_local_currency(self.legs["pv"], self.legs["pv_local"], self.legs.marks.fx_rate)[0]
        return self.sums.of(measure, self.legs[measure])

    def readings(self, measure: str) -> Array:
        return self.tickets.sum(self.legs.readings(measure)) if measure.startswith("rho") else self[measure][None]

    def error(self, measure: str) -> Array:
        return self.tickets.sum(self.legs.error(measure))

    def bumped(self, moved: Moved, size: float) -> Array:
        changes = self.legs.bumped(moved, size)
        return self._in_own_currency(changes * self.sums.on_own_underlying if moved == "spot" else changes)

    def rolled(self, days: int) -> Array:
        return self._in_own_currency(self.legs.rolled(days))

    def column(self, name: str) -> Any:
        return self.legs.book.ticket_rows[name].array
