"""A ticket is the sum of its legs. A book is priced by leg, and its tables are added up by ticket."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from risk.kernel.arrays import Array, Indices, Mask
from risk.statuses import KNOCKED_IN, KNOCKED_OUT

SEVERAL, STRATEGY = "(several)", "strategy"  # the underlying and the product of a ticket whose legs differ in them
NEVER_IN = "never_in"  # the name of a leg that is knocked out when its ticket is knocked in
OPEN = "open"  # the name of the leg that holds the fixings to come
FIXING = "fixing"  # with a date, the name of a leg that is what one fixing of its ticket came to


def is_fixing_leg(names: pd.Series) -> Mask:
    return names.str.contains(rf"(?:^|/){FIXING} \d{{4}}-\d\d-\d\d$").to_numpy(bool)


@dataclass(frozen=True, eq=False)
class Tickets:
    """Sums and tests over each ticket's legs. `of_leg` has each leg's ticket, numbered from zero."""

    of_leg: Indices

    def __len__(self) -> int:
        return self._count

    @cached_property
    def _count(self) -> int:
        return int(self.of_leg.max(initial=-1)) + 1

    @cached_property
    def are_single(self) -> bool:
        """Whether each leg is a ticket, and they are in one order."""
        return len(self) == len(self.of_leg) and bool((self.of_leg[1:] > self.of_leg[:-1]).all())

    @cached_property
    def leg_count(self) -> Indices:
        return np.bincount(self.of_leg)

    def best_leg(self, rank: Any) -> Indices:
        """Each ticket's first leg among those of the highest rank."""
        best, first = np.full(len(self), -np.inf), np.empty(len(self), np.intp)
        np.maximum.at(best, self.of_leg, rank := np.asarray(rank, float))
        legs = np.flatnonzero(rank == best[self.of_leg])[::-1]
        first[self.of_leg[legs]] = legs  # the last assignment stands
        return first

    def sum(self, by_leg: Array) -> Array:
        """Add up the last axis from legs to tickets."""
        if self.are_single:
            return by_leg
        rows = [np.bincount(self.of_leg, row, len(self)) for row in by_leg.reshape(-1, by_leg.shape[-1])]
        return np.reshape(rows, (*by_leg.shape[:-1], len(self)))

    def any(self, by_leg: Mask) -> Mask:
        return by_leg if self.are_single else np.bincount(self.of_leg[by_leg], minlength=len(self)) > 0

    def legs_of(self, which: Any) -> Indices:
        """The legs of some tickets (positions or a mask), in the book's order."""
        if self.are_single:
            return self.of_leg[which]
        chosen = np.zeros(len(self), bool)
        chosen[which] = True
        return np.flatnonzero(chosen[self.of_leg])

    def differ(self, column: Any, lead: Indices, among: Mask) -> Mask:
        """Which tickets have a leg under the mask whose entry is not that of their `lead` leg."""
        codes = column.cat.codes.to_numpy() if hasattr(column, "cat") else pd.factorize(column)[0]
        return self.any(among & (codes != codes[lead][self.of_leg]))


def ticket_rows(legs: pd.DataFrame, tickets: Tickets, is_priced: Mask, is_cash: Mask) -> pd.DataFrame:
    """One row to describe each ticket: its first leg's, except for the terms in which the legs differ.

    Cash beside other legs, such as a premium, does not describe a ticket, and nor does a past fixing.
    """
    is_aside = is_cash | is_fixing_leg(legs["leg"]) if "open_fixings" in legs else is_cash
    main = ~is_aside | ~tickets.any(~is_aside)[tickets.of_leg]
    lead = tickets.best_leg(main)
    rows = legs.drop(columns=["leg", "ticket_product"]).iloc[lead].reset_index(drop=True)
    sizes = ["notional", "quantity"]  # the ticket's own, of which a swap's first leg has only a share
    rows[sizes] = rows[sizes].div(rows.pop("leg_weight"), axis=0)
    for name in ("strike", "call_put", "contract"):
        blank = np.nan if name == "strike" else ""
        rows[name] = rows[name].mask(tickets.differ(legs[name], lead, main), blank)
    for name, source, word in (("product", "ticket_product", STRATEGY), ("underlying", "underlying", SEVERAL)):
        rows[name] = _with_word(legs[source].array.take(lead), tickets.differ(legs[source], lead, main), word)
    for name in ("expiry", "delivery"):
        days = legs[name].to_numpy()
        rows[name] = days[tickets.best_leg(np.where(main, days.view(np.int64), -np.inf))]
    is_live = (legs["status"] == "live").to_numpy()
    rows["status"] = legs["status"].array.take(tickets.best_leg(is_priced * (1 + 2 * main + is_live) + 0.5 * main))
    if (is_spent := (legs["status"] == KNOCKED_OUT).to_numpy()).any():
        is_in = tickets.any(is_spent & legs["leg"].str.endswith(NEVER_IN).to_numpy()) & (rows["status"] == "live")
        rows["status"] = _with_word(rows["status"].array, is_in.to_numpy(), KNOCKED_IN)
    rows["model"] = legs["model"].array.take(tickets.best_leg(legs["model"].cat.codes))
    rows["reason"] = legs["reason"].array.take(tickets.best_leg(legs["reason"] != ""))
    by_leg = [name for name in ("asset_due", "cash_due") if name in rows]
    rows.loc[tickets.leg_count > 1, by_leg] = np.nan
    return rows.assign(legs=tickets.leg_count)


def _with_word(names: pd.Categorical, where: Mask, word: str) -> pd.Categorical:
    if where.any():
        names = names.set_categories(names.categories.union([word]))
        names[where] = word
    return names
