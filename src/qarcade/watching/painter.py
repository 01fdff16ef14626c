"""The picture of a moment: the game on the left, the score and the Q-values on the right."""

import re
from collections import deque

import numpy as np

from qarcade.config.run_config import RunConfig
from qarcade.emulators.single import STEPS_PER_SECOND, Picture
from qarcade.scoring.published import baselines_under
from qarcade.watching.play import Moment
from qarcade.watching.sheet import ACCENT, BRIGHT, CHANCE, QUIET, ZOOM, Sheet, text_width

PANEL_WIDTH, MARGIN = 288, 18
ROWS_TOP, MAX_ROW_HEIGHT = 146, 30
TRACE_HEIGHT, TRACE_SECONDS = 64, 8
SPREAD_DECAY = 0.98  # per step: the bars' scale lingers, so that a near tie looks like one
CHANCE_STEPS = 6  # a single step is too short to read a word in

TRACK, BAR, HIGHLIGHT = "#232a38", "#5b7bb2", "#332d1c"


def plain_words(action: str) -> str:
    return " ".join(re.findall("up|down|left|right|fire", action.lower())) or "wait"


def game_title(config: RunConfig) -> str:
    return config.settings.variant.of(config.game.replace("_", " ").title())


def bare_screen(screen: Picture, scale: int) -> Picture:
    sheet = Sheet(ZOOM * screen.shape[1], ZOOM * screen.shape[0], scale)
    sheet.screen(screen)
    return sheet.picture()


class Painter:
    """Paints the moments of one game, in order."""

    def __init__(self, config: RunConfig, protocol: str, height: int, width: int, scale: int) -> None:
        self._actions = list(map(plain_words, config.actions))
        self._backdrop = self._sheet = Sheet(ZOOM * width + PANEL_WIDTH, ZOOM * height, scale)
        self._left, self._right = ZOOM * width + MARGIN, ZOOM * width + PANEL_WIDTH - MARGIN
        self._bottom = ZOOM * height - MARGIN
        self._row_height = min(MAX_ROW_HEIGHT, (ZOOM * height - 4 - ROWS_TOP) // len(self._actions))
        self._row_type = min(14, self._row_height - 3)
        self._bar_span = (
            self._left + max(text_width(name, self._row_type) for name in self._actions) + 14,
            self._right - 54,
        )
        self._spread, self._step, self._explored_at = 0.0, 0, -CHANCE_STEPS
        self._best_values: deque[float] = deque(maxlen=TRACE_SECONDS * STEPS_PER_SECOND)

        trace_title = self._bottom - TRACE_HEIGHT - 16
        self._has_trace = ROWS_TOP + len(self._actions) * self._row_height < trace_title - 12
        beside = baselines_under(config.played, protocol)
        title = game_title(config)
        lines = [
            (24, title, 17 if text_width(title, 17) < 210 else 12, BRIGHT),
            (89, f"points, under the {protocol} protocol", 13, QUIET),
            (ROWS_TOP - 12, "Its moves", 12, QUIET),
        ]
        if beside.human is not None:
            lines.append((106, f"random play gets {beside.random:,g}, a person {beside.human:,g}", 12, QUIET))
        if self._has_trace:
            lines.append((trace_title, f"How well it expects to do, last {TRACE_SECONDS} seconds", 12, QUIET))
        for middle, text, size, colour in lines:
            self._backdrop.write(self._left, middle, text, size, colour)
        self._backdrop.write(self._right, ROWS_TOP - 12, "Reward it expects (Q)", 12, QUIET, shift=1)

    def paint(self, moment: Moment, screen: Picture) -> Picture:
        if moment.length != self._step:
            self._step, self._sheet = moment.length, self._backdrop.copy()
            minutes, seconds = divmod(moment.length // STEPS_PER_SECOND, 60)
            self._sheet.write(self._right, 24, f"{minutes}:{seconds:02}", 13, QUIET, shift=1)
            self._explored_at = moment.length if moment.explores else self._explored_at
            if moment.length < self._explored_at + CHANCE_STEPS:
                self._sheet.write(self._right, 62, "random move", 13, CHANCE, shift=1)
            q = np.nan_to_num(moment.q, posinf=0, neginf=0).astype(float)  # a diverged agent can be watched too
            self._paint_actions(moment, q.tolist())
            if self._has_trace:
                self._paint_trace(q.max())
        sheet = self._sheet.copy()
        sheet.screen(screen)
        sheet.write(self._left, 59, f"{moment.score:,.0f}", 36, BRIGHT)
        return sheet.picture()

    def _paint_actions(self, moment: Moment, q: list[float]) -> None:
        """Bars show the gaps to the best action. Drawn from 0, they would all look alike."""
        sheet, best = self._sheet, max(q)
        self._spread = max(best - min(q), self._spread * SPREAD_DECAY, 1e-9)
        start, end = self._bar_span
        half_row, half_bar = self._row_height // 2 - 1, self._row_height // 6
        for action, name in enumerate(self._actions):
            middle = ROWS_TOP + action * self._row_height + self._row_height // 2
            mark = action == moment.action and (CHANCE if moment.explores else ACCENT)
            if mark:
                sheet.box((self._left - 8, middle - half_row, self._right + 8, middle + half_row), HIGHLIGHT, 4)
            share = 1 - 0.95 * (best - q[action]) / self._spread
            sheet.box((start, middle - half_bar, end, middle + half_bar), TRACK)
            sheet.box((start, middle - half_bar, start + share * (end - start), middle + half_bar), mark or BAR)
            sheet.write(self._left, middle, name, self._row_type, mark or BRIGHT)
            number = f"{value:.2f}" if abs(value := float(moment.q[action])) < 1000 else f"{value:.0e}"
            sheet.write(self._right, middle, number, self._row_type, mark or BRIGHT, shift=1)

    def _paint_trace(self, best: float) -> None:
        self._best_values.append(best)
        values = np.array(self._best_values)
        span = max(np.ptp(values), 0.1)
        heights = (0.5 + (values - (values.min() + values.max()) / 2) / span) * TRACE_HEIGHT
        places = np.linspace(self._left, self._right, TRACE_SECONDS * STEPS_PER_SECOND)[: len(values)]
        points = np.column_stack([places, self._bottom - heights]).ravel().tolist()
        self._sheet.line(points, BAR)
        x, y = points[-2:]
        self._sheet.box((x - 3, y - 3, x + 3, y + 3), ACCENT, 3)
