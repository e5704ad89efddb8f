"""A result in a notebook: its tables as HTML, and its charts as plotly figures."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

import pandas as pd
from markupsafe import Markup

from reports.html.markup import tag
from reports.result import Result
from reports.wording import counted

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

HEADLINE_TABLES = ("var", "backtest_tests", "capital_books")  # shown open; a result with none opens its first table
MOST_ROWS, MOST_COLUMNS, MOST_NOTES = 10, 20, 10


def figures(result: Result) -> "dict[str, Figure]":
    """The charts of the result's page, by name. A job that has no page has no charts."""
    command = result.manifest.get("command", "")
    job = {"run": "report", "report": None}.get(command, command)  # a rebuilt report's folder holds no tables
    if not job or not find_spec(module := f"reports.jobs.{job}.page"):
        return {}
    page = getattr(import_module(module), f"{job}_page")(result)
    return {name: chart.figure() for name, chart in page.named_charts.items()}


def as_html(result: Result) -> Markup:
    """The findings and warnings, and each table under a heading that opens it. Users' text is escaped."""
    manifest = result.manifest
    incomplete = "INCOMPLETE" if manifest.get("complete") is False else ""
    heading = ", ".join(filter(None, [*(manifest.get(key) for key in ("command", "as_of", "currency")), incomplete]))
    opened = next((name for name in (*HEADLINE_TABLES, *result) if name in result), None)
    return tag(
        'div class="tex2jax_ignore mathjax_ignore"',  # or Jupyter would read text between dollar signs as a formula
        tag("p", tag("b", heading)),
        _notes("Findings", result.findings, is_open=True),
        _notes("Warnings", manifest.get("warnings", []), is_open=False),
        *(_table(name, frame, is_open=name == opened) for name, frame in result.items()),
    )


def _notes(title: str, notes: list[str], *, is_open: bool) -> Markup:
    if not notes:
        return Markup()
    more = [f"... and {len(notes) - MOST_NOTES:,} more"] if len(notes) > MOST_NOTES else []
    items = tag("ul", *(tag("li", note) for note in [*notes[:MOST_NOTES], *more]))
    return _folded(f"{title}: {len(notes):,}", items, is_open)


def _table(name: str, frame: pd.DataFrame, *, is_open: bool) -> Markup:
    html = frame.to_html(max_rows=MOST_ROWS, max_cols=MOST_COLUMNS, index=False, border=0, escape=True)
    return _folded(f"{name}: {counted(len(frame), 'row')}", Markup(html), is_open)


def _folded(title: str, content: Markup, is_open: bool) -> Markup:
    return tag("details open" if is_open else "details", tag("summary", title), content)
