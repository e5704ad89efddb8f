"""Charts as plain plotly.js specifications: plotly's Python objects take longer to import than a run takes."""

import json
import math
from html import escape
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from markupsafe import Markup
from numpy.typing import ArrayLike

from reports.html.markup import tag

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

COLOURS = {"main": "#1f5fa8", "bad": "#c0362c", "good": "#1d7a4c", "warn": "#c77c02", "plain": "#7b8794"}
SERIES = ["#1f5fa8", "#d9822b", "#2a9d8f", "#8856a7", "#7b8794", "#a6761d", "#d45087", "#56b4e9"]
LOSS_TO_GAIN = [[0, "#dd6b5f"], [0.5, "#fafafa"], [1, "#5b9bd5"]]
MOST_POINTS, HISTOGRAM_BINS = 20_000, 50
AXIS_PIXELS, LETTER_PIXELS = 90, 7


class Chart:
    """A chart for a page or a notebook. Each drawing method adds a series and returns the chart.

    `x` and `y` are the axis titles, with their units. Formats are d3's, such as ".1%" or ",.0f". A `colour` is a key
    of `COLOURS` or a position in `SERIES`. A series with a `name` is in the legend.
    """

    def __init__(
        self,
        title: str,
        *,
        x: str = "",
        y: str = "",
        x_format: str = "",
        y_format: str = "",
        log_x: bool = False,
        log_y: bool = False,
        from_zero: bool = False,
        note: str = "",
        height: int = 320,
    ) -> None:
        self.title, self.note, self.height = title, note, height
        self.traces: list[dict[str, Any]] = []
        self.layout: dict[str, Any] = {
            "xaxis": _axis(x, x_format, log_x),
            "yaxis": _axis(y, y_format, log_y) | ({"rangemode": "tozero"} if from_zero else {}),
            "shapes": [],
        }
        self._coloured = self._narrowest = 0

    def line(
        self, x: ArrayLike, y: ArrayLike, name: str = "", *, colour: str | int | None = None, dash: bool = False
    ) -> Self:
        line = {"color": self._colour(colour), "width": 1.6, "dash": "dash" if dash else "solid"}
        return self._add(x, y, name, mode="lines+markers" if _few_days(pd.Index(x)) else "lines", line=line)

    def scatter(
        self,
        x: ArrayLike,
        y: ArrayLike,
        name: str = "",
        *,
        colour: str | int | None = None,
        labels: ArrayLike | None = None,
        size: int = 6,
    ) -> Self:
        """Points, whose `labels` appear when the pointer is over them."""
        self._add(x, y, name, mode="markers", marker={"color": self._colour(colour), "size": size})
        if labels is not None:
            self.traces[-1]["hovertext"] = pd.Index(labels).astype("str")
        return self

    def band(self, x: ArrayLike, lower: ArrayLike, upper: ArrayLike, name: str = "", *, colour: str | int = 0) -> Self:
        shade = self._colour(colour)
        edge = {"mode": "lines", "line": {"width": 0, "color": shade}}
        return self._add(x, lower, "", **edge)._add(x, upper, name, fill="tonexty", fillcolor=f"{shade}2b", **edge)

    def bar(
        self,
        x: ArrayLike,
        y: ArrayLike,
        name: str = "",
        *,
        colour: str | int | None = None,
        horizontal: bool = False,
        stacked: bool = False,
    ) -> Self:
        """Bars of size `y` at `x`. The colour "sign" tells losses from gains. Horizontal bars run from the top down."""
        shade: Any = self._colour(0 if colour == "sign" else colour)
        if colour == "sign":
            shade = np.where(np.asarray(y) < 0, COLOURS["bad"], shade).tolist()
        self.layout["barmode"] = "relative" if stacked else "group"
        if horizontal:
            x, y = y, x
            self.layout["yaxis"]["autorange"] = "reversed"
        return self._add(x, y, name, type="bar", marker={"color": shade}, orientation="h" if horizontal else "v")

    def histogram(self, values: ArrayLike, name: str = "", *, colour: str | int | None = None) -> Self:
        values = np.asarray(values, dtype=float)
        counts, edges = np.histogram(values[np.isfinite(values)], HISTOGRAM_BINS)
        self.layout["bargap"] = 0.06
        return self.bar((edges[:-1] + edges[1:]) / 2, counts, name, colour=colour)

    def heatmap(self, grid: pd.DataFrame, *, format: str = ",.0f") -> Self:
        """The grid's columns run across and its index down; losses are red."""
        values = grid.to_numpy(dtype=float)
        largest = float(np.abs(values[np.isfinite(values)]).max(initial=0)) or 1.0
        self._add(grid.columns.astype("str"), grid.index.astype("str"), "", type="heatmap", xgap=2, ygap=2)
        self.traces[-1] |= {
            "z": [_values(pd.Index(row)) for row in values],
            "zmin": -largest,
            "zmax": largest,
            "colorscale": LOSS_TO_GAIN,
            "showscale": grid.size > 200,
            "texttemplate": f"%{{z:{format}}}" if grid.size <= 200 else "",
            "hovertemplate": "%{x}, %{y}: %{z:,.6~r}<extra></extra>",
        }
        if grid.size <= 200:  # on a narrower screen the chart scrolls, or its figures would be too small to read
            self._narrowest = AXIS_PIXELS + grid.shape[1] * LETTER_PIXELS * len(f"{-largest:,.0f} ")
        self.layout["xaxis"]["showgrid"] = False
        self.layout["yaxis"] |= {"showgrid": False, "autorange": "reversed"}
        return self

    def rule(self, *, x: Any = None, y: Any = None, name: str = "", colour: str | int = "plain") -> Self:
        """A dashed line across the chart, at `x` or at `y`."""
        along, across = ("x", "y") if y is None else ("y", "x")
        (place,) = _values(pd.Index([x if y is None else y]))
        if place is not None:
            shape = {f"{along}0": place, f"{along}1": place, f"{across}0": 0, f"{across}1": 1, f"{across}ref": "paper"}
            line = {"color": self._colour(colour), "width": 1.5, "dash": "dash"}
            self.layout["shapes"].append(shape | {"type": "line", "line": line} | _legend(name))
        return self

    def figure(self) -> "Figure":
        """The chart as a plotly figure, to show in a notebook or to restyle."""
        from plotly.graph_objects import Figure

        spec = self._spec(1.0)
        return Figure(spec["data"], spec["layout"] | {"title": {"text": _literal(self.title)}, "height": self.height})

    def html(self, share: float) -> Markup:
        spec = self._spec(share)
        data = json.dumps(spec, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")  # so no tag can end it
        thinned = " Long series are thinned to the high and low of each stretch." * spec["thinned"]
        return tag(
            "figure",
            tag("h3", self.title),
            tag('div class="chart"', style=f"height: {self.height}px"),
            tag('script type="application/json"', Markup(data)),
            tag('p class="aside cue" hidden', "Scroll sideways for the rest \N{RIGHTWARDS ARROW}"),
            tag('figcaption class="aside"', self.note, thinned),
        )

    def _spec(self, share: float) -> dict[str, Any]:
        most = math.ceil(MOST_POINTS * share)
        traces, thinned = [], False
        for trace in self.traces:
            long = trace["type"] == "scatter" and len(trace["x"]) > most
            series = {key: trace[key] for key in ("x", "y", "hovertext") if key in trace}
            if long:
                kept = _extremes(trace["y"], most)
                series = {key: values[kept] for key, values in series.items()}
            traces.append(trace | {key: _values(values) for key, values in series.items()})
            thinned |= long
        if traces and all(_few_days(trace["x"]) for trace in self.traces if len(trace["x"])):
            days = sorted({day for trace in traces for day in trace["x"] if day})  # or plotly.js would label hours
            self.layout["xaxis"] |= {"tickvals": days, "tickformat": "%Y-%m-%d"}
        return {"data": traces, "layout": self.layout, "thinned": thinned, "narrowest": self._narrowest}

    def _add(self, x: Any, y: Any, name: str, **style: Any) -> Self:
        trace = {"type": "scatter", "x": pd.Index(x), "y": pd.Index(y), **_legend(name), **style}
        for axis in "xy":
            if trace[axis].inferred_type in ("string", "categorical"):
                self.layout[f"{axis}axis"]["type"] = "category"
        self.traces.append(trace)
        return self

    def _colour(self, colour: str | int | None) -> str:
        if colour is None:
            colour, self._coloured = self._coloured, self._coloured + 1
        return COLOURS[colour] if isinstance(colour, str) else SERIES[colour % len(SERIES)]


def _axis(title: str, format: str, log: bool) -> dict[str, Any]:
    axis: dict[str, Any] = {"title": {"text": _literal(title), "standoff": 8}}
    if format:
        axis |= {"tickformat": format, "hoverformat": format}
    return axis | {"type": "log"} if log else axis


def _few_days(x: pd.Index) -> bool:
    return len(x) < 8 and x.inferred_type in ("datetime64", "date")


def _legend(name: str) -> dict[str, Any]:
    return {"name": _literal(name), "showlegend": bool(name)}


def _literal(words: Any) -> str:
    return escape(str(words), quote=False)  # plotly.js reads tags in labels


def _values(values: pd.Index) -> list[Any]:
    if pd.api.types.is_numeric_dtype(values):
        floats = values.to_numpy(dtype=float, na_value=np.nan).tolist()
        return [float(f"{value:.7g}") if math.isfinite(value) else None for value in floats]
    return [_literal(value) if isinstance(value, str) else None for value in values.astype("str").tolist()]


def _extremes(y: pd.Index, most: int) -> np.ndarray:
    """Positions of the lowest and highest point of each stretch, so that thinning hides no spike."""
    values = pd.Series(y).dropna()
    stretches = values.groupby(values.index * max(most // 2, 1) // len(y))
    return np.union1d(stretches.idxmin(), stretches.idxmax())
