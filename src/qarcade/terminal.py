"""Progress for people: live on a terminal, and as a plain line now and then anywhere else."""

import sys
import time
from collections.abc import Sequence

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from qarcade.errors import surviving_the_loss_of, to_stderr

LIVE_SECONDS, PLAIN_LINE_SECONDS = 0.4, 10


class Display:
    def __init__(self, quiet: bool) -> None:
        self._quiet, self._shown = quiet, -float("inf")
        self._live = None
        if sys.stderr.isatty() and not quiet:
            self._live = Live(console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False)

    def say(self, message: str) -> None:
        if self._live:
            with surviving_the_loss_of(sys.stderr):
                self._live.console.print(Text(message), soft_wrap=True)
        elif not self._quiet:
            to_stderr(message)

    def due(self) -> bool:
        return not self._quiet and time.monotonic() - self._shown >= (
            LIVE_SECONDS if self._live else PLAIN_LINE_SECONDS
        )

    def show(self, line: str, headline: str, bars: Sequence[tuple[float, str]]) -> None:
        """A terminal gets the headline over a bar for each share and label. Anything else gets the line."""
        if not self.due():
            return
        self._shown = time.monotonic()
        if not self._live:
            return self.say(line)
        grid = Table.grid(padding=(0, 1))
        for share, label in bars:
            grid.add_row(ProgressBar(1, share, width=12), f"{share:4.0%}", Text(label))
        with surviving_the_loss_of(sys.stderr):
            self._live.start()
            self._live.update(Group(Text(headline, style="bold"), grid), refresh=True)

    def show_share(self, work: str, share: float) -> None:
        self.show(f"[{share:4.0%}] {work}", work, [(share, "")])

    def close(self) -> None:
        if self._live:
            with surviving_the_loss_of(sys.stderr):
                self._live.stop()
