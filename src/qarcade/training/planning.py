"""From a request to a plan that can work, or to a refusal before any work starts."""

import math
import os
import platform
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from torch import Tensor

import qarcade
from qarcade.accelerate import Hardware, choose_hardware
from qarcade.accelerate.cards import advice, has_gpu
from qarcade.accelerate.placement import place_replay, worth_compiling
from qarcade.config import machine
from qarcade.config.code import reopen_part
from qarcade.config.counts import format_count
from qarcade.config.protocols import ENVIRONMENT
from qarcade.config.recipe import default_recipe, load_recipe
from qarcade.config.run_config import FORMAT_VERSION, NO_VARIANTS, RunConfig, Stretch, check_seed
from qarcade.config.settings import ATARI_OBSERVATION, MAX_ENVS, OPERATIONAL_KEYS, STANDARD, Settings, make_settings
from qarcade.emulators.atari import Atari
from qarcade.emulators.games import id_notice, resolve_game
from qarcade.emulators.gym import EnvOrFactory, GymSource
from qarcade.emulators.source import Source
from qarcade.errors import QarcadeError
from qarcade.learning.parts import Parts
from qarcade.networks import NetworkChoice, reopen_network, resolve_network
from qarcade.scoring.evaluation import reopen_source
from qarcade.training.origin import Donor
from qarcade.training.trial import try_out

GYMNASIUM_ENVS = 8  # they step one after another, so more would only put off the first whole games


@dataclass(frozen=True)
class Plan:
    config: RunConfig
    parts: Parts
    source: Source
    hardware: Hardware
    replay_in_host_memory: bool
    notices: list[str]
    """For the user, once nothing has been refused."""
    first_weights: dict[str, Tensor] | None = None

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
    start_from: str | os.PathLike[str] | None = None,
) -> Plan:
    if minutes is not None and "steps" in overrides:
        raise QarcadeError("Give --steps or --minutes, not both.")
    if minutes is not None and not 0 < minutes < math.inf:
        raise QarcadeError(f"minutes = {minutes}: should be a number above 0.")
    notices: list[str] = []
    donor = None if start_from is None else Donor.open(start_from)
    say = (lambda _: None) if donor else notices.append
    recipe = load_recipe(recipe_name) if recipe_name else default_recipe(has_gpu(device), machine.usable_cores(), say)
    gym = None if isinstance(game, str) else GymSource(game)
    if donor:
        recipe = donor.recipe(recipe, bool(recipe_name), gym.name if gym else resolve_game(str(game)), gym is None)
        network = donor.network(net)
    else:
        network = resolve_network(recipe.net, recipe.net_base) if net is None else resolve_network(net)
    if gym and "eval_protocol" not in recipe.chosen:
        overrides = {"eval_protocol": "nature" if gym.is_atari else ENVIRONMENT} | overrides
    settings, own = recipe.settle(overrides, python=bool(network.code), atari=gym is None or gym.is_atari)
    if gym and settings.variant != STANDARD:
        raise QarcadeError(NO_VARIANTS)
    source = gym or Atari.under(str(game), settings)
    if source.single:
        settings = _for_one_environment(settings)

    hardware = choose_hardware(device, settings)
    most_envs = GYMNASIUM_ENVS if gym and not settings.envs else MAX_ENVS
    settings = hardware.fit(settings, timed=minutes is not None)
    settings = settings.model_copy(update={"envs": min(settings.envs, most_envs)})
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
        environment=gym.description if gym else None,
        device="",
        hardware={},
        versions={},
    )
    notices += filter(None, [None if gym else id_notice(str(game)), advice(device)])
    config, weights = donor.gift(config, recipe.chosen.union(overrides)) if donor else (config, None)
    if origin := config.origin:
        head = ", with a fresh head" * origin.fresh_head
        notices.append(
            f"Starting from {origin.name}, which had {format_count(origin.steps)} steps of {origin.game}{head}."
        )
    plan = _settle(config, Parts(network, len(source.actions), settings, own), source, hardware, 0, notices)
    return replace(plan, first_weights=weights)


def plan_continuation(
    config: RunConfig,
    done: int,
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
    if env is not None and config.atari:
        raise QarcadeError(f"This run plays the Atari game {config.game}, and goes on with it. Leave out env.")
    source = reopen_source(config, env, "Pass it as it was then.")
    if source.single:
        _for_one_environment(settings)
    config = config.model_copy(update={"settings": settings, "minutes": minutes, "format_version": FORMAT_VERSION})
    parts = Parts(reopen_network(config.network, net), len(config.actions), settings, own)
    return _settle(config, parts, source, hardware, done, list(filter(None, [advice(device)])))


def _for_one_environment(settings: Settings) -> Settings:
    if settings.envs > 1 or settings.eval_every:
        raise QarcadeError("envs above 1 and eval_every need more environments. Pass a function that makes a new one.")
    return settings.model_copy(update={"envs": 1})


def _settle(config: RunConfig, parts: Parts, source: Source, hardware: Hardware, step: int, notices: list[str]) -> Plan:
    """Fit the run to this machine, try its code, and record where it goes on."""
    settings, size = config.settings, parts.network.size(ATARI_OBSERVATION, parts.actions)
    fits, in_host_memory = place_replay(settings, parts.network.name, size, hardware, config.minutes is not None)
    if fits < settings.replay_size:
        notices.append(
            f"Memory is short, so replay keeps {format_count(fits)} steps, not {format_count(settings.replay_size)}."
        )
        settings = settings.model_copy(update={"replay_size": fits})
    if in_host_memory:
        notices.append("Replay is kept in host memory, which is slower than the GPU's.")
    parts = replace(parts, settings=settings)
    engine, hardware = try_out(parts, hardware, new=not config.history)
    versions = {"qarcade": qarcade.__version__, "python": platform.python_version()}
    versions |= {name: version(name) for name in ("torch", "ale-py", "gymnasium", "numpy")}
    stretch = Stretch(
        step=step, steps=None if config.minutes else settings.steps, hardware=hardware.describe(), versions=versions
    )
    facts: dict[str, object] = {
        "engine": engine,
        "device": str(hardware.device),
        "hardware": stretch.hardware,
        "versions": versions,
    }
    facts |= {
        "settings": settings,
        "parts": config.parts or parts.descriptions(),
        "history": [*config.history, stretch],
    }
    return Plan(config.model_copy(update=facts), parts, source, hardware, in_host_memory, notices)
