"""The change in VaR and ES between two days, in three steps that add up: positions, market levels, scenario window."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from risk.book import Book
from risk.kernel.arrays import Array, Indices
from risk.market.history import History
from risk.market.market import Market
from risk.market.scenario_set import Scenarios
from risk.portfolio import Portfolio
from risk.products import has_trait
from risk.spill import Kept
from scenarios.past import levels_in
from scenarios.var.methods import Forecaster, VarPlan, daily_moves, each_pnl, market_moves, scenario_pnl, ticket_pnl
from scenarios.var.settings import VarSettings
from scenarios.var.tables import levels

KEYS = ["method", "book", "measure", "confidence", "horizon"]
STEPS = ("positions", "market", "window")
TICKET_CAUSES = ("new", "ended", "amended")  # they add up to positions
KEPT = "kept"
REFUSED = "refused"  # on one of the two days, so its risk came or went though no position changed
CAUSES = (KEPT, *TICKET_CAUSES, REFUSED)
TICKETS_AT_ONCE = 4000
UNTRANSFORMED = ("historical", "age_weighted", "evt")  # a date's scenario is the same in every window


def figures(forecaster: Forecaster, known: pd.DataFrame | None = None) -> pd.Series:
    """VaR and ES by `KEYS`. `known` holds P&L on this market already (past dates x books), which is not repriced."""
    plans, books = forecaster.plans(), forecaster.book.tree.nodes

    def price(plan: VarPlan) -> Array:
        if known is None or plan.method not in UNTRANSFORMED:
            return scenario_pnl(forecaster.book, forecaster.market, plan.scenarios)
        pnl = known.reindex(plan.scenarios.labels).to_numpy(copy=True)
        if (lacking := np.isnan(pnl[:, 0])).any():
            pnl[lacking] = scenario_pnl(forecaster.book, forecaster.market, plan.scenarios.take(lacking))
        return pnl

    return _keyed(plans, each_pnl(plans, price), books, forecaster.settings)


def _keyed(plans: Sequence[VarPlan], pnls: Sequence[Array], books: list[str], settings: VarSettings) -> pd.Series:
    found: dict[tuple, float] = {}
    for plan, pnl in zip(plans, pnls, strict=True):
        distribution = plan.distribution(pnl, books)
        for level in levels(settings):
            keys = ((plan.method, book, *level, plan.horizon) for book in books)
            found |= zip(keys, plan.multiplier * distribution.value(*level), strict=True)
    return pd.Series(found).rename_axis(KEYS)


class Side(NamedTuple):
    """One of the two days. For each part of the portfolio, `causes` has each ticket's place in `CAUSES`."""

    history: History
    portfolio: Portfolio
    causes: Sequence[Kept[Indices]] = ()

    @property
    def market(self) -> Market:
        return self.history.today


def figures_of(side: Side, settings: VarSettings, history: History) -> pd.Series:
    """One day's VaR and ES, on scenarios from `history`, which ends on that day."""
    return figures(replace(Forecaster.of(side.portfolio, history, settings), market=side.market))


def ticket_causes(book: Book, changes: pd.Series) -> Indices:
    """Each ticket's place in `CAUSES`. `changes` is from `changed_tickets`."""
    places = pd.Series(pd.Index(CAUSES).get_indexer(changes), changes.index)
    return places.reindex(book.ticket_rows["trade_id"], fill_value=0).to_numpy(np.int8)


def _pnl_by_cause(book: Book, causes: Indices, market: Market, scenarios: Scenarios) -> dict[str, Array]:
    of_leg, present = causes[book.tickets.of_leg], np.flatnonzero(np.bincount(causes))
    return {CAUSES[place]: scenario_pnl(book.take(of_leg == place), market, scenarios) for place in present}


