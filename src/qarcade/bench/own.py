"""qarcade's own speeds: the emulators alone, one update, and whole recipes."""

import tempfile
from itertools import count
from typing import Any

import numpy as np

from qarcade.accelerate import Hardware
from qarcade.api import train
from qarcade.bench.timing import seconds_per_call
from qarcade.config import machine
from qarcade.config.recipe import load_recipe
from qarcade.config.settings import ATARI_OBSERVATION, Settings
from qarcade.emulators.atari import Atari
from qarcade.emulators.records import empty_records
from qarcade.emulators.source import TRAINING, Rules, independent_seeds
from qarcade.errors import to_stderr
from qarcade.learning.learner import Learner, group_size
from qarcade.learning.parts import Parts
from qarcade.learning.replay.noise import random_replay
from qarcade.networks import Network
from qarcade.runs import Summary

REPLAY_STEPS = 32_768  # 230 MB, past any cache


def emulator_ceiling(source: Atari, hardware: Hardware, envs: int, seconds: float) -> float:
    """Steps per second of random play, in two pools so that no core ever waits."""
    random, records = np.random.default_rng(0), empty_records(envs // 2)
    seeds = [independent_seeds(envs // 2, TRAINING, half) for half in range(2)]
    with source.open(Rules(), seeds, hardware.cores, pinned=machine.can_pin(hardware.cores)) as pools:

        def one_round() -> None:
            for pool in pools:
                pool.receive(records)
                pool.send(random.integers(len(source.actions), size=pool.size))

        return envs / seconds_per_call(one_round, hardware, seconds)


def update_time(
    network: Network, settings: Settings, actions: int, hardware: Hardware, compiled: bool, seconds: float
) -> float:
    """Seconds for one update with sampling, targets and target copies, on the same threads as its yardstick."""
    settings = hardware.fit(settings, timed=False).model_copy(update={"warmup_steps": 0})
    parts, macs = Parts(network, actions, settings), network.size(ATARI_OBSERVATION, actions).macs
    division = hardware.divide(settings, macs, tasks=False)
    with hardware.tuned(seed=0):
        replay = random_replay(settings, hardware, REPLAY_STEPS // settings.envs, actions)
        group = group_size(parts, settings.envs // division.pools, hardware)
        learner, steps = (
            Learner(parts, replay, hardware, group, compiled, to_stderr),
            count(0, group * settings.update_every),
        )
        next(steps)
        return seconds_per_call(lambda: learner.catch_up(next(steps), progress=0.0), hardware, seconds) / group


def recipe_speed(name: str, game: str, hardware: Hardware, precision: str, seconds: float) -> Summary:
    """A real run of the recipe, with a short warm-up and a replay that fits any machine."""
    brief = {"warmup_steps": 1000, "replay_size": min(load_recipe(name).settings.replay_size, 100_000)}
    return timed_run(
        game, hardware, seconds, recipe=name, precision=precision, diagnostics=False, final_eval=False, **brief
    )


def timed_run(game: str, hardware: Hardware, seconds: float, **options: Any) -> Summary:
    with tempfile.TemporaryDirectory() as folder:
        summary = train(
            game, minutes=seconds / 60, device=str(hardware.device), out=folder, quiet=True, **options
        ).summary
    assert summary
    return summary
