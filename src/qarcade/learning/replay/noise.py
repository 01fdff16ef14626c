"""A replay for trials and benchmarks."""

import numpy as np
import torch

from qarcade.accelerate import Hardware
from qarcade.config.settings import RECORD_BYTES, Settings
from qarcade.emulators.records import as_bytes, empty_records
from qarcade.learning.replay.transitions import Replay


def random_replay(
    settings: Settings, hardware: Hardware, rounds: int = 64, actions: int = 4, in_host_memory: bool = False
) -> Replay:
    """A full replay of noise, in which no game ends."""
    count, random = rounds * settings.envs, np.random.default_rng(0)
    records = empty_records(count)
    records["frame"] = random.integers(256, size=records["frame"].shape, dtype=np.uint8)
    records["action"], records["reward"] = random.integers(actions, size=count), random.integers(-1, 2, size=count)
    records["age"] = np.arange(count) // settings.envs
    replay = Replay(settings, hardware.allocate((count, RECORD_BYTES), in_host_memory))
    for one_round in torch.from_numpy(as_bytes(records)).to(hardware.device).split(settings.envs):
        replay.store(one_round)
    return replay
