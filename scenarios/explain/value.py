"""The change in each trade's value between two days, by cause, in the reporting currency.

The earlier book is revalued in steps, each keeping the ones before it: time, spot, rates, vol. What is left of a
trade's change goes to its event, such as an expiry, so the causes add up exactly.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from risk.book import Book, BookTree, book_spellings
from risk.kernel.arrays import Array
from risk.market.dates import DAYS_A_YEAR, Days, as_days
from risk.market.factors import factor
from risk.market.history import History
from risk.market.market import Market
from risk.market.scenario_set import ScenarioSet
from risk.positions.columns import PREMIUM_COLUMNS, SHARED
from risk.positions.status import WITHOUT_RISK
from risk.products import has_trait
from risk.products.assembly import product_columns
from risk.products.expiry import SETTLING
from risk.statuses import KNOCKED, KNOCKED_IN, KNOCKED_OUT, REDEEMED
from risk.tickets import FIXING, OPEN, Tickets, is_fixing_leg
from risk.valuation.revaluation import revalue
from scenarios.explain.greeks import GREEK_CAUSES, by_greeks
from scenarios.past import levels_in, with_expired_nearbies_moved

MARKET_CAUSES = ("time", "spot", "rates", "vol")
HELD_CAUSES = (*MARKET_CAUSES, "expired", "knocked")  # the P&L of the earlier book, left alone
EVENT_CAUSES = ("expired", "knocked", "new", "amended", "cancelled", "cash_flows", "restated")
APPROACHES = {
    "revaluation": (*MARKET_CAUSES, *EVENT_CAUSES),
    "greeks": (*GREEK_CAUSES, "calendar", "unexplained", *EVENT_CAUSES),
}
# Filling in one of these columns records an event, and amends nothing.
RECORDS = (
    "trade_id", "touched", "knocked_in", "fixing", "past_fixings", "accrued", "accrued_date", "knock_out_date", "status"
)  # fmt: skip
NOT_TERMS = ("book", "ticket_product", *PREMIUM_COLUMNS)  # an unpaid premium is a leg, with terms of its own
EVENTS_BY_WEIGHT = ("", "cash_flows", "expired", "knocked", "new", "cancelled", "amended")
STEP_OF_CLASS = {"fx": 1, "commodity": 1, "rates": 2, "vol": 3}


@dataclass(frozen=True, eq=False)
class ValuationDay:
    """One of the two days compared. `terms` has each leg as read, and `pv` its reported value, if known."""

    history: History
    book: Book
    terms: pd.DataFrame
    pv: Array | None = None

    @property
    def market(self) -> Market:
        return self.history.today

    @cached_property
    def values(self) -> Array:
        return revalue(self.book, self.market, by="trade")[:, 0]

    def contract_months(self) -> np.ndarray:
        """The month of each live leg's futures contract; "" if it has none."""
        codes, prices = pd.factorize(self.book.trades["contract"])
        months = [self.market.layout.contract_of(price) if price else "" for price in prices]
        return np.array([*months, ""])[np.where(self.book.slice_of >= 0, codes, -1)]

    def as_reported(self, pv: Array) -> "ValuationDay":
        """With each ticket's reported value. What its legs fall short of that goes to the first of them."""
        tickets = self.book.tickets
        if tickets.are_single:
            return replace(self, pv=pv)
        by_leg, lead = self.values.copy(), tickets.best_leg(self.book.slice_of >= 0)
        by_leg[lead] += pv - tickets.sum(by_leg)
        return replace(self, pv=by_leg)


