"""Turning a picture into a frame as ALE does: luminance, then an area average down to 84x84."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qarcade.config.settings import FRAME_SIDE
from qarcade.errors import QarcadeError

UNCROPPED_HEIGHT = 110
CROP_ROWS = slice(18, 18 + FRAME_SIDE)
_LUMINANCE = np.array([0.2989, 0.5870, 0.1140], np.float32)


def to_frame(picture: NDArray[Any], crop: bool = False) -> NDArray[np.uint8]:
    """`picture` has values from 0 to 255."""
    grey = _grey(picture)
    height, width = grey.shape
    rows = _area_weights(height, UNCROPPED_HEIGHT)[CROP_ROWS] if crop else _area_weights(height, FRAME_SIDE)
    frame: NDArray[np.uint8] = np.rint(rows @ grey @ _area_weights(width, FRAME_SIDE).T).astype(np.uint8)
    return frame


def _grey(picture: NDArray[Any]) -> NDArray[np.float32]:
    match picture.shape:
        case (_, _):
            return picture.astype(np.float32)
        case (_, _, 3):
            return np.asarray(np.rint(picture @ _LUMINANCE), np.float32)
        case (_, _, 1):
            return _grey(picture[:, :, 0])
        case (3, _, _):
            return _grey(np.moveaxis(picture, 0, -1))
        case (1 | 2 | 4, _, _) | (_, _, _, 1 | 3):
            return _grey(picture[-1])  # a stack of frames, of which the newest is last
    raise QarcadeError(
        f"An observation shaped {picture.shape} is not a picture. "
        "Use (height, width), with 1 or 3 colour channels first or last, or a stack of 4 such frames."
    )


@cache
def _area_weights(source: int, target: int) -> NDArray[np.float32]:
    """How much of each source pixel falls in each target pixel."""
    edges = np.linspace(0, source, target + 1)[:, None]
    pixels = np.arange(source)
    overlap = np.minimum(edges[1:], pixels + 1) - np.maximum(edges[:-1], pixels)
    return np.asarray(overlap.clip(min=0) * target / source, np.float32)
