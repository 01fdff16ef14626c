"""Figures as data. `static` draws them with matplotlib, and `interactive` with plotly."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Style = Literal["line", "dashed", "marked", "dotted"]
Axis = Literal["steps", "time", "compute"]
AXES: dict[Axis, str] = {"steps": "Steps", "time": "Wall-clock seconds", "compute": "Multiply-adds of training"}

# Okabe and Ito's colours first, as colour-blind readers can tell them apart.
PALETTE = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"),
    *("#7b3294", "#8c613c", "#1b2a49", "#9aa800", "#e7298a", "#00868b"),
)
GREY = "#6b7280"
GRID = "#e8eaee"
BAND_OPACITY = 0.16
# This level is labelled on the other side from the rest, as the human's often lies just beside it.
APART = "random"


def color(index: int) -> str:
    return PALETTE[index % len(PALETTE)]


@dataclass(frozen=True)
class Points:
    """Values over training, and the band around them if they are a mean over seeds."""

    steps: Floats
    seconds: Floats
    values: Floats
    band: tuple[Floats, Floats] | None = None

    @classmethod
    def untimed(cls, places: ArrayLike, values: ArrayLike, band: tuple[Floats, Floats] | None = None) -> "Points":
        steps = np.asarray(places, dtype=float)
        return cls(steps, np.full_like(steps, np.nan), np.asarray(values, dtype=float), band)


@dataclass(frozen=True)
class Series:
    label: str
    color: str
    points: Points
    style: Style = "line"
    compute: Floats | None = None
    """The multiply-adds spent by each point."""

    def along(self, axis: Axis) -> Floats | None:
        """Where its points lie. Of a published curve, only the steps are known."""
        places = {"steps": self.points.steps, "time": self.points.seconds, "compute": self.compute}[axis]
        return None if places is None or np.isnan(places).any() else places

    @property
    def band_opacity(self) -> float:
        return BAND_OPACITY / (3 if self.style == "dotted" else 1)

    @property
    def marked(self) -> bool:
        """A lone point needs a marker to be seen."""
        return self.style == "marked" or len(self.points.values) == 1


@dataclass(frozen=True)
class Estimate:
    label: str
    color: str
    centre: float
    interval: tuple[float, float] | None
    samples: list[float] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Panel:
    """Either curves over training (`series`), or a row for each estimate."""

    title: str
    subtitle: str = ""
    axis_label: str = ""
    series: list[Series] = field(default_factory=list)
    estimates: list[Estimate] = field(default_factory=list)
    levels: dict[str, float] = field(default_factory=dict)
    """Reference values, such as a human's score."""
    may_be_log: bool = False
    game: str = ""
    against: str = ""
    """What the points' `steps` hold, if the curves are not over training."""
    against_log: bool = False

    @cached_property
    def values(self) -> list[float]:
        values = [float(value) for series in self.series for value in series.points.values]
        return values + [value for row in self.estimates for value in (row.centre, *row.samples)]

    @property
    def log_scale(self) -> bool:
        return self.may_be_log and 0 < 100 * min(self.values) < max(self.values)

    def curves(self, axis: Axis) -> list[tuple[Series, Floats]]:
        places = [(series, series.along("steps" if self.against else axis)) for series in self.series]
        return [(series, along) for series, along in places if along is not None]

    @property
    def legend(self) -> list[tuple[str, str, Style]]:
        return list(dict.fromkeys((series.label, series.color, series.style) for series in self.series))

    @property
    def levels_in_reach(self) -> dict[str, float]:
        """The levels that can be drawn without flattening the data."""
        values = self.values
        if not values or not self.levels:
            return self.levels
        floor = min(*values, *self.levels.values())
        ceiling = max(floor + 3 * (max(values) - floor), min(self.levels.values()))
        return {label: level for label, level in self.levels.items() if level <= ceiling}


@dataclass(frozen=True)
class Figure:
    title: str
    caption: str
    panels: list[Panel]
    shared_legend: bool = True
    folded: bool = False
    """The page shows it on a click."""

    @property
    def columns(self) -> int:
        if any(panel.estimates for panel in self.panels):
            return min(len(self.panels), 2)
        return 2 if len(self.panels) == 4 else min(len(self.panels), 3)

    @property
    def legend(self) -> list[tuple[str, str, Style]]:
        entries: dict[tuple[str, str], Style] = {}
        for panel in self.panels:
            for label, tint, style in panel.legend:
                entries.setdefault((label, tint), style)
        return [(label, tint, style) for (label, tint), style in entries.items()]
