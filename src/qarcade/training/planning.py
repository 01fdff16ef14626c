"""From a request to a plan that can work, or to a refusal before any work starts."""

import math
import platform
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import qarcade
from qarcade.accelerate import Hardware, choose_hardware, find_device
from qarcade.config import machine
from qarcade.config.counts import format_bytes, format_count
from qarcade.config.recipe import load_recipe
from qarcade.config.run_config import RunConfig, check_seed
from qarcade.config.settings import ATARI_OBSERVATION, OPERATIONAL_KEYS, RECORD_BYTES, make_settings
from qarcade.config.sizing import estimate_memory, fit_settings
from qarcade.emulators.atari import Atari
from qarcade.emulators.games import id_notice, resolve_game
from qarcade.emulators.gym import EnvOrFactory, GymSource
from qarcade.emulators.source import Source
from qarcade.errors import QarcadeError, Say
from qarcade.networks import Network, NetworkChoice, reopen_network, resolve_network
from qarcade.scoring.evaluation import reopen_source

# Compiling costs up to a minute from a cold cache, and only long runs win that back.
COMPILE_FROM_SAMPLES = 40_000_000


@dataclass(frozen=True)
class Plan:
    config: RunConfig
    network: Network
    source: Source
    hardware: Hardware
    replay_in_host_memory: bool

    @property
    def compiled(self) -> bool:
        settings = self.config.settings
        if settings.compile != "auto":
            return settings.compile == "true"
        steps = self.config.minutes * 1e6 if self.config.minutes else settings.steps
        return self.hardware.triton and steps * settings.batch_size / settings.update_every >= COMPILE_FROM_SAMPLES


def plan_new_run(
    game: str | EnvOrFactory,
    net: NetworkChoice | None,
    recipe_name: str | Path | None,
    minutes: float | None,
    seed: int,
    device: str | None,
    overrides: dict[str, Any],
    say: Say,
) -> Plan:
    if minutes is not None and "steps" in overrides:
        raise QarcadeError("Give --steps or --minutes, not both.")
    if minutes is not None and not 0 < minutes < math.inf:
        raise QarcadeError(f"minutes = {minutes}: should be a number above 0.")
    gpu = find_device(device).type == "cuda"
    recipe = load_recipe(recipe_name or ("fast" if gpu else "laptop"))
    settings = recipe.with_overrides(overrides)
    network = resolve_network(recipe.net, recipe.net_base) if net is None else resolve_network(net)

    source: Source
    if isinstance(game, str):
        source = Atari(resolve_game(game), settings.full_action_space, settings.crop)
    elif (source := GymSource(game)).single:
        if settings.envs > 1 or settings.eval_every:
            raise QarcadeError("envs above 1 and eval_every need more environments. Pass a function that makes one.")
        settings = settings.model_copy(update={"envs": 1})

    settings = fit_settings(settings, gpu, timed=minutes is not None)
    hardware = choose_hardware(device, settings)
    size = network.size(ATARI_OBSERVATION, len(source.actions))
    libraries = {name: version(name) for name in ("torch", "ale-py", "gymnasium", "numpy")}
    config = RunConfig(
        game=source.name,
        atari=isinstance(game, str),
        recipe=recipe.name,
        seed=check_seed(seed),
        minutes=minutes,
        settings=settings,
        network=network.description,
        observation_shape=ATARI_OBSERVATION,
        actions=source.actions,
        parameters=size.parameters,
        macs=size.macs,
        device=str(hardware.device),
        hardware=hardware.describe(),
        versions={"qarcade": qarcade.__version__, "python": platform.python_version(), **libraries},
    )
    plan = _place_in_memory(config, network, source, hardware)
    if not recipe_name:
        say(f"No recipe given: taking {recipe.name}, the default on a {'GPU' if gpu else 'CPU'}.")
    if isinstance(game, str) and (notice := id_notice(game)):
        say(notice)
    return plan


def plan_continuation(
    config: RunConfig,
    net: NetworkChoice | None,
    env: EnvOrFactory | None,
    device: str | None,
    overrides: dict[str, Any],
) -> Plan:
    if fixed := sorted(overrides.keys() - OPERATIONAL_KEYS - {"steps"}):
        raise QarcadeError(f"A run keeps its {fixed[0]}. On resuming, set only: {', '.join(sorted(OPERATIONAL_KEYS))}.")
    minutes = None if "steps" in overrides else config.minutes
    if device is None and config.device == "cpu":
        device = "cpu"
    settings = make_settings(config.settings.model_dump() | overrides)
    hardware = choose_hardware(device, settings)
    settings = fit_settings(settings, hardware.gpu, timed=minutes is not None)
    source = reopen_source(config, env)
    if source.single and (settings.envs > 1 or settings.eval_every):
        raise QarcadeError("This run plays several environments. Pass a function that makes one.")
    config = config.model_copy(update={"settings": settings, "minutes": minutes})
    return _place_in_memory(config, reopen_network(config.network, net), source, hardware)


def _place_in_memory(config: RunConfig, network: Network, source: Source, hardware: Hardware) -> Plan:
    settings = config.settings
    size = network.size(config.observation_shape, len(config.actions))
    needs = estimate_memory(
        settings,
        size.parameters,
        size.nodes,
        size.features,
        hardware.gpu,
        hardware.cores,
        config.minutes is not None,
    )
    host_room = machine.usable_memory() - needs.host
    device_room = hardware.free_gpu_memory() if hardware.gpu else host_room
    if needs.network > device_room:
        raise QarcadeError(
            f"{network.name} at a batch of {settings.batch_size} needs about {format_bytes(needs.network)}, and "
            f"{format_bytes(max(0, device_room))} is free on {hardware.device}. Use a smaller network or batch_size."
        )
    device_room -= needs.network
    in_host_memory = hardware.gpu and (settings.replay_device == "host" or needs.replay > device_room)
    room = host_room if in_host_memory else device_room
    if needs.replay > room:
        fits = max(0, int(0.95 * room / RECORD_BYTES))
        raise QarcadeError(
            f"Replay needs {format_bytes(needs.replay)}, and {format_bytes(max(0, room))} is free for it. "
            f"This would fit: --set replay_size={format_count(fits).replace(',', '')}"
        )
    return Plan(config, network, source, hardware, in_host_memory)