@dataclass(frozen=True, eq=False)
class ValueChange:
    """Explains the change in value from one day to a later one.

    `load_on(day, terms)` gives the book of these positions on a day between the two, with that day's market.
    """

    before: ValuationDay
    after: ValuationDay
    load_on: Callable[[np.datetime64, pd.DataFrame], tuple[Book, Market]]

    @property
    def days(self) -> float:
        return float((self.after.market.as_of - self.before.market.as_of).astype(int))

    def trades(self) -> pd.DataFrame:
        """A row for each ticket that is live on either day, and two for one that changed books."""
        legs = self._legs()
        return _by_ticket(legs) if self._has_legs else legs

    @property
    def _has_legs(self) -> bool:
        return self.before.book.ticket_of is not None or self.after.book.ticket_of is not None

    def _match(self) -> np.ndarray:
        """The later place of each earlier leg, or -1. Only refused rows can share a name."""
        old, new = (
            pd.Index(trades["trade_id"] + "\n" + trades.get("leg", "") if self._has_legs else trades["trade_id"])
            for trades in (self.before.book.trades, self.after.book.trades)
        )
        if new.is_unique:
            return new.get_indexer(old)
        firsts = np.flatnonzero(~new.duplicated())
        return np.append(firsts, -1)[new[firsts].get_indexer(old)]

    def _legs(self) -> pd.DataFrame:
        old, new, match = self._old_trades, self.after.book.trades, self._match()
        status = np.append(new["status"].to_numpy(object), "absent")[match]
        pv_after = self.after.values if self.after.pv is None else self.after.pv
        stays = np.append(new["book"].to_numpy(object), "")[match] == old["book"].to_numpy(object)
        event = self._events(match, status, stays)
        earlier = self._earlier_trades(event, match, status, np.where(stays, np.append(pv_after, 0.0)[match], 0.0))
        was_live = (self.before.book.slice_of >= 0) | (earlier["pv_before"] != 0).to_numpy()

        arrives, later_event = self.after.book.slice_of >= 0, np.full(len(new), "new", object)
        known = was_live & (match >= 0)
        arrives[match[known & stays]] = False
        arrives[match[(old["status"] == "refused").to_numpy() & (match >= 0)]] = False
        later_event[match[known]] = "amended"
        if self._has_legs:  # a further leg amends a ticket
            later_event[new["trade_id"].isin(old.loc[was_live, "trade_id"])] = "amended"
            arrives &= ~new["trade_id"].isin(old.loc[old["status"] == "refused", "trade_id"]).to_numpy()
        later_event[_is_balance(new)] = "cash_flows"
        causes = {name: np.where(later_event == name, pv_after, 0.0) for name in ("new", "amended", "cash_flows")}
        later = _named(self.after.book).assign(event=later_event, pv_after=pv_after, **causes)[arrives]
        parts = [earlier[was_live & (status != "refused")], later]
        if "open_fixings" in old and self._has_legs:
            fixed = self._new_fixings(event, known & stays & (status != "refused"), match, pv_after)
            parts = [parts[0], later.drop(fixed.index, errors="ignore"), fixed]
        table = pd.concat(parts, ignore_index=True)
        return table.fillna(dict.fromkeys(table.select_dtypes(float), 0.0)).astype({"event": "str"})

    def _new_fixings(self, events: np.ndarray, goes_on: np.ndarray, match: np.ndarray, pv_after: Array) -> pd.DataFrame:
        """The legs of a TARF or an accumulator that have fixed since the earlier day.

        Their value has left the leg of open fixings, so it takes that leg's cause. `events` and `goes_on` are by
        earlier leg.
        """
        old, new = self.before.book.trades, self.after.book.trades
        rows = np.setdiff1d(np.flatnonzero(is_fixing_leg(new["leg"])), match)
        source = (
            new["trade_id"].iloc[rows] + "\n" + new["leg"].iloc[rows].str.replace(rf"{FIXING} \S+$", OPEN, regex=True)
        )
        event = pd.Series(events, old["trade_id"] + "\n" + old["leg"], object)[goes_on].reindex(source).to_numpy()
        is_new = ~pd.isna(event) & (as_days(new["expiry"].iloc[rows]) > self.before.market.as_of)
        rows, event, paid = rows[is_new], event[is_new], np.zeros(is_new.sum())
        delivery, quoted = as_days(new["delivery"].iloc[rows]), self.after.history.scenario_days
        is_paid = (new["status"].iloc[rows] == "expired").to_numpy()
        for end in np.unique(delivery[is_paid]):
            these, day = is_paid & (delivery == end), quoted[np.searchsorted(quoted, end, "right") - 1]
            roll = ScenarioSet.unchanged(roll_days=float((end - day).astype(int)))
            paid[these] = revalue(*self.load_on(day, self.after.terms.iloc[rows[these]]), roll, by="trade")[:, 0]
        worth = pv_after[rows] + paid
        causes = {name: worth * (event == name) for name in EVENT_CAUSES}
        causes |= dict.fromkeys(("time", "calendar", "risk_theoretical"), worth * (event == ""))
        causes["cash_flows"] -= paid
        return _named(self.after.book).iloc[rows].assign(event=event, pv_after=pv_after[rows], **causes)

    @cached_property
    def _old_trades(self) -> pd.DataFrame:
        """The earlier day's trades, with their books spelt as on the later day."""
        trades = self.before.book.trades
        spelt = book_spellings(self.before.book.tree.leaves, self.after.book.tree.leaves)
        return trades.assign(book=trades["book"].map(spelt))

    def _events(self, match: np.ndarray, status: np.ndarray, stays: np.ndarray) -> np.ndarray:
        """What happened to each earlier leg, such as `expired` or `amended`; empty if nothing did."""
        old = self.before.book.trades
        is_gone, is_cash = np.isin(status, ["absent", "expired", *WITHOUT_RISK]), _is_balance(old)
        was = old["status"].to_numpy(object)
        is_changed = _differ(self.before.terms, self.after.terms, match) | ~stays
        # A row on a nearby, such as M1, is on the next contract after a roll. Their price gap is no market move.
        held, holds = self.before.contract_months(), np.append(self.after.contract_months(), "")[match]
        is_changed |= (held != holds) & (held != "") & (holds != "")
        is_knocked = (np.isin(status, [*KNOCKED, REDEEMED]) | np.isin(was, KNOCKED)) & (status != was)
        # An accumulator with guaranteed fixings left changes its status only after the last of them.
        had_ended, has_ended = (
            trades.reindex(columns=["ended_on"])["ended_on"].notna().to_numpy()
            for trades in (old, self.after.book.trades)
        )
        cases = {
            "cash_flows": is_cash & (is_gone | is_changed) | is_gone & np.isin(was, [KNOCKED_OUT, REDEEMED]),
            "expired": (is_gone & (status != "cancelled") | (status == SETTLING) & ~is_changed)
            & (self._days_left < self.days),
            "cancelled": is_gone & ~self.before.book.tickets.any(~is_gone)[self.before.book.tickets.of_leg],
            "amended": is_changed | is_gone,
            "knocked": (is_knocked | np.append(has_ended, False)[match]) & ~had_ended,
        }
        return np.select(list(cases.values()), list(cases), "")

    @cached_property
    def _days_left(self) -> np.ndarray:
        book = self.before.book
        return np.rint(np.append(book.grid.years, 0.0)[book.slice_of] * DAYS_A_YEAR).astype(int)

    def _revalued(self) -> tuple[Array, Array, dict[str, Array]]:
        """The earlier book after each step and on the later market, and the P&L that its Greeks predict."""
        book, market = self.before.book, self.before.market
        levels = levels_in(self.after.market, market, book.factors)
        stepped, end, greeks = self._revalued_at(levels)
        # A trade ends with its futures contract, but an imported sensitivity to a nearby goes on with the next one.
        if (rolls := has_trait(book.trades["product"], "is_imported")).any():
            rolled = with_expired_nearbies_moved(levels, book.factors, market, self.after.history)
            if (rolled != levels).any():
                own_steps, own_end, own_greeks = self._revalued_at(rolled)
                stepped[rolls], end[rolls] = own_steps[rolls], own_end[rolls]
                greeks = {name: np.where(rolls, own_greeks[name], part) for name, part in greeks.items()}
        return stepped, end, greeks

    def _revalued_at(self, levels: Array) -> tuple[Array, Array, dict[str, Array]]:
        book, market, names = self.before.book, self.before.market, self.before.book.factors
        moves, moved = levels - market.levels[names].to_numpy(), market.at_levels(names, levels)
        step = np.array([STEP_OF_CLASS[factor(name).risk_class] for name in names])
        in_model = [name not in self.before.history.quotes.fixed for name in names]
        shocks = moves[:, None] * np.column_stack([step < 1, step < 2, step < 3, in_model])
        labels = pd.Index([*MARKET_CAUSES[:3], "the day's moves"])
        stepped = revalue(
            book, market, ScenarioSet(names, ["absolute"] * len(names), shocks, labels, roll_days=self.days), by="trade"
        )
        # On the later market itself, so that a smile that stuck to its strikes is centred anew in the vol step.
        end = revalue(book, moved, ScenarioSet.unchanged(roll_days=self.days), by="trade")[:, 0]
        return stepped, end, by_greeks(book, market, moved, self.days)

    def _earlier_trades(
        self, event: np.ndarray, match: np.ndarray, status: np.ndarray, pv_after: Array
    ) -> pd.DataFrame:
        """Each earlier leg's change in value by cause, both by revaluation and by Greeks."""
        book, start, (stepped, end, greeks) = self.before.book, self.before.values, self._revalued()
        is_stepped = ~np.isin(event, ["expired", "knocked"]) | (status == SETTLING)
        steps = np.diff(np.column_stack([start, stepped[:, :3], end])).T * is_stepped
        causes = dict(zip(MARKET_CAUSES, steps, strict=True))
        rest = pv_after - np.where(is_stepped, end, start)
        causes |= {name: np.where(event == name, rest, 0.0) for name in EVENT_CAUSES}
        paid = self._settlements(self._paid_on(event, match, status, pv_after))
        # An unchanged trade's rest comes from the calendar: spot dates, pillars and fixings move on. But a future
        # without a price of its own is worth nothing each day, as its gain is paid out as margin; and what was
        # due on a touch is paid by the next day.
        is_margined = has_trait(book.trades["product"], "is_margined") & book.trades["strike"].isna().to_numpy()
        pays_out = is_margined | book.trades["status"].isin(KNOCKED).to_numpy() & (pv_after == 0)
        calendar = np.where((event == "") & ~pays_out, rest, 0.0)
        causes["time"] += calendar
        causes["expired"] += paid * (event == "expired")
        causes["knocked"] += paid * (event == "knocked")
        causes["cash_flows"] += np.where((event == "") & pays_out, rest, 0.0) - paid
        rounding = 1e-6 + 1e-12 * np.abs(np.nan_to_num(book.quantity))  # it differs between versions and processors
        # That gain was paid out even if the position has since changed, as an imported sensitivity does every day.
        is_replaced = has_trait(book.trades["product"], "is_imported") & (status == "absent")
        is_resized = is_margined & (event == "amended") & (np.abs(pv_after) <= rounding)
        for name, has_paid in (("amended", is_resized), ("cancelled", is_replaced & (event == "cancelled"))):
            causes["cash_flows"] += np.where(has_paid, causes[name], 0.0)
            causes[name] = np.where(has_paid, 0.0, causes[name])
        reported = start if self.before.pv is None else self.before.pv
        causes["restated"] = np.where(np.isclose(start, reported, rtol=1e-12, atol=rounding), 0.0, start - reported)

        greeks = {name: part * is_stepped for name, part in greeks.items()}
        greeks["calendar"] = calendar
        greeks["unexplained"] = np.sum([causes[name] for name in MARKET_CAUSES], axis=0) - sum(greeks.values())
        figures = {"pv_before": reported, **causes, "pv_after": pv_after, **greeks}
        return _named(book).assign(
            book=self._old_trades["book"].astype("str"),
            event=event,
            **figures,
            risk_theoretical=stepped[:, 3] + calendar - start,
        )

    def _paid_on(self, event: np.ndarray, match: np.ndarray, status: np.ndarray, pv_after: Array) -> Days:
        """The day on which a trade settled, or was touched and paid out, before the later day; else NaT.

        An option that leaves the positions between expiry and delivery is taken as paid for at expiry.
        """
        never, new = np.datetime64("NaT", "D"), self.after.book.trades
        touched = np.append(as_days(new["touch_date"]), never)[match] if "touch_date" in new else never
        old = self.before.book.trades.reindex(columns=["delivery", "barrier_type", "pay_at"])
        delivery = as_days(old["delivery"])
        is_delivered = delivery < self.after.market.as_of
        has_ended = (event == "expired") & (is_delivered | ~np.isin(status, ["expired", SETTLING]))
        pays_at_hit = (old["barrier_type"].astype("str").str.endswith("_out") | (old["pay_at"] == "hit")).to_numpy(bool)
        is_hit = (event == "knocked") | (event == "expired") & pays_at_hit
        is_paid = is_hit & (pv_after == 0) & (touched > self.before.market.as_of)
        end = np.where(is_delivered, delivery, self.before.market.as_of + self._days_left)
        days = np.where(has_ended, end, np.where(is_paid, touched, never))
        return np.where((self.before.book.slice_of >= 0) & (days < self.after.market.as_of), days, never)

    def _settlements(self, days: Days) -> Array:
        """What each trade was worth on the day that it paid, on the last quotes up to then."""
        before, paid, rows = self.before, np.zeros(len(days)), np.flatnonzero(~np.isnat(days))
        if len(rows):
            first, ends, hits = before.market.as_of, days[rows], np.full_like(days, "NaT")
            quoted = np.union1d(self.after.history.scenario_days, first)
            last_quoted = quoted[np.searchsorted(quoted, ends, "right") - 1]
            for day, end in np.unique(np.column_stack([last_quoted, ends]), axis=0):
                these = rows[(last_quoted == day) & (ends == end)]
                book, market = (before.book.take(these), before.market) if day == first else self._loaded_on(day, these)
                roll = float((end - day).astype(int))
                paid[these] = revalue(book, market, ScenarioSet.unchanged(roll_days=roll), by="trade")[:, 0]
                hits[these] = book.trades.get("touch_date", hits[these])
                hits[these[(book.trades["status"] == KNOCKED_IN).to_numpy()]] = np.datetime64("NaT", "D")
            # What is due at a hit was paid on that day, and so is no part of the value at the end.
            if (is_earlier := (paid == 0) & (hits > first) & (hits < days)).any():
                paid += self._settlements(np.where(is_earlier, hits, np.datetime64("NaT", "D")))
        return paid

    def _loaded_on(self, day: np.datetime64, legs: np.ndarray) -> tuple[Book, Market]:
        """These earlier legs on a later day. Those paid with them are read too, as a spread needs both its prices."""
        book = self.before.book
        of_tickets = book.tickets.legs_of(book.tickets.of_leg[legs])
        delivery = book.trades["delivery"]
        read = np.union1d(legs, of_tickets[delivery.iloc[of_tickets].isin(delivery.iloc[legs]).to_numpy()])
        loaded, market = self.load_on(day, self.before.terms.iloc[read])
        return loaded.take(np.searchsorted(read, legs)), market


