"""The training score: the mean of each emulator's latest games.

Of games played side by side the short ones end first, so the last N to end say that random play improves. One
emulator's finished games are all alike in that respect, so its latest are a fair sample once it has any.
"""

import math
from collections import deque
from collections.abc import Mapping
from typing import Any

GAMES = 32  # few emulators each give several
FEWEST_GAMES = 10


class LatestGames:
    def __init__(self, envs: int) -> None:
        self._envs, self._each = envs, math.ceil(GAMES / envs)
        self._since = 0
        self._games: dict[int, deque[tuple[float, float]]] = {}
        self._means: dict[int, tuple[float, float]] = {}
        self._totals, self._count = [0.0, 0.0], 0
        self.score: float | None = None
        self.step = 0.0
        """When the games behind the score were played, on average."""
        self.games = 0

    def add(self, game: Mapping[str, Any]) -> bool:
        """Take a line of episodes.jsonl, and say whether the score is renewed."""
        if game["since"] != self._since and self._envs > 1:  # the long games were lost, so the rest are no fair sample
            self._since, self._games, self._means, self._totals, self._count = game["since"], {}, {}, [0.0, 0.0], 0
        latest = self._games.setdefault(emulator := game["emulator"], deque(maxlen=self._each))
        self._count += len(latest) < self._each
        latest.append((game["score"], max(0, game["step"] - game.get("length", 0) * self._envs / 2)))
        score, middle = (sum(column) / len(latest) for column in zip(*latest, strict=True))
        old, self._means[emulator] = self._means.get(emulator, (0, 0)), (score, middle)
        self._totals = [self._totals[0] + score - old[0], self._totals[1] + middle - old[1]]
        if len(self._games) < self._envs or self._count < FEWEST_GAMES:
            return False
        self.score, self.step, self.games = self._totals[0] / self._envs, self._totals[1] / self._envs, self._count
        return True
