"""Convolutions and linear layers whose weight gradients go straight into the flat gradient.

Those gradients are computed on side streams, off the backward chain. Each layer's `anchor` stands in for
its weights in autograd, so that its backward pass runs, and so that a compiler keeps the side effect.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from qarcade.accelerate.hardware import cpu_has_bf16
from qarcade.accelerate.streams import aside

Geometry = list[int]  # stride, padding and dilation as pairs, then groups; empty for a linear layer


def _convolution_options(geometry: Geometry) -> tuple[list[int], list[int], list[int], int]:
    return geometry[0:2], geometry[2:4], geometry[4:6], geometry[6]


def _convolution_backward(
    gradient: Tensor, inputs: Tensor, weight: Tensor, geometry: Geometry, wanted: list[bool]
) -> tuple[Tensor, Tensor, Tensor]:
    stride, padding, dilation, groups = _convolution_options(geometry)
    gradients: tuple[Tensor, Tensor, Tensor] = torch.ops.aten.convolution_backward(
        gradient, inputs, weight, [weight.shape[0]], stride, padding, dilation, False, [0, 0], groups, wanted
    )
    return gradients


def _write_gradients(
    gradient: Tensor,
    inputs: Tensor,
    weight: Tensor,
    weight_slot: Tensor,
    bias_slot: Tensor | None,
    geometry: Geometry,
) -> Tensor:
    # oneDNN gives the bias gradient for free. cuDNN does not, so there it is a sum on a stream of its own.
    bias_included = bool(geometry) and bias_slot is not None and not gradient.is_cuda
    with aside(gradient, inputs):
        if geometry:
            gradients = _convolution_backward(gradient, inputs, weight, geometry, [False, True, bias_included])
            weight_slot.copy_(gradients[1])
        else:
            weight_slot.copy_(gradient.t() @ inputs)
    if bias_slot is not None and bias_included:
        bias_slot.copy_(gradients[2])
    elif bias_slot is not None:
        with aside(gradient):
            torch.sum(gradient, [0, 2, 3] if geometry else [0], dtype=torch.float32, out=bias_slot)
    return weight_slot.new_empty(1)


# Opaque to the compiler. The slots are read only after streams.join(), outside any compiled graph.
_write_gradients_operator = torch.library.custom_op("qarcade::write_gradients", _write_gradients, mutates_args=())
_write_gradients_operator.register_fake(lambda gradient, inputs, weight, slot, *_: slot.new_empty(1))


def _product(inputs: Tensor, weight: Tensor, bias: Tensor | None, geometry: Geometry, relu: bool) -> Tensor:
    fusable = relu and not torch.compiler.is_compiling()  # the compiler fuses by itself
    if not geometry:
        if fusable and inputs.is_cuda and bias is not None:
            return torch._addmm_activation(bias, inputs, weight.t())
        outputs = functional.linear(inputs, weight, bias)
        return outputs.relu_() if relu else outputs
    stride, padding, dilation, groups = _convolution_options(geometry)
    if fusable and inputs.is_cpu and cpu_has_bf16():  # which also shows that oneDNN is there
        fused: Callable[..., Tensor] = torch.ops.mkldnn._convolution_pointwise.default
        return fused(inputs, weight, bias, padding, stride, dilation, groups, "relu", [], "")
    outputs = functional.conv2d(inputs, weight, bias, stride, padding, dilation, groups)
    return outputs.relu_() if relu else outputs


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
        outputs = _product(inputs, weight, bias, geometry, relu)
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
        token = write(gradient, inputs, weight, context.weight_slot, context.bias_slot, geometry)
        if not context.needs_input_grad[0]:
            upstream = None
        elif geometry:
            upstream = _convolution_backward(gradient, inputs, weight, geometry, [True, False, False])[0]
        else:
            upstream = gradient @ weight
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
    input_scale = 1.0
    """Applied to the weights, as they are far fewer. The engine applies it to their gradient."""

    def forward(self, inputs: Tensor) -> Tensor:
        weight = self.weight if self.input_scale == 1 else self.weight * self.input_scale
        inputs = inputs.to(weight.dtype)
        if self.geometry:
            inputs = inputs.contiguous(memory_format=torch.channels_last)
        if not torch.is_grad_enabled():
            return _product(inputs, weight, self.bias, self.geometry, self.relu)
        outputs: Tensor = _Product.apply(  # type: ignore[no-untyped-call]
            inputs, self.anchor, weight, self.bias, self.weight_slot, self.bias_slot, self.geometry, self.relu
        )
        return outputs


def make_direct(layer: nn.Conv2d | nn.Linear, weight_slot: Tensor, bias_slot: Tensor | None, relu: bool) -> Tensor:
    """Turn `layer` into a DirectLayer, and return its anchor."""
    convolution = isinstance(layer, nn.Conv2d)
    geometry = [*layer.stride, *layer.padding, *layer.dilation, layer.groups] if convolution else []  # type: ignore[misc]
    anchor = weight_slot.new_zeros(1).requires_grad_()
    layer.requires_grad_(False)
    vars(layer).update(anchor=anchor, weight_slot=weight_slot, bias_slot=bias_slot, geometry=geometry, relu=relu)
    layer.__class__ = DirectLayer  # type: ignore[assignment]
    return anchor
