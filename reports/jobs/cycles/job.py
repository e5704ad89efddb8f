"""`mrisk cycles`: money that goes round in a circle, out of context."""

from pathlib import Path

import numpy as np
import pandas as pd

from reports import store
from reports.jobs.cycles.page import cycles_page
from reports.jobs.cycles.reading import Transfers, read_transfers
from reports.jobs.cycles.wording import reasons, route
from reports.result import Result
from reports.table_jobs import table_manifest
from reports.wording import counted
from risk import progress
from risk.controls.cycles.context import Rarity, split_flow
from risk.controls.cycles.network import Network
from risk.controls.cycles.ranking import Cycle, find_cycles
from risk.problems import InputError
from risk.tables import ReadOptions, read_table

LONGEST_ALLOWED = 100
FEWEST_TO_JUDGE = 50  # transfers
MOST_SPELT_OUT = 10


def cycles(
    source: str | Path | pd.DataFrame,
    *,
    from_: str = "from",
    to: str = "to",
    amount: str = "amount",
    date: str | bool | None = None,
    shortest: int = 3,
    longest: int = 20,
    top: int = 25,
    options: ReadOptions | None = None,
    out: str | Path | None = None,
) -> Result:
    """Rank the cycles of `shortest` to `longest` parties in a table of transfers. Results are written only with `out`.

    `date` names a column of dates or steps; by default an obvious one is used, and with False none. Every finding is
    listed, and the next best up to `top` in all. The tables are `cycles` and `cycle_rows`.
    """
    if not 2 <= shortest <= longest <= LONGEST_ALLOWED:
        raise InputError(
            f"give --shortest and --longest in order, from 2 to {LONGEST_ALLOWED}; not {shortest} and {longest}"
        )
    if top < 0:
        raise InputError(f"--top is {top}; give a count of 0 or more")
    asked = {"from": from_, "to": to, "amount": amount} | ({"date": date} if isinstance(date, str) else {})
    table = read_table(source, options, expect=list(asked.values()))
    transfers = read_transfers(table, asked, find_date=date is None or date is True)
    network, found, flow = transfers.network, [], None
    if len(network) and network.on_cycle.any():
        with progress.task("Looking for cycles"):
            rarity, lengths = Rarity.of(network), range(shortest, longest + 1)
            found = find_cycles(network, rarity, lengths, most=top, insist_on_order="date" in asked)
            flow = split_flow(network, rarity)
    tables = {
        "cycles": _cycles(found, transfers, [reasons(cycle, transfers, rarity) for cycle in found]),
        "cycle_rows": _rows(found, transfers),
    }
    warnings = transfers.warnings
    if disordered := sum(cycle.order == "out of order" for cycle in found):
        column = transfers.columns["date"]
        warnings.append(
            f"Odd, but not in the order of {column}, and so no finding: {counted(disordered, 'cycle')}. "
            f"--date {column} leaves them out, and --no-date makes them findings"
        )
    settings = {"date": None} | transfers.columns | {"shortest": shortest, "longest": longest, "top": top}
    manifest = table_manifest("cycles", table, options, settings, warnings=warnings)
    manifest |= {
        "rows": len(table),
        "transfers": transfers.counts,
        "parties": len(np.union1d(network.payer, network.payee)),
        "date_was_found": "date" in transfers.columns and "date" not in asked,
        "flow": flow,
        "not_run": _not_run(network, found),
    }
    result = Result(tables, manifest, _findings(tables["cycles"]))
    return result if out is None else store.publish(result, out, {"cycles.html": cycles_page(result).render()})


def _cycles(found: list[Cycle], transfers: Transfers, why: list[str]) -> pd.DataFrame:
    network = transfers.network
    usual = float(np.median(network.amount)) if found else np.nan
    dates = [pd.Series(transfers.dates[cycle.transfers]) for cycle in found]
    columns = {
        "rank": (range(1, len(found) + 1), "int64"),
        "score": ([cycle.score(usual) for cycle in found], "float64"),
        "nodes": ([transfers.names[network.payer[cycle.laps[0]]].tolist() for cycle in found], "object"),
        "finding": ([cycle.is_finding for cycle in found], "bool"),
        "surprise": ([cycle.surprise for cycle in found], "float64"),
        "length": ([cycle.laps.shape[1] for cycle in found], "int64"),
        "laps": ([len(cycle.laps) for cycle in found], "int64"),
        "amount": ([cycle.amount for cycle in found], "float64"),
        "start": ([each.min() for each in dates], transfers.dates.dtype),
        "end": ([each.max() for each in dates], transfers.dates.dtype),
        "order": ([cycle.order for cycle in found], "str"),
        "reasons": (why, "str"),
        "rows": ([np.sort(transfers.rows[cycle.transfers]).tolist() for cycle in found], "object"),
    }
    return pd.DataFrame({name: pd.Series(values, dtype=kind) for name, (values, kind) in columns.items()})


def _rows(found: list[Cycle], transfers: Transfers) -> pd.DataFrame:
    """Each cycle's transfers, lap by lap. One that is on the cycle's hops but completes no lap has a blank lap."""
    network, parts = transfers.network, [np.empty((4, 0), int)]
    for rank, cycle in enumerate(found, 1):
        spare = np.setdiff1d(cycle.transfers, cycle.laps)
        which, (laps, length) = np.append(cycle.laps, spare), cycle.laps.shape
        lap = np.append(np.repeat(np.arange(1, laps + 1), length), np.zeros(len(spare), int))
        hop = 1 + (network.pair[which][:, None] == network.pair[cycle.laps[0]]).argmax(axis=1)
        parts.append(np.array([np.full(len(which), rank), lap, hop, which]))
    ranks, lap, hop, which = np.hstack(parts)
    return pd.DataFrame(
        {
            "rank": ranks,
            "lap": pd.Series(lap, dtype="Int64").mask(lap == 0),
            "hop": hop,
            "row": transfers.rows[which],
            "from": pd.array(transfers.names[network.payer[which]], "str"),
            "to": pd.array(transfers.names[network.payee[which]], "str"),
            "amount": network.amount[which],
            "date": transfers.dates[which],
        }
    )


def _not_run(network: Network, found: list[Cycle]) -> list[str]:
    if not len(network):
        return ["the search for cycles, as no row is a transfer between two parties"]
    if not network.passed_on:
        return ["the search for cycles, as no payee is ever a payer; see that --from and --to name parties alike"]
    if network.passed_on < FEWEST_TO_JUDGE and not all(cycle.is_finding for cycle in found):
        few = f"{network.passed_on} transfers to parties that also pay"
        return [f"the test against chance, as {few} are too few to show what is usual; read the list"]
    return []


def _findings(table: pd.DataFrame) -> list[str]:
    odd = table[table["finding"]]
    findings = [
        f"Cycle {row.rank}: {row.amount:,.2f} goes round {route(row.nodes)}. Why: {row.reasons}"
        for row in odd.head(MOST_SPELT_OUT).itertuples()
    ]
    more = len(odd) - MOST_SPELT_OUT
    return findings + [f"More cycles that chance does not explain: {more:,}, in cycles.parquet"] * (more > 0)
