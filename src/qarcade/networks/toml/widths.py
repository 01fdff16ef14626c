"""Scaling the widths of layers, so that they still fit each other."""

import math

from qarcade.networks.network import Stage, walk
from qarcade.networks.toml.layers import Attention, Block, Conv, FullyConnected, GroupNorm, Layer, Parallel


def scaled_layers(layers: list[Layer], stages: list[Stage], factor: float) -> list[Layer]:
    """`stages` are those of `layers`. Equal widths stay equal, and a width of 1, as of a gate, stays 1."""
    every = list(walk(stages))
    observation = stages[0].input
    depthwise = {
        id(stage.layer)
        for stage in every
        if isinstance(stage.layer, Conv) and 1 < stage.groups == stage.input[0] != observation[0]
    }
    splits = [
        stage.layer.groups if isinstance(stage.layer, GroupNorm) else stage.groups
        for stage in every
        if isinstance(stage.layer, Conv | GroupNorm | Attention) and id(stage.layer) not in depthwise
    ]

    def width(old: int) -> int:
        unit = math.gcd(old, math.lcm(*splits))  # whatever split it must still do so
        return old if old == 1 else unit * max(1, round(old * factor / unit))

    def scale(layer: Layer) -> Layer:
        changes: dict[str, object] = {}
        match layer:
            case Conv(groups=groups, filters=filters) if id(layer) in depthwise:
                changes = {"groups": width(groups), "filters": width(groups) * filters // groups}
            case Conv(filters=filters):
                changes = {"filters": width(filters)}
            case FullyConnected(units=units):
                changes = {"units": width(units)}
            case Block(layers=inside):
                changes = {"layers": list(map(scale, inside))}
            case Parallel(branches=branches):
                changes = {"branches": [list(map(scale, branch)) for branch in branches]}
        return layer.model_copy(update=changes)

    return list(map(scale, layers))
