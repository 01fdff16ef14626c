"""Adding up whole games from their records."""

from dataclasses import dataclass

import numpy as np

from qarcade.emulators.records import Records, are_steps, game_ended


@dataclass(frozen=True)
class Game:
    score: float
    length: int


class Scoreboard:
    """Adds up whole games of one pool, unclipped."""

    def __init__(self, size: int) -> None:
        self._scores = np.zeros(size)
        self._lengths = np.zeros(size, np.int64)

    def add(self, records: Records) -> dict[int, Game]:
        """Count one step, and return the games that it ended, by their place in the pool."""
        self._scores += records["reward"]
        self._lengths += are_steps(records)
        ended = np.flatnonzero(game_ended(records)).tolist()
        games = {place: Game(float(self._scores[place]), int(self._lengths[place])) for place in ended}
        self._scores[ended] = self._lengths[ended] = 0
        return games
