"""Reconcile values and Greeks by trade: one row for each figure, with its status, cause and evidence."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from risk.greeks.trades import trade_risk
from risk.kernel import threads
from risk.positions.status import WITHOUT_RISK
from risk.problems import InputError, Problem
from risk.tables.cells import TEXT
from risk.tables.names import name_key, quoted
from risk.validation.figures import MEASURES
from risk.validation.repricing import Changes, Repricer
from scenarios.reconciliation.profile import VendorProfile
from scenarios.reconciliation.trades.causes import InputCause, QuotingCause
from scenarios.reconciliation.trades.comparison import Comparison
from scenarios.reconciliation.trades.diagnosis import diagnose
from scenarios.reconciliation.trades.fits import NONE
from scenarios.reconciliation.trades.verdict import Verdicts
from scenarios.reconciliation.trades.wording import JOINT, hints, named, near_misses, proof, rivals, statement
from scenarios.reconciliation.vendor import Vendor

STATUSES = ("match", "explained", "break", "missing_ours", "missing_vendor")
MATCH, EXPLAINED, BREAK, MISSING_OURS, MISSING_VENDOR = range(5)
EXPIRED, CANCELLED = "it has expired", "it is cancelled or terminated"
MIXED = "its legs are on several underlyings, so it has no one such figure"
TEXTS = ("cause", "evidence", "rivals", "hint", "nearest", "convention")
NUMBERS = ("ours", "vendor", "tolerance", "recomputed", "at_stake")


@dataclass(frozen=True)
class Reconciled:
    """The rows of a reconciliation, the systematic causes that were found, and warnings."""

    table: pd.DataFrame
    systematic: list[dict[str, Any]]  # each with its `statement`, `cause`, `rivals` and `convention`
    warnings: list[str]


class _SparseTexts:
    """A column of texts that are mostly blank, held as integer codes."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.codes, self.texts = np.zeros(shape, np.int32), [""]

    def put(self, where: Any, texts: Any) -> None:
        codes, distinct = (0, [texts]) if isinstance(texts, str) else pd.factorize(np.asarray(texts, object))
        self.codes[where] = len(self.texts) + codes
        self.texts += list(distinct)

    def append(self, where: Any, texts: Any, joint: str = JOINT) -> None:
        before = pd.Series(np.array(self.texts, object)[self.codes[where]], dtype="str")
        after = pd.Series(np.broadcast_to(np.asarray(texts, object), len(before)), dtype="str")
        self.put(where, before + np.where((before != "") & (after != ""), joint, "") + after)


def reconcile_trades(repricer: Repricer, vendor: Vendor, profile: VendorProfile) -> Reconciled:
    """Reconcile the vendor's figures by trade, including the trades that only one side has."""
    book, measures = repricer.book, [name for name in MEASURES if name in vendor.by_trade]
    tickets, ours = book.tickets, book.ticket_rows
    theirs = vendor.ids.get_indexer(ours["trade_id"])
    if (theirs < 0).all():
        raise InputError(_no_common_id(ours["trade_id"], vendor))
    shared, only_ours = np.flatnonzero(theirs >= 0), np.flatnonzero(theirs < 0)
    figures, rounding = np.array([vendor.by_trade[name] for name in measures]).swapaxes(0, 1)
    c = Comparison(
        replace(repricer, book=book.take(tickets.legs_of(shared))),
        profile,
        measures,
        figures[:, theirs[shared]],
        rounding[:, theirs[shared]],
    )
    verdicts, untried = diagnose(c)
    only_theirs = np.delete(np.arange(len(vendor.ids)), theirs[shared])
    lone = c.on(lone_legs := book.take(tickets.legs_of(only_ours)), c.base.market, Changes())
    if len(lone):
        lone.learn(trade_risk(lone_legs, lone.market))
    described = ["trade_id", "book", "product", "underlying"]
    trades = ours[described].iloc[np.append(shared, only_ours)]
    trades = pd.concat([trades, pd.DataFrame({"trade_id": vendor.ids[only_theirs]})], ignore_index=True)
    shape = len(measures), len(trades)
    both, mine, yours = np.split(np.arange(len(trades)), [len(shared), len(ours)])
    numbers, texts = {name: np.full(shape, np.nan) for name in NUMBERS}, {name: _SparseTexts(shape) for name in TEXTS}
    status = np.full(shape, MISSING_OURS, np.int8)
    status[:, both] = _fill(c, verdicts, {name: table[:, : len(both)] for name, table in numbers.items()}, texts)
    status[:, mine], numbers["vendor"][:, yours] = MISSING_VENDOR, figures[:, only_theirs]
    for m, name in enumerate(measures):
        if len(lone):
            numbers["ours"][m, mine] = lone[name]
            numbers["at_stake"][m, mine] = np.abs(lone[name]) * lone.at_stake(name)
        numbers["at_stake"][m, yours] = np.abs(figures[m, only_theirs]) if name == "pv" else np.nan
        texts["hint"].put((m, mine[lone.column("status") == "expired"]), EXPIRED)
        texts["hint"].put((m, mine[lone.column("status").isin(WITHOUT_RISK)]), CANCELLED)
        texts["hint"].put((m, both[c.trades["status"] == "refused"]), "we refused the trade")
        texts["hint"].put((m, both[np.isnan(c.ours[m]) & (c.trades["status"] != "refused").to_numpy()]), MIXED)
    # A blank where our figure is nothing, such as a forward's vega, is no difference.
    blank = np.isnan(numbers["vendor"]) & ~(np.abs(numbers["ours"]) > 1e-9)
    blank[0, len(both) :] = False
    k, at = np.nonzero(~blank.T)
    cell_of = partial(np.take, indices=at * len(trades) + k)
    coded: dict[str, Any] = {name: (trades[name].astype("str").fillna(""), k) for name in described}
    coded |= {"measure": (measures, at), "status": (STATUSES, cell_of(status))}
    coded |= {name: (column.texts, cell_of(column.codes)) for name, column in texts.items()}
    columns = dict(zip(coded, threads.in_order(lambda pair: _taken(*pair), coded.values()), strict=True))
    columns |= {name: cell_of(table) for name, table in numbers.items()}
    found = [
        {
            "statement": statement(c, rule, status[:, both] == EXPLAINED),
            "cause": rule.cause.words,
            "rivals": rule.rivals,
            "convention": rule.convention.model_dump(exclude_defaults=True),
        }
        for rule in c.rules
        if not rule.is_given and (rule.moved & ~c.matched).any()
    ]
    warnings = [f"Could not be tried, as nothing can be priced under it: {words}" for words in sorted(untried)]
    return Reconciled(pd.DataFrame(columns, copy=False), found, warnings)


