"""Progress for people: live on a terminal, and as plain lines anywhere else."""

import sys
import time
from dataclasses import dataclass

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from qarcade.config.counts import format_count, format_duration
from qarcade.config.settings import FRAME_SKIP
from qarcade.published import baselines

PLAIN_LINE_SECONDS = 10


@dataclass(frozen=True)
class Progress:
    """What a progress callback receives."""

    game: str
    steps: int
    updates: int
    share_done: float
    score: float | None
    """Mean of the last `games` training games, at most 100."""
    games: int
    epsilon: float
    steps_per_second: float
    seconds: float
    seconds_left: float | None

    def pace(self) -> str:
        left = "" if self.seconds_left is None else f", {format_duration(self.seconds_left)} left"
        return (
            f"{format_count(self.steps)} steps ({format_count(self.steps * FRAME_SKIP)} frames), "
            f"{self.steps_per_second:,.0f} steps/s{left}"
        )

    def standing(self) -> str:
        if self.score is None:
            return "no game finished yet"
        return f"score {self.score:,.1f} over the last {self.games} training games ({baselines(self.game)})"


class Display:
    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        self._live: Live | None = None
        self._last_line = -float("inf")

    def say(self, message: str) -> None:
        if self._live:
            self._live.console.print(Text(message), soft_wrap=True)
        elif not self._quiet:
            print(message, file=sys.stderr, flush=True)

    def show(self, progress: Progress) -> None:
        if self._quiet:
            return
        if not sys.stderr.isatty():
            if time.monotonic() - self._last_line >= PLAIN_LINE_SECONDS:
                self._last_line = time.monotonic()
                self.say(f"[{progress.share_done:4.0%}] {progress.pace()}; {progress.standing()}")
            return
        if self._live is None:
            self._live = Live(console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False)
            self._live.start()
        grid = Table.grid(padding=(0, 1))
        grid.add_row(ProgressBar(1, progress.share_done, width=12), Text(progress.pace()))
        grid.add_row(f"{progress.share_done:.0%}", Text(progress.standing(), style="bold"))
        self._live.update(grid, refresh=True)

    def close(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None
