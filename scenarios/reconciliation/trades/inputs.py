"""The ways in which a vendor's inputs or model may differ from ours."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from risk.market.history import History
from risk.market.kinds import ATM, Kind, patterns_of
from risk.products import has_trait
from risk.products.expiry import SETTLING
from risk.statuses import KNOCKED
from risk.validation.models import (
    MONITORING_DATES_A_YEAR,
    has_live_barrier,
    shifted_barriers,
    under_local_vol,
    under_vanna_volga,
)
from risk.validation.repricing import BUSINESS_DAYS_A_YEAR, Changes, set_cells
from scenarios.reconciliation.trades.causes import GROSS, InputCause

Applies = Callable[[pd.DataFrame], Any]


def _is(column: str, *values: Any) -> Applies:
    return lambda trades: trades[column].isin(values) if column in trades else False


def _all(*tests: Applies) -> Applies:
    return lambda trades: np.logical_and.reduce([np.broadcast_to(test(trades), len(trades)) for test in tests])


def _is_dated(trades: pd.DataFrame) -> pd.Series:
    return pd.Series(~has_trait(trades["product"], "is_cash"), trades.index)


def _is_option(trades: pd.DataFrame) -> Any:
    return (trades["status"] != SETTLING) & ~has_trait(trades["product"], "is_linear")


def _is_path_dependent(trades: pd.DataFrame) -> Any:
    has_window = trades.reindex(columns=["window_start", "window_end"]).notna().any(axis=1)
    return has_window | has_trait(trades["product"], "is_average") | (trades["model"] != "closed_form")


def _is_strip(trades: pd.DataFrame) -> pd.Series:
    """The legs that hold the open fixings of a TARF or an accumulator."""
    return trades.reindex(columns=["open_fixings"])["open_fixings"].notna()


def _on_a_smile(trades: pd.DataFrame) -> Any:
    return trades["has_smile"] & ~np.asarray(has_live_barrier(trades))


def _ends_on(weekday: int) -> Applies:
    return lambda trades: trades["expiry"].fillna(trades["delivery"]).dt.day_of_week == weekday


def _moved_dates(typed: pd.DataFrame, trades: pd.DataFrame, history: History, days: int) -> pd.DataFrame:
    """Move each trade's expiry. Its delivery date moves with it, unless the positions give one."""
    step, is_option = pd.Timedelta(days=days), _is_option(trades)
    given = typed.reindex(columns=["delivery"])["delivery"].pipe(lambda cells: cells.notna() & (cells != ""))
    expiry = trades["expiry"] + step
    delivery = trades["delivery"].where(is_option, trades["delivery"] + step).where(given)
    return typed.assign(expiry=expiry, delivery=delivery.mask(delivery < expiry, expiry))


def _call_for_put(typed: pd.DataFrame, trades: pd.DataFrame, history: History) -> pd.DataFrame:
    return typed.assign(call_put=np.where(trades["call_put"] == "call", "put", "call"))


def _untouched(typed: pd.DataFrame, trades: pd.DataFrame, history: History) -> pd.DataFrame:
    """The positions as if no barrier had been touched."""
    opens = trades["window_start"].where(trades["window_start"] > history.as_of)
    closed = trades["window_end"] < history.as_of
    # A window that has closed is moved to a day on which nothing was quoted, so that no close can have touched.
    ends = trades["window_end"].mask(closed, pd.Timestamp(history.days[0] - 1))
    return typed.assign(touched="", trade_date="", window_start=opens, window_end=ends)


def _input(key: str, words: str, slots: str, applies: Applies = lambda _: True, **more: Any) -> InputCause:
    """An input cause. `slots` are separated by spaces; further keywords are the cause's own, or its `Changes`."""
    own = {name: more.pop(name) for name in ("burden", "after", "is_free") if name in more}
    return InputCause(key=key, words=words, slots=tuple(slots.split()), changes=Changes(**more), applies=applies, **own)


def _day_off(word: str, days: int) -> list[InputCause]:
    """The ways in which an expiry can be one day out."""
    words, weekend = f"expiry one day {word}", _ends_on(4 if days > 0 else 0)
    move, over_weekend = (partial(_moved_dates, days=count) for count in (days, 3 * days))
    return [
        _input(f"expiry_{word}", words, "dates", _is_dated, edits=(move,)),
        _input(f"expiry_business_day_{word}", f"{words} (a business day)", "dates", weekend, edits=(over_weekend,)),
        _input(f"dates_{word}", words, "dates", _is_option, expiry_days=days, delivery_days=days),
        _input(f"vol_time_{word}", words, "dates", _is_option, expiry_days=days),
    ]


def _monitored(watched: str) -> list[InputCause]:
    """Discrete barrier monitoring: by a shifted continuous barrier, and by simulation where that comes near."""
    words = f"barrier monitored {watched} (discrete), not continuously"
    applies = _all(has_live_barrier, _is("monitoring", "continuous"))
    shifted = _input(
        f"shifted_{watched}", words, "watch", applies, edits=(partial(shifted_barriers, frequency=watched),)
    )
    simulated = partial(set_cells, monitoring=watched, model="")
    return [shifted, _input(f"watched_{watched}", words, "watch", applies, edits=(simulated,), after=shifted)]