def _taken(texts: Any, codes: np.ndarray) -> Any:
    return pd.array(pa.array(texts, TEXT).take(codes), "str")


def _fill(
    c: Comparison, verdicts: Verdicts, numbers: dict[str, np.ndarray], texts: dict[str, _SparseTexts]
) -> np.ndarray:
    """Fill in the columns for the trades that both sides have, and return their statuses."""
    explained, by_rule = verdicts.explained, c.agrees & ~c.matched
    cells = _cells(explained)
    status = np.where(c.matched, MATCH, np.where(by_rule, EXPLAINED, BREAK))
    status[cells] = EXPLAINED
    status[np.isnan(c.vendor)], status[np.isnan(c.ours)] = MISSING_VENDOR, MISSING_OURS
    _word(c, verdicts, status, texts)
    numbers["ours"][:], numbers["vendor"][:], numbers["tolerance"][:] = c.ours, c.vendor, c.own_tolerance
    numbers["recomputed"][:] = np.where(~c.matched & (c.expected != c.ours), c.expected, np.nan)
    numbers["recomputed"][cells] = explained["value"]
    # An explained figure puts at stake what it would mislead by. A break does so by what is left after the rules.
    with np.errstate(all="ignore"):
        left, whole = (c.vendor - c.expected) / c.scale, (np.nan_to_num(c.vendor) - c.ours) / c.own_scale
    money = np.array([c.base.at_stake(name) for name in c.measures])
    numbers["at_stake"][:] = np.where(c.matched, 0.0, np.abs(np.where(status == BREAK, left, whole)) * money)
    return status


def _word(c: Comparison, verdicts: Verdicts, status: np.ndarray, texts: dict[str, _SparseTexts]) -> None:
    """Write each break's cause and hint. Input causes are named first, and a later hint replaces an earlier."""
    explained, by_rule, is_break = verdicts.explained, c.agrees & ~c.matched, status == BREAK
    cells, found = _cells(explained), [rule for rule in c.rules if not rule.is_given]
    unnamed = by_rule & ~np.any([np.zeros_like(by_rule), *(rule.moved for rule in found)], axis=0)

    def hint(name: str, listed: pd.DataFrame, column: str = "text") -> None:
        listed = listed[is_break[_cells(listed)]]
        texts[name].put(_cells(listed), listed[column])

    def name_rules(kind: type) -> None:
        for rule in (rule for rule in found if isinstance(rule.cause, kind)):
            own, words = rule.moved | rule.cells & unnamed, rule.cause.words
            texts["cause"].append(np.nonzero(own & (status == EXPLAINED)), words)
            texts["evidence"].put(np.nonzero(own & by_rule), "holds for the whole group")
            texts["rivals"].append(np.nonzero(own & by_rule), "; ".join(rule.rivals), "; ")
            texts["hint"].put(np.nonzero(own & is_break), f"{words} holds for its group, but leaves a break here")

    for rule in (rule for rule in c.rules if rule.is_given):
        texts["convention"].append(np.nonzero(rule.moved), rule.cause.words)
    name_rules(InputCause)
    texts["cause"].append(cells, named(explained))
    name_rules(QuotingCause)
    texts["evidence"].put(cells, proof(c, explained))
    texts["rivals"].put(_cells(others := rivals(verdicts)), others["text"])
    hint("hint", hints(c, verdicts))
    near = near_misses(c, verdicts)
    hint("hint", near)
    hint("nearest", near, "words")
    trades = explained[(explained["input"] != NONE) & (explained["quoting"] == NONE)].drop_duplicates("trade")
    trades = trades.assign(text=named(trades) + " explains other figures of the trade, but not this one")
    for m in range(len(c.measures)):
        hint("hint", trades.assign(measure=m))


def _cells(fits: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    return fits["measure"].to_numpy(), fits["trade"].to_numpy()


def _no_common_id(ours: pd.Series, vendor: Vendor) -> Problem:
    def bare(ids: Any) -> set[str]:
        return {name_key(name).lstrip("0") for name in ids[:50_000]}

    alike = "they differ only in case, punctuation or leading zeros, so export them alike"
    remedy = alike if bare(ours) & bare(vendor.ids) else "check that the column holds our ids, and the file this book"
    samples = (", ".join(map(quoted, ids[:3])) for ids in (vendor.ids, ours))
    message = "has no trade id in common with the positions: it has {}, and we have {}; ".format(*samples)
    return Problem(message + remedy, vendor.name, column="trade_id")
