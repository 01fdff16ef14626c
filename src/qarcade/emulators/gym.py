"""Any Gymnasium environment with image observations and discrete actions, stepped in this process."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.typing import NDArray

from qarcade.config.settings import FRAME_SKIP
from qarcade.emulators.records import GAME_OVER, GOES_ON, LIFE_LOST, TIME_LIMIT, Records, empty_records
from qarcade.emulators.screens import to_frame
from qarcade.emulators.source import SKIP, Pool, Rules
from qarcade.errors import QarcadeError

Env = gymnasium.Env[Any, Any]
EnvOrFactory = Env | Callable[[], Env]


class GymSource:
    """The environment keeps its own rules; of ours, only the cap on a game's length applies."""

    def __init__(self, env: EnvOrFactory) -> None:
        self.single = isinstance(env, gymnasium.Env)
        self._env = env
        with self._make() as sample:
            actions, pictures = sample.action_space, sample.observation_space
            label = sample.spec.id if sample.spec else type(sample.unwrapped).__name__
        if not isinstance(actions, Discrete):
            raise QarcadeError(f"Q-learning needs discrete actions, and {label} has {actions}.")
        if not isinstance(pictures, Box):
            raise QarcadeError(f"qarcade needs pictures, and {label} has {type(pictures).__name__} observations.")
        to_frame(np.zeros(pictures.shape))  # refuses shapes that are not pictures
        low, high = float(pictures.low.min()), float(pictures.high.max())
        if not 0 < high - low < np.inf:
            raise QarcadeError(f"The observations of {label} need finite bounds, to scale them to grey levels.")
        self._black, self._scale = low, 255 / (high - low)
        self._first_action = int(actions.start)
        self.name = re.sub(r"[^\w.-]", "-", label)
        self.actions = [str(self._first_action + index) for index in range(int(actions.n))]

    def _make(self) -> AbstractContextManager[Env]:
        # An environment that the caller made is the caller's to close.
        return nullcontext(self._env) if isinstance(self._env, gymnasium.Env) else _made_by(self._env)

    def _to_frame(self, picture: NDArray[Any]) -> NDArray[np.uint8]:
        return to_frame((np.asarray(picture, np.float32) - self._black) * self._scale)

    @contextmanager
    def open(
        self, rules: Rules, seeds: Sequence[Sequence[int]], cores: int, skippable: bool = False, pinned: bool = False
    ) -> Iterator[list[Pool]]:
        with ExitStack() as stack:
            yield [_GymPool(self, [stack.enter_context(self._make()) for _ in pool], pool, rules) for pool in seeds]


def _made_by(factory: Callable[[], Env]) -> Env:
    env = factory() if callable(factory) else factory
    if not isinstance(env, gymnasium.Env):
        raise QarcadeError(f"Expected a game's name or one Gymnasium environment, not a {type(env).__name__}.")
    return env


class _GymPool:
    def __init__(self, source: GymSource, envs: list[Env], seeds: Sequence[int], rules: Rules) -> None:
        self.size = len(envs)
        self._source, self._envs = source, envs
        self._max_steps = rules.max_frames // FRAME_SKIP
        self._records = empty_records(self.size)
        self._lives = [0] * self.size
        for index, seed in enumerate(seeds):
            self._records["frame"][index] = self._new_game(index, seed)

    def send(self, actions: NDArray[np.int64]) -> None:
        for index, action in enumerate(actions.tolist()):
            if action != SKIP:
                self._records[index] = self._step(index, action)

    def receive(self, records: Records) -> None:
        records[:] = self._records

    def _new_game(self, index: int, seed: int | None = None) -> NDArray[np.uint8]:
        picture, info = self._envs[index].reset(seed=seed)
        self._lives[index] = info.get("lives", 0)
        return self._source._to_frame(picture)

    def _step(self, index: int, action: int) -> tuple[NDArray[np.uint8], int, float, int, int]:
        picture, reward, over, cut, info = self._envs[index].step(action + self._source._first_action)
        age = int(self._records["age"][index]) + 1
        if over or cut or age >= self._max_steps:
            return self._new_game(index), action, float(reward), GAME_OVER if over else TIME_LIMIT, 0
        lives_before, self._lives[index] = self._lives[index], info.get("lives", 0)
        outcome = LIFE_LOST if self._lives[index] < lives_before else GOES_ON
        return self._source._to_frame(picture), action, float(reward), outcome, age
