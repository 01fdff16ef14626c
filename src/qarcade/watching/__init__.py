"""Watching an agent play one game, in a video file or a window, and playing beside it."""

from qarcade.watching.match import Match, play_beside
from qarcade.watching.viewing import Watched, default_video, record, show
from qarcade.watching.window import has_display

__all__ = ["Match", "Watched", "default_video", "has_display", "play_beside", "record", "show"]
