"""Regroup a stored day's positions by today's parts, since a ticket may have changed files overnight."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from reports.day import Day
from reports.long_table import Frame
from reports.result import Result
from risk.portfolio import hashes_of
from risk.spill import Kept
from risk.tables.sources import raw_from_frame
from risk.workspace import Workspace

REPORTED = ["trade_id", "status", "pv"]


class EarlierRows(NamedTuple):
    """Some tickets' rows of the stored tables `booked` and `valuations`."""

    booked: pd.DataFrame
    reported: pd.DataFrame


class KeptRows(NamedTuple):
    """The rows of one stored part that belong with one of today's, and how many they are."""

    kept: Kept[EarlierRows]
    rows: int

    @classmethod
    def of(cls, rows: EarlierRows, space: Workspace) -> "KeptRows":
        return cls(space.keep(rows) if len(rows.booked) else Kept(), len(rows.booked))


def rows_by_part(stored: Result, day: Day) -> list[list[KeptRows]]:
    """For each of today's parts, its rows from each stored part. Tickets that have gone are spread over the parts."""
    ids, space = day.parts.ids, day.portfolio.space
    if len(day.portfolio.books) == 1:
        return [[KeptRows.of(EarlierRows(stored["booked"], stored["valuations"][REPORTED]), space)]]

    def regroup(number: int, frames: tuple[Frame, Frame]) -> list[KeptRows]:
        rows = EarlierRows(frames[0].get(), frames[1].get()[REPORTED])
        # Today's ids were hashed as text, but `booked` stores ids that are whole numbers as numbers.
        texts = (pd.Series(raw_from_frame(own[["trade_id"]], "").columns[0].texts, dtype="str") for own in rows)
        homes = [_parts_holding(hashes_of(own), ids, number % len(ids)) for own in texts]
        return [
            KeptRows.of(EarlierRows(*(own[home == part] for own, home in zip(rows, homes, strict=True))), space)
            for part in range(len(ids))
        ]

    frames = list(zip(stored.frames("booked", space), stored.frames("valuations", space), strict=True))
    return [list(own) for own in zip(*space.map(regroup, range(len(frames)), frames), strict=True)]


def _parts_holding(hashes: np.ndarray, ids: Sequence[Kept[np.ndarray]], otherwise: int) -> np.ndarray:
    """The part that holds each id. The search starts from `otherwise`, since most trades stay in their file."""
    homes, sought = np.full(len(hashes), otherwise), np.argsort(hashes)
    for part in np.roll(np.arange(len(ids)), -otherwise).tolist():
        if len(sought) and len(held := ids[part].get()):
            is_held = held[held.searchsorted(hashes[sought]).clip(max=len(held) - 1)] == hashes[sought]
            homes[sought[is_held]], sought = part, sought[~is_held]
    return homes
