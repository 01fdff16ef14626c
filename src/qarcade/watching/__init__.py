"""Watching an agent play one game, in a video file or a window."""

from qarcade.watching.viewing import Watched, default_video, record, show
from qarcade.watching.window import has_display

__all__ = ["Watched", "default_video", "has_display", "record", "show"]
