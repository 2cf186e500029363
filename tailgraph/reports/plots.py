"""Rendering of plots as SVG. Labels are SVG text elements, and are not parsed as math."""

import io
import math
import warnings
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from models.studies.analysis.types import Panel, Plot, Series

_COLOURS = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#7b3294",
    "#8c6d31",
    "#777777",
    "#b2182b",
)
_MARKERS = "osD^vP<>Xh*"
_RC_PARAMS: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "tailgraph",
    "text.parse_math": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
}
_FIGURE_WIDTH, _ROW_HEIGHT = 10.5, 3.3  # inches


def render_svg(plot: Plot) -> str:
    """Return `plot` as a reproducible `<svg>` element, without an XML declaration or metadata."""
    with matplotlib.rc_context(_RC_PARAMS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the viewer renders the text with its own fonts
        buffer = io.StringIO()
        _build_figure(plot).savefig(buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return buffer.getvalue()[buffer.getvalue().index("<svg") :]


def _build_figure(plot: Plot) -> Figure:
    """Arrange the panels of `plot` in a grid: as dot plots if the x values are strings, otherwise as line plots."""
    categories = [x for x in plot.panels[0].series[0].x if isinstance(x, str)]
    row_count = math.ceil(len(plot.panels) / (4 if categories else 3))
    column_count = math.ceil(len(plot.panels) / row_count)
    series_names = list(dict.fromkeys(series.name for panel in plot.panels for series in panel.series))
    row_height = 0.8 + 0.28 * len(categories) if categories else _ROW_HEIGHT
    figure = Figure(
        (_FIGURE_WIDTH, row_count * row_height + 0.3 * math.ceil(len(series_names) / 4) * (len(series_names) > 1)),
        layout="constrained",
    )
    handles: dict[str, Any] = {}
    for index, panel in enumerate(plot.panels):
        axes = figure.add_subplot(row_count, column_count, index + 1)
        if categories:
            _draw_dot_plot(axes, panel, categories if index % column_count == 0 else [""] * len(categories))
        else:
            handles |= {
                series.name: _draw_series(axes, series, series_names.index(series.name)) for series in panel.series
            }
            _configure_axes(axes, panel)
    if len(series_names) > 1:
        figure.legend(handles.values(), handles, loc="outside lower center", ncols=min(len(series_names), 4))
    return figure


def _draw_dot_plot(axes: Axes, panel: Panel, categories: list[str]) -> None:
    """Draw one row per category, with error bars and a vertical reference line at the first category's value."""
    (series,) = panel.series
    axes.axvline(series.y[0], color=_COLOURS[0], linewidth=0.6, linestyle=":")
    axes.errorbar(series.y, range(len(categories)), xerr=series.margin, fmt="o", color=_COLOURS[0], markersize=5)
    axes.set_yticks(range(len(categories)), categories)
    axes.set_ylim(len(categories) - 0.5, -0.5)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.tick_params(axis="y", length=0)
    axes.set_title(panel.y, fontsize=10)


def _draw_series(axes: Axes, series: Series, series_index: int) -> Any:
    """Draw `series` and its confidence band in the colour of `series_index`, and return its legend handle."""
    colour, marker = _COLOURS[series_index % len(_COLOURS)], _MARKERS[series_index % len(_MARKERS)]
    styles: dict[str, dict[str, Any]] = {
        "line": {"color": colour, "marker": marker},
        "points": {"color": colour, "marker": marker, "linestyle": ""},
        "curve": {"color": colour},
        "reference": {"color": "black", "linestyle": "--"},
    }
    if series.margin:
        low, high = (np.array(series.y) + sign * np.array(series.margin) for sign in (-1, 1))
        axes.fill_between(np.array(series.x), low, high, color=colour, alpha=0.13, linewidth=0)
    return axes.plot(series.x, series.y, markersize=4.5, linewidth=1.5, **styles[series.style])[0]


def _configure_axes(axes: Axes, panel: Panel) -> None:
    axes.set(xlabel=panel.x, ylabel=panel.y, title=panel.title)
    if panel.log_y:
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.minorticks_off()
    if all(float(x).is_integer() for series in panel.series for x in series.x):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
