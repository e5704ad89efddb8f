"""Print the top of a result's table in the formats that its page uses."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from reports.command_line import terminal

if TYPE_CHECKING:
    import pandas as pd

    from reports.html import HtmlColumn


def first_rows(title: str, frame: "pd.DataFrame", columns: "Mapping[str, HtmlColumn]", most: int) -> None:
    """Print those of `columns` that the frame has, for up to `most` rows. An empty frame prints nothing."""
    if frame.empty:
        return
    columns = {name: column for name, column in columns.items() if name in frame}
    cells = zip(*(map(column, frame[name].head(most)) for name, column in columns.items()), strict=True)
    text_columns = max((place for place, column in enumerate(columns.values(), 1) if not column.numeric), default=0)
    title += f": the first {most} of {len(frame):,}" * (len(frame) > most)
    terminal.table(title, [column.label for column in columns.values()], cells, text_columns=text_columns)
