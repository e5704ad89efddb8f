"""How much of each limit is used. It is read from a run's tables, so proposed trades are measured in the same way."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from risk.market.factors import RiskFactor, factor, inverted
from risk.market.market import Market
from risk.problems import Problem
from risk.tables.names import suggestion
from scenarios.limits.identity import LimitState, LimitTracker
from scenarios.limits.settings import GREEK_MEASURES, Limit
from scenarios.limits.tenors import TenorBucket
from scenarios.stress import correlations

SOURCES = {"stress": "stress", "var": "var", "es": "var", "open_position": "exposures", "stop_loss": "period_pnl"}
SOURCES |= dict.fromkeys(GREEK_MEASURES, "greeks")
IN_MONEY = {"delta": "delta_value", "gamma": "gamma_value"}
COLUMNS = ["book", "limit", "measure", "value", "threshold", "utilisation", "warning", "status", "detail", "uncovered"]
MATERIAL_SHARE = 0.10  # of the book's risk, or of the limit's threshold
CORRELATION_FAMILIES = dict.fromkeys(correlations.SCENARIOS, correlations.FAMILY)


class Usage(NamedTuple):
    """How much of one limit is used.

    `source` is the row or column that gave the value, or the sign with which each underlying, currency or factor
    counts in it.
    `uncovered` is what the value leaves out.
    """

    value: float
    detail: str = ""
    source: Any = None
    uncovered: str = ""


def measure_limits(
    limits: Sequence[Limit], tables: Mapping[str, pd.DataFrame], market: Market, gaps: Sequence[str], *, complete: bool
) -> pd.DataFrame:
    """The table `limits`. A limit that is not breached is `incomplete` if trades are missing or it has a gap."""
    rows = []
    for limit, (value, detail, _, uncovered), gap in zip(limits, usages(limits, tables, market), gaps, strict=True):
        used, gap = value / limit.threshold, gap or uncovered
        kept = "incomplete" if gap or not complete or np.isnan(used) else "warning" if used >= limit.warning else "ok"
        status = "breach" if used > 1 else kept
        rows.append(
            (limit.book, limit.label, limit.measure, value, limit.threshold, used, limit.warning, status, detail, gap)
        )
    numbers = dict.fromkeys(["value", "threshold", "utilisation", "warning"], float)
    return pd.DataFrame(rows, columns=COLUMNS).astype(dict.fromkeys(COLUMNS, "str") | numbers)


def source_table(limit: Limit) -> str:
    """The name of the run's table from which this limit is read."""
    return "sensitivities" if limit.is_by_pillar else SOURCES[limit.measure]


def usages(limits: Sequence[Limit], tables: Mapping[str, pd.DataFrame], market: Market) -> Iterator[Usage]:
    """The usage of each limit, in order."""
    names = {*map(source_table, limits)} & tables.keys()
    by_book = {name: tables[name].groupby("book", observed=True).indices for name in names}
    for limit in limits:
        if (name := source_table(limit)) not in names:
            yield Usage(np.nan, "no earlier day to take P&L from" if name == "period_pnl" else "not measured")
            continue
        rows = tables[name].iloc[by_book[name].get(limit.book, [])]
        if name == "period_pnl":
            yield _stop_loss(limit, rows, tables[name])
        elif rows.empty and name != "stress":
            yield Usage(0.0, "no trades")
        elif name == "exposures":
            yield _open_position(limit, rows, market.layout.currency)
        elif name == "sensitivities":
            yield _by_pillar(limit, rows, market)
        elif name == "stress":
            yield _with_correlations(limit, _stress(limit, rows), tables.get("correlation_stress"))
        else:
            yield {"var": _value_at_risk, "greeks": _greek}[name](limit, rows)


def pillars(limit: Limit, names: Iterable[str], market: Market) -> dict[str, str]:
    """Those of these factors that count in a limit by pillar, each with its underlying or currency."""
    bucket, wanted = TenorBucket.parse(limit.tenor or "0+"), limit.underlying or limit.currency
    implied = {pair: code for code, pair in market.layout.implied.items()}

    def owner(quoted: RiskFactor) -> str:
        counts = {"vega": quoted.is_atm_vol, "pv01": quoted.is_curve_pillar, "delta": quoted.is_commodity}
        if not counts[limit.measure] or not bucket.holds(quoted, market.as_of):
            return ""
        return implied.get(quoted.subject, "") if quoted.is_forward_points else quoted.subject

    owners = {name: owner(factor(name)) for name in names}
    return {name: own for name, own in owners.items() if own and (not wanted or wanted in (own, inverted(own)))}


