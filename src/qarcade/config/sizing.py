"""How many emulators a run gets, and how much memory it needs."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from qarcade.config import machine
from qarcade.config.counts import counted, format_count
from qarcade.config.settings import ATARI_OBSERVATION, RECORD_BYTES, STACK, SettingError, Settings

if TYPE_CHECKING:
    from qarcade.networks import Size

STACK_BYTES = math.prod(ATARI_OBSERVATION)
EMULATOR_STEP_MACS = 25_000_000  # what a core does of a network, in bf16, in the time of one emulator step


def fit_settings(settings: Settings, gpu: bool, timed: bool = False) -> Settings:
    """Choose the number of emulators if it is open, and refuse settings that cannot work together.

    A `timed` run is ended by the clock, not by `settings.steps`.
    """
    if not settings.envs:
        # Enough to keep the device busy, but few enough that each plays whole games and has room in replay.
        fastest = min(256, 64 * settings.update_every) if gpu else min(32, 8 * settings.update_every)
        most = min(
            fastest,
            settings.replay_size // (200 + settings.n_step),
            math.inf if timed else settings.steps // 500,
        )
        settings = settings.model_copy(update={"envs": 2 ** int(math.log2(max(1, most)))})
    emulators = counted(settings.envs, "emulator")
    if settings.replay_size < settings.least_replay():
        raise SettingError(
            f"replay_size = {settings.replay_size:,} is too small for {emulators} and a batch of "
            f"{settings.batch_size}. It should be at least {settings.least_replay():,}."
        )
    if not timed and settings.steps < settings.warmup_steps + settings.update_every:
        raise SettingError(
            f"The run would end at step {format_count(settings.steps)}, before its warm-up of "
            f"{format_count(settings.warmup_steps)} steps gives way to learning. Raise --steps or lower warmup_steps."
        )
    if not timed and settings.steps < settings.envs * settings.n_step:
        raise SettingError(
            f"{settings.steps:,} steps give {emulators} no {settings.n_step}-step return to learn from. "
            "Raise --steps or lower envs."
        )
    return settings


def step_work(settings: Settings, macs: int) -> float:
    """What one step costs a CPU, in multiply-adds."""
    # One pass to act; and for each sample, one for its target and three to learn from it.
    return EMULATOR_STEP_MACS + macs * (1 + 4 * settings.reuse)


@dataclass(frozen=True)
class Division:
    """How a run shares its cores between the emulators and PyTorch."""

    pools: int
    """Two pools take turns, so that one plays while the network works on the other's frames."""
    threads: int
    """PyTorch's."""
    workers: int
    """The cores that the emulators may use."""
    pinned: bool = False
    """Left to the scheduler, workers queue for each other's cores, and a quarter of the machine idles."""
    helper: bool = False
    """A second thread takes whole tasks, with as many of PyTorch's threads as the first."""


def divide_cores(settings: Settings, macs: int, gpu: bool, bf16: bool, cores: int, tasks: bool) -> Division:
    """`tasks` says whether an update can be split between two threads."""
    can_take_turns = settings.envs % 2 == 0
    if gpu:
        if can_take_turns and machine.can_pin(cores):
            return Division(2, threads=1, workers=cores - 1, pinned=True)
        return Division(2 if can_take_turns else 1, threads=1, workers=cores)
    emulators_share = EMULATOR_STEP_MACS / step_work(settings, macs if bf16 else 2 * macs)
    emulator_cores = min(cores - 1, round(cores * emulators_share))
    # Tasks leave gaps, which the emulators fill. Where those have next to no work, PyTorch's threads are faster.
    if tasks and cores * (1 - emulators_share) > 1 and step_work(settings, macs) < 20 * EMULATOR_STEP_MACS:
        threads = max(1, (cores - emulator_cores) // 2)
        return Division(2 if can_take_turns else 1, threads, workers=cores, helper=True)
    if emulator_cores and can_take_turns:
        return Division(2, threads=cores - emulator_cores, workers=cores)
    return Division(1, threads=cores, workers=cores)  # the emulators earn no core, so each side has all in turn


def most_samples_at_once(gpu: bool) -> int:
    """The limit on a group of batches that are sampled together."""
    return 2048 if gpu else 256


def replay_capacity(settings: Settings, timed: bool = False) -> int:
    """Records in replay: whole rounds of the emulators, and no more than the run will make."""
    rounds = settings.replay_size // settings.envs
    if not timed:
        rounds = min(rounds, max(math.ceil(settings.steps / settings.envs) + 1, STACK + settings.n_step + 1))
    return rounds * settings.envs


@dataclass(frozen=True)
class Memory:
    """Estimates in bytes, on the safe side."""

    replay: int
    network: int
    """Weights, optimizer state and activations, on the device."""
    host: int
    """Libraries, emulators and buffers."""


def estimate_memory(settings: Settings, size: "Size", gpu: bool, cores: int, timed: bool = False) -> Memory:
    """`settings` has been through fit_settings."""
    outputs = 19 * (1 if settings.loss in ("huber", "squared") else settings.atoms)
    head = size.features * (2 * settings.head_units or outputs) * (2 if settings.noisy else 1)
    samples = max(settings.batch_size, most_samples_at_once(gpu))
    activations = 4 * size.nodes * (2 * settings.batch_size + samples // 2) + 10 * STACK_BYTES * samples
    if "quantile" in settings.loss:  # an error for each pair of quantiles, and features for each one
        activations += 24 * settings.batch_size * settings.atoms * (settings.atoms + size.features)
    return Memory(
        replay=replay_capacity(settings, timed) * RECORD_BYTES,
        network=64 * (size.parameters + head) + activations + (10**9 if gpu else 0),
        host=(2 * 10**9 if gpu else 5 * 10**8) + 50_000_000 * min(cores, settings.envs) + 1_300_000 * settings.envs,
    )
