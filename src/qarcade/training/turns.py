"""Pools of emulators take turns, so that one plays while the network works on the other's frames."""

from collections.abc import Iterator

import numpy as np

from qarcade.config.settings import Settings
from qarcade.emulators.records import EXPLORED, GOES_ON, Records, are_steps
from qarcade.emulators.source import Pool
from qarcade.learning.actor import Actor
from qarcade.training.clock import Clock
from qarcade.training.tally import Tally


class Turns:
    def __init__(
        self,
        pools: list[Pool],
        actor: Actor,
        exploration: np.random.Generator,
        clock: Clock,
        tally: Tally,
        settings: Settings,
        queued: bool,
    ) -> None:
        """A device on which work is `queued` thinks in the background."""
        self._pools, self._actor, self._exploration, self._clock, self._tally = pools, actor, exploration, clock, tally
        # A lone pool waits for the newest weights, as the published algorithm does; it would only fight the learner
        # for cores. A queue gets the learner's work before anyone waits for the actor's.
        self._thinks_late = len(pools) == 1
        self._sends_late = self._thinks_late or queued
        self._settings, self._index, self._epsilon, self._temperature = settings, 0, 1.0, 0.0
        self._marks = [np.zeros(pool.size, np.float32) for pool in pools]

    def round(self) -> Iterator[Records]:
        """Each pool's newest records, for which `act` must be called. They hold until the next."""
        for index, pool in enumerate(self._pools):
            self._index = index
            pool.receive(records := self._actor.records())
            self._clock.lap("emulators")
            surplus = are_steps(records).cumsum() > self._clock.steps_left()
            records["age"][surplus], records["outcome"][surplus] = 0, GOES_ON  # past the end: not transitions
            records["action"] += self._marks[index]
            self._tally.played(self._index, records)
            self._actor.inbox.upload()
            yield records
            if self._thinks_late:
                self._actor.think()
            if self._sends_late:
                self._send()
                self._clock.lap("acting")

    def act(self, epsilon: float, temperature: float) -> None:
        self._epsilon, self._temperature = epsilon, temperature
        if not self._thinks_late:
            self._actor.think()
        if not self._sends_late:
            self._send()

    def _send(self) -> None:
        actions, q = self._actor.choose(self._epsilon, self._exploration, self._temperature), self._actor.q_values()
        self._pools[self._index].send(actions)
        self._tally.predicted(self._index, q)
        if self._settings.greedy_returns:
            exploring = self._epsilon > self._settings.epsilon_end
            self._marks[self._index][:] = EXPLORED * ((actions != q.argmax(1)) | exploring)
