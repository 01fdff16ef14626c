"""An agent at a game of its own."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from qarcade.accelerate import Hardware, choose_hardware
from qarcade.config.protocols import Protocol
from qarcade.config.run_config import RunConfig, check_seed
from qarcade.config.settings import Settings
from qarcade.emulators.games import resolve_game
from qarcade.emulators.single import ColourGame
from qarcade.emulators.source import SCORING, independent_seeds
from qarcade.errors import QarcadeError
from qarcade.runs.folder import run_or_bundled_agent
from qarcade.scoring.agent import Agent
from qarcade.watching.panes import Pane
from qarcade.watching.play import Moment, play


def watchable(run: str | os.PathLike[str], mode: Any, difficulty: Any) -> RunConfig:
    config = run_or_bundled_agent(run).config
    if not config.atari:
        raise QarcadeError(
            f"Only Atari games can be watched, and this run played the Gymnasium environment {config.game}."
        )
    return config.in_variant(mode, difficulty)


def processor(threads: int = 1) -> Hardware:
    """One stack at a time gains nothing from more threads."""
    return choose_hardware("cpu", Settings(threads=threads))


def game_seed(seed: int) -> int:
    return independent_seeds(1, SCORING, check_seed(seed))[0]


def start_game(game: str, settings: Settings, protocol: Protocol, seed: int) -> ColourGame:
    return ColourGame(resolve_game(game), settings.full_action_space, protocol, game_seed(seed), settings.variant)


@dataclass
class Seat:
    agent: Agent
    config: RunConfig
    """The agent's, in the variant to be played."""
    protocol: Protocol
    seed: int
    hardware: Hardware
    frames_each: int

    def __post_init__(self) -> None:
        config = self.config
        self.game = game = start_game(config.game, config.settings, self.protocol, self.seed)
        if len(game.actions) != len(config.actions):
            raise QarcadeError(f"{config.game} has {len(game.actions)} actions, and the agent {len(config.actions)}.")
        self.engine = self.agent.engine(self.hardware)
        self.moments: Iterator[Moment] = play(
            self.agent, self.engine, game, self.protocol, game_seed(self.seed), self.frames_each
        )

    def pane(self, player: str, advance: bool = True) -> Pane:
        """An ended game keeps its last screen."""
        if advance and (moment := next(self.moments, None)):
            return Pane(player, moment.screen, moment.score, False, moment.explores)
        return Pane(player, self.game.colour, self.game.score, self.game.ended)
