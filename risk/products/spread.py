"""A call or put on one commodity price less another: a calendar, location or crack spread. It is settled in cash."""

import numpy as np

from risk.market.contracts import FRONT, SPOT
from risk.market.dates import Days, as_days
from risk.market.kinds import Kind
from risk.pricing.baskets.spread import LOGNORMAL_SPREAD, NORMAL_SPREAD
from risk.products.baskets import FEWEST_DAYS, BasketLegs, estimated_correlation, quoted_correlation, state_correlation
from risk.products.commodity_terms import SPREAD_COLUMNS, CommoditySide, read_sides, unit_cells
from risk.products.contract import Dated, Product, Trades
from risk.products.expiry import closes_around_expiry, settle
from risk.products.splitting import TicketRows

FARTHEST_STRIKE = 3.0  # times the larger side


def split(tickets: TicketRows) -> None:
    """A leg for each price. Its `side_weight` is the price's weight, with any conversion of units in it."""
    table, every = tickets.table, np.ones(len(tickets), bool)
    sides, expiry = read_sides(tickets, every), table.dates("expiry")
    expiry = np.where(np.isnat(expiry), np.minimum(*(_listed_expiry(tickets, side) for side in sides)), expiry)
    table.refuse(~table.blank("side_weight"), "side_weight", "is set by mrisk; give weight and weight_2 instead")
    sound = (sides[0].commodity != "") & (sides[1].commodity != "")
    table.refuse(sound & np.isnat(expiry), "expiry", "is missing, and no listed option gives it; fill it in")
    sound &= ~np.isnat(expiry)
    shared = {"expiry": expiry, **unit_cells(table, every)}
    for name, side in zip("12", sides, strict=True):
        cells = shared | {"underlying": side.commodity, "contract": np.where(side.contract == FRONT, "", side.contract)}
        tickets.add_leg(
            name, sound, side_weight=side.weight[sound], **{column: own[sound] for column, own in cells.items()}
        )


def _listed_expiry(tickets: TicketRows, side: CommoditySide) -> Days:
    days = as_days(np.full(len(tickets), "NaT"))
    for name in filter(None, np.unique(side.commodity).tolist()):
        layout = tickets.history.layout
        listed = layout.calendars.option_expiries(name)
        for contract in set(np.unique(side.contract[side.commodity == name]).tolist()) - {"", FRONT, SPOT}:
            month = layout.contract_of(Kind.COMMODITY.factor(name, contract))
            days[(side.commodity == name) & (side.contract == contract)] = listed.get(month, np.datetime64("NaT", "D"))
    return days


def build(trades: Trades) -> None:
    table, dated = trades.table, trades.dated
    if dated is None:
        return trades.refuse_product("a spread needs two prices; book it in the positions")
    both, sign, strike = BasketLegs.of(trades, np.ones(len(trades), bool)), trades.sign(), table.numbers("strike")
    table.refuse(
        (both.count != 2) & ~table.refused,
        "leg",
        "is one leg of a spread without the other; book the spread as one row",
    )
    table.refuse(np.isnan(strike), "strike", "is missing; fill it in, with 0 for an option to exchange")
    table.refuse(dated.in_quote_currency, "notional_ccy", "a spread's notional is in units; clear the cell")
    pair = both.legs[:, :2]
    weights = table.numbers("side_weight")[pair]
    prices, is_first = trades.forward[pair] * weights, both.place == 0
    too_far = (np.abs(strike) > FARTHEST_STRIKE * np.abs(prices).max(axis=1)) & ~np.asarray(trades.accepted)
    table.refuse(too_far, "strike", "is far larger than both prices; check its unit, or name the trade under `accept`")
    if trades.has_expired:
        payout = np.maximum(sign * (_final_spread(trades, dated, pair, prices) - strike), 0.0)
        settle(trades, np.zeros(len(trades)), payout * is_first)
        return
    mixed = trades.is_normal[pair[:, 0]] != trades.is_normal[pair[:, 1]]
    table.refuse(
        mixed & dated.is_bound[pair].all(axis=1),
        "underlying_2",
        "has another kind of vol than the underlying; quote both as normal or as lognormal",
    )
    trades.extra["notional_multiple"] = np.abs(weights[:, 0]) * is_first
    correlation = _correlation(trades, dated, pair)
    terms = both.terms(trades) | {"holds_value": is_first, "weights": weights, "strike": strike, "sign": sign}
    trades.price_with(LOGNORMAL_SPREAD, ~trades.is_normal, terms | {"correlation": correlation})
    trades.price_with(NORMAL_SPREAD, trades.is_normal, terms | {"correlation": correlation})


def _final_spread(trades: Trades, dated: Dated, pair: np.ndarray, prices: np.ndarray) -> np.ndarray:
    """The spread at expiry: the trade's `fixing`, or else that of the two closes."""
    fixing = trades.table.numbers("fixing")
    before, after, _ = closes_around_expiry(dated)
    trades.table.refuse(
        np.isnan(fixing) & (before != after)[pair].any(axis=1) & dated.is_bound,
        "fixing",
        lambda row: (
            f"the option expired on {dated.expiry[row]}, and the market lacks a close then; give the spread here"
        ),
    )
    trades.check_expiry_closes(np.isnan(fixing) & dated.is_bound)
    return np.where(np.isnan(fixing), prices[:, 0] - prices[:, 1], fixing)


def _correlation(trades: Trades, dated: Dated, pair: np.ndarray) -> np.ndarray:
    correlation, source = quoted_correlation(trades), np.full(len(trades), "quoted", object)
    blank = np.isnan(correlation) & dated.is_bound[pair].all(axis=1) & ~trades.table.refused
    for names in np.unique(dated.closes[pair][blank], axis=0).tolist():
        these = blank & (dated.closes[pair] == names).all(axis=1)
        correlation[these], days = estimated_correlation(dated.history, *map(Kind.COMMODITY.factor, names))
        source[these] = f"estimated from {days} daily moves"
        short = f"is missing, and {' and '.join(names)} have not moved together on {FEWEST_DAYS} days; fill it in"
        trades.table.refuse(these & np.isnan(correlation), "correlation", short)
    state_correlation(trades, np.ones(len(trades), bool), correlation, source)
    return correlation


COLUMNS = ("strike", "call_put", "fixing", "correlation", "side_weight", *SPREAD_COLUMNS)
PRODUCT = Product(
    "spread",
    "option",
    COLUMNS,
    build,
    takes_normal_vols=True,
    converts_notional=False,
    settles_in_cash=True,
    split=split,
    residual_risk="other",
)
