"""Receptive fields: how much of the screen one unit sees."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from qarcade.networks.network import Shape


def kernel_span(kernel: Shape, dilation: Shape) -> Shape:
    return tuple((size - 1) * gap + 1 for size, gap in zip(kernel, dilation, strict=True))


@dataclass(frozen=True)
class View:
    """Heights and widths in pixels of the screen."""

    screen: Shape
    field: Shape = (1, 1)
    jump: Shape = (1, 1)
    """The distance between neighbouring units."""

    def through(self, span: Shape, stride: Shape) -> Self:
        field = tuple(min(self.screen[i], self.field[i] + (span[i] - 1) * self.jump[i]) for i in (0, 1))
        return replace(self, field=field, jump=tuple(self.jump[i] * stride[i] for i in (0, 1)))

    def widest(self, views: Sequence[Self], in_step: Sequence[Self]) -> Self:
        """After a join of `views`, of which those `in_step` have as many units as the result."""
        field = tuple(max(view.field[i] for view in views) for i in (0, 1))
        return replace(self, field=field, jump=tuple(max(view.jump[i] for view in in_step or views) for i in (0, 1)))
