"""From a request to a plan that can work, or to a refusal before any work starts."""

import math
import platform
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import qarcade
from qarcade.accelerate import Hardware, choose_hardware
from qarcade.accelerate.hardware import has_gpu
from qarcade.accelerate.placement import needs_host_replay, worth_compiling
from qarcade.config.code import reopen_part
from qarcade.config.recipe import default_recipe, load_recipe
from qarcade.config.run_config import FORMAT_VERSION, RunConfig, check_seed
from qarcade.config.settings import ATARI_OBSERVATION, OPERATIONAL_KEYS, make_settings
from qarcade.emulators.atari import Atari
from qarcade.emulators.games import id_notice, resolve_game
from qarcade.emulators.gym import EnvOrFactory, GymSource
from qarcade.emulators.source import Source
from qarcade.errors import QarcadeError, Say
from qarcade.learning.parts import Parts
from qarcade.networks import NetworkChoice, reopen_network, resolve_network
from qarcade.scoring.evaluation import reopen_source
from qarcade.training.trial import try_out


@dataclass(frozen=True)
class Plan:
    config: RunConfig
    parts: Parts
    source: Source
    hardware: Hardware
    replay_in_host_memory: bool

    @property
    def compiled(self) -> bool:
        config = self.config
        if config.settings.compile != "auto":
            return config.settings.compile == "true"
        return config.engine == "rewriting" and worth_compiling(config.settings, config.minutes, self.hardware)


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
    notices: list[str] = []  # said only once nothing has been refused
    recipe = load_recipe(recipe_name) if recipe_name else default_recipe(has_gpu(device), notices.append)
    settings, own = recipe.with_own_parts(overrides)
    network = resolve_network(recipe.net, recipe.net_base) if net is None else resolve_network(net)

    source: Source
    if isinstance(game, str):
        source = Atari(resolve_game(game), settings.full_action_space, settings.crop)
    elif (source := GymSource(game)).single:
        if settings.envs > 1 or settings.eval_every:
            raise QarcadeError("envs above 1 and eval_every need more environments. Pass a function that makes one.")
        settings = settings.model_copy(update={"envs": 1})

    hardware = choose_hardware(device, settings)
    settings = hardware.fit(settings, timed=minutes is not None)
    size = network.size(ATARI_OBSERVATION, len(source.actions))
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
        versions={"qarcade": qarcade.__version__, "python": platform.python_version()}
        | {name: version(name) for name in ("torch", "ale-py", "gymnasium", "numpy")},
    )
    plan = _settle(config, Parts(network, len(source.actions), settings, own), source, hardware, new=True)
    for notice in filter(None, [*notices, id_notice(game) if isinstance(game, str) else None]):
        say(notice)
    return plan


def plan_continuation(
    config: RunConfig,
    net: NetworkChoice | None,
    env: EnvOrFactory | None,
    device: str | None,
    overrides: dict[str, Any],
) -> Plan:
    own = {key: reopen_part(key, stored, overrides.pop(key, None)) for key, stored in config.parts.items()}
    if fixed := sorted(overrides.keys() - OPERATIONAL_KEYS - {"steps"}):
        raise QarcadeError(f"A run keeps its {fixed[0]}. On resuming, set only: {', '.join(sorted(OPERATIONAL_KEYS))}.")
    minutes = None if "steps" in overrides else config.minutes
    if device is None and config.device == "cpu":
        device = "cpu"
    settings = make_settings(config.settings.model_dump() | overrides)
    hardware = choose_hardware(device, settings)
    settings = hardware.fit(settings, timed=minutes is not None)
    source = reopen_source(config, env)
    if source.single and (settings.envs > 1 or settings.eval_every):
        raise QarcadeError("This run plays several environments. Pass a function that makes one.")
    config = config.model_copy(update={"settings": settings, "minutes": minutes, "format_version": FORMAT_VERSION})
    parts = Parts(reopen_network(config.network, net), len(config.actions), settings, own)
    return _settle(config, parts, source, hardware, new=False)


def _settle(config: RunConfig, parts: Parts, source: Source, hardware: Hardware, new: bool) -> Plan:
    size = parts.network.size(ATARI_OBSERVATION, parts.actions)
    in_host_memory = needs_host_replay(config.settings, parts.network.name, size, hardware, config.minutes is not None)
    engine, hardware = try_out(parts, hardware, new)
    facts = {"engine": engine, "hardware": hardware.describe(), "parts": parts.descriptions()}
    return Plan(config.model_copy(update=facts), parts, source, hardware, in_host_memory)
