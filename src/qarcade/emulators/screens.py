"""Turning a picture into a frame as ALE does: luminance, then an area average down to 84x84."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qarcade.config.settings import FRAME_SIDE
from qarcade.errors import QarcadeError

UNCROPPED_HEIGHT = 110
CROP_ROWS = slice(18, 18 + FRAME_SIDE)
_LUMINANCE = np.array([0.2989, 0.5870, 0.1140], np.float32)

Levels = NDArray[np.float32]


@dataclass(frozen=True)
class Lens:
    """How an environment's observations become grey levels. The default suits a screen of bytes."""

    black: float = 0.0
    white: float = 255.0
    stack_axis: int | None = None
    """The axis along which it holds earlier frames too."""

    def levels(self, observation: ArrayLike) -> Levels:
        """The newest picture, from 0 to 255, with its colours last if it has any."""
        picture = np.asarray(observation)
        if self.stack_axis is not None:
            picture = picture.take(-1, self.stack_axis)
        scaled: Levels = (_colours_last(picture).astype(np.float32) - self.black) * (255 / (self.white - self.black))
        return scaled.clip(0, 255)

    def grey(self, observation: ArrayLike) -> Levels:
        levels = self.levels(observation)
        return np.asarray(np.rint(levels @ _LUMINANCE), np.float32) if levels.ndim == 3 else levels


def _colours_last(picture: NDArray[Any]) -> NDArray[Any]:
    match picture.shape:
        case (_, _) | (_, _, 3):
            return picture
        case (_, _, 1):
            return picture[:, :, 0]
        case (1 | 3, _, _):
            return _colours_last(np.moveaxis(picture, 0, -1))
        case (_, _, 4) if np.ptp(picture[:, :, 3].astype(float)) == 0 and picture[0, 0, 3] >= picture.max():
            return picture[:, :, :3]  # opaque RGBA
    raise QarcadeError(
        f"An observation shaped {picture.shape} is not a picture. Use (height, width), with 1 or 3 colour channels "
        "first or last, or a stack of such frames over time. Draw separate planes into one picture."
    )


def to_frame(grey: NDArray[Any], crop: bool = False) -> NDArray[np.uint8]:
    """From grey levels, (..., height, width)."""
    columns = frame_rows(grey, crop).swapaxes(-1, -2)
    return np.rint(_average(columns, grey.shape[-1], FRAME_SIDE).swapaxes(-1, -2)).astype(np.uint8, order="C")


def frame_rows(grey: NDArray[Any], crop: bool) -> Levels:
    height = grey.shape[-2]
    return _average(grey, height, UNCROPPED_HEIGHT)[..., CROP_ROWS, :] if crop else _average(grey, height, FRAME_SIDE)


def _average(picture: NDArray[Any], source: int, target: int) -> Levels:
    """Over rows. Not as a matrix product, for which NumPy's threads would spin on every core."""
    rows, shares = _overlaps(source, target)
    averaged: Levels = np.einsum("...rtc,rt->...rc", picture.astype(np.float32, order="C").take(rows, -2), shares)
    return averaged


@cache
def _overlaps(source: int, target: int) -> tuple[NDArray[np.intp], Levels]:
    """The source rows that each target row touches, and the share of each."""
    edges = np.linspace(0, source, target + 1)[:, None]
    rows = edges[:-1].astype(np.intp) + np.arange(-(-source // target) + 1)
    overlap = np.minimum(edges[1:], rows + 1) - np.maximum(edges[:-1], rows)
    return rows.clip(max=source - 1), np.asarray(overlap.clip(min=0) * target / source, np.float32)