_PAIR, _DISCRETE = _is("is_pair", True), _all(has_live_barrier, _is("monitoring", *MONITORING_DATES_A_YEAR))
_SMILE_BARRIER = _all(has_live_barrier, _is("has_smile", True))

INPUTS = [
    _input("yesterdays_spot", "yesterday's spot", "spot", stale=patterns_of("fx", "commodity")),
    _input("yesterdays_vols", "yesterday's vols", "vols", _is_option, stale=patterns_of("vol")),
    _input(
        "yesterdays_atm_vols",
        "yesterday's vols (ATM only)",
        "vols",
        _is("has_smile", True),
        stale=(Kind.VOL.factor("*", ATM),),
    ),
    _input("yesterdays_rates", "yesterday's rates", "curves", stale=patterns_of("rates")),
    _input("yesterdays_market", "yesterday's market (spot, vols and rates)", "spot vols curves", stale=("*",)),
    _input("previous_day", "valued as of the previous day", "spot vols curves dates history", previous_day=True),
    *_day_off("later", 1),
    *_day_off("earlier", -1),
    _input("no_spot_lag", "no spot lag", "lag", _PAIR, spot_lag=False),
    _input("same_day_dates", "no spot lag", "lag history", _PAIR, same_day_dates=True),
    _input("value_at_spot_date", "value at the spot date", "lag discount", _PAIR, discount_to="spot"),
    _input("undiscounted", "not discounted (value at delivery)", "discount", discount_to="delivery"),
    _input("swapped_rates", "swapped rates (domestic for foreign)", "swap", _PAIR, swapped_rates=True),
    _input("rates_act_360", "day count ACT/360 for rates", "basis", rate_basis=360),
    _input("act_360", "day count ACT/360 for rates and vol", "basis clock", _is_option, rate_basis=360, vol_basis=360),
    _input("vol_act_360", "day count ACT/360 for vol", "clock", _is_option, vol_basis=360),
    _input("act_365_25", "day count ACT/365.25", "basis clock", rate_basis=365.25, vol_basis=365.25),
    _input(
        "vol_bus_252", "day count of business days / 252 for vol", "clock", _is_option, vol_basis=BUSINESS_DAYS_A_YEAR
    ),
    _input("annual_compounding", "annual compounding of rates", "compounding", compounding="annual"),
    _input("simple_compounding", "simple compounding of rates", "compounding", compounding="simple"),
    _input("atm_vol", "ATM vol for smile vol", "smile", _on_a_smile, smile=False),
    _input("flat_vol_barrier", "flat-vol barrier price, with no smile", "smile", _SMILE_BARRIER, smile=False),
    _input(
        "vanna_volga",
        "vanna-volga barrier price",
        "smile",
        _all(_SMILE_BARRIER, lambda trades: (trades["model"] != "closed_form") | ~trades["vanna_volga"]),
        edits=(under_vanna_volga,),
        vanna_volga=True,
    ),
    _input(
        "local_vol",
        "local-vol barrier price",
        "smile",
        _all(_SMILE_BARRIER, lambda trades: trades["mixing"] != 0),
        edits=(under_local_vol,),
    ),
    _input(
        "lognormal_average",
        "Asian at its strike's vol, not local vol",
        "smile",
        lambda trades: trades["has_smile"] & has_trait(trades["product"], "is_average"),
        lognormal_averages=True,
    ),
    _input(
        "continuous",
        "barrier monitored continuously, not at discrete times",
        "watch",
        _DISCRETE,
        edits=(partial(set_cells, monitoring="continuous", model=""),),
    ),
    _input(
        "shifted_barrier",
        "discrete barrier approximated by a shifted continuous one",
        "watch",
        _DISCRETE,
        edits=(partial(shifted_barriers, frequency="daily"),),
    ),
    _input(
        "flat_term_structure",
        "one flat rate and vol to expiry, not the term structure",
        "paths",
        _is_path_dependent,
        flat_paths=True,
    ),
    *_monitored("daily"),
    *_monitored("weekly"),
    _input(
        "missed_touch",
        "missed touch: the vendor has the barrier as not touched",
        "touch watch",
        _all(_is("status", *KNOCKED), lambda trades: ~_is_strip(trades)),
        edits=(_untouched,),
        burden=GROSS,
    ),
    _input(
        "extra_touch",
        "a touch that we do not have",
        "touch watch",
        has_live_barrier,
        edits=(partial(set_cells, touched="yes"),),
        burden=GROSS,
    ),
    _input(
        "call_for_put", "call for put (inverted pair)", "side", _is("call_put", "call", "put"), edits=(_call_for_put,)
    ),
]

NOTIONAL = _input("notional", "another notional", "size", is_free=True)
IMPLIED_VOL = _input("vol", "another vol (implied)", "vols", _is_option, is_free=True)
IMPLIED_FLAT_VOL = _input("flat_vol", "another vol (implied)", "vols smile", _on_a_smile, smile=False, is_free=True)
IMPLIED_SPOT = _input("spot", "another spot (implied)", "spot", is_free=True)
IMPLIED_MIXING = _input("mixing", "stochastic-local-vol barrier price (implied)", "smile", _SMILE_BARRIER, is_free=True)
FREE = [NOTIONAL, IMPLIED_MIXING, IMPLIED_VOL, IMPLIED_FLAT_VOL, IMPLIED_SPOT]