def _named(book: Book) -> pd.DataFrame:
    """Each leg under the names of its ticket."""
    names = book.ticket_rows[["trade_id", "book", "product", "underlying"]].astype("str")
    return names if book.ticket_of is None else names.take(book.tickets.of_leg).reset_index(drop=True)


def _is_balance(trades: pd.DataFrame) -> np.ndarray:
    """Which rows were booked as cash. A premium is cash too, but it is part of what its ticket earns."""
    return has_trait(trades.get("ticket_product", trades["product"]), "is_cash")


def _by_ticket(legs: pd.DataFrame) -> pd.DataFrame:
    """Add up the legs. A ticket takes the most important of their events; if only some have ended, it has paid."""
    tickets = Tickets(legs.groupby(["trade_id", "book"], sort=False).ngroup().to_numpy())
    rank = pd.Index(EVENTS_BY_WEIGHT).get_indexer(legs["event"])
    table = legs.iloc[tickets.best_leg(rank)].reset_index(drop=True)
    figures = legs.select_dtypes(float)
    table[figures.columns] = tickets.sum(figures.to_numpy().T).T
    table.loc[(table["event"] == "expired") & tickets.any(rank == 0), "event"] = "cash_flows"
    return table


def _differ(old: pd.DataFrame, new: pd.DataFrame, match: np.ndarray) -> np.ndarray:
    """Whether each earlier trade's terms differ from its later match's. Tags are ignored; an absent column is blank."""
    differ = np.zeros(len(old), bool)
    for name in {*SHARED, *product_columns()}.difference(RECORDS, NOT_TERMS).intersection([*old, *new]):
        was, now = (frame[name] if name in frame else pd.Series("", frame.index) for frame in (old, new))
        now = now.iloc[match].set_axis(was.index)
        rows = np.flatnonzero((was != now) & (was.notna() | now.notna())) if was.dtype == now.dtype else slice(None)
        differ[rows] |= (_comparable(was.iloc[rows]) != _comparable(now.iloc[rows])).to_numpy()
    return differ


