"""A diagram of a network: a column for each layer, over its nodes and independent weights."""

import itertools
import math
import textwrap
from dataclasses import dataclass, field, replace

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Polygon, Rectangle

from qarcade.errors import QarcadeError
from qarcade.networks.display.layer_table import brief, fold, format_window
from qarcade.networks.display.pictures import GREY, INK
from qarcade.networks.network import Shape, Size, Stage, format_shape, walk

# Lengths are in inches. In each band of columns, the pictures are centred on y = 0.
MOST_COLUMNS = 120
COLUMNS_PER_BAND = 9
COLUMN_WIDTH = 1.65
LINE_HEIGHT = 0.17
CAPTION_TOP = -1.15
MOST_CAPTION_LINES = 7
SHEET_SHIFT = 0.045
UNIT_PITCH = 0.17

# Edge and fill.
SCREEN = ("#4b5563", "#e5e7eb")
WEIGHTED = ("#0072b2", "#d6e9f5")
UNWEIGHTED = ("#009e73", "#d5f0e7")
BLOCK = ("#7b3294", "#e9dcf0")
ATTENTION = ("#b8860b", "#fbf0cc")
HEAD = ("#d55e00", "#fbe3d1")

JOINS = {"residual": "+", "sum": "+", "product": "\N{MULTIPLICATION SIGN}", "concat": "||"}

Point = tuple[float, float]


@dataclass(frozen=True)
class Column:
    title: str
    shape: Shape
    colors: tuple[str, str]
    notes: list[str] = field(default_factory=list)
    kernel: Shape = ()
    weights: int = 0
    skip: str = ""
    """The sign by which its input, passed round it, joins its output."""
    attends: bool = False


def draw_networks(networks: dict[str, list[Stage]]) -> Figure:
    """One below the other. Each one's stages end with the head."""
    drawn = {name: _columns(stages) for name, stages in networks.items()}
    if (count := sum(map(len, drawn.values()))) > MOST_COLUMNS:
        raise QarcadeError(f"{' and '.join(drawn)}: {count} layers to draw is past the limit of {MOST_COLUMNS}.")
    bands = []
    for name, columns in drawn.items():
        per_band = math.ceil(len(columns) / math.ceil(len(columns) / COLUMNS_PER_BAND))
        for start in range(0, len(columns), per_band):
            shown = columns[start : start + per_band]
            table_top = CAPTION_TOP - LINE_HEIGHT * (1.6 + max(len(column.notes) for column in shown))
            top = 1.15 + 0.35 * any(column.skip for column in shown) + 0.75 * (not start)
            bands.append((name, start, shown, table_top, top))
    left, right = -1.6, (max(len(band[2]) for band in bands) - 0.5) * COLUMN_WIDTH
    heights = [top - table_top + 0.85 for *_, table_top, top in bands]

    figure = Figure(figsize=(right - left, sum(heights)))
    grid = figure.add_gridspec(len(bands), height_ratios=heights, left=0, right=1, bottom=0, top=1, hspace=0)
    for place, (name, start, shown, table_top, top) in enumerate(bands):
        axes = figure.add_subplot(grid[place])
        axes.set(xlim=(left, right), ylim=(table_top - 0.85, top))
        axes.set_axis_off()
        _draw_band(axes, shown, screen=max(drawn[name][0].shape[1:]), continued=start > 0)
        _draw_counts(axes, shown, left, table_top)
        if not start:
            size = Size.of(networks[name])
            totals = f"{size.parameters:,} weights and {size.macs:,} multiply-adds, with a linear head"
            axes.text(left, top - 0.3, name, size=15, weight="bold", color=INK)
            axes.text(left, top - 0.56, totals, size=10, color=GREY)
    return figure


