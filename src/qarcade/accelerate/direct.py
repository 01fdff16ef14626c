"""Convolutions and linear layers whose weight gradients are added straight into the flat gradient.

Those gradients are computed on side streams, off the backward chain. Each layer's `anchor` stands in for
its weights in autograd, so that its backward pass runs, and so that a compiler keeps the side effect.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from qarcade.accelerate import products
from qarcade.accelerate.helper import Task, has_helper
from qarcade.accelerate.products import Geometry
from qarcade.accelerate.streams import aside


def _write_gradients(
    gradient: Tensor,
    inputs: Tensor,
    weight: Tensor,
    weight_slot: Tensor,
    bias_slot: Tensor | None,
    geometry: Geometry,
    last: bool,
) -> Tensor:
    # oneDNN gives the bias gradient for free. cuDNN does not, so there it is a sum on a stream of its own.
    bias_included = bool(geometry) and bias_slot is not None and not gradient.is_cuda

    def of_convolution(rows: slice) -> tuple[Tensor, Tensor, Tensor]:
        return products.convolution_backward(
            gradient[rows], inputs[rows], weight, geometry, [False, True, bias_included]
        )

    def add_convolution(gradients: tuple[Tensor, Tensor, Tensor]) -> None:
        weight_slot.add_(gradients[1])
        if bias_slot is not None and bias_included:
            bias_slot.add_(gradients[2])

    def add_to_weights() -> None:
        if geometry:
            add_convolution(of_convolution(slice(None)))
        elif gradient.dtype == weight_slot.dtype:
            weight_slot.addmm_(gradient.t(), inputs)
        else:
            products.accumulate(weight_slot, gradient.t() @ inputs)

    def add_to_bias(slot: Tensor) -> None:
        # Over images in two steps, as so few sums would leave most of a GPU idle.
        rows = gradient.permute(0, 2, 3, 1).sum(0, dtype=torch.float32).flatten(0, 1) if geometry else gradient
        slot.add_(rows.sum(0, dtype=torch.float32))

    if last and geometry and has_helper() and (half := len(inputs) // 2):  # nothing is left to do beside it
        first = Task(partial(of_convolution, slice(half)))
        add_convolution(of_convolution(slice(half, None)))
        add_convolution(first.result())
    else:
        aside(add_to_weights, weight_slot, gradient, inputs)
    if bias_slot is not None and not bias_included:
        aside(partial(add_to_bias, bias_slot), bias_slot, gradient)
    return weight_slot.new_empty(1)


# Opaque to the compiler. The slots are read only after streams.join(), outside any compiled graph.
_write_gradients_operator = torch.library.custom_op("qarcade::write_gradients", _write_gradients, mutates_args=())
_write_gradients_operator.register_fake(lambda gradient, inputs, weight, slot, *_: slot.new_empty(1))


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        inputs: Tensor,
        anchor: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        weight_slot: Tensor,
        bias_slot: Tensor | None,
        geometry: Geometry,
        relu: bool,
    ) -> Tensor:
        outputs = products.forward(inputs, weight, bias, geometry, relu)
        context.save_for_backward(inputs, weight, outputs if relu else None)
        context.weight_slot, context.bias_slot, context.geometry = weight_slot, bias_slot, geometry
        return outputs

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight, rectified = context.saved_tensors
        geometry = context.geometry
        if rectified is not None:
            gradient = torch.ops.aten.threshold_backward(gradient, rectified, 0)
        if geometry:
            gradient = gradient.contiguous(memory_format=torch.channels_last)
        write = _write_gradients_operator if torch.compiler.is_compiling() else _write_gradients
        last = not context.needs_input_grad[0]
        token = write(gradient, inputs, weight, context.weight_slot, context.bias_slot, geometry, last)
        upstream = None if last else products.input_gradient(gradient, inputs, weight, geometry)
        return upstream, token, None, None, None, None, None, None


class DirectLayer(nn.Module):
    """What a plain layer gains when the engine changes its class. Its other attributes stay."""

    weight: Tensor
    bias: Tensor | None
    anchor: Tensor
    weight_slot: Tensor
    bias_slot: Tensor | None
    geometry: Geometry
    relu: bool
    input_scales: Tensor | None = None
    """For each channel. Applied to the weights, as they are far fewer; the engine applies it to their gradient."""

    def forward(self, inputs: Tensor) -> Tensor:
        if not self.geometry and inputs.dim() > 2:
            rows: Tensor = self(inputs.flatten(0, -2)).unflatten(0, inputs.shape[:-1])
            return rows
        weight = self.weight if self.input_scales is None else (self.weight * self.input_scales).to(self.weight.dtype)
        inputs = inputs.to(weight.dtype)
        if self.geometry:
            inputs = inputs.contiguous(memory_format=torch.channels_last)
        if not torch.is_grad_enabled():
            return products.forward(inputs, weight, self.bias, self.geometry, self.relu)
        outputs: Tensor = _Product.apply(  # type: ignore[no-untyped-call]
            inputs, self.anchor, weight, self.bias, self.weight_slot, self.bias_slot, self.geometry, self.relu
        )
        return outputs


def make_direct(layer: nn.Module, weight_slot: Tensor, bias_slot: Tensor | None, relu: bool) -> Tensor:
    """Turn `layer` into a DirectLayer, and return its anchor."""
    convolution = isinstance(layer, nn.Conv2d)
    geometry = [*layer.stride, *layer.padding, *layer.dilation, layer.groups] if convolution else []  # type: ignore[misc]
    anchor = weight_slot.new_zeros(1).requires_grad_()
    layer.requires_grad_(False)
    vars(layer).update(anchor=anchor, weight_slot=weight_slot, bias_slot=bias_slot, geometry=geometry, relu=relu)
    layer.__class__ = DirectLayer
    return anchor
