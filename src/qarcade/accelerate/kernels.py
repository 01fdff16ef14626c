"""Triton kernels. Tests hold each to its plain twin in PyTorch."""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from qarcade.accelerate.engine import Slots, UpdateRule
from qarcade.config.settings import ADAM_BETA1

BLOCK = 1024
RULES = ("adam", "rmsprop_deepmind", "rmsprop_tensorflow", "sgd")
_BETA1, _LOG_BETA1 = tl.constexpr(ADAM_BETA1), tl.constexpr(math.log(ADAM_BETA1))


@triton.jit(do_not_specialize=["count_at"])  # type: ignore[untyped-decorator]
def _step(  # type: ignore[no-untyped-def]
    weights_at,
    gradient_at,
    first_at,
    second_at,
    rounded_at,
    rate_at,
    count_at,
    clip_at,
    length,
    adam_epsilon,
    weight_decay,
    RULE: tl.constexpr,
    BETA2: tl.constexpr,
    LOG_BETA2: tl.constexpr,
    CLIP: tl.constexpr,
    ROUND: tl.constexpr,
    BLOCK: tl.constexpr,
):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = index < length
    weights = tl.load(weights_at + index, inside)
    gradient = tl.load(gradient_at + index, inside)
    first = tl.load(first_at + index, inside)
    second = tl.load(second_at + index, inside)
    rate = tl.load(rate_at)
    if CLIP:
        gradient *= tl.load(clip_at)
    weights *= 1 - rate * weight_decay

    if RULE == "adam":
        count = tl.load(count_at)
        first = _BETA1 * first + (1 - _BETA1) * gradient
        second = BETA2 * second + (1 - BETA2) * gradient * gradient
        root = tl.sqrt(second / (1 - tl.exp(count * LOG_BETA2))) + adam_epsilon
        weights -= rate / (1 - tl.exp(count * _LOG_BETA1)) * first / root
    elif RULE == "rmsprop_deepmind":
        first = 0.95 * first + 0.05 * gradient
        second = 0.95 * second + 0.05 * gradient * gradient
        weights -= rate * gradient * tl.rsqrt(second - first * first + 0.01)
    elif RULE == "rmsprop_tensorflow":
        second = 0.9 * second + 0.1 * gradient * gradient
        first = 0.95 * first + rate * gradient * tl.rsqrt(second + 0.01)
        weights -= first
    else:
        tl.static_assert(RULE == "sgd")
        weights -= rate * gradient

    tl.store(weights_at + index, weights, inside)
    tl.store(first_at + index, first, inside)
    tl.store(second_at + index, second, inside)
    tl.store(gradient_at + index, 0.0, inside)
    if ROUND:
        tl.store(rounded_at + index, weights.to(tl.bfloat16), inside)


def optimizer_step(
    rule: UpdateRule, slots: Slots, rate: Tensor, count: Tensor, clip: Tensor | None, rounded: Tensor
) -> None:
    """One pass clips, updates, writes the bf16 copy and clears the gradient."""
    scalars = (rate, count, rate if clip is None else clip, len(rounded), float(rule.epsilon), float(rule.weight_decay))
    flags = {"RULE": rule.name, "CLIP": clip is not None, "ROUND": rounded.dtype == torch.bfloat16, "BLOCK": BLOCK}
    flags |= {"BETA2": rule.beta2, "LOG_BETA2": math.log(rule.beta2)}
    _step[(triton.cdiv(len(rounded), BLOCK),)](*slots, rounded, *scalars, **flags)


@triton.jit  # type: ignore[untyped-decorator]
def _add_bias(  # type: ignore[no-untyped-def]
    values_at, bias_at, length, CHANNELS: tl.constexpr, RELU: tl.constexpr, BLOCK: tl.constexpr
):
    index = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = index < length
    values = tl.load(values_at + index, inside).to(tl.float32) + tl.load(bias_at + index % CHANNELS)
    if RELU:
        values = tl.where(values < 0, 0.0, values)
    tl.store(values_at + index, values.to(values_at.dtype.element_ty), inside)


def add_bias(images: Tensor, bias: Tensor, relu: bool) -> Tensor:
    """Bias and ReLU in place on channels-last images, where PyTorch makes two passes, one of them slow."""
    _add_bias[(triton.cdiv(images.numel(), BLOCK),)](images, bias, images.numel(), len(bias), relu, BLOCK)
    return images
