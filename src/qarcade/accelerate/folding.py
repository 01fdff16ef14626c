"""The observation as the first convolution takes it best.

An 8x8 stride-4 convolution on 4 channels equals a 2x2 stride-1 one on the 64 channels of 4x4 tiles.
Tensor cores need that depth, and tiles are rearranged several pixels at a time.
"""

import torch
from torch import Tensor, nn

from qarcade.config.settings import FRAME_SIDE
from qarcade.networks.q_network import subtract_what_stays

_WORDS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64, 16: torch.complex128}  # by their bytes
CACHED_STACKS = 32


def fold_layer(layer: nn.Conv2d) -> int:
    """Make `layer` take the largest tiles that it can, and return their side."""
    lengths = (FRAME_SIDE, *layer.kernel_size, *layer.stride, *map(int, layer.padding))
    side = max(side for side in (1, 2, 4) if all(length % side == 0 for length in lengths))
    side = side if layer.dilation == (1, 1) else 1
    layer.weight = nn.Parameter(nn.functional.pixel_unshuffle(layer.weight.detach(), side))
    layer.stride = tuple(length // side for length in layer.stride)
    layer.padding = tuple(int(length) // side for length in layer.padding)
    return side


def encode(stacks: Tensor, motion: bool, background: Tensor | None, side: int, dtype: torch.dtype) -> Tensor:
    """Tiles of grey levels, or of their differences. Those are taken before rounding, so the background cancels."""
    shape = (len(stacks), stacks.shape[1] * side**2, FRAME_SIDE // side, FRAME_SIDE // side)
    encoded = torch.empty(shape, dtype=dtype, device=stacks.device, memory_format=torch.channels_last)
    length = CACHED_STACKS * torch.get_num_threads() if stacks.is_cpu else len(stacks)
    for part, tiles in zip(stacks.split(length), encoded.split(length), strict=True):
        if part.is_floating_point():
            part = part * 255
        elif motion or background is not None:
            part = part.short()
        tiles.copy_(fold_stacks(subtract_what_stays(part, motion, background), side))
    return encoded


def fold_stacks(stacks: Tensor, side: int) -> Tensor:
    """pixel_unshuffle into channels-last memory, with each row of a tile moved as one word."""
    count, channels, height, width = stacks.shape
    rows, columns = height // side, width // side
    words = stacks.contiguous().view(_WORDS[side * stacks.itemsize])
    # Two plain transposes run three times as fast on a CPU as the one five-dimensional copy.
    bands = words.view(count, channels, rows, side * columns).transpose(1, 2)
    tiles = bands.reshape(count * rows, channels * side, columns, 1).contiguous(memory_format=torch.channels_last)
    return tiles.permute(0, 2, 3, 1).reshape(count, rows, columns, -1).view(stacks.dtype).permute(0, 3, 1, 2)
