"""How near each live barrier is, and what a touch would do to the trade's value and delta."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from risk.book import Book
from risk.greeks import accumulator_barriers
from risk.greeks.trades import TradeRisk
from risk.kernel import threads
from risk.kernel.arrays import Array, Indices
from risk.market.factors import factor
from risk.market.market import Market
from risk.market.scenario_set import ScenarioSet
from risk.pricing.barriers.single import FLAT_BARRIER, FLAT_TOUCH, SMILE_BARRIER, SMILE_TOUCH
from risk.pricing.models import Formula, Model, Path, Routine
from risk.pricing.payoffs import EuropeanPayoff, smile_european
from risk.pricing.slices import QUANTITIES, Linear, Slice, make_slice
from risk.valuation.revaluation import revalue
from risk.valuation.tasks import Round, RoutineBatch, Task, tasks_of

TRADING_DAYS = 252
# Spot is put just inside the barrier and two steps further in. Steps are a share of the total vol.
JUST_INSIDE, STEP, SMALLEST_STEP = 1e-11, 1e-3, 1e-6
ONE_SIDED_SLOPE = np.array([-1.5, 2.0, -0.5])
ONE_TOUCH = {"at_expiry_if_hit": 1.0} | dict.fromkeys(
    ("asset", "cash", "at_hit", "hit_in_asset", "at_expiry_if_missed"), 0.0
)
TOUCH_FORMULAS: dict[Model, Model] = {FLAT_BARRIER: FLAT_TOUCH, SMILE_BARRIER: SMILE_TOUCH}


def flat_values(risk: TradeRisk, market: Market) -> Array:
    """Each trade's value in the reporting currency with all risk reversals and butterflies at zero."""
    if "flat_values" not in risk.kept:
        book, values = risk.book, risk.pv.copy()
        if (smiling := np.append(book.grid.has_smile, False)[book.slice_of]).any():
            wings = [name for name in book.factors if factor(name).is_smile_quote]
            flat = market.with_levels(dict.fromkeys(wings, 0.0))
            values[smiling] = revalue(book.take(smiling), flat, by="trade")[:, 0]
        risk.kept["flat_values"] = values
    return risk.kept["flat_values"]


def barrier_watch(risk: TradeRisk, market: Market) -> pd.DataFrame:
    """One row for each barrier that can still be touched, nearest first. docs/barriers.md defines the columns."""
    book, marks, trades = risk.book, risk.marks, risk.book.trades
    model_groups = [group for group in book.model_groups if "knocks_in" in group.terms]
    accumulators = accumulator_barriers.with_live_barrier(book)
    if not model_groups and not accumulators:
        return pd.DataFrame()
    work = Round.of(book.grid, book.factors, market, ScenarioSet.unchanged(), local=True)
    chance, tables = _one_touch_values(work, replace(book, model_groups=model_groups)) / marks.discount, []
    if accumulators:
        rows, knock_out_chance = accumulator_barriers.knock_out_probabilities(book, accumulators, market)
        chance[rows], trades = knock_out_chance, accumulator_barriers.with_barrier_columns(trades, accumulators)
        model_groups += accumulator_barriers.on_the_solver(accumulators)
    live = np.zeros(len(book), bool)
    live[np.concatenate([group.trades for group in model_groups])] = True
    daily = _daily_vol(book, market, live, marks.total_vol, marks.years)
    for inwards, kinds, column in ((-1.0, "up|double", "barrier_high"), (1.0, "down|double", "barrier_low")):
        these = live & trades["barrier_type"].str.match(kinds, na=False).to_numpy(bool)
        level = trades[column].fillna(trades["barrier"]).to_numpy()
        distance, step = np.log(level / marks.spot), inwards * np.maximum(STEP * marks.total_vol, SMALLEST_STEP)
        shifts = (distance + inwards * JUST_INSIDE)[:, None] + step[:, None] * np.arange(3)
        before, after = _values_around(
            work, replace(book, model_groups=[group.take(these[group.trades]) for group in model_groups]), shifts
        )
        jump = (after - before) * book.quantity[:, None]
        slope = jump @ ONE_SIDED_SLOPE / step
        figures = {
            "spot": marks.spot,
            "barrier": level,
            "watched_today": book.high_edge <= level if inwards < 0 else book.low_edge >= level,
            "distance_pct": 100 * np.expm1(distance),
            "distance_sd": -inwards * distance / daily,
            "touch_probability": np.clip(chance, 0.0, 1.0),
            "value_jump": (after[:, 0] * book.quantity - risk.pv_local) * marks.fx_rate,
            "value_gap": (jump[:, 0] - inwards * JUST_INSIDE * slope) * marks.fx_rate,
            "delta_jump": slope / level,
        }
        named = trades[["trade_id", "book", "product", "underlying", "barrier_type", "expiry"]]
        named = named.assign(product=book.ticket_rows["product"].array.take(book.tickets.of_leg))
        tables.append(named.assign(**figures)[these])
    table = pd.concat(tables, ignore_index=True)
    if book.ticket_of is not None:  # legs that share a barrier jump together
        same = table.groupby(["trade_id", "underlying", "barrier"], observed=True)
        jumps = ["value_jump", "value_gap", "delta_jump"]
        table = table.assign(**same[jumps].transform("sum"))[(same.cumcount() == 0).to_numpy()]
    return table.sort_values("distance_sd", kind="stable").reset_index(drop=True)


