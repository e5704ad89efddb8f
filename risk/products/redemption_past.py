"""The past fixings of a TARF or an accumulator, and their gains. Today's close counts as a known fixing."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from risk.kernel.arrays import Array, Mask
from risk.market.dates import Days, as_days
from risk.market.history import History
from risk.pricing.payoffs import ROUNDING
from risk.pricing.target_redemption.terms import Rules, settle
from risk.products.fixing_schedule import NEVER, FixingSchedule, listed_numbers, with_width
from risk.products.redemption_terms import DealTerms
from risk.tables import Table

TARGET_ROUNDING = 1e-10  # of the target: gains that add up to it in decimals have reached it


@dataclass(frozen=True)
class PastFixings:
    """What has fixed so far. Tables are trades x fixings, and gains are in the unit of the target in `Rules`."""

    rates: Array  # NaN where the fixing is to come, or is not known
    strikes: Array  # of the side on which each fixed
    units: Array  # bought at the strike for each unit of the notional; negative if sold
    gains: Array  # towards the target
    is_missing: Mask  # the trade was alive at this fixing, whose rate is not known
    missing_gains: Array  # what `accrued` has beyond the known fixings
    stated_on: Days  # `accrued` is the sum of the gains before this day: its `accrued_date`, or else today
    gains_before_stated: Array  # by the fixings, with `missing_gains`
    gain_on_stated: Array
    lacks_later: Mask  # a fixing from today up to `stated_on`, whose rate is not known
    ended_on: Days  # by redemption or knock-out; NaT while it runs
    is_overruled: Mask  # an earlier close was beyond a continuous barrier, but `touched` says no

    @property
    def accrued(self) -> Array:
        return self.missing_gains + self.gains.sum(axis=1)


def replay(
    table: Table, history: History, closes: NDArray[np.str_], schedule: FixingSchedule, deal: DealTerms
) -> PastFixings:
    """Go through the fixings up to today. `closes` names each trade's prices, and is "" where there are none."""
    fixes, rules = schedule.fixes, Rules._make(np.asarray(column)[:, None] for column in deal.rules)
    stated_on = np.where(table.blank("accrued"), NEVER, table.dates("accrued_date"))
    stated_on[np.isnat(stated_on)] = history.as_of
    # A row from a later day has later gains in its `accrued`. Their rates are read only to take those gains out.
    is_past, rates = fixes <= history.as_of, _rates(table, history, closes, fixes, np.maximum(stated_on, history.as_of))
    strikes, upper = deal.strikes, deal.upper_strikes
    points = settle(rates, strikes, upper, np.inf, rules._replace(leverage=0.0)).paid
    points = np.nan_to_num(points / np.where(rules.is_inverted, rates, 1.0))
    gains = np.where(rules.counts_gains, points > 0, points)
    is_earlier = fixes < stated_on[:, None]
    missing = table.numbers("accrued") / deal.target_unit - np.sum(gains * is_earlier, axis=1)
    missing = np.where((is_earlier & np.isnan(rates)).any(axis=1), np.fmax(missing, 0.0), 0.0)
    left = rules.target * (1 - TARGET_ROUNDING) - (missing[:, None] + np.cumsum(gains, axis=1) - gains)
    outcome = settle(rates, strikes, upper, left, rules)

    past_rates = np.where(is_past, rates, np.nan)
    knocked_on, is_overruled = _knock_out_day(table, history, closes, fixes, past_rates, deal)
    is_alive = (left > 0) & (~(fixes >= knocked_on[:, None]) | (np.arange(fixes.shape[1]) < rules.guaranteed))
    redeemed_on = _first(fixes, is_past & ((left <= 0) | outcome.redeems))
    strikes = np.where(rates > rules.pivot, upper, strikes)
    units = outcome.paid / (rates - strikes) * np.where(rules.is_inverted, strikes, 1.0)
    return PastFixings(
        rates=past_rates,
        strikes=strikes,
        units=np.where(is_past & is_alive & np.isfinite(units), units.round(12), 0.0),
        gains=gains * (is_past & is_alive),
        is_missing=is_past & is_alive & np.isnan(rates),
        missing_gains=missing,
        stated_on=stated_on,
        gains_before_stated=missing + np.sum(gains * (is_alive & is_earlier), axis=1),
        gain_on_stated=np.sum(gains * (is_alive & (fixes == stated_on[:, None])), axis=1),
        lacks_later=is_earlier & (fixes >= history.as_of) & np.isnan(rates),
        ended_on=np.fmin(knocked_on, redeemed_on),
        is_overruled=is_overruled,
    )


def _first(days: Days, which: Mask) -> Days:
    return np.fmin.reduce(np.where(which, days, NEVER), axis=1)


def _rates(table: Table, history: History, closes: NDArray[np.str_], fixes: Days, until: Days) -> Array:
    """Each fixing up to its trade's day in `until`: from `past_fixings`, or else the day's close."""
    rates, is_read = with_width(listed_numbers(table, "past_fixings")[0], fixes.shape[1]), fixes <= until[:, None]
    wanted = is_read & np.isnan(rates) & (closes != "")[:, None]
    is_later = fixes > history.as_of
    later = history.extended_to(until.max()) if (wanted & is_later).any() else history
    for source, cells in ((history, wanted & ~is_later), (later, wanted & is_later)):
        for name in np.unique(closes[cells.any(axis=1)]).tolist():
            these = cells & (closes == name)[:, None]
            rates[these] = source.quoted_closes(name).reindex(fixes[these]).to_numpy()
    return np.where(is_read, rates, np.nan)


def monitored_from(table: Table, fixes: Days) -> Days:
    """A continuous knock-out is monitored from the trade date, or else from the first fixing."""
    return np.fmin(table.dates("trade_date"), fixes[:, 0])


def _knock_out_day(
    table: Table, history: History, closes: NDArray[np.str_], fixes: Days, rates: Array, deal: DealTerms
) -> tuple[Days, Mask]:
    """`knock_out_date`, or else the first fixing at or beyond the barrier, or close if it is monitored all the time.

    If `touched` is no, closes before today do not count: the booking system knows the contract's own source.
    """
    rules = deal.rules
    low, high = (np.asarray(level)[:, None] for level in (rules.knock_out_low, rules.knock_out_high))

    def is_beyond(prices: Array, rows: Mask | slice) -> Mask:
        return (prices <= low[rows] * (1 + ROUNDING)) | (prices >= high[rows] * (1 - ROUNDING))

    day = _first(fixes, is_beyond(rates, slice(None)) & deal.has_barrier[:, None])
    first, last = np.fmin(monitored_from(table, fixes), history.as_of), np.fmax.reduce(fixes, axis=1)
    is_denied, is_overruled = table.flags("touched") == 0, np.zeros(len(table), bool)
    is_monitored = (np.asarray(rules.is_continuous) > 0) & (closes != "")
    for name in np.unique(closes[is_monitored]).tolist():
        rows, prices = is_monitored & (closes == name), history.quoted_closes(name)
        if len(prices := prices[prices.index >= first[rows].min()]):
            days = as_days(prices.index)[None]
            is_hit = is_beyond(prices.to_numpy()[None], rows) & (days >= first[rows, None]) & (days <= last[rows, None])
            overruled = is_hit & is_denied[rows, None] & (days < history.as_of)
            day[rows], is_overruled[rows] = np.fmin(day[rows], _first(days, is_hit & ~overruled)), overruled.any(axis=1)
    given = table.dates("knock_out_date")
    return np.fmin(day, np.where(deal.has_barrier & (given <= history.as_of), given, NEVER)), is_overruled
