"""What a rerun changes in a day that is stored already."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from reports import store
from reports.jobs.report.digest import headline
from reports.result import Result
from reports.rows import total
from reports.store.journal import Journal, version_of
from reports.store.manifest import changes_since, is_same_setting
from reports.wording import counted, first_phrases, in_words, limit_on
from risk.problems import first_few
from scenarios.limits.breaches import Version
from scenarios.limits.identity import LimitState, LimitTracker

COMPARED = ("var", "greeks", "stress", "limits", "quotes", "booked", "daily_pnl")
MOST_LINES = 10  # on limits; the table `breaches` has them all


def describe(result: Result, folder: Path, earlier: Journal) -> None:
    """Add the manifest's `rerun`, and findings for any breach that it removes and any sign-off that it voids.

    `earlier` holds the day's versions and signatures so far.
    """
    if not earlier.versions:
        return
    now, last = version_of(result), earlier.versions[-1]
    old = store.load_or_skip(folder, COMPARED, [])
    if old is None or "var" not in old or old.manifest.get("as_of") != result.manifest["as_of"]:
        inputs, figures = [], ["the earlier version's figures cannot be read"]
    else:
        inputs, figures = list(_inputs(old, result)), list(_figures(old, result))
    limits = [f"{limit_on(*key)} {words}" for key, *states in _paired(last, now) if (words := _limit_change(*states))]
    statuses = [
        f"{limit_on(*key)} from {was.status} to {state.status}"
        for key, was, state in _paired(last, now)
        if was and state and was.status != state.status
    ]
    result.manifest["rerun"] = {
        "version": len(earlier.versions) + 1,
        "replaces": f"{last.stored:%Y-%m-%d %H:%M} UTC",
        "inputs": [*inputs, *_some(limits)],
        "figures": [*figures, *_some(statuses)],
    }
    signed = [signature for signature in earlier.signatures if signature.kind == "sign-off"]
    unsigned = [
        f"This rerun is no longer the signed version: {one.sha256[:12]} was signed by {one.who_and_when}"
        for one in signed[-1:]
    ]
    result.findings[:0] = [*unsigned, *_some(list(_breaches_gone(earlier.versions, now)))]


def _some(lines: list[str]) -> list[str]:
    return lines[:MOST_LINES] + [f"and {len(lines) - MOST_LINES:,} more limits likewise"] * (len(lines) > MOST_LINES)


def _paired(old: Version, new: Version) -> Iterator[tuple[tuple[str, str], LimitState | None, LimitState | None]]:
    """Each limit's label and book, with its state in either version."""
    tracker = LimitTracker()
    was, now = tracker.numbered(old.limits), tracker.numbered(new.limits)
    for number in now | was:
        state = now.get(number) or was[number]
        yield (state.limit, state.book), was.get(number), now.get(number)


def _limit_change(was: LimitState | None, now: LimitState | None) -> str:
    if was is None or now is None:
        return "added as a limit" if was is None else "removed as a limit"
    way = "raised" if now.threshold > was.threshold else "lowered"
    changes = [f"renamed from {was.limit}"] * (now.limit != was.limit)
    changes += [f"{way} from {was.threshold:,.0f} to {now.threshold:,.0f}"] * (now.threshold != was.threshold)
    return " and ".join(changes)


def _breaches_gone(versions: list[Version], now: Version) -> Iterator[str]:
    """A line for each limit that any earlier version breached, and this one does not."""
    lines = {}
    for number, version in enumerate(versions, 1):
        for key, was, state in _paired(version, now):
            if was and was.status == "breach" and (state is None or state.status != "breach"):
                today = "has no such limit" if state is None else f"has {_against(state)}"
                lines[key] = (
                    f"A rerun took away the breach of {limit_on(*key)}: version {number} had {_against(was)}, "
                    f"and this one {today}. It stays on record"
                )
    yield from lines.values()


def _against(state: LimitState) -> str:
    if state.value is None:
        return "no measure of it"
    return f"{state.value:,.0f} against {state.threshold:,.0f}"


def _inputs(old: Result, new: Result) -> Iterator[str]:
    was, now = old.manifest["inputs"], new.manifest["inputs"]
    if files := [name for name in now | was if was.get(name) != now.get(name)]:
        yield first_few(files, 4)
    if "quotes" in old:
        both = old["quotes"].merge(new["quotes"], on="factor").query("quote_x != quote_y")
        if len(both):
            yield first_phrases(
                [f"{row.factor} from {row.quote_x:.8g} to {row.quote_y:.8g}" for row in both.itertuples()]
            )
    same_reading = is_same_setting(old.manifest["settings"]["positions"], new.manifest["settings"]["positions"])
    if "booked" in old and (files or not same_reading):
        by_file = same_reading and "parts" in old.manifest and "parts" in new.manifest
        yield from _trades(*(_booked(run, files if by_file else None) for run in (old, new)))
    yield from changes_since(old.manifest, new.manifest["settings"], ["limits", "output", "include"])


def _booked(run: Result, changed: list[str] | None) -> pd.DataFrame:
    """The run's positions. Of several files, only those that have `changed` are read."""
    if changed is None:
        return run["booked"]
    pieces = zip(run.manifest["parts"], run.pieces("booked"), strict=True)
    return pd.concat([piece if name in changed else piece.iloc[:0].copy() for name, piece in pieces], ignore_index=True)


def _trades(old: pd.DataFrame, new: pd.DataFrame) -> Iterator[str]:
    names = [name for name in new if name in old and name != "complete"]
    if "trade_id" not in names or old[names].equals(new[names]):
        return
    was, now = (_fingerprints(side[names]) for side in (old, new))
    kept = now.index.intersection(was.index)
    kinds = {
        "added": now.index.difference(was.index),
        "removed": was.index.difference(now.index),
        "amended": kept[now[kept] != was[kept]],
    }
    for how, ids in kinds.items():
        if len(ids):
            yield f"{counted(len(ids), 'trade')} {how} ({first_phrases(ids.tolist())})"


def _fingerprints(rows: pd.DataFrame) -> pd.Series:
    """A hash of each ticket's rows, by trade_id. It ignores the types that a column may take on its way to parquet."""
    types = {name: {"i": float, "f": float, "M": "M8[s]"}.get(kind.kind, "str") for name, kind in rows.dtypes.items()}
    hashes = pd.util.hash_pandas_object(rows.astype(types | {"trade_id": "str"}), index=False)
    return hashes.groupby(rows["trade_id"].astype("str").to_numpy(), sort=False).sum()


def _figures(old: Result, new: Result) -> Iterator[str]:
    was, now = _headline_figures(old), _headline_figures(new)
    for name in now:
        if abs(now[name] - was.get(name, np.nan)) >= 0.5:
            yield f"{name} from {was[name]:z,.0f} to {now[name]:z,.0f}"


def _headline_figures(run: Result) -> dict[str, float]:
    figures = {in_words(measure): basis["value"] for measure, basis in headline(run).items()}
    figures |= {"value": total(run["greeks"])["pv"].sum(), "worst stress P&L": total(run["stress"])["worst_pnl"].min()}
    return figures | ({"the day's P&L": total(run["daily_pnl"])["hypothetical"].sum()} if "daily_pnl" in run else {})