def _incremental_var(
    book: Book, causes: Indices, market: Market, plan: VarPlan, total: Array, confidence: float
) -> pd.DataFrame:
    changed, effects = np.flatnonzero(causes), [np.zeros(0)]
    for these in np.array_split(changed, -(-len(changed) // TICKETS_AT_ONCE)) if len(changed) else ():
        own = ticket_pnl(book, market, plan.scenarios, these)
        var = plan.multiplier * plan.read(np.hstack([total, total - own]), ()).value("var", confidence)
        effects.append(var[0] - var[1:])
    named = book.ticket_rows.iloc[changed][["trade_id", "book", "product", "underlying"]].astype("str")
    return named.assign(cause=pd.array(CAUSES, "str")[causes[changed]], var_effect=np.concatenate(effects))


class _ByCause:
    """A day's book, cut into the tickets that were kept and those of each other cause."""

    def __init__(self, forecaster: Forecaster, side: Side) -> None:
        self.forecaster, self.side = forecaster, side
        self.present = _present(side)
        self._pnls: dict[int, tuple[VarPlan, dict[str, Array]]] = {}

    def _pnl(self, plan: VarPlan, causes: Collection[str]) -> Array:
        if plan.shocks_key not in self._pnls:
            work = partial(_pnl_by_cause, market=self.forecaster.market, scenarios=plan.scenarios)
            sums: dict[str, Array] = {}
            for found in self.side.portfolio.map(work, self.side.causes):
                sums |= {name: sums.get(name, 0.0) + pnl for name, pnl in found.items()}
            self._pnls[plan.shocks_key] = plan, sums  # the plan is held, as the key is its shocks' address
        nothing = np.zeros((len(plan.scenarios), len(self.forecaster.book.tree.nodes)))
        return sum((pnl for name, pnl in self._pnls[plan.shocks_key][1].items() if name in causes), nothing)

    def built_up(self, *order: str) -> list[pd.Series]:
        """VaR and ES of the kept tickets, and then as each of these parts joins them."""
        plans, nodes, stages = self.forecaster.plans(), self.forecaster.book.tree.nodes, list[pd.Series]()
        for count, last in enumerate((KEPT, *order)):
            if stages and last not in self.present:
                stages.append(stages[-1])
            else:
                pnls = [self._pnl(plan, (KEPT, *order[:count])) for plan in plans]
                stages.append(_keyed(plans, pnls, nodes, self.forecaster.settings))
        return stages

    def incremental_var(self) -> pd.DataFrame:
        """What each changed ticket adds to the historical VaR of all the others, as `var_effect`."""
        settings, market = self.forecaster.settings, self.forecaster.market
        plan = self.forecaster.plan("historical", settings.horizon[0])
        total = self._pnl(plan, CAUSES)[:, :1] if self.present - {KEPT} else np.zeros(0)
        work = partial(_incremental_var, market=market, plan=plan, total=total, confidence=settings.confidence[0])
        return pd.concat(self.side.portfolio.map(work, self.side.causes))


def _present(side: Side) -> set[str]:
    """The causes that some ticket has."""
    counts = sum(np.bincount(kept.get(), minlength=len(CAUSES)) for kept in side.causes)
    return {CAUSES[place] for place in np.flatnonzero(counts)}


def changed_tickets(before: Book, after: Book, events: pd.DataFrame) -> pd.Series:
    """The cause of each changed ticket, by id. `events` is the table `explain_trades`."""
    was, now = (pd.Index(book.trades["trade_id"].iloc[book.priced]).unique() for book in (before, after))
    # A payment amends nothing.
    events = events[(events["event"] != "cash_flows") | has_trait(events["product"], "is_cash")]
    with_event = {name: pd.Index(rows["trade_id"]).unique() for name, rows in events.groupby("event")}
    ended = was.difference(now).union(with_event.get("expired", was[:0]))
    new, amended = now.difference(was), was.intersection(now).difference(ended)
    amended = amended.intersection(with_event.get("amended", was[:0]).union(with_event.get("cash_flows", was[:0])))
    changes = pd.concat(
        [pd.Series(name, ids, object) for name, ids in zip(TICKET_CAUSES, (new, ended, amended), strict=True)]
    )
    refused = pd.concat([book.trades.loc[book.trades["status"] == "refused", "trade_id"] for book in (before, after)])
    return changes.mask(changes.index.isin(refused), REFUSED)


def steps_of(table: pd.DataFrame) -> list[str]:
    """The columns of the table `var_change` that lead from `before` to `after`."""
    return [name for name in (*STEPS, REFUSED) if name in table]


def var_change(
    before: Side,
    after: Side,
    settings: VarSettings,
    was: pd.Series,
    now: pd.Series,
    known: pd.DataFrame | None = None,
) -> dict[str, pd.DataFrame]:
    """The tables `var_change` and `var_change_trades`: the change from the figures `was` to `now`, split.

    On the earlier market, ended and amended tickets leave the earlier book, the rest age, and then amended and new
    tickets join them. Tickets that were refused on one day leave first and join last, in a step of their own.
    """
    book, market, since = after.portfolio, after.market, before.market.as_of
    later_days = int((after.history.scenario_days > since).sum())
    daily = daily_moves(after.history, book.factors, settings, more_days=later_days)
    whole_market = market_moves(after.history, settings, later_days)
    daily = daily.take(slice(len(daily) - later_days))
    whole_market = whole_market.take(slice(len(whole_market) - later_days)) if whole_market else None
    earlier = market.at_levels(book.factors, levels_in(before.market, market, book.factors))
    first = Forecaster(book, earlier, daily, settings, whole_market=whole_market)
    keys, changes = now.index.union(was.index, sort=False), _present(before) | _present(after)

    def aligned(*stages: pd.Series) -> Array:
        return np.array([stage.reindex(keys, fill_value=0.0) for stage in stages])

    later, leaving = _ByCause(first, after), np.zeros((3, len(keys)))
    built_up, effects = aligned(*later.built_up("ended", "amended", "new", REFUSED)), [later.incremental_var()]
    if changes - {KEPT, "new"}:
        old = _ByCause(Forecaster.of(before.portfolio, before.history, settings), before)
        leaving = np.diff(aligned(*old.built_up("amended", "ended", REFUSED)), axis=0)
        effects.append(old.incremental_var().assign(var_effect=lambda rows: -rows["var_effect"]))
    ended, amended, new, refused = np.diff(built_up, axis=0)
    parts = {"new": new, "ended": ended - leaving[1], "amended": amended - leaving[0]}
    start, moved, end = aligned(was, figures(replace(first, market=market), known), now)
    positions, refused = sum(parts.values()), refused - leaving[2]
    steps = dict(zip(STEPS, (positions, moved - start - positions - refused, end - moved), strict=True))
    steps |= {REFUSED: refused} if REFUSED in changes else {}
    aged = built_up[-1] - start - positions - refused
    table = pd.DataFrame({"before": start, **steps, "after": end, **parts, "aged": aged}, keys)
    return {"var_change": table.reset_index(), "var_change_trades": _largest_first(pd.concat(effects))}


def _largest_first(effects: pd.DataFrame) -> pd.DataFrame:
    """One row for each ticket: an amended one's new terms less its old."""
    tickets = effects.drop_duplicates("trade_id").set_index("trade_id")
    tickets["var_effect"] = effects.groupby("trade_id")["var_effect"].sum()
    return tickets.sort_values("var_effect", key=abs, ascending=False, kind="stable").reset_index()
