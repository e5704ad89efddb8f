"""A stored day's positions, dealt out so that each ticket meets today's part that holds its id."""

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


class Share(NamedTuple):
    """What one stored part gives to one of today's."""

    kept: Kept[EarlierRows]
    rows: int

    @classmethod
    def of(cls, rows: EarlierRows, space: Workspace) -> "Share":
        return cls(space.keep(rows) if len(rows.booked) else Kept(), len(rows.booked))


def dealt_out(stored: Result, day: Day) -> list[list[Share]]:
    """For each of today's parts, its rows from each stored part. Tickets that have gone are spread over the parts."""
    ids, space = day.parts.ids, day.portfolio.space
    if len(day.portfolio.books) == 1:
        return [[Share.of(EarlierRows(stored["booked"], stored["valuations"][REPORTED]), space)]]

    def deal(number: int, frames: tuple[Frame, Frame]) -> list[Share]:
        rows = EarlierRows(frames[0].get(), frames[1].get()[REPORTED])
        # As text, as the reader has it: `booked` keeps a column of whole numbers as it came.
        texts = (pd.Series(raw_from_frame(own[["trade_id"]], "").columns[0].texts, dtype="str") for own in rows)
        homes = [_homes(hashes_of(own), ids, number % len(ids)) for own in texts]
        return [
            Share.of(EarlierRows(*(own[home == part] for own, home in zip(rows, homes, strict=True))), space)
            for part in range(len(ids))
        ]

    frames = list(zip(stored.frames("booked", space), stored.frames("valuations", space), strict=True))
    return [list(own) for own in zip(*space.map(deal, range(len(frames)), frames), strict=True)]


def _homes(hashes: np.ndarray, ids: Sequence[Kept[np.ndarray]], otherwise: int) -> np.ndarray:
    """The part that holds each id. The search starts from `otherwise`, since most trades stay in their file."""
    homes, sought = np.full(len(hashes), otherwise), np.argsort(hashes)
    for part in np.roll(np.arange(len(ids)), -otherwise).tolist():
        if len(sought) and len(held := ids[part].get()):
            is_held = held[held.searchsorted(hashes[sought]).clip(max=len(held) - 1)] == hashes[sought]
            homes[sought[is_held]], sought = part, sought[~is_held]
    return homes
