"""The quickest way, on each device, through a convolution or a linear layer and back."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from qarcade.accelerate.cards import runs_triton

Geometry = list[int]  # stride, padding and dilation as pairs, then groups; empty for a linear layer

_FUSES_RELU = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")
_FUSES_BF16 = _FUSES_RELU and torch.ops.mkldnn._is_mkldnn_bf16_supported()
CACHED_WEIGHTS = 2**17  # for each thread
NARROW_WEIGHTS = 2**14  # elements; cuBLAS takes 25 microseconds over a head this small in fp32


def _options(geometry: Geometry) -> tuple[list[int], list[int], list[int], int]:
    return geometry[0:2], geometry[2:4], geometry[4:6], geometry[6]


def forward(inputs: Tensor, weight: Tensor, bias: Tensor | None, geometry: Geometry, relu: bool) -> Tensor:
    if not torch.compiler.is_compiling() and bias is not None:  # the compiler fuses by itself
        fused = _fused_forward(inputs, weight, bias, geometry, relu)
        if fused is not None:
            return fused
    if geometry:
        outputs = functional.conv2d(inputs, weight, bias, *_options(geometry))
    elif inputs.is_cuda and weight.dtype == torch.float32 and weight.numel() <= NARROW_WEIGHTS:
        outputs = (inputs[:, None] * weight).sum(2)
        outputs = outputs if bias is None else outputs + bias
    else:
        outputs = functional.linear(inputs, weight, bias)
    # Not in place: PyTorch 2.11 then compiles the enclosing autograd function to a gradient of zero.
    return outputs.relu() if relu else outputs


def _fused_forward(inputs: Tensor, weight: Tensor, bias: Tensor, geometry: Geometry, relu: bool) -> Tensor | None:
    if not geometry:
        return torch._addmm_activation(bias, inputs, weight.t()) if relu and inputs.is_cuda else None
    stride, padding, dilation, groups = _options(geometry)
    if runs_triton(inputs.device):
        from qarcade.accelerate import kernels

        outputs = functional.conv2d(inputs, weight, None, stride, padding, dilation, groups)
        return kernels.add_bias(outputs.contiguous(memory_format=torch.channels_last), bias, relu)
    if relu and inputs.is_cpu and (_FUSES_BF16 if weight.dtype == torch.bfloat16 else _FUSES_RELU):
        fused: Callable[..., Tensor] = torch.ops.mkldnn._convolution_pointwise.default
        return fused(inputs, weight, bias, padding, stride, dilation, groups, "relu", [], "")
    return None


def convolution_backward(
    gradient: Tensor, inputs: Tensor, weight: Tensor, geometry: Geometry, wanted: list[bool]
) -> tuple[Tensor, Tensor, Tensor]:
    stride, padding, dilation, groups = _options(geometry)
    gradients: tuple[Tensor, Tensor, Tensor] = torch.ops.aten.convolution_backward(
        gradient, inputs, weight, [weight.shape[0]], stride, padding, dilation, False, [0, 0], groups, wanted
    )
    return gradients


def input_gradient(gradient: Tensor, inputs: Tensor, weight: Tensor, geometry: Geometry) -> Tensor:
    if not geometry:
        return gradient @ weight
    side = geometry[0]
    lengths = (*weight.shape[2:], *inputs.shape[2:])
    if side > 1 and geometry[1:] == [side, 0, 0, 1, 1, 1] and all(length % side == 0 for length in lengths):
        return _input_gradient_by_tiles(gradient, weight, side)
    return convolution_backward(gradient, inputs, weight, geometry, [True, False, False])[0]


def _input_gradient_by_tiles(gradient: Tensor, weight: Tensor, side: int) -> Tensor:
    """A strided convolution is a dense one on tiles, and libraries run dense ones backwards much faster."""
    filters, channels, height, width = weight.shape
    split = weight.permute(0, 2, 3, 1).reshape(filters, height // side, side, width // side, side * channels)
    tiles = functional.conv_transpose2d(gradient, split.transpose(2, 3).flatten(3).permute(0, 3, 1, 2))
    count, _, rows, columns = tiles.shape
    pixels: Tensor = tiles.permute(0, 2, 3, 1).unflatten(3, (side, -1)).transpose(2, 3)
    return pixels.reshape(count, rows * side, columns * side, channels).permute(0, 3, 1, 2)


def accumulate(total: Tensor, rounded: Tensor) -> None:
    """A CPU adds across types by way of a whole converted copy, so it takes rows that fit the cache."""
    rows = max(1, CACHED_WEIGHTS * torch.get_num_threads() // total.shape[1]) if total.is_cpu else len(total)
    for part, more in zip(total.split(rows), rounded.split(rows), strict=True):
        part.add_(more)


def add_product(total: Tensor, first: Tensor, second: Tensor, factor: Tensor) -> None:
    """`first` is used up."""
    if factor.is_cpu:  # reading it saves a pass over memory, where a captured graph could not
        total.addcmul_(first, second, value=factor.item())
    else:
        total.addcmul_(first.mul_(factor), second)
