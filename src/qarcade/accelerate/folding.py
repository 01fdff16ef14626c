"""Space-to-depth for the first convolution.

An 8x8 stride-4 convolution on 4 channels equals a 2x2 stride-1 one on the 64 channels of 4x4 tiles.
Tensor cores need that depth, and tiles are rearranged several pixels at a time.
"""

import torch
from torch import Tensor, nn

from qarcade.emulators.records import FRAME_SIDE

_TILE_ROW = {1: torch.uint8, 2: torch.int16, 4: torch.int32}  # one row of a tile, moved as one number


def tile_side(layer: nn.Module) -> int:
    """The largest tile that `layer` can be folded by; 1 if none."""
    if not isinstance(layer, nn.Conv2d) or layer.groups != 1 or layer.dilation != (1, 1):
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
