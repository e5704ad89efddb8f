"""A page is a list of blocks, rendered into one file with its styles and scripts."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from reports.attention import Attention
from reports.html.charts import Chart
from reports.html.markup import Block, optional, shown, tag
from reports.html.tables import HtmlColumn, HtmlTable, Tone, inferred, shortened

MOST_NAMES = 100_000
MOST_BYTES = 9_500_000
FIRST_ENTRIES, MOST_ENTRIES = 5, 200  # lines of a banner: shown at once, and after a click
HERE = Path(__file__).parent
BOOK_CHOOSER = Markup(
    '<label>Book <input id="book" list="books" value="ALL" autocomplete="off"></label><datalist id="books"></datalist>'
)
SCRIPTS = "state.js", "tables.js", "charts.js", "page.js"
INCOMPLETE = "INCOMPLETE: some trades were left out, and no figure on this page includes them."


@dataclass(frozen=True)
class Tile:
    """A headline figure. `value` is formatted already, and `unit` stands beside it."""

    label: str
    value: str
    detail: str = ""
    tone: Tone = "plain"
    unit: str = ""

    def html(self) -> Markup:
        figure = tag("b", self.value, " ", tag("small", self.unit))
        return tag("div", tag("span", self.label), figure, tag("span", self.detail), class_=f"tile {self.tone}")


@dataclass
class _Choice:
    """A drop-down list."""

    label: str
    options: dict[str, list[Block]] = field(default_factory=dict)

    def __call__(self, share: float) -> Markup:
        parts = [
            tag(
                "label",
                self.label,
                " ",
                tag('select autocomplete="off"', *(tag("option", name) for name in self.options)),
            )
        ]
        for place, (name, blocks) in enumerate(self.options.items()):
            title = tag('h3 class="printed"', f"{self.label}: {name}")
            parts.append(tag("div", title, shown(blocks, share), class_="option away" if place else "option"))
        return tag('div class="choice"', *parts)


class Page:
    """An HTML report. With a `manifest`, it names the version that made it and says if the result is incomplete.

    `named_charts` has each chart under its title, followed in brackets by the drop-down choice that shows it.
    """

    def __init__(self, title: str, subtitle: str = "", manifest: Mapping[str, Any] | None = None) -> None:
        self.title, self.subtitle, self.manifest = title, subtitle, manifest or {}
        self._sections: list[tuple[str, list[Block]]] = []
        self.named_charts: dict[str, Chart] = {}
        self._open_options: list[str] = []
        self._has_charts = self._has_tree = False
        self.section("")

    def section(self, title: str, introduction: str = "") -> None:
        self._blocks: list[Block] = []
        self._sections.append((title, self._blocks))
        self._add(optional("h2", title) + optional('p class="note"', introduction))

    def _add(self, html: Markup) -> None:
        self._blocks.append(lambda _: html)

    def banner(
        self, findings: Sequence[str], warnings: Sequence[str] = (), *, ok: str = "Nothing needs attention"
    ) -> None:
        """Add the status banner. It is green only if nothing is listed, here or in the manifest's `not_run`."""
        attention = Attention.with_manifest(findings, warnings, self.manifest)
        tone, heading, items = attention.tone, attention.verdict(ok), attention.lines()

        def listed(start: int, stop: int) -> Markup:
            return tag("ul", *(tag("li", shortened(words), class_=tone) for words, tone in items[start:stop]))

        def block(share: float) -> Markup:
            parts, most = [tag("strong", heading), listed(0, FIRST_ENTRIES)], FIRST_ENTRIES + int(MOST_ENTRIES * share)
            if (more := len(items) - FIRST_ENTRIES) > 0:
                rest = optional("p", f"The other {len(items) - most:,} are in manifest.json." * (len(items) > most))
                parts.append(tag("details", tag("summary", f"{more:,} more"), listed(FIRST_ENTRIES, most), rest))
            return tag("div", *parts, class_=f"banner {tone}", role="status")

        self._blocks.append(block)

    def tiles(self, *tiles: Tile) -> None:
        self._add(tag('div class="tiles"', *(tile.html() for tile in tiles)))

    def note(self, words: str, tone: Tone = "plain") -> None:
        self._add(tag("p", words, class_=f"note {tone}"))

    def code(self, lines: str) -> None:
        """Lines to be copied as they are, such as settings for the config."""
        self._add(tag("pre", lines))

    def facts(self, facts: Mapping[str, Any], title: str = "") -> None:
        entries = (tag("dt", name) + tag("dd", shortened(str(fact))) for name, fact in facts.items())
        self._add(optional("h3", title) + tag("dl", *entries))

    def new_sheet(self) -> None:
        """In print, what follows starts a new sheet of paper."""
        self._add(tag('div class="sheet"'))

    def signature_lines(self, *labels: str) -> None:
        """Lines to fill in by hand, which appear only in print."""
        self._add(tag('div class="signatures printed"', *(tag("span", label) for label in labels)))

    def names(self, names: Sequence[str], title: str, *, source: str) -> None:
        """List many names as running text, which takes far less room than a table and can be copied whole."""

        def block(share: float) -> Markup:
            most = math.ceil(MOST_NAMES * share)
            cut = f"This page holds the first {most:,}. All are in {source}." * (len(names) > most)
            listed = tag('p class="note"', ", ".join(map(shortened, names[:most])))
            return tag("h3", title) + listed + optional('p class="aside cut"', cut)

        self._blocks.append(block)

    def table(
        self,
        frame: pd.DataFrame,
        columns: Mapping[str, HtmlColumn] | None = None,
        *,
        title: str = "",
        note: str = "",
        limit: int = 1_000,
        source: str = "",
        empty: str = "None.",
        role: Literal["", "tree", "at", "under"] = "",
        rows_a_book: int = 2,
    ) -> None:
        """Show those of `columns` that the frame has; by default all of its own.

        Past `limit` rows the page says how many are left out, and that `source` has them. `role` ties tables together
        by their `book` column: a click in the "tree" narrows the others to the rows "at" or "under" that book.
        Beyond `limit`, those keep `rows_a_book` of every book, or more if there is room. On a page with a tree, all
        else is marked as firm-wide.
        """
        columns = columns or {name: inferred(name, values) for name, values in frame.items()}
        present = {name: column for name, column in columns.items() if name in frame}
        self._has_tree |= role == "tree"
        self._blocks.append(HtmlTable(frame, present, title, note, limit, source, empty, role, rows_a_book))

    def charts(self, *charts: Chart) -> None:
        """Add charts. One takes the page's width; more stand two to a row."""
        self._has_charts = True
        self._blocks.append(lambda share: tag('div class="charts"', *(chart.html(share) for chart in charts)))
        for chart in charts:
            choices = ", ".join(choice for choice in self._open_options if choice not in chart.title)
            name = f"{chart.title} ({choices})" if choices else chart.title
            names = chain([name], (f"{name} {number}" for number in count(2)))
            self.named_charts[next(free for free in names if free not in self.named_charts)] = chart

    @contextmanager
    def option(self, label: str, name: str) -> Iterator[None]:
        """What is added inside is shown when `name` is picked from the drop-down list `label`."""
        outer = self._blocks
        if not (outer and isinstance(choice := outer[-1], _Choice) and choice.label == label):
            outer.append(choice := _Choice(label))
        self._blocks = choice.options.setdefault(name, [])
        self._open_options.append(str(name))
        try:
            yield
        finally:
            self._blocks = outer
            self._open_options.pop()

    def render(self) -> bytes:
        """The HTML. Where it would be too large to mail, tables and charts keep a smaller share, and say so."""
        plotly = get_plotlyjs().encode() if self._has_charts else b""
        own = [(HERE / name).read_bytes() for name in SCRIPTS]
        end = [b"<script>", plotly, b"</script><script>", *own, b"</script></body></html>"]
        for halvings in range(12):
            html = self._html(0.5**halvings).encode()
            if len(html) + sum(map(len, end)) <= MOST_BYTES:
                break
        return b"".join([html, *end])

    def _html(self, share: float) -> Markup:
        manifest, sections, footer = self.manifest, list(enumerate(self._sections)), ""
        links = [tag("a", title, href=f"#section-{number}") for number, (title, _) in sections[1:]]
        menu = tag("nav", BOOK_CHOOSER * self._has_tree, tag("div", tag("a", "Summary", href="#"), *links))
        if "versions" in manifest:
            made = manifest["created"].replace("T", " ").replace("+00:00", " UTC")
            footer = f"Made by mrisk ({manifest['versions']['mrisk']}) at {made}. "
            footer += "manifest.json holds the settings and a hash of each input."
        return Markup((HERE / "page.html").read_text("utf-8")).format(
            name=" \N{MIDDLE DOT} ".join(filter(None, [self.title, self.subtitle])),
            css=Markup((HERE / "page.css").read_text("utf-8")),
            title=self.title,
            subtitle=self.subtitle,
            contents=menu if len(links) > 2 or self._has_tree else "",
            incomplete=optional('p class="incomplete"', INCOMPLETE * (manifest.get("complete") is False)),
            sections=Markup("\n").join(
                tag("section", shown(own, share), id=f"section-{n}") for n, (_, own) in sections
            ),
            footer=optional("footer", footer),
        )
