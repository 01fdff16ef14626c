"""Counting what the emulators play: steps, rewards and whole games."""

import math

import numpy as np
from numpy.typing import NDArray

from qarcade.config.settings import Settings
from qarcade.emulators.records import Records, are_steps
from qarcade.emulators.scoreboard import Scoreboard
from qarcade.errors import QarcadeError
from qarcade.runs.checkpoint import Counters
from qarcade.runs.latest_games import LatestGames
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
        self._sizes, self._since, self.latest = sizes, counters.steps, LatestGames(settings.envs)
        for game in writer.run.log("episodes"):
            self.latest.add(game)
        self.reward = 0.0

    def played(self, pool: int, records: Records) -> None:
        counters, steps = self._counters, are_steps(records).cumsum()
        self.reward += float(records["reward"].sum())
        if not math.isfinite(self.reward):
            raise QarcadeError(f"The environment gave a reward that is not finite, at step {counters.steps}.")
        for place, game in self._scoreboards[pool].add(records).items():
            line = {"step": counters.steps + int(steps[place]), "seconds": self._clock.seconds()}
            line |= {"score": game.score, "length": game.length, "emulator": sum(self._sizes[:pool]) + place}
            self._writer.log("episodes", line := line | {"since": self._since})
            self.latest.add(line)
        for size in np.abs(records["reward"][records["reward"] != 0]).tolist():
            exponent = math.frexp(size)[1]
            counters.reward_sizes[exponent] = counters.reward_sizes.get(exponent, 0) + 1
            counters.rewarded_steps, counters.largest_reward = (
                counters.rewarded_steps + 1,
                max(counters.largest_reward, size),
            )
        self._clock.count(int(steps[-1]))
        if self._settings.diagnostics:
            self.overestimation[pool].observed(records)

    def predicted(self, pool: int, q: NDArray[np.float32]) -> None:
        if self._settings.diagnostics:
            self.overestimation[pool].predicted(q)
