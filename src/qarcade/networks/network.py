"""What every network offers, however it was written."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import nn

    from qarcade.config.code import Code
    from qarcade.networks.toml.layers import Layer

Shape = tuple[int, ...]
"""One sample: (channels, height, width) for an image, (features,) once it is flat."""
SIZES = {"parameters": "parameters", "macs": "multiply-adds"}  # what a study can match
MATCH_TOLERANCE = 0.05


def format_shape(shape: Shape) -> str:
    """Height x width x channels, as papers print it."""
    return "x".join(map(str, shape[1:] + shape[:1]))


@dataclass(frozen=True)
class Stage:
    """One operation on an input of known shape. Its counts are for one sample, without its branches."""

    kind: str
    input: Shape
    output: Shape
    parameters: int = 0
    macs: int = 0
    kernel: Shape = ()
    stride: Shape = ()
    padding: tuple[tuple[int, int], ...] = ()
    """Before and after, for the height and then the width."""
    field: Shape = ()
    """Height and width of the patch of screen that one output sees, where that is known."""
    groups: int = 1
    """Of a convolution, or the heads of attention."""
    branches: tuple[list[Stage], ...] = ()
    layer: Layer | None = None

    @property
    def nodes(self) -> int:
        return math.prod(self.output)

    @property
    def title(self) -> str:
        """What people call it."""
        if self.kind in ("attention", "MultiheadAttention"):
            return f"attention, {self.groups} head{'s' * (self.groups > 1)}"
        if self.groups > 1:
            return "depthwise conv" if self.groups == self.input[0] else f"conv, {self.groups} groups"
        return "residual (+ input)" if self.kind == "residual" else self.kind.replace("_", " ")


def walk(stages: Iterable[Stage]) -> Iterator[Stage]:
    for stage in stages:
        for branch in stage.branches:
            yield from walk(branch)
        yield stage


def linear_stage(kind: str, features: int, units: int, field: Shape, bias: bool = True) -> Stage:
    return Stage(kind, (features,), (units,), (features + bias) * units, features * units, field=field)


def with_head(body: list[Stage], actions: int) -> list[Stage]:
    """The body and a plain linear head, which is how networks are counted and shown."""
    return [*body, linear_stage("head", body[-1].nodes, actions, body[-1].field)]


@dataclass(frozen=True)
class Size:
    """Counts for one sample, with a plain linear head."""

    parameters: int
    macs: int
    features: int
    """Width of the body's output."""
    nodes: int
    """Activations, summed over every operation."""

    @classmethod
    def of(cls, stages: list[Stage]) -> Size:
        """Sum stages whose last is the head."""
        return cls(
            parameters=sum(stage.parameters for stage in walk(stages)),
            macs=sum(stage.macs for stage in walk(stages)),
            features=stages[-1].input[0],
            nodes=sum(stage.nodes for stage in walk(stages)),
        )


class Network(ABC):
    """A body from observations (N, C, H, W) to features (N, F). The recipe adds the head."""

    name: str
    code: Code | None = None
    """The user's Python, if that is how it was written."""
    standard: bool = True
    """Whether it is made of standard layers alone."""
    description: dict[str, Any]
    """JSON that `reopen_network` takes."""
    summary: str = ""
    """A line for people."""

    @abstractmethod
    def build(self, observation_shape: Shape) -> nn.Module:
        """A new module, with weights drawn from PyTorch's global generator."""

    @abstractmethod
    def stages(self, observation_shape: Shape) -> list[Stage]:
        """The body's operations in order. The last one gives the features."""

    def size(self, observation_shape: Shape, actions: int) -> Size:
        return Size.of(with_head(self.stages(observation_shape), actions))
