"""A panel as plotly.js takes it."""

from html import escape
from typing import Any

from qarcade.report.figure import APART, AXES, GREY, GRID, Estimate, Floats, Panel, Series

Spec = dict[str, Any]

_AXIS = {"gridcolor": GRID, "zeroline": False, "automargin": True, "linecolor": "#c4c9d1", "showline": True}
# These fill in the name as text. Were it written into the template, a % in it would be read as a field.
_HOVER = "%{y:.4~r}<extra>%{fullData.name}</extra>"
_ESTIMATE_HOVER = "%{x:.4~r}<extra>%{fullData.name}</extra>"


def chart(panel: Panel) -> Spec:
    """Traces over training carry `steps`, `time` and `compute`, and the page makes one of them their x."""
    layout: Spec = {
        "margin": {"l": 10, "r": 12, "t": 8, "b": 10},
        "font": {"family": "system-ui, sans-serif", "size": 11, "color": "#374151"},
        "showlegend": False,
        "hoverlabel": {"namelength": -1},
    }
    value_axis = _AXIS | {"title": {"text": _text(panel.axis_label), "standoff": 8}}
    if levels := panel.levels_in_reach:
        # Plotly leaves no room for the label of a level at the edge.
        room = 0.1 * (max(*panel.values, *levels.values()) - min(*panel.values, *levels.values()))
        ends = [min(levels.values()) - (room if panel.estimates else room / 2), max(levels.values()) + room]
        value_axis["autorangeoptions"] = {"include": ends}
    if panel.estimates:
        rows = list(range(len(panel.estimates)))
        labels = [_text(estimate.label) + "  " for estimate in panel.estimates]
        traces = [trace for row in rows for trace in _estimate_traces(panel.estimates[row], row)]
        names = {"tickvals": rows, "ticktext": labels, "range": [len(rows) - 0.4, -0.9], "fixedrange": True}
        layout |= {"xaxis": value_axis, "yaxis": _AXIS | names, "height": 84 + 36 * len(rows)}
    else:
        traces = [trace for series in panel.series for trace in _series_traces(series, bool(panel.against))]
        scale = {"type": "log", "exponentformat": "power", "minorloglabels": "none"} if panel.log_scale else {}
        layout |= {"xaxis": _AXIS | {"rangemode": "tozero"}, "yaxis": value_axis | scale, "hovermode": "x"}
    if panel.against:
        title = {"text": _text(panel.against), "standoff": 6}
        layout["xaxis"] = _AXIS | {
            "title": title,
            "type": "log" if panel.against_log else "linear",
            "tickformat": "~g",
            "minorloglabels": "complete",
            "dtick": "D2" if panel.against_log else None,  # 1, 2 and 5, as all nine digits would overlap
        }
    layout["shapes"] = [_level(*level, bool(panel.estimates)) for level in levels.items()]
    return {"traces": traces, "layout": layout, "overTraining": not (panel.estimates or panel.against)}


def _text(text: str) -> str:
    """Plotly reads tags in labels."""
    return escape(text, quote=False)


def _rounded(values: Floats) -> list[float]:
    return [float(f"{value:.5g}") for value in values]


def _series_traces(series: Series, one_axis: bool) -> list[Spec]:
    points = series.points
    places = {"x": points.steps} if one_axis else {axis: series.along(axis) for axis in AXES}
    clock = {key: _rounded(along) for key, along in places.items() if along is not None}
    line = clock | {
        "y": _rounded(points.values),
        "name": _text(series.label),
        "mode": "lines+markers" if series.marked else "lines",
        "line": {"color": series.color, "width": 2},
        "marker": {"color": series.color, "size": 5},
        "hovertemplate": _HOVER,
    }
    if dash := {"dashed": "dash", "dotted": "dot"}.get(series.style):
        line["line"] = {"color": series.color, "width": 1.3, "dash": dash}
    if not points.band:
        return [line]
    low, high = points.band
    outline = {key: values + values[::-1] for key, values in clock.items()}
    band = outline | {
        "y": _rounded(low) + _rounded(high)[::-1],
        "mode": "lines",
        "line": {"color": series.color, "width": 6 if len(low) == 1 else 0},
        "fill": "toself",
        "fillcolor": series.color,
        "opacity": series.band_opacity,
        "hoverinfo": "skip",
    }
    return [band, line]


def _estimate_traces(estimate: Estimate, row: int) -> list[Spec]:
    def trace(values: list[float], height: float, **look: Any) -> Spec:
        place = {"x": values, "y": [height] * len(values)}
        return place | {"name": _text(estimate.label), "hovertemplate": _ESTIMATE_HOVER} | look

    tint = {"color": estimate.color}
    return [
        trace(list(estimate.interval or ()), row, mode="lines", line=tint | {"width": 3}),
        trace(estimate.samples, row + 0.28, mode="markers", marker=tint | {"size": 6, "opacity": 0.55}),
        trace([estimate.centre], row, mode="markers", marker=tint | {"size": 11, "symbol": "diamond"}),
    ]


def _level(label: str, level: float, upright: bool) -> Spec:
    along, across = ("x", "y") if upright else ("y", "x")
    anchors = {
        "textposition": "end" if upright or label == APART else "start",
        "xanchor": "right" if label == APART else "left",
        "yanchor": "top" if upright else "bottom",
    }
    return {
        "type": "line",
        f"{along}0": level,
        f"{along}1": level,
        f"{across}ref": "paper",
        f"{across}0": 0,
        f"{across}1": 1,
        "line": {"color": GREY, "width": 1, "dash": "dot"},
        "label": {"text": label, "font": {"size": 10, "color": GREY}, "textangle": 0, "padding": 2} | anchors,
    }