def _columns(stages: list[Stage]) -> list[Column]:
    columns = [Column("input", stages[0].input, SCREEN)]
    for row in fold(stages):
        stage, title = row.stage, row.stage.title.removesuffix(" (+ input)")
        weights = sum(part.parameters for part in walk([stage]))
        notes = [row.activation] if row.activation else []
        if stage.input == stage.output and not (stage.macs or stage.kernel or stage.branches):
            last = columns[-1]
            columns[-1] = replace(last, notes=[*last.notes, title, *notes], weights=last.weights + weights)
            continue
        colors = WEIGHTED if weights else UNWEIGHTED
        if stage.kernel:
            notes.insert(0, f"{format_window(stage.kernel)}, stride {format_window(stage.stride, brief=True)}")
        if stage.branches:
            colors, notes = BLOCK, [line for branch in stage.branches for line in _branch_lines(branch)]
        if stage.kind == "head":
            title, colors, notes = "Q-values", HEAD, ["one per action"]
        skip = JOINS[stage.kind] if stage.kind == "residual" or not all(stage.branches) else ""
        attends = any(part.title.startswith("attention") for part in walk([stage]))
        colors = ATTENTION if attends else colors
        columns.append(Column(title, stage.output, colors, notes, stage.kernel, weights, skip, attends))
    return [
        replace(column, notes=[*column.notes[: MOST_CAPTION_LINES - 1], "…"])
        if len(column.notes) > MOST_CAPTION_LINES
        else column
        for column in columns
    ]


def _branch_lines(branch: list[Stage]) -> list[str]:
    """Such as 24@1x1 → 32@3x3, leaving out activations and normalisation."""
    parts = [brief(stage) for stage in branch if stage.macs or stage.kernel or stage.branches]
    unbroken = [part.replace(" ", "\N{NO-BREAK SPACE}") for part in parts or [stage.title for stage in branch]]
    return textwrap.wrap(" → ".join(unbroken), 22)


def _draw_band(axes: Axes, columns: list[Column], screen: int, continued: bool) -> None:
    for index, column in enumerate(columns):
        x = index * COLUMN_WIDTH
        if len(column.shape) == 3:
            _draw_sheets(axes, column, x, screen)
        else:
            _draw_units(axes, column, x)
        if index:
            _draw_links(axes, columns[index - 1], column, x, screen)
        elif continued:
            axes.text(-1.15, 0, "… →", size=13, color=GREY, ha="center", va="center")
        if column.skip:
            _draw_skip(axes, column, x)
        axes.text(x, 0.95, format_shape(column.shape), size=10, color=INK, ha="center")
        axes.text(x, CAPTION_TOP, column.title, size=10, weight="bold", color=column.colors[0], ha="center")
        for line, note in enumerate(column.notes, start=1):
            axes.text(x, CAPTION_TOP - 0.03 - line * LINE_HEIGHT, note, size=8.5, color=GREY, ha="center")


def _draw_counts(axes: Axes, columns: list[Column], left: float, top: float) -> None:
    rows = {
        "nodes": [math.prod(column.shape) for column in columns],
        "weights": [column.weights for column in columns],
    }
    for line, (label, counts) in enumerate(rows.items()):
        y = top - 0.3 * line
        axes.plot([left, (len(columns) - 0.5) * COLUMN_WIDTH], [y, y], color="#d1d5db", linewidth=0.8)
        axes.text(left, y - 0.2, label, size=10, weight="bold", color=INK)
        for index, count in enumerate(counts):
            axes.text(index * COLUMN_WIDTH, y - 0.2, f"{count:,}", size=10, color=INK, ha="center")


def _sheets(shape: Shape, x: float, screen: int) -> list[tuple[float, float, float, float]]:
    """Left, bottom, width and height, from the back to the front. Sizes are compressed, so that all show."""
    count = shape[0] if shape[0] <= 4 else min(12, round(1.5 * math.log2(shape[0])))
    height, width = (min(1.2, max(0.1, 1.1 * (side / screen) ** 0.5)) for side in shape[1:])
    shifts = [(sheet - (count - 1) / 2) * SHEET_SHIFT for sheet in range(count)]
    return [(x - width / 2 + shift, -height / 2 - shift, width, height) for shift in shifts]


