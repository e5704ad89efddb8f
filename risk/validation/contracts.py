"""Each trade's terms in plain numbers, and the engine that is to check it."""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd

from risk.book import Book
from risk.market.history import History
from risk.products import has_trait, registry
from risk.products.expiry import SETTLING
from risk.statuses import KNOCKED
from risk.tables import Table
from risk.tickets import is_fixing_leg
from risk.validation import commodities, engines
from risk.validation.engines import CURVES, Engine, NoEngine, TradeRow
from risk.validation.markets import BumpedInputs, Inputs

RESOLVED = (
    *("product", "underlying", "status", "model", "strike", "call_put", "expiry", "barrier_type", "barrier"),
    *("barrier_low", "barrier_high", "rebate", "window_start", "window_end", "monitoring", "touch_date", "payout"),
    *("cash", "pay_at", "fixed_share", "average_so_far", "trade_date", "asset_due", "cash_due", "open_fixings"),
)


def contracts(book: Book, table: Table, history: History) -> pd.DataFrame:
    """The terms of a book's priced trades, from it and their rows of the positions. Days count from the as-of date.

    Barrier touches, the outcome of expired options, and monitoring and fixing dates are taken from our own book.
    """
    terms = book.trades.reindex(columns=RESOLVED)
    terms = terms.astype(dict.fromkeys(terms.select_dtypes("category"), object))
    # No check may guess what a product without an engine pays, so its payoff and barriers are left unread.
    is_known = terms["product"].isin(list(ENGINES))
    terms["payoff"] = terms["product"].map({name: registry()[name].payoff for name in ENGINES}).where(is_known, "other")
    terms["payoff"] = terms["product"].map(PAYOFFS_OF_AVERAGES).fillna(terms["payoff"])
    kind = terms["barrier_type"].astype("str").fillna("").where(is_known, "")

    def days(column: str) -> pd.Series:
        return (pd.to_datetime(terms[column]) - history.as_of).dt.days

    terms = terms.assign(
        sign=np.where(terms["call_put"] == "put", -1.0, 1.0),
        low=terms["barrier_low"].fillna(terms["barrier"].where(kind.str.startswith("down"))).fillna(0.0),
        high=terms["barrier_high"].fillna(terms["barrier"].where(kind.str.startswith("up"))).fillna(np.inf),
        knocks_in=kind.str.endswith("_in"),
        rebate=terms["rebate"].fillna(0.0),
        opens=days("window_start").fillna(0.0),
        closes=days("window_end").fillna(np.inf),
        # A flagged touch with no known start may have come on any day, and has been paid for.
        touched_today=(days("touch_date") == 0)
        & ((table.flags("touched") != 1) | terms["trade_date"].notna() | terms["window_start"].notna()),
        average=table.text("average").str.lower().to_numpy(),
        settlement=table.text("settlement_ccy").str.upper().to_numpy(),
        is_past_fixing=is_fixing_leg(table.text("leg")) & (terms["status"] == SETTLING),
        fixing=table.numbers("fixing"),
        is_normal=book.grid.is_normal[book.slice_of],
    )
    for name in ("monitoring_times", "fixing_shares"):
        column = np.full(len(book), None)
        for group in (group for group in book.model_groups if name in group.terms):
            column[group.trades] = group.terms[name]
        column[~is_known.to_numpy()] = None
        terms[name] = column
    at_intervals = kind.ne("") & terms["monitoring"].ne("continuous")
    # A barrier whose one monitoring date is its expiry may be replicated, by models that hold no dates.
    at_expiry = at_intervals & (terms["opens"] == days("expiry"))
    only_dates = pd.Series(list(terms["opens"].to_numpy()[at_expiry, None] / 365), terms.index[at_expiry], object)
    terms["monitoring_times"] = terms["monitoring_times"].mask(at_expiry, only_dates)
    undecided = kind.ne("") & ~terms["status"].isin(KNOCKED) & (terms["closes"] >= 0) & (days("expiry") > 0)
    undecided &= ~at_intervals | terms["monitoring_times"].notna()
    is_settling, kinds = terms["status"] == SETTLING, _kinds(terms, kind, undecided, at_intervals)
    return terms.assign(
        undecided=undecided,
        kind=kinds.mask(is_settling, terms["product"].astype("str") + f", {SETTLING}"),
        payoff=terms["payoff"].mask(is_settling, "linear"),
    )


def _kinds(terms: pd.DataFrame, kind: pd.Series, undecided: pd.Series, at_intervals: pd.Series) -> pd.Series:
    """Each trade's row in the coverage table: its product and features, such as "barrier, double"."""
    features = {
        "double": undecided & kind.str.startswith("double"),
        "window": undecided & ((terms["opens"] > 0) | terms["window_end"].lt(terms["expiry"]))
        if kind.ne("").any()
        else False,
        "discrete": undecided & at_intervals,
        "with barrier": undecided & (terms["payoff"] == "digital"),
        "decided": kind.ne("") & ~undecided,
        "geometric": (terms["payoff"] == "average") & (terms["average"] == "geometric"),
        "normal vols": terms["is_normal"] & has_trait(terms["product"], "is_option"),
        "simulated": terms["model"] == "monte_carlo",
    }
    names = terms["product"].astype("str")
    for words, has in features.items():
        names = names + np.where(has, f", {words}", "")
    return names


