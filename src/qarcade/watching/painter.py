"""The picture of a moment: the game on the left, the score and the Q-values on the right."""

from collections import deque
from functools import cache, lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from qarcade.config.run_config import RunConfig
from qarcade.emulators.colour import STEPS_PER_SECOND, Picture
from qarcade.scoring.published import baselines
from qarcade.watching.play import Moment

ZOOM = 2  # so that each of the game's pixels has a colour sample of its own in yuv420p
PANEL_WIDTH, MARGIN = 288, 18
ROWS_TOP, MAX_ROW_HEIGHT = 146, 30
TRACE_HEIGHT, TRACE_SECONDS = 64, 8
SPREAD_DECAY = 0.98  # per step: the bars' scale lingers, so that a near tie looks like one

BACKGROUND, TRACK, BAR, HIGHLIGHT = "#141821", "#232a38", "#5b7bb2", "#332d1c"
BRIGHT, QUIET, ACCENT = "#f1f4f9", "#9aa5b8", "#ffc53d"


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


@lru_cache(maxsize=4096)
def _lettering(text: str, size: int) -> Image.Image:
    """Setting type takes longer than all the rest of a picture, and most words recur."""
    mask = Image.new("L", (int(_font(size).getlength(text)) + 1, 2 * size))
    ImageDraw.Draw(mask).text((0, size), text, 255, _font(size), anchor="lm")
    return mask


def _write(image: Image.Image, x: int, middle: int, text: str, size: int, colour: str, right: bool = False) -> None:
    mask = _lettering(text, size)
    image.paste(colour, (x - mask.width * right, middle - size), mask)


class Painter:
    """Paints the moments of one game, in order."""

    def __init__(self, config: RunConfig, protocol: str, height: int, width: int) -> None:
        self._actions = config.actions
        self._screen_size = (ZOOM * width, ZOOM * height)
        self._backdrop = Image.new("RGB", (ZOOM * width + PANEL_WIDTH, ZOOM * height), BACKGROUND)
        self._left, self._right = ZOOM * width + MARGIN, self._backdrop.width - MARGIN
        self._bottom = self._backdrop.height - MARGIN
        self._row_height = min(MAX_ROW_HEIGHT, (self._backdrop.height - 4 - ROWS_TOP) // len(self._actions))
        self._row_type = min(14, self._row_height - 4)
        widest_name = max(_lettering(name, self._row_type).width for name in self._actions)
        self._bar_span = (self._left + widest_name + 22, self._right - 54)
        self._spread = 0.0
        self._best_values: deque[float] = deque(maxlen=TRACE_SECONDS * STEPS_PER_SECOND)

        trace_title = self._bottom - TRACE_HEIGHT - 16
        self._has_trace = ROWS_TOP + len(self._actions) * self._row_height < trace_title - 12
        lines = [
            (24, config.game.replace("_", " ").title(), 17, BRIGHT),
            (89, f"score under the {protocol} protocol", 13, QUIET),
            (106, baselines(config.game, protocol), 13, QUIET),
            (ROWS_TOP - 12, "Action", 12, QUIET),
        ]
        if self._has_trace:
            lines.append((trace_title, f"Highest Q-value, last {TRACE_SECONDS} seconds", 12, QUIET))
        for middle, text, size, colour in lines:
            _write(self._backdrop, self._left, middle, text, size, colour)
        _write(self._backdrop, self._right, ROWS_TOP - 12, "Q-value", 12, QUIET, right=True)

    def paint(self, moment: Moment, screen: Picture) -> Picture:
        image = self._backdrop.copy()
        image.paste(Image.fromarray(screen).resize(self._screen_size, Image.Resampling.NEAREST))
        minutes, seconds = divmod(moment.length // STEPS_PER_SECOND, 60)
        _write(image, self._right, 24, f"{minutes}:{seconds:02}", 13, QUIET, right=True)
        _write(image, self._left, 59, f"{moment.score:,.0f}", 36, BRIGHT)
        q = np.nan_to_num(moment.q, posinf=0, neginf=0).astype(float)  # a diverged agent can be watched too
        self._paint_actions(image, moment, q.tolist())
        if self._has_trace:
            self._paint_trace(image, q.max())
        return np.asarray(image)

    def _paint_actions(self, image: Image.Image, moment: Moment, q: list[float]) -> None:
        """Bars show the gaps to the best action. Drawn from 0, they would all look alike."""
        draw, best = ImageDraw.Draw(image), max(q)
        self._spread = max(best - min(q), self._spread * SPREAD_DECAY, 1e-9)
        start, end = self._bar_span
        half_row, half_bar = self._row_height // 2 - 1, self._row_height // 6
        for action, name in enumerate(self._actions):
            middle = ROWS_TOP + action * self._row_height + self._row_height // 2
            chosen = action == moment.action
            if chosen:
                row = (self._left - 8, middle - half_row, self._right + 8, middle + half_row)
                draw.rounded_rectangle(row, 4, HIGHLIGHT)
                draw.polygon([(start - 13, middle - 4), (start - 13, middle + 4), (start - 7, middle)], ACCENT)
            share = 1 - 0.95 * (best - q[action]) / self._spread
            draw.rectangle((start, middle - half_bar, end, middle + half_bar), TRACK)
            filled = (start, middle - half_bar, start + round(share * (end - start)), middle + half_bar)
            draw.rectangle(filled, ACCENT if chosen else BAR)
            colour, value = ACCENT if chosen else BRIGHT, float(moment.q[action])
            _write(image, self._left, middle, name, self._row_type, colour)
            number = f"{value:.2f}" if abs(value) < 1000 else f"{value:.0e}"
            _write(image, self._right, middle, number, self._row_type, colour, right=True)

    def _paint_trace(self, image: Image.Image, best: float) -> None:
        self._best_values.append(best)
        values = np.array(self._best_values)
        span = max(np.ptp(values), 0.1)
        heights = (0.5 + (values - (values.min() + values.max()) / 2) / span) * TRACE_HEIGHT
        places = np.linspace(self._left, self._right, TRACE_SECONDS * STEPS_PER_SECOND)[: len(values)]
        points = list(zip(places.tolist(), (self._bottom - heights).tolist(), strict=True))
        draw = ImageDraw.Draw(image)
        draw.line(points, BAR, width=2)
        x, y = points[-1]
        draw.ellipse((x - 3, y - 3, x + 3, y + 3), ACCENT)
