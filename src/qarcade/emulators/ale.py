"""Several games that step together, in this process.

They play as ALE's vector environment does. That one takes twice as long to load, and has no variants and no screen.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from qarcade.config.settings import STANDARD, Variant
from qarcade.emulators.records import GAME_OVER, LIFE_LOST, TIME_LIMIT, empty_records
from qarcade.emulators.screens import to_frame
from qarcade.emulators.single import SingleGame
from qarcade.emulators.source import Rules


class AleGames:
    """One game for each seed. `records` holds their latest step."""

    def __init__(
        self,
        game: str,
        full_action_space: bool,
        crop: bool,
        rules: Rules,
        seeds: Sequence[int],
        variant: Variant = STANDARD,
    ) -> None:
        self._games, self._crop = [SingleGame(game, full_action_space, rules, seed, variant) for seed in seeds], crop
        self.records = empty_records(len(seeds))
        self.records["frame"] = [to_frame(game.grey, crop) for game in self._games]

    def step(self, actions: NDArray[np.int64]) -> None:
        for game, action, record in zip(self._games, actions.tolist(), self.records, strict=True):
            score, lives = game.score, game.lives
            game.step(action)
            record["action"], record["reward"], record["age"] = action, game.score - score, game.length
            record["outcome"] = (
                GAME_OVER if game.over else TIME_LIMIT if game.capped else LIFE_LOST * (game.lives < lives)
            )
            if game.ended:
                game.restart()
                record["age"] = 0
            record["frame"] = to_frame(game.grey, self._crop)
