"""Following a shape through layers: every size, count and mismatch, by arithmetic alone."""

import math
from dataclasses import replace

from qarcade.config.lines import Address
from qarcade.networks.network import Shape, Stage, format_shape, linear_stage, walk
from qarcade.networks.toml.layers import (
    Attention,
    Block,
    Conv,
    FullyConnected,
    GroupNorm,
    Layer,
    Parallel,
    Pooling,
    Weighted,
)
from qarcade.networks.toml.parse import LayerError
from qarcade.networks.view import View, kernel_span

MAX_PARAMETERS = 2_000_000_000
MAX_NODES = 1_000_000_000  # for one sample


class _Misfit(Exception):
    """The current layer cannot take its input."""


def plan(layers: list[Layer], observation_shape: Shape) -> list[Stage]:
    """The stages of a body, ending in features."""
    chain = _Chain(tuple(observation_shape), View(tuple(observation_shape[1:])))
    chain.extend(layers, ("layers",))
    chain.flatten()
    return chain.stages


def _same_padding(size: int, span: int, stride: int) -> tuple[int, int]:
    """The least padding that leaves ceil(size / stride) outputs."""
    total = max(0, (size - 1) // stride * stride + span - size)
    after = (total + 1) // 2
    # With a stride, one more row changes no size, and even padding needs no copy of the input.
    return (after if stride > 1 else total // 2), after


class _Chain:
    """Stages in a row, with the shape and the view at their end."""

    def __init__(self, shape: Shape, view: View) -> None:
        self.shape = shape
        self.view = view
        self.stages: list[Stage] = []
        self.parameters = 0
        self.nodes = 0

    def extend(self, layers: list[Layer], address: Address) -> None:
        for index, layer in enumerate(layers):
            for turn in range(layer.repeat):
                try:
                    self._add_layer(layer, (*address, index))
                except _Misfit as misfit:
                    kind = f"{layer.type}, repeat {turn + 1}" if turn else layer.type
                    raise LayerError((*address, index), str(misfit), kind) from None

    def flatten(self) -> None:
        if len(self.shape) == 3:
            channels, height, width = self.shape
            self.view = self.view.through((height, width), (1, 1))
            self.stages.append(Stage("flatten", self.shape, (channels * height * width,), field=self.view.field))
            self.shape = self.stages[-1].output

    def _add_layer(self, layer: Layer, address: Address) -> None:
        if isinstance(layer, Conv):
            self._conv(layer)
        elif isinstance(layer, FullyConnected):
            self.flatten()
            stage = linear_stage("fc", self.shape[0], layer.units, self.view.field, layer.bias)
            self._add(replace(stage, layer=layer))
        elif isinstance(layer, Pooling):
            self._pool(layer)
        elif isinstance(layer, Attention):
            self._attention(layer)
        elif layer.type == "position_embedding":
            self._need_image()
            self._add(Stage(layer.type, self.shape, self.shape, math.prod(self.shape), layer=layer))
        elif isinstance(layer, Parallel):
            branches = [self._branch(b, (*address, "branches", i)) for i, b in enumerate(layer.branches)]
            self._join(layer.type, branches)
        elif isinstance(layer, Block) and layer.type == "residual":
            self._residual(self._branch(layer.layers, (*address, "layers")))
        elif isinstance(layer, Block):
            self.extend(layer.layers, (*address, "layers"))
        elif layer.type.startswith("global_"):
            self._need_image()
            self._add(self._slide(layer, self.shape[0], self.shape[1:], (1, 1), (0, 0)))
        elif layer.type == "flatten":
            self.flatten()
        else:
            self._keep_shape(layer.type, layer)

        if isinstance(layer, Weighted):
            if layer.norm != "none":
                self._keep_shape(f"{layer.norm}_norm")
            if layer.activation != "none":
                self._keep_shape(layer.activation)

    def _add(self, stage: Stage) -> None:
        self.parameters += sum(part.parameters for part in walk([stage]))
        self.nodes += sum(part.nodes for part in walk([stage]))
        for count, limit, unit in (
            (self.parameters, MAX_PARAMETERS, "parameters"),
            (self.nodes, MAX_NODES, "activations"),
        ):
            if count > limit:
                raise _Misfit(
                    f"going from {format_shape(stage.input)} to {format_shape(stage.output)} makes "
                    f"{count:,} {unit}, past the limit of {limit:,}. Narrow it, or stride or pool earlier."
                )
        self.stages.append(replace(stage, field=self.view.field))
        self.shape = stage.output

    def _keep_shape(self, kind: str, layer: Layer | None = None) -> None:
        channels = self.shape[0]
        if isinstance(layer, GroupNorm) and channels % layer.groups:
            raise _Misfit(
                f"its {format_shape(self.shape)} input does not split into {layer.groups} equal groups. "
                f"Set groups to a divisor of {channels}."
            )
        parameters = 2 * channels if kind.endswith("_norm") else 0
        self._add(Stage(kind, self.shape, self.shape, parameters, layer=layer))

    def _need_image(self) -> None:
        if len(self.shape) != 3:
            raise _Misfit(
                f"it needs an image, but its input is {self.shape[0]} flat features. "
                "Move it before the first fc or flatten."
            )

    def _slide(self, layer: Layer, channels: int, span: Shape, stride: Shape, padding: str | tuple[int, int]) -> Stage:
        """Move a window over the current image."""
        sizes = self.shape[1:]
        if isinstance(padding, str):
            pads = tuple(map(_same_padding, sizes, span, stride))
        else:
            pads = tuple((side, side) for side in padding)
        output = [(sizes[i] + sum(pads[i]) - span[i]) // stride[i] + 1 for i in (0, 1)]
        if min(output) < 1:
            raise _Misfit(
                f"its {span[0]}x{span[1]} window does not fit its {format_shape(self.shape)} input. "
                'Use a smaller kernel, padding = "same", or smaller strides before it.'
            )
        self.view = self.view.through(span, stride)
        return Stage(layer.type, self.shape, (channels, *output), kernel=span, stride=stride, padding=pads, layer=layer)

    def _conv(self, layer: Conv) -> None:
        self._need_image()
        channels = self.shape[0]
        if channels % layer.groups or layer.filters % layer.groups:
            raise _Misfit(
                f"{layer.groups} groups do not split its {format_shape(self.shape)} input and its filters. "
                f"Set groups to a divisor of both {channels} and {layer.filters}."
            )
        span = kernel_span(layer.kernel, layer.dilation)
        stage = self._slide(layer, layer.filters, span, layer.stride, layer.padding)
        fan_in = channels // layer.groups * layer.kernel[0] * layer.kernel[1]
        parameters = (fan_in + layer.bias) * layer.filters
        macs = fan_in * stage.nodes
        self._add(replace(stage, kernel=layer.kernel, parameters=parameters, macs=macs, groups=layer.groups))

    def _attention(self, layer: Attention) -> None:
        self._need_image()
        channels, positions = self.shape[0], math.prod(self.shape[1:])
        if channels % layer.heads:
            raise _Misfit(
                f"{layer.heads} heads do not split its {format_shape(self.shape)} input. "
                f"Set heads to a divisor of {channels}."
            )
        self.view = self.view.through(self.view.screen, (1, 1))
        macs = positions * channels * (4 * channels + 2 * positions)
        parameters = 4 * channels * (channels + 1)
        self._add(Stage(layer.type, self.shape, self.shape, parameters, macs, groups=layer.heads, layer=layer))

    def _pool(self, layer: Pooling) -> None:
        self._need_image()
        if not isinstance(layer.padding, str) and any(2 * layer.padding[i] > layer.kernel[i] for i in (0, 1)):
            raise _Misfit('a pool may be padded by half its kernel at most. Use less, or padding = "same".')
        self._add(self._slide(layer, self.shape[0], layer.kernel, layer.stride, layer.padding))

    def _branch(self, layers: list[Layer], address: Address) -> "_Chain":
        branch = _Chain(self.shape, self.view)
        branch.extend(layers, address)
        return branch

    def _residual(self, body: "_Chain") -> None:
        if body.shape != self.shape:
            raise _Misfit(
                f"its layers turn {format_shape(self.shape)} into {format_shape(body.shape)}, "
                f"which cannot be added. Keep {self.shape[0]} filters or units, stride 1 and "
                'padding = "same", or use a "sum" with a 1x1 conv in the other branch.'
            )
        self._join("residual", [body])

    def _join(self, kind: str, branches: list["_Chain"]) -> None:
        shapes = [branch.shape for branch in branches]
        joined = _side_by_side(shapes) if kind == "concat" else _broadcast(shapes)
        if isinstance(joined, str):
            listing = " and ".join(map(format_shape, dict.fromkeys(shapes)))
            raise _Misfit(f"its branches give {listing}, which cannot be joined. {joined}")
        self.view = self.view.widest(
            [branch.view for branch in branches], [b.view for b in branches if b.shape[1:] == joined[1:]]
        )
        self._add(Stage(kind, self.shape, joined, branches=tuple(branch.stages for branch in branches)))


_SAME_SIDES = 'Heights and widths must agree: use equal strides and padding = "same".'


def _side_by_side(shapes: list[Shape]) -> Shape | str:
    """The shape of a concatenation, or the remedy."""
    if len({len(shape) for shape in shapes}) > 1:
        return 'End the image branches with "flatten".'
    if len({shape[1:] for shape in shapes}) > 1:
        return _SAME_SIDES
    return sum(shape[0] for shape in shapes), *shapes[0][1:]


def _broadcast(shapes: list[Shape]) -> Shape | str:
    """The shape of a sum or a product, or the remedy. A side of 1 is repeated, and flat features are channels."""
    depth = max(map(len, shapes))
    sides = [set(each) - {1} for each in zip(*((*shape, 1, 1)[:depth] for shape in shapes), strict=True)]
    if any(len(each) > 1 for each in sides[1:]):
        return _SAME_SIDES
    if len(sides[0]) > 1:
        flatten = ' To join flat features, end the image branches with "flatten".' * (min(map(len, shapes)) < depth)
        return f'End each with the same number of filters or units, or with 1, or use "concat".{flatten}'
    return tuple(max(each, default=1) for each in sides)
