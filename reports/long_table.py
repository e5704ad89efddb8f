"""A table with rows for each trade, kept in files as one piece for each part of the positions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import pandas as pd

if TYPE_CHECKING:  # reading a stored day need not wait for the engine's imports
    from risk.workspace import Workspace

ABSENT: dict[str, Any] = {"legs": 1}  # what a part that lacks the column would have in it; otherwise a blank


class Frame(Protocol):
    """A handle to a DataFrame that is read only when asked for."""

    def get(self) -> pd.DataFrame: ...


@dataclass(frozen=True, eq=False)
class LongTable:
    """A table in pieces, with the number of `rows` in each. Columns that a piece lacks are filled with blanks."""

    frames: Sequence[Frame]
    rows: Sequence[int]
    space: "Workspace | None" = None  # None once the table is stored

    def __len__(self) -> int:
        return sum(self.rows)

    def pieces(self) -> Iterator[pd.DataFrame]:
        """Each part's rows, all with the same columns."""
        return map(self.piece, range(len(self.frames)))

    def piece(self, part: int) -> pd.DataFrame:
        return self._with_all_columns(self.frames[part].get())

    def whole(self) -> pd.DataFrame:
        pieces = list(self.pieces())
        return pd.concat([piece for piece in pieces if len(piece)] or pieces[:1], ignore_index=True)

    @cached_property
    def _kinds(self) -> dict[str, Any]:
        """Each column's type: that of the first part in which it is not just blank text."""
        kinds: dict[str, Any] = {}
        for frame in (frame.get() for frame in (self.frames if self.space else ())):
            for name, kind in frame.dtypes.items():
                if name not in kinds or (_is_text(kinds[name]) and not _is_text(kind)):
                    kinds[str(name)] = kind
        return kinds

    def _with_all_columns(self, frame: pd.DataFrame) -> pd.DataFrame:
        if not self._kinds:
            return frame
        columns = {}
        for name, kind in self._kinds.items():
            is_blank = name not in frame or (
                _is_text(frame[name].dtype) and not _is_text(kind) and frame[name].eq("").all()
            )
            columns[name] = _blank(name, kind, frame.index) if is_blank else frame[name]
        return pd.DataFrame(columns, copy=False)


def _is_text(kind: Any) -> bool:
    return isinstance(kind, pd.StringDtype | pd.CategoricalDtype)


def _blank(name: str, kind: Any, index: pd.Index) -> pd.Series:
    if _is_text(kind):
        return pd.Series("", index, "str")
    return pd.Series(ABSENT[name], index) if name in ABSENT else pd.Series([], dtype=kind).reindex(index)
