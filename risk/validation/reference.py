"""Values and Greeks from the reference engines. Greeks are finite differences, in the units of a daily run."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from risk import progress
from risk.book import Book
from risk.kernel.arrays import Array, Indices, Mask
from risk.market.history import History
from risk.validation.contracts import engine_for, in_ticks
from risk.validation.engines import Engine, NoEngine, TradeRow, asian, evaluation_date
from risk.validation.lattice import average_option, discrete_barrier
from risk.validation.markets import RATE_STEP, BumpedInputs, Inputs

MEASURES = ("pv", "delta", "gamma", "vega", "theta", "rho_dom", "rho_for")
QUANTLIB, QUADRATURE = "QuantLib", "quadrature"
LINEAR_WIDTH = 0.1  # stands in for the total vol where a trade has none
ROUNDING = 2e-14  # of a value, as a share of the payoff's size
TRADES_AT_ONCE = 2000


@dataclass(frozen=True)
class Reference:
    """`values` and `tolerances` are measures x trades, NaN where there is no engine."""

    values: Array
    tolerances: Array
    described: pd.DataFrame  # check, engine, and why_not_quantlib


def on_flat_market(terms: pd.DataFrame) -> Mask:
    """The trades for which the engines take neither a smile nor a term structure."""
    return (terms["undecided"] | (terms["payoff"] == "average")).to_numpy()


def reference_figures(
    book: Book, terms: pd.DataFrame, history: History, fineness: float = 1.0, *, smile: Mask | bool = True
) -> Reference:
    """For a book of priced trades and their `contracts`. The steps in spot and time are divided by `fineness`."""
    has_smile = book.grid.has_smile[book.slice_of] & terms["strike"].notna().to_numpy() & ~on_flat_market(terms) & smile
    bumped = BumpedInputs(
        book, history.today, terms["strike"].to_numpy(), has_smile & (terms["payoff"] != "touch").to_numpy(), fineness
    )
    terms = in_ticks(terms.reset_index(drop=True), bumped)
    values, tolerances = np.full((2, len(MEASURES), len(book)), np.nan)
    described = np.full((len(book), 3), "", object)
    parts = np.array_split(np.arange(len(book)), 1 + len(book) // TRADES_AT_ONCE)
    with evaluation_date(), progress.task("Pricing with QuantLib", len(parts)) as advance:
        for rows in parts:
            todays = map(Inputs._make, bumped.inputs(rows, np.zeros(len(rows)))[:, 0].tolist())
            chosen = [
                _choose(*pair, bumped, history) for pair in zip(terms.iloc[rows].itertuples(), todays, strict=True)
            ]
            described[rows] = [(check, engine.name, why) for check, engine, why in chosen]
            engines = [engine for _, engine, _ in chosen]
            values[:, rows], tolerances[:, rows] = _figures(bumped, rows, terms.iloc[rows], engines, fineness)
            advance()
    described[np.isnan(values[0]) & (described[:, 0] != "")] = "", "", "QuantLib fails on it"
    frame = pd.DataFrame(described, columns=["check", "engine", "why_not_quantlib"], dtype="str")
    return Reference(values, tolerances, frame)


def _choose(trade: TradeRow, today: Inputs, bumped: BumpedInputs, history: History) -> tuple[str, Engine, str]:
    try:
        return QUANTLIB, engine_for(trade, today, bumped, history), ""
    except NoEngine as reason:
        if trade.monitoring_ticks is not None:
            return QUADRATURE, discrete_barrier(trade, today), str(reason)
        if trade.payoff == "average":
            return QUADRATURE, asian(trade, today, average_option), str(reason)
        return "", Engine("", lambda _: math.nan), str(reason)


def _prices(engine: Engine, bumps: list[list[float]]) -> list[float]:
    try:
        return [engine.price(Inputs._make(given)) for given in bumps]
    except RuntimeError:
        return [math.nan] * len(bumps)


def _figures(
    bumped: BumpedInputs, rows: Indices, terms: pd.DataFrame, engines: list[Engine], fineness: float
) -> tuple[Array, Array]:
    precision, relative, share = np.array([engine[2:] for engine in engines]).reshape(-1, 3).T
    spot, total_vol, book = bumped.spot[rows], bumped.total_vol[rows, 0], bumped.book
    level = np.maximum(np.abs(spot), np.where(bumped.is_normal[rows], np.maximum(total_vol, 1.0), 0.0))
    width = np.where(total_vol > 0, total_vol * np.where(bumped.is_normal[rows], 1.0, spot), LINEAR_WIDTH * level)
    room = np.minimum(spot - book.low_edge[rows], book.high_edge[rows] - spot)  # to a barrier, or a kink at expiry
    step = np.maximum(np.minimum(share * width / fineness, room / 4), 1e-10 * level)
    prices = np.array(list(map(_prices, engines, bumped.inputs(rows, step).tolist()))).reshape(len(rows), -1).T
    value, up, down, vol_up, vol_down, dom_up, dom_down, for_up, for_down, later, later_still = prices
    vol_step, ticks = np.where(bumped.vol_step[rows] > 0, bumped.vol_step[rows], np.inf), bumped.ticks_a_day[rows]
    raw = np.array(
        [
            value,
            (up - down) / (2 * step),
            (up - 2 * value + down) / step**2,
            (vol_up - vol_down) / (2 * vol_step),
            (4 * later - later_still - 3 * value) * ticks / 2,
            (dom_up - dom_down) / (2 * RATE_STEP),
            (for_up - for_down) / (2 * RATE_STEP),
        ]
    )
    # A Greek that happens to be near zero is held to the size that the trade's other Greeks give it.
    years, one = np.maximum(bumped.days[rows], 1.0) / 365, np.ones(len(rows))
    vol = np.where(total_vol > 0, total_vol / np.sqrt(years), np.inf)
    natural = np.array([0 * one, 1 / width, width**-2, 1 / vol, 1 / (365 * years), *[years * level / width] * 2])
    size = np.max(np.abs([raw[1] * width, raw[2] * width**2, raw[3] * np.nan_to_num(vol, posinf=0.0)]), axis=0)
    payoff = np.where(terms["payout"] == "cash", terms["cash"].astype(float) + np.abs(terms["rebate"]), level)
    payoff = np.where(terms["payoff"] == "linear", np.fmax(level, 1.0), payoff)
    per_step = np.array([one, 1 / step, 4 / step**2, 1 / vol_step, 4 * ticks, one / RATE_STEP, one / RATE_STEP])
    bounds = relative * (np.abs(raw) + 0.1 * size * natural) + payoff * (ROUNDING * per_step + precision * natural)
    bounds[0] = precision * payoff
    fx = bumped.fx[rows]
    is_scaled = bumped.is_normal[rows] & (total_vol > 0)
    price = np.where(is_scaled, np.maximum(np.abs(spot), vol), 1.0)
    vol_point = 0.01 * np.where(is_scaled, price * np.exp(-((total_vol / price) ** 2) / 8), 1.0)
    units = book.quantity[rows] * np.array([fx, one, 0.01 * np.abs(spot), vol_point * fx, fx, 1e-4 * fx, 1e-4 * fx])
    bounds[1:, room < 4 * step] = raw[1:, room < 4 * step] = np.nan  # right on a barrier, a Greek has one side only
    raw[1:, np.isnan(relative)] = np.nan  # an engine without a tolerance gives only the value
    return raw * units, bounds * np.abs(units)