def days_in_breach(today: pd.DataFrame, earlier: Iterable[pd.DataFrame]) -> np.ndarray:
    """The runs in a row, ending with today's, in which each limit was breached. `earlier` has the latest first.

    An incomplete run neither counts nor ends a breach. A column `definition` lets a renamed limit be followed.
    """
    tracker = LimitTracker()

    def statuses(table: pd.DataFrame) -> dict[int, str]:
        rows = table.reindex(columns=list(LimitState._fields), fill_value="").itertuples(index=False)
        return {number: state.status for number, state in tracker.numbered(list(map(LimitState._make, rows))).items()}

    numbers = list(statuses(today))
    running = (today["status"] == "breach").to_numpy().copy()
    days = running.astype(int)
    for before in map(statuses, earlier) if running.any() else ():
        status = np.array([before.get(number, "") for number in numbers])
        running &= np.isin(status, ["breach", "incomplete"])
        days += running & (status == "breach")
        if not running.any():
            break
    return days


def chosen_scenarios(patterns: Sequence[str], families: Mapping[str, str]) -> list[str]:
    """The scenarios whose names match the patterns. Only * is special, as a name may hold any other sign."""
    shapes = [re.compile(".*".join(map(re.escape, pattern.split("*"))), re.IGNORECASE) for pattern in patterns]
    return [name for name in families if any(s.fullmatch(name) or s.fullmatch(families[name]) for s in shapes)]


def limit_problems(
    limits: Sequence[Limit],
    *,
    books: Collection[str],
    families: Mapping[str, str] | None,
    market: Market,
    is_quoted: Callable[[str], bool],
    explains: bool,
    reported: Mapping[str, Mapping[str, Sequence[Any]]],
) -> list[Problem]:
    """What would make a limit measure nothing. `reported` has, for var and es, each key's values in the run."""
    problems = []
    for limit in limits:
        faults = []
        if limit.book not in books and not limit.may_be_empty:
            faults.append(f"no trade is in this book; {suggestion(limit.book, books)} (or set may_be_empty: true)")
        if limit.measure == "stress" and families is not None:
            if not families:
                faults.append("there is no scenario; add an `evt` section, or scenarios under `stress`")
            known = {**families, **CORRELATION_FAMILIES}
            lost = [name for name in limit.scenarios or () if families and not chosen_scenarios([name], known)]
            faults += [f"no scenario is named {name}; {suggestion(name, families)}" for name in lost]
        for key, values in reported.get(limit.measure, {}).items():
            if getattr(limit, key) not in (None, *values):
                faults.append(f"the run has no {key} {getattr(limit, key)}; use {', '.join(map(str, values))}")
        if (name := limit.underlying or limit.currency) and not is_quoted(name):
            faults.append(f"the market has no price of {name}; check its spelling")
        elif misnamed := _misnamed(limit, market):
            faults.append(misnamed)
        elif limit.is_by_pillar and not pillars(limit, market.layout.names, market):
            faults.append("the market has no such pillar or contract; widen the tenor, or check what is limited")
        if limit.measure == "stop_loss" and not explains:
            faults.append("a stop-loss needs each day's P&L; set explain.in_run to true")
        problems += [Problem(f"limits: {limit.label} on {limit.book}: {fault}") for fault in faults]
    return problems


def _misnamed(limit: Limit, market: Market) -> str:
    """The fault of a currency where Greeks go by pair, or of a commodity given as a currency. Either would read 0."""
    reporting, currencies = market.layout.currency, market.layout.conventions.currencies
    if limit.currency and limit.currency not in currencies:
        return f"{limit.currency} is no currency; limit its delta with `underlying`"
    is_own_cash = limit.underlying == reporting and limit.measure in ("theta", "rho_dom")
    if limit.underlying in currencies and not is_own_cash:
        example = f", such as {limit.underlying}{reporting}" * (limit.underlying != reporting)
        return f"Greeks go by pair; name one{example}, or limit open_position with `currency: {limit.underlying}`"
    return ""


def _stress(limit: Limit, rows: pd.DataFrame) -> Usage:
    if limit.scenarios:
        families = dict(zip(rows["scenario"], rows["family"], strict=True))
        rows = rows[rows["scenario"].isin(chosen_scenarios(limit.scenarios, families))]
    if rows.empty:
        return Usage(0.0, "no scenario moves a trade of this book")
    worst = rows.iloc[rows["worst_pnl"].argmin()]
    if worst["worst_pnl"] == 0:
        return Usage(0.0, "no scenario loses")
    where = "" if worst["worst_at"] == "the end" else f": {worst['worst_at']}"
    return Usage(-worst["worst_pnl"], f"{worst['scenario']}{where}", worst)