def _units(shape: Shape, x: float) -> list[Point]:
    """Centres of the units drawn. A gap in the middle stands for those left out."""
    count = min(math.prod(shape), 9)
    places = [place for place in range(count) if math.prod(shape) == count or place != count // 2]
    return [(x, (place - (count - 1) / 2) * UNIT_PITCH) for place in places]


def _draw_sheets(axes: Axes, column: Column, x: float, screen: int) -> None:
    edge, fill = column.colors
    for left, bottom, width, height in _sheets(column.shape, x, screen):
        axes.add_patch(Rectangle((left, bottom), width, height, ec=edge, fc=fill, linewidth=0.8, zorder=2))


def _draw_units(axes: Axes, column: Column, x: float) -> None:
    edge, fill = column.colors
    centres = _units(column.shape, x)
    for centre in centres:
        axes.add_patch(Circle(centre, 0.065, ec=edge, fc=fill, linewidth=0.9, zorder=2))
    if len(centres) < math.prod(column.shape):
        axes.plot([x] * 3, [-0.05, 0, 0.05], ".", color=edge, markersize=2)


def _draw_links(axes: Axes, before: Column, column: Column, x: float, screen: int) -> None:
    if len(before.shape) != 3:
        sources = _units(before.shape, x - COLUMN_WIDTH)
    else:
        sheets = _sheets(before.shape, x - COLUMN_WIDTH, screen)[::-2]
        sources = [(left + wide, bottom + up * tall) for left, bottom, wide, tall in sheets for up in (0, 1)]
    if len(column.shape) != 3:
        for source in sources:
            for target in _units(column.shape, x):
                axes.plot(*zip(source, target, strict=True), color="#b6bcc6", linewidth=0.35, zorder=1)
    elif column.attends and len(before.shape) == 3:
        _draw_attention(axes, before, column, x, screen)
    elif column.kernel and len(before.shape) == 3:
        _draw_window(axes, before, column, x, screen)
    else:
        start = max(source[0] for source in sources) + 0.05
        end = _sheets(column.shape, x, screen)[0][0] - 0.05
        axes.annotate("", (end, 0), (start, 0), arrowprops={"arrowstyle": "-|>", "color": GREY})


def _draw_skip(axes: Axes, column: Column, x: float) -> None:
    """An arc from the layer before, over this one."""
    edge, height = column.colors[0], 1.2
    arc = {"arrowstyle": "-|>", "color": edge, "connectionstyle": "arc3,rad=-0.25", "shrinkB": 8}
    axes.annotate("", (x, height), (x - COLUMN_WIDTH + 0.16, height), arrowprops=arc)
    axes.add_patch(Circle((x, height), 0.095, ec=edge, fc="white", linewidth=0.9))
    axes.text(x, height, column.skip, size=9, color=edge, ha="center", va="center")


def _draw_attention(axes: Axes, before: Column, column: Column, x: float, screen: int) -> None:
    """Every position of the previous layer feeds one unit."""
    left, bottom, width, height = _sheets(column.shape, x, screen)[-1]
    unit = (left + 0.35 * width, bottom + 0.65 * height)
    left, bottom, width, height = _sheets(before.shape, x - COLUMN_WIDTH, screen)[-1]
    for across, up in itertools.product((0.2, 0.5, 0.8), repeat=2):
        source = (left + across * width, bottom + up * height)
        axes.plot(*zip(source, unit, strict=True), ".-", color=ATTENTION[0], linewidth=0.4, markersize=2, zorder=3)


def _draw_window(axes: Axes, before: Column, column: Column, x: float, screen: int) -> None:
    """The patch of the previous layer that feeds one unit, to the scale of that layer."""
    left, bottom, width, height = _sheets(before.shape, x - COLUMN_WIDTH, screen)[-1]
    tall, wide = (min(1, column.kernel[i] / before.shape[i + 1]) for i in (0, 1))
    corner = (left + 0.75 * (1 - wide) * width, bottom + 0.25 * (1 - tall) * height)
    axes.add_patch(Rectangle(corner, wide * width, tall * height, ec=INK, fc="white", linewidth=0.8, zorder=4))
    edge = [(corner[0] + wide * width, corner[1] + up * tall * height) for up in (0, 1)]
    left, bottom, width, height = _sheets(column.shape, x, screen)[-1]
    unit = (left + 0.35 * width, bottom + 0.65 * height)
    axes.add_patch(Polygon([*edge, unit], ec=INK, fc=GREY, alpha=0.3, linewidth=0.6, zorder=3))
    axes.plot(*unit, "s", color=INK, markersize=2, zorder=5)
