"""Trying the user's code on throwaway copies, so that what cannot work is refused before a run begins."""

from dataclasses import replace
from functools import partial
from typing import Literal

from qarcade.accelerate import Hardware
from qarcade.config.settings import ATARI_OBSERVATION
from qarcade.errors import QarcadeError
from qarcade.learning.learner import Learner
from qarcade.learning.parts import Parts
from qarcade.learning.replay.noise import random_replay
from qarcade.networks.network import walk
from qarcade.runs.storage import cpu_copies


def try_out(parts: Parts, hardware: Hardware, new: bool) -> tuple[Literal["rewriting", "plain"], Hardware]:
    """The engine that the run gets, and the hardware without bf16 if that would change the network."""
    network, settings = parts.network, parts.settings
    stages = walk(network.stages(ATARI_OBSERVATION))
    if settings.batch_size == 1 and any(
        stage.kind == "batch_norm" and stage.nodes == stage.input[0] for stage in stages
    ):
        raise QarcadeError(f"{network.name} has a batch norm, which needs a batch_size of at least 2.")
    with hardware.tuned(seed=0, threads=1):
        hardware = hardware.suited_to(network.build(ATARI_OBSERVATION))
        if network.code and not network.standard:
            from qarcade.networks.python.checks import check_network, survives_bf16

            build = partial(network.build, ATARI_OBSERVATION)
            if new:  # a run that an earlier release began must still go on
                check_network(network.code, build)
            if hardware.bf16 and not survives_bf16(build, hardware.device):
                if settings.precision == "bf16":
                    raise QarcadeError(f"{network.name} fails, or gives other outputs, in bf16. Set precision=auto.")
                hardware = replace(hardware, bf16=False)
        if codes := [*parts.own.values(), *filter(None, [network.code])]:
            with codes[0].running("a first update", others=codes[1:]):
                _update_twice(parts, hardware)
    return "rewriting" if parts.rewritable else "plain", hardware


def _update_twice(parts: Parts, hardware: Hardware) -> None:
    """With a save and a load between."""
    changes = {"envs": 1, "warmup_steps": 0, "update_every": 1, "updates_per_step": 1, "target_every": 1}
    settings = parts.settings.model_copy(update=changes)
    replay = random_replay(settings, hardware, rounds=settings.n_step + 8, actions=parts.actions)
    learner = Learner(replace(parts, settings=settings), replay, hardware, group=1, compiled=False, say=lambda _: None)
    learner.catch_up(1, progress=0.0)
    learner.load_state({group: cpu_copies(tensors) for group, tensors in learner.state().items()}, updates=1)
    learner.catch_up(2, progress=0.0)