def _daily_vol(book: Book, market: Market, live: Array, total_vol: Array, years: Array) -> Array:
    """One day's standard deviation of log spot, at the ATM vol to expiry; on the expiry day, at the shortest one."""
    vol = np.divide(total_vol, np.sqrt(years), out=np.full(len(book), np.nan), where=years > 0)
    for underlying, rows in book.take(today := np.flatnonzero(live & (years == 0))).by_underlying.items():
        vol[today[rows]] = market.levels[market.layout.surface(underlying).atm.names[0]]
    return vol / np.sqrt(TRADING_DAYS)


@dataclass
class _ShiftedSpots(RoutineBatch):
    """Today's market with each trade's log spot moved by its own amounts, which no set of scenarios can do."""

    today: Array  # slices x quantities
    shifts: Array  # trades x points

    @cached_property
    def market(self) -> Slice:
        grid, anchor = self.round.grid, self.round.anchor[self.slices, None]
        given = Linear(*self.today[self.slices].T[:, :, None].repeat(self.shifts.shape[1], axis=2))
        given = given._replace(log_spot=given.log_spot + self.shifts)
        anchor = np.where(np.isnan(anchor), given.log_spot + given.carry, anchor)
        with np.errstate(over="ignore"):
            return make_slice(given, anchor, grid.atm_shift[self.slices, None], grid.is_normal[self.slices, None])

    def along(self, trades: Indices, years: Array) -> Path:
        tables = super().along(trades, years).by_point()
        log_forward, variance, log_discount = (table.repeat(self.shifts.shape[1], axis=1) for table in tables)
        return Path(np.arange(len(trades)), log_forward + self.shifts[trades], variance, log_discount)

    def _moved(self, trades: Indices, given: Linear) -> Linear:
        given = Linear(*(table.repeat(self.shifts.shape[1], axis=1) for table in given))
        return given._replace(log_spot=given.log_spot + self.shifts[trades])

    @property
    def surfaces(self) -> Indices:
        """Under sticky strike each trade's own move gives it its own smiles, by moneyness."""
        return super().surfaces if self.round.sticky_state is None else np.arange(len(self.slices))


def _evaluate(work: Round, book: Book, shifts: Array) -> Iterator[tuple[Indices, tuple[Array, Array]]]:
    """Yield, part by part, the trades and one unit's value with its barriers as they are and once they are touched."""
    today = (work.grid.matrix() @ work.state[work.place_of, 0]).reshape(-1, QUANTITIES)

    def evaluate(task: Task) -> tuple[Array, Array]:
        batch = _ShiftedSpots(work, task.terms, task.slices, task.scenarios, today, shifts[task.trades])
        if isinstance(task.model, Routine) and "guaranteed" in task.terms:
            knocked_out = replace(batch, terms=accumulator_barriers.knocked_out(task.terms))
            return task.model.value(batch)[0], task.model.value(knocked_out)[0]
        terms = {name: column[:, None] for name, column in task.terms.items()}
        if isinstance(task.model, Formula):
            return task.model.value(batch.market, task.model.terms(**terms)), _touched_value(batch.market, terms)
        return task.model.value(batch)[0], _touched_value(batch.market, terms)

    tasks = list(tasks_of(book, book.leaf_of, 1))
    return zip((task.trades for task in tasks), threads.in_order(evaluate, tasks), strict=True)


def _touched_value(market: Slice, terms: Mapping[str, Array]) -> Array:
    """One unit's value once its barrier is touched: what has knocked in, and what the touch pays."""
    option = terms["knocks_in"] * smile_european(
        market, EuropeanPayoff(*(terms[name] for name in EuropeanPayoff._fields))
    )
    unit_price = np.where(terms["hit_in_asset"], market.spot / terms.get("unit_price", 1.0), 1.0)
    return market.discount * (option + terms["at_expiry_if_hit"]) + terms["at_hit"] * unit_price


def _values_around(work: Round, book: Book, shifts: Array) -> tuple[Array, Array]:
    before, after = np.zeros((2, *shifts.shape))
    for trades, (alive, touched) in _evaluate(work, book, shifts):
        before[trades] += alive
        after[trades] = touched  # each of a trade's model groups holds all its terms
    return before, after


def _one_touch_values(work: Round, book: Book) -> Array:
    """The value of one unit paid at expiry if the trade's barriers are touched, under the trade's own model."""
    values = np.zeros(len(book))
    touches = [
        replace(group.with_terms(**ONE_TOUCH), model=TOUCH_FORMULAS.get(group.model, group.model))
        for group in book.model_groups
    ]
    for trades, (value, _) in _evaluate(work, replace(book, model_groups=touches), np.zeros((len(book), 1))):
        values[trades] = value[:, 0]
    return values