def in_ticks(terms: pd.DataFrame, bumped: BumpedInputs) -> pd.DataFrame:
    """The terms with their times in ticks. A tick is a fraction of a day that QuantLib is given as a whole day."""
    per_day = bumped.ticks_a_day
    monitoring_count = [
        None if years is None else np.round(years * 365) * ticks
        for years, ticks in zip(terms["monitoring_times"], per_day, strict=True)
    ]
    return terms.assign(
        ticks=bumped.days * per_day,
        opens=terms["opens"] * per_day,
        closes=terms["closes"] * per_day,
        monitoring_ticks=pd.Series(monitoring_count, terms.index, object),
    )


def engine_for(trade: TradeRow, today: Inputs, bumped: BumpedInputs, history: History) -> Engine:
    """The QuantLib engine that checks a trade. Raises `NoEngine` where QuantLib cannot be the reference."""
    if trade.open_fixings == 0 or trade.is_past_fixing:  # of a TARF or an accumulator; what it is owed is known
        return _settling(trade)
    if trade.product not in ENGINES:
        raise NoEngine(f"no QuantLib engine is known for a {trade.product}")
    choose = _settling if trade.status == SETTLING else ENGINES[trade.product]
    return choose(trade, today, bumped, history)


def _settling(trade: TradeRow, *_: object) -> Engine:
    return Engine(CURVES, lambda i: i.discount * (trade.asset_due * i.forward + trade.cash_due))


def _cash(trade: TradeRow, today: Inputs, bumped: BumpedInputs, history: History) -> Engine:
    return Engine(CURVES, lambda i: i.discount * (1.0 if trade.underlying == history.layout.currency else i.forward))


def _future(trade: TradeRow, today: Inputs, *_: object) -> Engine:
    return Engine(CURVES, lambda i: i.forward - (today.forward if math.isnan(trade.strike) else trade.strike))


def _forward(trade: TradeRow, *_: object) -> Engine:
    return Engine(CURVES, lambda i: i.discount * (i.forward - trade.strike))


def _european(trade: TradeRow, today: Inputs, bumped: BumpedInputs, history: History) -> Engine:
    in_cash = trade.settlement or registry()[trade.product].settles_in_cash
    if in_cash and history.layout.conventions.is_pair(trade.underlying):
        usual = history.layout.calendars.spot(trade.underlying, np.datetime64(trade.expiry, "D"))
        if bumped.book.trades["delivery"].iloc[trade.Index] != usual:
            raise NoEngine("it is paid in cash on another day than the spot date of its fixing")
    return engines.european(trade)


def _with_barriers(trade: TradeRow, today: Inputs, *_: object) -> Engine:
    return engines.barrier(trade, today) if trade.undecided else _decided(trade)


def _ndf(trade: TradeRow, today: Inputs, bumped: BumpedInputs, history: History) -> Engine:
    if pd.isna(trade.expiry):
        return _forward(trade)
    strike, pair = trade.strike, trade.underlying
    in_base = trade.settlement == pair[:3] or (not trade.settlement and pair[3:] != "USD")
    fixes = np.datetime64(trade.expiry, "D")
    fixing = history.prices(pair)[fixes] if math.isnan(trade.fixing) and fixes < history.as_of else trade.fixing
    years = float((history.layout.calendars.spot(pair, fixes) - history.as_of).astype(int)) / 365
    delivery = bumped.book.grid.delivery_years[bumped.book.slice_of[trade.Index]]
    lag = history.layout.spot_years(pair)

    def price(i: Inputs) -> float:
        # As we do, the carry up to the fixing's spot date is taken as its share of the carry to delivery.
        share = (years - lag) / (delivery - lag) if delivery != lag else 1.0
        rate = i.spot * (i.forward / i.spot) ** share if math.isnan(fixing) else fixing
        return i.discount * (rate - strike) * (i.forward / rate if in_base else 1.0)

    return Engine(CURVES, price)


def _decided(trade: TradeRow) -> Engine:
    """The engine for a trade whose barriers no longer matter. It is a plain payoff, a sure payment or nothing."""
    touched, is_touch = trade.status in KNOCKED, trade.payoff == "touch"
    has_payoff = touched == trade.knocks_in and not (is_touch and trade.pay_at == "hit")
    rebate = 0.0 if is_touch else trade.rebate
    late, now = rebate * (trade.knocks_in and not touched), rebate * (trade.touched_today and not trade.knocks_in)
    due = is_touch and trade.pay_at == "hit" and trade.touched_today

    def sure(i: Inputs) -> float:
        if due:
            return i.spot if trade.payout == "asset" else trade.cash
        return has_payoff * i.discount * (i.forward if trade.payout == "asset" else trade.cash)

    plain = (
        Engine(CURVES, sure) if is_touch else engines.european(trade) if has_payoff else Engine(CURVES, lambda _: 0.0)
    )
    return plain._replace(price=lambda i: plain.price(i) + late * i.discount + now)


# The one place outside risk.products that names products. A product that is not here is reported as not checked.
ENGINES: dict[str, Callable[[TradeRow, Inputs, BumpedInputs, History], Engine]] = {
    "cash": _cash,
    "forward": _forward,
    "future": _future,
    "ndf": _ndf,
    "european": _european,
    "ndo": _european,
    "american": lambda trade, today, *_: engines.american(trade, today),
    "asian": lambda trade, today, *_: engines.asian(trade, today),
    "barrier": _with_barriers,
    "digital": _with_barriers,
    "touch": _with_barriers,
    "swap": commodities.swap,
    "spread": commodities.spread,
    "average_price_option": commodities.average_price_option,
}
# The engines of these averages read today's market, so the checks of Asians on a flat one must pass them over.
PAYOFFS_OF_AVERAGES = {"swap": "linear", "average_price_option": "other"}
