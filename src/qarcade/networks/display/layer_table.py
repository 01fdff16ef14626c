"""A network's layers as rows, for people and as JSON."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from string import ascii_lowercase
from typing import Any

from qarcade.networks.network import Shape, Size, Stage, format_shape
from qarcade.networks.toml.layers import ACTIVATIONS

LINE_WIDTH = 80
LEAST_NAME_WIDTH = 10
HEADINGS = ("layer", "input", "filter", "stride", "output", "nodes", "weights", "mult-adds", "field")

# Python networks name their stages by class.
_ACTIVATION_NAMES = {*ACTIVATIONS, *ACTIVATIONS.values()}


@dataclass(frozen=True)
class Row:
    stage: Stage
    activation: str | None = None
    branch: tuple[str, ...] = ()
    """A mark for each block around it: a letter for a branch, a bar for a residual block."""


def fold(stages: list[Stage]) -> list[Row]:
    """Layers as papers list them: an activation joins the layer before it, a flatten the one after."""
    rows: list[Row] = []
    for stage in stages:
        last = rows[-1] if rows else None
        if last and stage.kind in _ACTIVATION_NAMES and last.stage.parameters and not last.activation:
            rows[-1] = replace(last, activation=stage.kind)
        elif last and last.stage.kind.lower() == "flatten" and stage.macs:
            rows[-1] = Row(replace(stage, input=last.stage.input))
        else:
            rows.append(Row(stage))
    return rows


def _rows(stages: list[Stage], branch: tuple[str, ...] = ()) -> Iterator[Row]:
    for row in fold(stages):
        yield replace(row, branch=branch)
        block = row.stage
        for index, inside in enumerate(block.branches):
            mark = "|" if block.kind == "residual" else ascii_lowercase[index % 26]
            yield from _rows(inside or [Stage("skip", block.input, block.input)], (*branch, mark))


def layers_json(stages: list[Stage]) -> list[dict[str, Any]]:
    """Shapes are [channels, height, width]. The rows' counts sum to the network's."""
    return [
        {
            "type": "identity" if row.stage.kind == "skip" else row.stage.kind,
            "activation": row.activation,
            "branch": list(row.branch),
            "input": row.stage.input,
            "groups": row.stage.groups,
            "filter": row.stage.kernel or None,
            "stride": row.stage.stride or None,
            "output": row.stage.output,
            "nodes": row.stage.nodes,
            "parameters": row.stage.parameters,
            "macs": row.stage.macs,
            "receptive_field": row.stage.field or None,
        }
        for row in _rows(stages)
    ]


def format_window(sides: Shape, brief: bool = False) -> str:
    return "x".join(map(str, sides[:1] if brief and len(set(sides)) == 1 else sides))


def layer_table(stages: list[Stage]) -> str:
    """Plain ASCII, within 80 columns where the numbers allow. Names wrap, and nothing is cut."""
    rows, size = list(_rows(stages)), Size.of(stages)
    cells = [_cells(row.stage) for row in rows]
    total = ["total", *[""] * 5, f"{size.parameters:,}", f"{size.macs:,}", ""]
    numbers = [max(map(len, column)) for column in zip(HEADINGS[1:], total[1:], *cells, strict=True)]
    room = LINE_WIDTH - sum(numbers) - len(numbers)

    lines: list[Sequence[str]] = [HEADINGS]
    for row, values in zip(rows, cells, strict=True):
        marks = "".join(f"{mark} " for mark in row.branch)
        name = f"{row.stage.title} {row.activation or ''}"
        first, *rest = textwrap.wrap(name, max(LEAST_NAME_WIDTH, room - len(marks)), subsequent_indent=" ")
        lines.append([marks + first, *values])
        lines += [[marks + part, *[""] * len(values)] for part in rest]
    return align([*lines, total], rules=(1, len(lines)))


def _cells(stage: Stage) -> list[str]:
    return [
        format_shape(stage.input),
        format_window(stage.kernel),
        format_window(stage.stride, brief=True),
        format_shape(stage.output),
        *(f"{count:,}" if count else "" for count in (stage.nodes, stage.parameters, stage.macs)),
        format_window(stage.field),
    ]


def outline(stages: list[Stage]) -> list[str]:
    """A few words for each layer that has weights or a window, and for each block."""
    return [
        "".join(f"{mark} " for mark in row.branch) + brief(row.stage)
        for row in _rows(stages)
        if row.stage.macs or row.stage.kernel or row.stage.branches or row.stage.kind == "skip"
    ]


def brief(stage: Stage) -> str:
    """Such as 32@8x8/4: filters, kernel and stride."""
    stride = f"/{format_window(stage.stride, brief=True)}" if set(stage.stride) - {1} else ""
    if stage.kernel and stage.macs:
        kind = f" {stage.title.replace('conv', '').strip(', ')}" if stage.groups > 1 else ""
        return f"{stage.output[0]}@{format_window(stage.kernel)}{stride}{kind}"
    return f"{stage.title} {stage.output[0]}" if stage.macs and len(stage.output) == 1 else stage.title + stride


def side_by_side(networks: dict[str, list[Stage]]) -> str:
    """Sizes, each beside the first network's, and then the layers."""
    sizes = [Size.of(stages) for stages in networks.values()]
    lines = [["", *networks]]
    for label, key in {"weights": "parameters", "mult-adds": "macs", "nodes": "nodes", "features": "features"}.items():
        counts = [getattr(size, key) for size in sizes]
        lines.append([label, *(f"{count:,} ({count / counts[0]:.2f})" for count in counts)])
    layers = [["", *row] for row in zip_longest(*map(outline, networks.values()), fillvalue="")]
    layers[0][0] = "layers"
    widths = [max(map(len, column)) for column in zip(*lines, *layers, strict=True)]
    return align([*lines, *(list(map(str.ljust, row, widths)) for row in layers)], rules=(1, len(lines)))


def align(lines: Sequence[Sequence[str]], rules: tuple[int, ...]) -> str:
    """The first column to the left and the others to the right, with a rule above the lines in `rules`."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    gap = "  " if sum(widths) + 2 * (len(widths) - 1) <= LINE_WIDTH else " "
    text = []
    for index, (name, *values) in enumerate(lines):
        if index in rules:
            text.append(gap.join("-" * width for width in widths))
        text.append(gap.join([name.ljust(widths[0]), *map(str.rjust, values, widths[1:])]).rstrip())
    return "\n".join(text)
