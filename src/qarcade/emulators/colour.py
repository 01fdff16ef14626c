"""One game in colour, stepped as ALE's vector environment steps it. That one cannot show its screen."""

import numpy as np
from ale_py import Action
from numpy.typing import NDArray

from qarcade.config.protocols import Protocol
from qarcade.config.settings import FRAME_SKIP
from qarcade.emulators.ale import load_game

STEPS_PER_SECOND = 60 // FRAME_SKIP

Picture = NDArray[np.uint8]


class ColourGame:
    """`colour` is the screen for people, and `grey` the one for the agent."""

    def __init__(self, game: str, full_action_space: bool, protocol: Protocol, seed: int) -> None:
        ale, self.actions = load_game(game, full_action_space, protocol.sticky_actions, seed)
        self._ale = ale
        ale.reset_game()
        for _ in range(np.random.default_rng(seed).integers(max(protocol.noop_max, 1))):
            ale.act(Action.NOOP)
            if ale.game_over():
                ale.reset_game()
        self.colour, self.grey = self._screens()
        self.score, self.length = 0.0, 0
        self._max_steps = protocol.max_frames // FRAME_SKIP

    @property
    def over(self) -> bool:
        return self._ale.game_over()

    @property
    def capped(self) -> bool:
        return self.length >= self._max_steps and not self.over

    @property
    def ended(self) -> bool:
        return self.over or self.capped

    def step(self, action: int) -> None:
        self.length += 1
        for frame in range(FRAME_SKIP):
            if frame == FRAME_SKIP - 1:
                earlier = self._screens()
            self.score += self._ale.act(self.actions[action])
            if self.over:
                return
        # Each has its own maximum: the grey of the brighter channels is not the brighter of two greys.
        self.colour, self.grey = map(np.maximum, earlier, self._screens())

    def _screens(self) -> tuple[Picture, Picture]:
        return self._ale.getScreenRGB(), self._ale.getScreenGrayscale()
