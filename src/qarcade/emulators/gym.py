"""Any Gymnasium environment with image observations and discrete actions, stepped in this process."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import asdict
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.typing import NDArray

from qarcade.config.settings import FRAME_SKIP
from qarcade.emulators.records import GAME_OVER, GOES_ON, LIFE_LOST, TIME_LIMIT, Records, empty_records
from qarcade.emulators.screens import Lens, to_frame
from qarcade.emulators.source import PROBE, SKIP, Pool, Rules
from qarcade.emulators.survey import Sample, arguments_of, choose_lens
from qarcade.errors import QarcadeError

Env = gymnasium.Env[Any, Any]
EnvOrFactory = Env | Callable[[], Env]

SAMPLE_STEPS = 128
_OLD_GYM = "has the older Gym interface. In Gymnasium's, reset returns (observation, info) and step five values."


class GymSource:
    """The environment keeps its own rules; of ours, only the cap on a game's length applies."""

    def __init__(self, env: EnvOrFactory, stored: Mapping[str, Any] | None = None) -> None:
        """With the description that a run `stored`, observations of the same shape are seen as that run saw them."""
        self._env, self.name = env, "The environment"
        first, second = (env, env) if isinstance(env, gymnasium.Env) else (self._call_factory(), self._call_factory())
        self.single = first.unwrapped is second.unwrapped
        with ExitStack() as stack:
            if self.single:  # the caller made it, and so closes it
                self._env = first
            else:
                stack.enter_context(first)
                stack.enter_context(second)
            self._survey(first, second, stored)

    def _survey(self, first: Env, second: Env, stored: Mapping[str, Any] | None) -> None:
        actions, pictures = first.action_space, first.observation_space
        label = first.spec.id if first.spec else type(first.unwrapped).__name__
        if not isinstance(actions, Discrete):
            raise QarcadeError(f"Q-learning needs discrete actions, and {label} has {actions}.")
        if not isinstance(pictures, Box):
            raise QarcadeError(f"qarcade needs pictures, and {label} has {type(pictures).__name__} observations.")
        self.name, self._first_action = re.sub(r"[^\w.-]", "-", label), int(actions.start)
        self.actions = [str(self._first_action + index) for index in range(int(actions.n))]
        self.is_atari = hasattr(first.unwrapped, "ale")
        self.own_cap = first.spec.max_episode_steps if first.spec else None
        (sample, ours), (again, theirs) = ((self._sample(env), arguments_of(env)) for env in (first, second))
        try:
            same_shape = stored and stored["shape"] == list(pictures.shape)
            self._lens = Lens(**stored["lens"]) if stored and same_shape else choose_lens(pictures, sample)
        except QarcadeError as error:
            raise QarcadeError(f"{label}: {error}") from None
        self.description = {
            "shape": list(pictures.shape),
            "lens": asdict(self._lens),
            "arguments": {name: value for name, value in ours.items() if theirs.get(name) == value},
            "play": sample.digest if sample.digest == again.digest else None,
        }

    def _sample(self, env: Env) -> Sample:
        sample, over = Sample([], []), True
        for action in np.random.default_rng(PROBE).integers(len(self.actions), size=SAMPLE_STEPS).tolist():
            if over:
                sample.games.append([np.array(self.reset(env, None if sample.games else PROBE)[0])])
            picture, reward, ended, cut, _ = self.step(env, action)
            sample.games[-1].append(np.array(picture))
            sample.outcomes.append((reward, ended, cut))
            over = ended or cut
        return sample

    @contextmanager
    def _calling(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            text = " ".join(f"{type(error).__name__}: {error}".split())
            old = "unexpected keyword argument 'seed'" in text or re.search(r"unpack \(expected 5, got 4", text)
            raise QarcadeError(
                f"{self.name} {_OLD_GYM}" if old else f"{self.name} raised {text:.300}, in {what}."
            ) from error

    def _call_factory(self) -> Env:
        with self._calling("being made"):
            env = self._env() if callable(self._env) else self._env
        if isinstance(env, gymnasium.Env):
            return env
        if type(env).__module__.startswith("gym.") or any(base.__module__ == "gym.core" for base in type(env).__mro__):
            raise QarcadeError(f"{type(env).__name__} {_OLD_GYM}")
        raise QarcadeError(f"Expected a game's name or one Gymnasium environment, not a {type(env).__name__}.")

    def reset(self, env: Env, seed: int | None) -> tuple[Any, dict[str, Any]]:
        with self._calling("reset"):
            result = env.reset(seed=seed)
        if not (isinstance(result, tuple) and len(result) == 2):
            raise QarcadeError(f"{self.name} {_OLD_GYM}")
        return result[0], result[1] or {}

    def step(self, env: Env, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        with self._calling("step"):
            picture, given, over, cut, info = env.step(action + self._first_action)
            reward = float(np.asarray(given).item())
        if not math.isfinite(reward):
            raise QarcadeError(f"{self.name} gave a reward that is not finite: {reward}.")
        return picture, reward, bool(over), bool(cut), info or {}

    def frame(self, picture: Any) -> NDArray[np.uint8]:
        return to_frame(self._lens.grey(picture))

    def _make(self) -> AbstractContextManager[Env]:
        return nullcontext(self._env) if isinstance(self._env, gymnasium.Env) else self._call_factory()

    @contextmanager
    def open(
        self, rules: Rules, seeds: Sequence[Sequence[int]], cores: int, skippable: bool = False, pinned: bool = False
    ) -> Iterator[list[Pool]]:
        with ExitStack() as stack:
            envs = [[stack.enter_context(self._make()) for _ in pool] for pool in seeds]
            if len({id(env.unwrapped) for pool in envs for env in pool}) < sum(map(len, envs)):
                raise QarcadeError(f"The function gave one {self.name} twice. It must make a new one at each call.")
            yield [_GymPool(self, *pool, rules) for pool in zip(envs, seeds, strict=True)]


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
        picture, info = self._source.reset(self._envs[index], seed)
        self._lives[index] = info.get("lives", 0)
        return self._source.frame(picture)

    def _step(self, index: int, action: int) -> tuple[NDArray[np.uint8], int, float, int, int]:
        if self._records["outcome"][index] == TIME_LIMIT:
            return self._new_game(index), 0, 0.0, GOES_ON, 0
        picture, reward, over, cut, info = self._source.step(self._envs[index], action)
        if over:
            return self._new_game(index), action, reward, GAME_OVER, 0
        age, lives_before = int(self._records["age"][index]) + 1, self._lives[index]
        self._lives[index] = info.get("lives", 0)
        # A cut game's last frame is kept, to bootstrap from. The next game's first follows, and is no step.
        outcome = (
            TIME_LIMIT if cut or age >= self._max_steps else LIFE_LOST if self._lives[index] < lives_before else GOES_ON
        )
        return self._source.frame(picture), action, reward, outcome, age
