"""An agent's game, as a series of moments."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from qarcade.accelerate import Engine
from qarcade.config.protocols import Protocol
from qarcade.emulators.colour import ColourGame, Picture
from qarcade.learning.actor import epsilon_greedy
from qarcade.scoring.agent import Agent


@dataclass(frozen=True)
class Moment:
    """What the agent saw and chose in one step."""

    screen: Picture
    stack: NDArray[np.uint8]
    q: NDArray[np.float32]
    action: int
    score: float
    """As on the screen. No screen follows a game's last step, so that one has the final score."""
    length: int
    """Steps played, with this one."""


def play(
    agent: Agent, engine: Engine, game: ColourGame, protocol: Protocol, random: np.random.Generator
) -> Iterator[Moment]:
    agent.reset()
    while not game.ended:
        screen, score, stack = game.colour, game.score, agent.observe(game.grey)
        q = engine.q_values(torch.from_numpy(stack)[None], protocol.noise).numpy()
        action = int(epsilon_greedy(q, protocol.epsilon, random)[0])
        game.step(action)
        yield Moment(screen, stack, q[0], action, game.score if game.ended else score, game.length)
