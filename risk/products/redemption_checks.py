"""Refuse a TARF or an accumulator whose past is unknown, or disagrees with how it is booked."""

import numpy as np

from risk.codes import for_each
from risk.kernel.arrays import Array, Mask
from risk.problems import first_few
from risk.products.averaging import no_fixing
from risk.products.contract import FARTHEST_COMMODITY_LEVEL, FARTHEST_FX_LEVEL, Dated, Trades
from risk.products.fixing_schedule import NEVER, FixingSchedule, listed_numbers, with_width
from risk.products.redemption_past import PastFixings, monitored_from
from risk.products.redemption_terms import DealTerms

ACCRUED_ROUNDING = 5e-5  # of the strike: about half a pip


def check_past(
    trades: Trades, dated: Dated, schedule: FixingSchedule, deal: DealTerms, past: PastFixings, among: Mask
) -> None:
    """Check the past fixings. A row that is read again for an earlier day is checked only for missing closes."""
    _check_closes(trades, dated, schedule, deal, past, among)
    _refuse_missing(trades, dated, schedule, deal, past, among)
    if not dated.history.quotes.is_past:
        _refuse_unfit_lists(trades, dated, schedule, deal, past, among)
        _refuse_later_accrued(trades, dated, schedule, deal, past, among & deal.has_target)
        _refuse_accrued(trades, dated, schedule, deal, past, among & deal.has_target)
        _refuse_knock_outs(trades, dated, schedule, deal, past, among)
        _note_far_targets(trades, schedule, deal, among & deal.has_target)


def _check_closes(
    trades: Trades, dated: Dated, schedule: FixingSchedule, deal: DealTerms, past: PastFixings, among: Mask
) -> None:
    given = with_width(listed_numbers(trades.table, "past_fixings")[0], past.rates.shape[1])
    is_read = among[:, None] & ~np.isnan(past.rates) & np.isnan(given)
    first = np.where(among & (deal.rules.is_continuous > 0), monitored_from(trades.table, schedule.fixes), NEVER)
    for name in np.unique(dated.closes[among]).tolist():
        rows = dated.closes == name
        spans = [(day, day) for day in np.unique(schedule.fixes[rows][is_read[rows]])]
        if (start := np.fmin.reduce(first[rows])) <= dated.history.as_of:
            spans.append((start, dated.history.as_of))
        trades.check_closes(name, spans)


def _refuse_missing(
    trades: Trades, dated: Dated, schedule: FixingSchedule, deal: DealTerms, past: PastFixings, among: Mask
) -> None:
    """Refuse missing fixings, unless they are paid and `accrued` or `touched` tells what came of them."""
    table, is_paid = trades.table, schedule.settles < dated.history.as_of
    is_answered = (~deal.has_target | ~table.blank("accrued")) & (
        ~deal.has_barrier | (table.flags("touched") == 0) | ~np.isnat(past.ended_on)
    )
    is_paid &= schedule.fixes < past.stated_on[:, None]  # `accrued` says nothing of later fixings
    is_lacking = past.is_missing & ~(is_paid & is_answered[:, None])

    def message(row: int) -> str:
        other = ", or give accrued" if deal.has_target[row] else ", or write no under touched"
        return (
            f"{no_fixing(dated.closes[row], schedule.fixes[row, is_lacking[row]])}; add it to the market, "
            f"or list the rates here from the first fixing{other * bool(is_paid[row, is_lacking[row]].all())}"
        )

    table.refuse(among & is_lacking.any(axis=1), "past_fixings", message)


def _refuse_unfit_lists(
    trades: Trades, dated: Dated, schedule: FixingSchedule, deal: DealTerms, past: PastFixings, among: Mask
) -> None:
    given, length = listed_numbers(trades.table, "past_fixings")
    count = np.sum(schedule.fixes <= np.maximum(past.stated_on, dated.history.as_of)[:, None], axis=1)
    trades.table.refuse(
        among & (length > count),
        "past_fixings",
        lambda row: f"lists {length[row]} rates, but {count[row]} fixings have come; correct it or the schedule",
    )
    is_pair = for_each(dated.underlying, dated.history.layout.conventions.is_pair, bool)
    limit = np.where(is_pair, FARTHEST_FX_LEVEL, FARTHEST_COMMODITY_LEVEL)[:, None]
    for column, levels in (("past_fixings", given), ("strikes", deal.strikes)):
        ratio = levels / deal.strikes[:, :1]
        is_far = among & ((ratio > limit) | (ratio < 1 / limit)).any(axis=1) & ~np.asarray(trades.accepted)
        trades.table.refuse(is_far, column, "has a rate that is absurdly far from the first strike; check its unit")


def _refuse_later_accrued(
    trades: Trades, dated: Dated, schedule: FixingSchedule, deal: DealTerms, past: PastFixings, among: Mask
) -> None:
    """Refuse an `accrued` that stands in for missing fixings if it may hold later gains that cannot be taken out."""
    table, as_of, last_day = trades.table, dated.history.as_of, dated.history.quotes.last_day
    stands_in = among & (past.missing_gains > 0)
    if last_day is not None and last_day > as_of:
        has_fixed_since = ((schedule.fixes >= as_of) & (schedule.fixes <= last_day)).any(axis=1)
        table.refuse(
            stands_in & has_fixed_since & table.blank("accrued_date"),
            "accrued",
            f"stands in for missing fixings, and may hold gains from {as_of} to {last_day}, where the market ends; "
            "give the day of this row under accrued_date, or put {as_of} in the path of the positions",
        )
    remedy = f"list the rates under past_fixings, or run the positions of {as_of}"
    table.refuse(
        among & past.lacks_later.any(axis=1) & (table.numbers("accrued") > 0),
        "accrued",
        lambda row: (
            f"is that of {past.stated_on[row]}, and the market lacks the fixing of "
            f"{schedule.fixes[row, past.lacks_later[row]][0]}, whose gain must be taken out; {remedy}"
        ),
    )
    is_capped = table.numbers("accrued") / deal.target_unit >= deal.rules.target
    table.refuse(
        among & past.is_missing.any(axis=1) & is_capped & (past.stated_on > as_of),
        "accrued",
        f"has reached the target and may stop there, so it does not give the gains up to {as_of}; {remedy}",
    )


