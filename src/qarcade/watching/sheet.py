"""Drawing at any size. Lengths are those of a picture in which the game has twice its own size."""

from collections.abc import Sequence
from copy import copy
from functools import cache, lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from qarcade.emulators.single import Picture
from qarcade.errors import QarcadeError

ZOOM = 2  # so that each of the game's pixels has a colour sample of its own in yuv420p
MAX_SCALE = 10
BACKGROUND, BRIGHT, QUIET, ACCENT, CHANCE = "#141821", "#f1f4f9", "#9aa5b8", "#ffc53d", "#ff7ab8"


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


@lru_cache(maxsize=4096)
def _lettering(text: str, size: int) -> Image.Image:
    """Setting type takes longer than all the rest of a picture, and most words recur."""
    mask = Image.new("L", (int(_font(size).getlength(text)) + 1, 2 * size))
    ImageDraw.Draw(mask).text((0, size), text, 255, _font(size), anchor="lm")
    return mask


def text_width(text: str, size: int) -> int:
    return _lettering(text, size).width


def check_scale(scale: int) -> None:
    if scale not in range(1, MAX_SCALE + 1):
        raise QarcadeError(f"scale = {scale}: should be a whole number from 1 to {MAX_SCALE}.")


class Sheet:
    def __init__(self, width: int, height: int, scale: int) -> None:
        self._scale, self._unit = scale, scale / ZOOM
        # H.264 takes only even sides.
        self._image = Image.new("RGB", [side + side % 2 for side in self._pixels((width, height))], BACKGROUND)

    def copy(self) -> "Sheet":
        other = copy(self)
        other._image = self._image.copy()
        return other

    def picture(self) -> Picture:
        return np.asarray(self._image)

    def screen(self, screen: Picture, x: int = 0, y: int = 0) -> None:
        size = (self._scale * screen.shape[1], self._scale * screen.shape[0])
        self._image.paste(Image.fromarray(screen).resize(size, Image.Resampling.NEAREST), tuple(self._pixels((x, y))))  # type: ignore[arg-type]

    def write(self, x: float, middle: float, text: str, size: int, colour: str, shift: float = 0) -> None:
        """A `shift` of 1 ends the text at x, and one of a half centres it there."""
        left, level, size = self._pixels((x, middle, size))
        mask = _lettering(text, size)
        self._image.paste(colour, (left - round(mask.width * shift), level - size), mask)

    def box(self, corners: Sequence[float], colour: str, radius: int = 0) -> None:
        ImageDraw.Draw(self._image).rounded_rectangle(self._pixels(corners), radius * self._unit, colour)

    def line(self, places: Sequence[float], colour: str) -> None:
        """Through x, y, x, y and so on."""
        ImageDraw.Draw(self._image).line(self._pixels(places), colour, width=self._scale)

    def _pixels(self, lengths: Sequence[float]) -> list[int]:
        return [round(length * self._unit) for length in lengths]