def _comparable(cells: pd.Series) -> pd.Series:
    """As text, in which a number has a point and no zeros to end its decimals."""
    texts = cells.astype("str").fillna("").str.lower()
    return texts.str.replace(r"^(-?\d+)[.,](\d*?)0*$", r"\1.\2", regex=True).str.removesuffix(".")


def largest_change_first(trades: pd.DataFrame) -> pd.DataFrame:
    size = (trades["pv_after"] - trades["pv_before"]).abs() + trades["cash_flows"].abs()
    return trades.iloc[np.argsort(-size.to_numpy(), kind="stable")].reset_index(drop=True)


def by_book(trades: pd.DataFrame, leaves: Collection[str]) -> pd.DataFrame:
    """The figures of `ValueChange.trades`, summed at every level above these books."""
    spelt = sorted(set(book_spellings(leaves, trades["book"].unique()).values()))
    sums = trades.select_dtypes(float).groupby(trades["book"]).sum().reindex(spelt, fill_value=0.0)
    tree = BookTree(sums.index.tolist())
    return pd.DataFrame(tree.roll_up(sums.to_numpy()), pd.Index(tree.nodes, name="book"), sums.columns)


def explain_table(books: pd.DataFrame) -> pd.DataFrame:
    """The table `explain`. Each approach's causes add up to the change in the book's value."""
    parts = [
        books[list(causes)].rename_axis(columns="cause").stack().rename("pnl").reset_index().assign(approach=approach)
        for approach, causes in APPROACHES.items()
    ]
    return pd.concat(parts, ignore_index=True)[["book", "approach", "cause", "pnl"]]