def _with_correlations(limit: Limit, usage: Usage, by_book: pd.DataFrame | None) -> Usage:
    """Count the stressed correlations as two more scenarios. A material loss that is not chosen is uncovered."""
    if by_book is None:
        return usage
    rows = by_book[by_book["book"] == limit.book]
    chosen = chosen_scenarios(limit.scenarios or ["*"], CORRELATION_FAMILIES)
    for name, column in correlations.SCENARIOS.items():
        loss = -rows[column].sum()
        if name in chosen and loss > usage.value:
            usage = usage._replace(value=loss, detail=name, source=column)
        elif name not in chosen and loss > MATERIAL_SHARE * limit.threshold:
            remedy = f"add {correlations.FAMILY} to the limit's scenarios"
            usage = usage._replace(uncovered=f"a loss of {loss:,.0f} in {name} ({remedy})")
    return usage


def _value_at_risk(limit: Limit, rows: pd.DataFrame) -> Usage:
    for key in "measure", "method", "confidence", "horizon":
        if getattr(limit, key) is not None:
            rows = rows[rows[key] == getattr(limit, key)]
    if rows.empty:
        return Usage(np.nan, "not measured")
    row = rows.iloc[0]
    return Usage(row["value"], f"{row['method']}, {100 * row['confidence']:g}%, {row['horizon']}-day", row)


def _greek(limit: Limit, rows: pd.DataFrame) -> Usage:
    """The usage of a limit on a Greek.

    Trades on a pair and on its inverse are one position. Deltas in different underlyings do not offset.
    """
    sums = rows.groupby("underlying", observed=True).sum(numeric_only=True)
    amounts = {name: sums.at[name, IN_MONEY.get(limit.measure, limit.greek_of(name))] for name in sums.index}
    positions: dict[str, dict[str, float]] = {limit.underlying: {}} if limit.underlying else {}
    for name in amounts:
        if inverted(name) in positions and name not in positions:
            positions[inverted(name)][name] = -1.0 if limit.measure == "delta" else 1.0
        elif limit.underlying in (None, name):
            positions.setdefault(name, {})[name] = 1.0
    nets = {key: sum(way * amounts[name] for name, way in parts.items()) for key, parts in positions.items()}
    total, gross = sum(nets.values()), limit.measure == "delta"
    signs = {
        name: way * np.sign(nets[key] if gross else total)
        for key, parts in positions.items()
        for name, way in parts.items()
    }
    value = sum(sign * amounts[name] for name, sign in signs.items())
    return Usage(value, "long and short added" if gross and not limit.underlying else _side(total), signs)


def _by_pillar(limit: Limit, rows: pd.DataFrame, market: Market) -> Usage:
    """The net sensitivity to the pillars in a bucket. PV01s in different currencies do not offset."""
    amounts = rows.groupby("factor", observed=True)["value"].sum()
    owners = pd.Series(pillars(limit, amounts.index, market), dtype="str")
    amounts = amounts[owners.index] * (100.0 if limit.measure == "delta" else 1.0)  # from the P&L of 1% to a value
    gross = limit.measure == "pv01" and not limit.currency
    signs = np.sign(amounts.groupby(owners if gross else np.zeros(len(owners))).transform("sum"))
    detail = "currencies added, whatever their sign" if gross else _side(amounts.sum())
    return Usage(float(signs @ amounts), detail if len(amounts) else "no risk in this bucket", signs.to_dict())


def _stop_loss(limit: Limit, rows: pd.DataFrame, table: pd.DataFrame) -> Usage:
    period = limit.period or "day"
    pnl, whole = rows.loc[rows["period"] == period, "pnl"].sum(), table[table["period"] == period].iloc[0]
    detail = f"P&L of {pnl:+z,.0f} since {whole['since']:%Y-%m-%d}"
    return Usage(max(0.0, -pnl), detail, period, whole["uncovered"])


def _open_position(limit: Limit, rows: pd.DataFrame, reporting: str) -> Usage:
    """The net open position over all currencies, by the Basel shorthand: the larger of the longs and the shorts."""
    nets = rows.groupby("currency", observed=True)["value"].sum()
    nets = nets[nets.index == limit.currency if limit.currency else nets.index != reporting]
    side = np.sign(nets.sum()) or 1.0
    counted = nets[side * nets > 0]
    return Usage(
        abs(counted.sum()),
        f"{_side(counted.sum())} {', '.join(counted.index)}".strip(),
        dict.fromkeys(counted.index, side),
    )


def _side(amount: float) -> str:
    return "long" if amount > 0 else "short" if amount < 0 else ""
