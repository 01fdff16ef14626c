"""An agent's game, as a series of moments."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from qarcade.accelerate import Engine
from qarcade.config.protocols import Protocol
from qarcade.config.settings import FRAME_SKIP
from qarcade.emulators.single import ColourGame, Picture
from qarcade.emulators.source import EXPLORATION
from qarcade.learning.actor import epsilon_greedy
from qarcade.scoring.agent import Agent


@dataclass(frozen=True)
class Moment:
    """What the agent saw and chose in a step, and a screen of that step."""

    screen: Picture
    stack: NDArray[np.uint8]
    q: NDArray[np.float32]
    action: int
    score: float
    """As on the screen. No screen follows a game's last step, so that one has the final score."""
    frames: int
    """Played, with this moment's."""

    @property
    def length(self) -> int:
        """Steps played, with this one."""
        return -(-self.frames // FRAME_SKIP)

    @property
    def explores(self) -> bool:
        return bool(self.q[self.action] < self.q.max())


def play(
    agent: Agent, engine: Engine, game: ColourGame, protocol: Protocol, seed: int, frames_each: int = FRAME_SKIP
) -> Iterator[Moment]:
    agent.reset()
    random = np.random.default_rng([EXPLORATION, seed])
    while not game.ended:
        stack = agent.observe(game.grey)
        q = engine.q_values(torch.from_numpy(stack)[None], protocol.noise).numpy()
        action = int(epsilon_greedy(q, protocol.epsilon, random)[0])
        for _ in range(FRAME_SKIP // frames_each):
            screen, score = game.colour, game.score
            for _ in range(frames_each):
                game.advance(game.actions[action])
            yield Moment(screen, stack, q[0], action, game.score if game.ended else score, game.frames)
            if game.over:
                return
