"""Drawing a figure to a PDF or PNG file, without pyplot and its global state."""

import math
from io import BytesIO
from pathlib import Path
from textwrap import fill
from typing import Any

from matplotlib import figure as mpl
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import EngFormatter, MaxNLocator

from qarcade.atomic import write_atomically
from qarcade.report.figure import APART, AXES, GREY, GRID, Axis, Figure, Panel, Style

PRINT_WIDTH = 6.0  # inches

_STYLES: dict[Style, dict[str, Any]] = {
    "line": {"linewidth": 1.6},
    "dashed": {"linewidth": 1.1, "linestyle": "--"},
    "dotted": {"linewidth": 1.3, "linestyle": (0, (1, 1.2))},
    "marked": {"linewidth": 1.4, "marker": "o", "markersize": 3.5},
}
_SMALL_PRINT: dict[str, Any] = {"textcoords": "offset points", "fontsize": 7, "color": GREY}
_LEGEND: dict[str, Any] = {"frameon": False, "fontsize": 8}


def save_figure(figure: Figure, path: Path, axis: Axis = "steps", axis_name: str = "", for_print: bool = False) -> None:
    with rc_context({"pdf.fonttype": 42}):  # TrueType; publishers refuse the default, Type 3
        canvas = draw_figure(figure, axis, axis_name, for_print)
        canvas.savefig(content := BytesIO(), format=path.suffix[1:], dpi=300 if for_print else 160)
    write_atomically(path, content.getvalue())


def draw_figure(figure: Figure, axis: Axis = "steps", axis_name: str = "", for_print: bool = False) -> mpl.Figure:
    """One `for_print` is as wide as a page's text, and leaves its title to the caption."""
    columns = figure.columns
    rows = math.ceil(len(figure.panels) / columns)
    estimates = max(len(panel.estimates) for panel in figure.panels)
    entries = [entry for entry in figure.legend if figure.shared_legend and _is_drawn(entry, figure, axis)]
    longest = max((len(label) for label, *_ in entries), default=1)
    legend_columns = max(1, min(4, 100 // (longest + 8)))
    if for_print:
        width, height = PRINT_WIDTH, 0.9 + 0.24 * estimates if estimates else (3.0, 2.2, 1.55)[columns - 1]
    else:
        width, height = max(7.0, 4.0 * columns), 1.3 + 0.32 * estimates if estimates else 4.0 if columns == 1 else 3.0
    size = (width, rows * height + 0.1 + 0.18 * math.ceil(len(entries) / legend_columns))
    canvas = mpl.Figure(figsize=size, layout="constrained")
    for place, panel in enumerate(figure.panels, start=1):
        axes = canvas.add_subplot(rows, columns, place)
        _draw_frame(axes)
        if not for_print:
            _draw_title(axes, panel)
        elif len(figure.panels) > 1:
            axes.set_title(fill(panel.title, 84 // columns), loc="left", fontsize=8.5)
        if panel.estimates:
            _draw_estimates(axes, panel)
        else:
            _draw_series(axes, panel, axis, axis_name or AXES[axis], ticks=7 if width / columns > 3.5 else 4)
        if panel.legend and not figure.shared_legend:
            axes.legend(*_legend(panel.legend), ncols=1 + len(panel.legend) // 9, frameon=False, fontsize=6.5)
        if for_print:
            _wrap_axis_labels(axes, columns)
            if (place - 1) % columns and panel.axis_label == figure.panels[place - 2].axis_label:
                axes.set_ylabel("")
    if entries:
        canvas.legend(*_legend(entries), loc="outside lower center", ncols=legend_columns, **_LEGEND)
    for text in canvas.findobj(Text):
        # Dollar signs in a name would start a formula. Numeric ticks, which may be one, have no text yet.
        if text.get_text():
            text.set(parse_math=False, usetex=False)
    return canvas


def _is_drawn(entry: tuple[str, str, Style], figure: Figure, axis: Axis) -> bool:
    return any(series.label == entry[0] for panel in figure.panels for series, _ in panel.curves(axis))


def _wrap_axis_labels(axes: Axes, columns: int) -> None:
    axes.set_xlabel(fill(axes.get_xlabel(), 72 // columns), fontsize=8)
    axes.set_ylabel(fill(axes.get_ylabel(), (44, 28, 18)[columns - 1]), fontsize=8)
    axes.tick_params(labelsize=7)


def _legend(entries: list[tuple[str, str, Style]]) -> tuple[list[Line2D], list[str]]:
    handles = [Line2D([], [], color=color, **_STYLES[style]) for _, color, style in entries]
    return handles, [label for label, _, _ in entries]


def _draw_title(axes: Axes, panel: Panel) -> None:
    subtitle = fill(panel.subtitle, 76)
    pad = 18 + 9 * subtitle.count("\n") if subtitle else 6
    axes.set_title(fill(panel.title, 60), loc="left", fontsize=10, fontweight="bold", pad=pad)
    axes.annotate(subtitle, (0, 1), (0, 6), "axes fraction", **_SMALL_PRINT)


def _draw_frame(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color=GRID, linewidth=0.7)
    axes.set_axisbelow(True)
    axes.tick_params(labelsize=8)


def _draw_series(axes: Axes, panel: Panel, axis: Axis, axis_name: str, ticks: int) -> None:
    for series, places in panel.curves(axis):
        points = series.points
        style = _STYLES["marked" if series.marked else series.style]
        axes.plot(places, points.values, color=series.color, **style)
        if points.band and len(places) == 1:
            axes.vlines(places, *points.band, color=series.color, linewidth=1)
        elif points.band:
            axes.fill_between(places, *points.band, color=series.color, alpha=series.band_opacity, linewidth=0)
    for label, level in panel.levels_in_reach.items():
        axes.axhline(level, color=GREY, linestyle=":", linewidth=1)
        end, align = (0.99, "right") if label == APART else (0.01, "left")
        axes.annotate(label, (end, level), (0, 2), ("axes fraction", "data"), ha=align, **_SMALL_PRINT)
    if panel.log_scale:
        axes.set_yscale("log")
    if panel.against_log:
        axes.set_xscale("log")
    if not panel.against:
        axes.set_xlim(0, max(1.0, axes.get_xlim()[1]))
        axes.xaxis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10], integer=True))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.set_xlabel(panel.against or axis_name + " (no data yet)" * (not panel.series), fontsize=9)
    axes.set_ylabel(panel.axis_label, fontsize=9)


def _draw_estimates(axes: Axes, panel: Panel) -> None:
    for row, estimate in enumerate(panel.estimates):
        if estimate.interval:
            axes.plot(estimate.interval, [row, row], color=estimate.color, linewidth=2)
        beside = [row + 0.25] * len(estimate.samples)
        axes.plot(estimate.samples, beside, ".", color=estimate.color, alpha=0.55, markersize=5)
        axes.plot(estimate.centre, row, "D", color=estimate.color, markersize=6)
    for label, level in panel.levels_in_reach.items():
        axes.axvline(level, color=GREY, linestyle=":", linewidth=1)
        shift, align = (-2, "right") if label == APART else (2, "left")
        axes.annotate(label, (level, 1), (shift, -8), ("data", "axes fraction"), ha=align, **_SMALL_PRINT)
    axes.margins(x=0.1)
    labels = [estimate.label for estimate in panel.estimates]
    axes.set_yticks(range(len(labels)), labels, parse_math=False, usetex=False)
    axes.set_ylim(len(labels) - 0.4, -0.9)
    axes.set_xlabel(panel.axis_label, fontsize=9)