def _refuse_accrued(
    trades: Trades, dated: Dated, schedule: FixingSchedule, deal: DealTerms, past: PastFixings, among: Mask
) -> None:
    """Check `accrued` against the fixings. It may leave out its own day's, and may stop at the target."""
    table, as_of, unit, rules = trades.table, dated.history.as_of, deal.target_unit, deal.rules
    given, earlier, last_gain = table.numbers("accrued") / unit, past.gains_before_stated, past.gain_on_stated
    slack = np.where(rules.counts_gains, 1e-9, ACCRUED_ROUNDING * _point_size(deal))
    totals = earlier, earlier + last_gain, np.minimum(earlier + last_gain, rules.target)
    agrees = np.any([np.abs(given - total) <= slack for total in totals], axis=0) | (past.missing_gains > 0)
    table.refuse(
        among & ~np.isnan(given) & ~agrees,
        "accrued",
        lambda row: (
            f"{given[row] * unit[row]:,.8g} contradicts the past fixings, whose gains come to "
            f"{earlier[row] * unit[row]:,.8g}; correct it or clear it, list the contract's rates under past_fixings, "
            "or give its day under accrued_date"
        ),
    )
    unsure = "Today's gain was added to accrued, which stands in for missing fixings; check that it lacked that gain"
    _add_finding(
        trades, among & (last_gain > 0) & (past.missing_gains >= last_gain - slack) & (past.missing_gains > 0), unsure
    )
    table.refuse(among & (rules.counts_gains > 0) & (given > np.floor(given)), "accrued", "counts fixings; correct it")
    is_marked = table.text("status").str.contains(r"redeemed|knocked.?out", case=False).to_numpy(bool)
    is_over = among & ~is_marked & ~np.isnat(past.ended_on)
    remedy = "write redeemed under status or drop the row; if the trade runs on, correct"
    table.refuse(
        is_over & (past.missing_gains > 0) & (given >= rules.target),
        "accrued",
        f"has already reached the target, so the trade is over; {remedy} one of the two",
    )
    table.refuse(
        is_over
        & ~table.refused
        & ((schedule.fixes == past.ended_on[:, None]) & (schedule.settles < as_of)).any(axis=1),
        "target",
        lambda row: (
            f"the past fixings had already reached it on {past.ended_on[row]}, with gains of "
            f"{past.accrued[row] * unit[row]:,.8g}, and all is paid; {remedy} the target or past_fixings"
        ),
    )


def _point_size(deal: DealTerms) -> Array:
    return np.where(deal.rules.is_inverted, 1 / deal.strikes[:, 0], deal.strikes[:, 0])


def _refuse_knock_outs(
    trades: Trades, dated: Dated, schedule: FixingSchedule, deal: DealTerms, past: PastFixings, among: Mask
) -> None:
    table, history = trades.table, dated.history
    flag, day, runs = table.flags("touched"), table.dates("knock_out_date"), among & np.isnat(past.ended_on)
    for column, is_given in (("touched", flag == 1), ("knock_out_date", ~np.isnat(day))):
        table.refuse(among & is_given & ~deal.has_barrier, column, "needs a barrier; clear it or give barrier_type")
    is_outside = (day > history.as_of) | (day < table.dates("trade_date"))
    table.refuse(among & is_outside, "knock_out_date", "must lie from the trade date to today; correct it")
    undated = "is missing: the trade is flagged as touched, but no close reached the barrier; give the day"
    table.refuse(runs & (flag == 1) & deal.has_barrier, "knock_out_date", undated)
    table.refuse(
        among & (flag == 0) & deal.has_barrier & (past.ended_on < history.as_of),
        "touched",
        lambda row: f"is no, but the trade knocked out on {past.ended_on[row]}; correct it, or the past_fixings",
    )
    overruled = "Flagged as not touched, though a past close reached the barrier; valued as not touched"
    _add_finding(trades, runs & past.is_overruled, overruled)
    is_open = runs & (deal.rules.is_continuous > 0) & np.isnan(flag)
    for name in np.unique(dated.closes[is_open]).tolist():
        is_unseen = monitored_from(table, schedule.fixes) < history.quoted_closes(name).index.min()
        missing = (
            "is missing, and the barrier was monitored before the history begins; write no, or give knock_out_date"
        )
        table.refuse(is_open & (dated.closes == name) & is_unseen, "touched", missing)


def _note_far_targets(trades: Trades, schedule: FixingSchedule, deal: DealTerms, among: Mask) -> None:
    reach = schedule.count * np.where(deal.rules.counts_gains, 1.0, _point_size(deal) / 2)
    far = "The target is out of reach, as if it were in pips or in cash; check it and target_type"
    _add_finding(trades, among & (deal.rules.target > reach) & ~np.asarray(trades.accepted), far)


def _add_finding(trades: Trades, which: Mask, text: str) -> None:
    if (which := which & ~trades.table.refused).any():
        trades.findings.append(f"{text}: {first_few(trades.table.take(which).text('trade_id').tolist())}")
