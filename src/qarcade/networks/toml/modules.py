"""From planned stages to PyTorch modules, in flat sequences that work well in channels-last memory."""

import math

import torch
from torch import Tensor, nn

from qarcade.networks.network import Stage
from qarcade.networks.toml.layers import ACTIVATIONS, Attention, Conv, Dropout, FullyConnected, GroupNorm, Pooling


class Flatten(nn.Module):
    """Flattens by height, width and channel, which copies nothing in channels-last memory."""

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(0, 2, 3, 1).flatten(1)


class ChannelNorm(nn.Module):
    """Layer normalisation over the channels of each pixel."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(channels)

    def forward(self, x: Tensor) -> Tensor:
        normalised: Tensor = self.norm(x.permute(0, 2, 3, 1))
        return normalised.permute(0, 3, 1, 2)


class SelfAttention(nn.Module):
    """Over the positions of an image (Vaswani et al. 2017)."""

    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.queries_keys_values, self.output = nn.Linear(channels, 3 * channels), nn.Linear(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        projected = self.queries_keys_values(x.permute(0, 2, 3, 1).flatten(1, 2))
        queries, keys, values = projected.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(queries, keys, values)
        tokens: Tensor = self.output(mixed.transpose(1, 2).flatten(2))
        return tokens.view(x.shape[0], *x.shape[2:], x.shape[1]).permute(0, 3, 1, 2)


class PositionEmbedding(nn.Module):
    """A learned vector for each position, without which attention cannot tell where anything is."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.weight = nn.Parameter(0.1 * torch.randn(1, *shape))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.weight.to(x.dtype)


class Residual(nn.Module):
    def __init__(self, body: nn.Sequential) -> None:
        super().__init__()
        self.body = body

    def forward(self, x: Tensor) -> Tensor:
        change: Tensor = self.body(x)
        return x + change


class Branches(nn.Module):
    def __init__(self, join: str, branches: list[nn.Sequential]) -> None:
        super().__init__()
        self.join = join
        self.branches = nn.ModuleList(branches)

    def forward(self, x: Tensor) -> Tensor:
        outputs: list[Tensor] = [branch(x) for branch in self.branches]
        if self.join == "concat":
            return torch.cat(outputs, dim=1)
        if any(output.dim() == 4 for output in outputs):  # flat features stand for the channels of an image
            outputs = [output[:, :, None, None] if output.dim() == 2 else output for output in outputs]
        joined = outputs[0]
        for output in outputs[1:]:
            joined = joined + output if self.join == "sum" else joined * output
        return joined

    def extra_repr(self) -> str:
        return self.join


def build_sequence(stages: list[Stage]) -> nn.Sequential:
    modules: list[nn.Module] = []
    for stage in stages:
        if isinstance(stage.layer, Conv | Pooling):
            modules += _window_modules(stage, stage.layer)
        else:
            modules.append(_module(stage))
    return nn.Sequential(*modules)


def _window_modules(stage: Stage, layer: Conv | Pooling) -> list[nn.Module]:
    (top, bottom), (left, right) = stage.padding
    modules: list[nn.Module] = []
    padding = (top, left)
    if padding != (bottom, right):
        sides, padding = (left, right, top, bottom), (0, 0)
        # Zeros would win the maximum over negative inputs.
        modules.append(nn.ConstantPad2d(sides, -math.inf) if layer.type == "max_pool" else nn.ZeroPad2d(sides))
    if isinstance(layer, Pooling):
        pool = nn.MaxPool2d if layer.type == "max_pool" else nn.AvgPool2d
        return [*modules, pool(layer.kernel, layer.stride, padding)]
    conv = nn.Conv2d(
        stage.input[0],
        layer.filters,
        layer.kernel,
        layer.stride,
        padding,
        layer.dilation,
        layer.groups,
        layer.bias,
    )
    return [*modules, conv]


def _module(stage: Stage) -> nn.Module:
    channels, image = stage.input[0], len(stage.input) == 3
    match stage.layer:
        case FullyConnected(units=units, bias=bias):
            return nn.Linear(channels, units, bias)
        case GroupNorm(groups=groups):
            return nn.GroupNorm(groups, channels)
        case Attention(heads=heads):
            return SelfAttention(channels, heads)
        case Dropout(rate=rate):
            return nn.Dropout(rate)
    match stage.kind:
        case "layer_norm":
            return ChannelNorm(channels) if image else nn.LayerNorm(channels)
        case "batch_norm":
            return nn.BatchNorm2d(channels) if image else nn.BatchNorm1d(channels)
        case "global_avg_pool":
            return nn.AdaptiveAvgPool2d(1)
        case "global_max_pool":
            return nn.MaxPool2d(stage.kernel)
        case "position_embedding":
            return PositionEmbedding(stage.input)
        case "flatten":
            return Flatten()
        case "residual":
            return Residual(build_sequence(stage.branches[0]))
        case "concat" | "sum" | "product":
            return Branches(stage.kind, [build_sequence(branch) for branch in stage.branches])
    activation: nn.Module = getattr(nn, ACTIVATIONS[stage.kind])()
    return activation
