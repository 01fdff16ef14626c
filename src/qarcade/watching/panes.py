"""The picture of several games side by side, each under its player's name and score."""

from collections.abc import Sequence
from typing import NamedTuple

from qarcade.emulators.single import Picture
from qarcade.watching.sheet import ACCENT, BRIGHT, CHANCE, QUIET, ZOOM, Sheet

HEADER, FOOTER, GAP = 48, 32, 8


class Pane(NamedTuple):
    player: str
    screen: Picture
    score: float
    ended: bool
    explores: bool = False


def paint_panes(panes: Sequence[Pane], footer: str, scale: int) -> Picture:
    height, width = (ZOOM * side for side in panes[0].screen.shape[:2])
    across = max(2, len(panes)) * (width + GAP) + GAP  # the footer needs the room of two
    sheet = Sheet(across, HEADER + height + FOOTER, scale)
    for place, pane in enumerate(panes):
        left = (across - len(panes) * (width + GAP) + GAP) // 2 + place * (width + GAP)
        sheet.screen(pane.screen, left, HEADER)
        sheet.write(left + 4, 17, pane.player, 17, BRIGHT)
        if pane.ended or pane.explores:
            sheet.write(left + 4, 37, "game over" if pane.ended else "random move", 12, QUIET if pane.ended else CHANCE)
        sheet.write(left + width - 4, HEADER / 2, f"{pane.score:,.0f}", 28, ACCENT, shift=1)
    sheet.write(across / 2, HEADER + height + FOOTER / 2, footer, 13, QUIET, shift=0.5)
    return sheet.picture()
