"""ALE's vector environment with every option set, stepping in this process."""

from collections.abc import Sequence

import numpy as np
from ale_py import Action, ALEInterface, LoggerMode, roms
from ale_py.vector_env import AtariVectorEnv
from numpy.typing import ArrayLike, NDArray

from qarcade.config.settings import FRAME_SIDE, FRAME_SKIP, STANDARD, Variant
from qarcade.emulators.records import GAME_OVER, LIFE_LOST, TIME_LIMIT, Records, empty_records
from qarcade.emulators.screens import CROP_ROWS, UNCROPPED_HEIGHT
from qarcade.emulators.source import Rules
from qarcade.errors import QarcadeError

Flags = NDArray[np.bool_]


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


class AleGames:
    """One game for each seed. `records` holds their latest step."""

    def __init__(self, game: str, full_action_space: bool, crop: bool, rules: Rules, seeds: Sequence[int]) -> None:
        ALEInterface.setLoggerMode(LoggerMode.Error)
        self._rows = CROP_ROWS if crop else slice(None)
        self._env = AtariVectorEnv(
            game,
            num_envs=len(seeds),
            batch_size=0,
            num_threads=1,
            thread_affinity_offset=-1,
            max_num_frames_per_episode=rules.max_frames,
            repeat_action_probability=rules.sticky_actions,
            full_action_space=full_action_space,
            continuous=False,
            autoreset_mode="SameStep",  # the default spends a step, and its action, on the reset
            img_height=UNCROPPED_HEIGHT if crop else FRAME_SIDE,
            img_width=FRAME_SIDE,
            grayscale=True,
            stack_num=1,
            frameskip=FRAME_SKIP,
            maxpool=True,
            noop_max=rules.noop_max,
            episodic_life=False,  # it would restart the whole game at each lost life
            life_loss_info=False,
            reward_clipping=False,
            use_fire_reset=False,
        )
        self._action_count = len(self._env.ale.get_action_set())
        frames: NDArray[np.uint8]
        frames, info = self._env.reset(seed=np.array(seeds))
        self._lives = info["lives"]
        self.records = empty_records(len(seeds))
        self.records["frame"] = frames[:, 0, self._rows]

    def step(self, actions: NDArray[np.int64]) -> None:
        if not all(0 <= action < self._action_count for action in actions.tolist()):
            raise ValueError(f"Actions must be below {self._action_count}; any other would hang ALE.")
        frames, rewards, over, cut, info = self._env.step(actions)
        record_step(self.records, frames[:, 0, self._rows], actions, rewards, over, cut, info["lives"] < self._lives)
        self._lives = info["lives"]


def record_step(
    records: Records,
    frames: ArrayLike,
    actions: ArrayLike,
    rewards: ArrayLike,
    over: Flags,
    cut: Flags,
    life_lost: Flags,
) -> None:
    records["frame"], records["action"], records["reward"] = frames, actions, rewards
    records["outcome"] = np.where(over, GAME_OVER, np.where(cut, TIME_LIMIT, life_lost * LIFE_LOST))
    records["age"] = np.where(over | cut, 0, records["age"] + 1)
