"""One game in ALE: the only code that steps it."""

import numpy as np
from ale_py import Action, ALEInterface, LoggerMode, roms
from numpy.typing import NDArray

from qarcade.config.protocols import Protocol
from qarcade.config.settings import FRAME_SKIP, STANDARD, Variant
from qarcade.emulators.source import Rules
from qarcade.errors import QarcadeError

FRAMES_PER_SECOND = 60
STEPS_PER_SECOND = FRAMES_PER_SECOND // FRAME_SKIP

Picture = NDArray[np.uint8]


def load_game(
    game: str, full_action_space: bool, sticky: float = 0.0, seed: int = 0, variant: Variant = STANDARD
) -> tuple[ALEInterface, list[Action]]:
    ALEInterface.setLoggerMode(LoggerMode.Error)
    ale = ALEInterface()
    ale.setInt("random_seed", seed)
    ale.setFloat("repeat_action_probability", sticky)
    ale.loadROM(str(roms.get_rom_path(game)))
    for key, choices, choose in (
        ("mode", ale.getAvailableModes(), ale.setMode),
        ("difficulty", ale.getAvailableDifficulties(), ale.setDifficulty),
    ):
        if (choice := getattr(variant, key)) is not None:
            if choice not in choices:
                raise QarcadeError(f"{game} has no {key} {choice}. Choose from: {', '.join(map(str, choices))}.")
            choose(choice)
    return ale, ale.getLegalActionSet() if full_action_space else ale.getMinimalActionSet()


class SingleGame:
    """`grey` is the screen for the agent."""

    def __init__(
        self, game: str, full_action_space: bool, rules: Rules | Protocol, seed: int, variant: Variant = STANDARD
    ) -> None:
        self._ale, self.actions = load_game(game, full_action_space, rules.sticky_actions, seed, variant)
        self._rules, self._random = rules, np.random.default_rng(seed)
        self.restart()

    def restart(self) -> None:
        self._ale.reset_game()
        for _ in range(self._random.integers(max(self._rules.noop_max, 1))):
            self._ale.act(Action.NOOP)
            if self.over:
                self._ale.reset_game()
        self._greys = [self._ale.getScreenGrayscale()] * 2
        self.score, self.frames = 0.0, 0

    @property
    def grey(self) -> Picture:
        return np.maximum(*self._greys)  # some sprites show only in every other frame

    @property
    def length(self) -> int:
        """Steps, with any that is under way."""
        return -(-self.frames // FRAME_SKIP)

    @property
    def lives(self) -> int:
        return self._ale.lives()

    @property
    def over(self) -> bool:
        return self._ale.game_over()

    @property
    def capped(self) -> bool:
        return self.frames >= self._rules.max_frames // FRAME_SKIP * FRAME_SKIP and not self.over

    @property
    def ended(self) -> bool:
        return self.over or self.capped

    def step(self, action: int) -> None:
        for _ in range(FRAME_SKIP):
            self.advance(self.actions[action])

    def press(self, name: str) -> None:
        """Advance with any of the joystick's 18 actions, by its name."""
        self.advance(getattr(Action, name))

    def advance(self, action: Action) -> None:
        """One of the emulator's frames, unless the game is over."""
        if not self.over:
            self.score += self._ale.act(action)
            self.frames += 1
            self._look()

    def _look(self) -> None:
        if -self.frames % FRAME_SKIP < 2:
            self._greys = [self._greys[1], self._ale.getScreenGrayscale()]


class ColourGame(SingleGame):
    """`colour` is the screen for people."""

    def restart(self) -> None:
        super().restart()
        self._colours = [self._ale.getScreenRGB()] * 2

    @property
    def colour(self) -> Picture:
        return np.maximum(*self._colours)

    def _look(self) -> None:
        super()._look()
        self._colours = [self._colours[1], self._ale.getScreenRGB()]
