"""Moving work on the pixels into the first convolution: space-to-depth, scaling and mixing frames.

An 8x8 stride-4 convolution on 4 channels equals a 2x2 stride-1 one on the 64 channels of 4x4 tiles.
Tensor cores need that depth, and tiles are rearranged several pixels at a time.
"""

import torch
from torch import Tensor, nn

from qarcade.config.settings import FRAME_SIDE

PIXEL_SCALE = 1 / 255
_TILE_ROW = {1: torch.uint8, 2: torch.int16, 4: torch.int32}  # one row of a tile, moved as one number


def tile_side(layer: nn.Module) -> int:
    """The largest tile that `layer` can be folded by; 1 if none."""
    if not isinstance(layer, nn.Conv2d) or layer.dilation != (1, 1):
        return 1
    lengths = (FRAME_SIDE, *layer.kernel_size, *layer.stride, *map(int, layer.padding))
    return max(side for side in _TILE_ROW if all(length % side == 0 for length in lengths))


def fold_layer(layer: nn.Conv2d, side: int) -> None:
    layer.weight = nn.Parameter(nn.functional.pixel_unshuffle(layer.weight.detach(), side))
    layer.stride = tuple(length // side for length in layer.stride)
    layer.padding = tuple(int(length) // side for length in layer.padding)


def fold_stacks(stacks: Tensor, side: int) -> Tensor:
    """pixel_unshuffle on uint8 (N, C, H, W), into channels-last memory."""
    count, channels, height, width = stacks.shape
    rows, columns = height // side, width // side
    # Two plain transposes run three times as fast on a CPU as the one five-dimensional copy.
    bands = stacks.view(_TILE_ROW[side]).view(count, channels, rows, side * columns).transpose(1, 2)
    tiles = bands.reshape(count * rows, channels * side, columns, 1).contiguous(memory_format=torch.channels_last)
    return tiles.permute(0, 2, 3, 1).reshape(count, rows, columns, -1).view(torch.uint8).permute(0, 3, 1, 2)


class InputMap:
    """The linear map from raw tiles to the network's input, applied to channels-last weights instead."""

    def __init__(self, mixture: Tensor | None, side: int, dtype: torch.dtype) -> None:
        self._matrix = self._rounded = None
        if mixture is not None:
            self._matrix = torch.kron(mixture, torch.eye(side**2, device=mixture.device))
            self._rounded = self._matrix.to(dtype)

    def absorbed_by(self, weight: Tensor) -> Tensor:
        return _transform_channels(weight, self._rounded)

    def pull_back(self, gradient: Tensor) -> None:
        """Turn the gradient of the absorbing weights into that of the weights."""
        if self._matrix is None:
            gradient.mul_(PIXEL_SCALE)
        else:
            gradient.copy_(_transform_channels(gradient, self._matrix.T))


def _transform_channels(weight: Tensor, matrix: Tensor | None) -> Tensor:
    if matrix is None:
        return weight * PIXEL_SCALE
    last = weight.permute(0, 2, 3, 1)
    rows = last.reshape(-1, len(matrix))
    return torch.addmm(rows, rows, matrix, beta=0, alpha=PIXEL_SCALE).view(last.shape).permute(0, 3, 1, 2)
