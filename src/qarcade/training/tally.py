"""Counting what the emulators play: steps, rewards and whole games."""

import math
import statistics
from collections import deque

import numpy as np
from numpy.typing import NDArray

from qarcade.config.settings import Settings
from qarcade.emulators.records import Records, are_steps
from qarcade.emulators.scoreboard import Scoreboard
from qarcade.errors import QarcadeError
from qarcade.runs.checkpoint import Counters
from qarcade.runs.folder import RECENT_GAMES
from qarcade.runs.writer import RunWriter
from qarcade.scoring.diagnostics import Overestimation
from qarcade.training.clock import Clock


class Tally:
    def __init__(
        self, sizes: list[int], settings: Settings, writer: RunWriter, counters: Counters, clock: Clock
    ) -> None:
        self._settings, self._writer, self._counters, self._clock = settings, writer, counters, clock
        self._scoreboards = [Scoreboard(size) for size in sizes]
        self.overestimation = [Overestimation(size, settings) for size in sizes]
        self.recent = deque((game["score"] for game in writer.run.log("episodes")), maxlen=RECENT_GAMES)
        self.reward = 0.0

    def played(self, pool: int, records: Records) -> None:
        counters, steps = self._counters, are_steps(records).cumsum()
        self.reward += float(records["reward"].sum())
        if not math.isfinite(self.reward):
            raise QarcadeError(f"The environment gave a reward that is not finite, at step {counters.steps}.")
        for place, game in self._scoreboards[pool].add(records).items():
            self.recent.append(game.score)
            line = {"step": counters.steps + int(steps[place]), "seconds": self._clock.seconds()}
            self._writer.log("episodes", line | {"score": game.score, "length": game.length})
        counters.rewarded_steps += int(np.count_nonzero(records["reward"]))
        self._clock.count(int(steps[-1]))
        if self._settings.diagnostics:
            self.overestimation[pool].observed(records)

    def predicted(self, pool: int, q: NDArray[np.float32]) -> None:
        if self._settings.diagnostics:
            self.overestimation[pool].predicted(q)

    def score(self) -> float | None:
        return statistics.fmean(self.recent) if self.recent else None
