"""From a study to its jobs, each checked before any of them starts."""

import hashlib
import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from qarcade.config.protocols import PROTOCOLS
from qarcade.config.recipe import Recipe, default_recipe
from qarcade.config.settings import ATARI_OBSERVATION, STANDARD, SettingError
from qarcade.config.sizing import fit_settings
from qarcade.errors import QarcadeError, Say
from qarcade.study.backends.backend import CLUSTER_CORES_PER_GPU
from qarcade.study.file import Entrant, Study, check_size, find_entrant, recipe_address
from qarcade.study.job import Job

MOST_ACTIONS = 18
MAX_NAME_BYTES = 120


def plan_jobs(
    study: Study, overrides: dict[str, Any], root: Path, gpu: bool, say: Say, cores: int = CLUSTER_CORES_PER_GPU
) -> list[Job]:
    """Seed by seed, so that a study cut short is still balanced."""
    check_size(study.file, [study.games, study.nets, study.recipes, study.seeds, *study.varied.values()])
    if not study.recipes:
        study = replace(study, recipes=[default_recipe(gpu, cores, say)])
    _refuse_twins(study, "games", study.games)
    _refuse_twins(study, "nets", [entrant.network.name for entrant in study.nets])
    _refuse_twins(study, "recipes", [recipe.name for recipe in study.recipes])

    arms = list(_arms(study, overrides, root, gpu))
    for game, variant in itertools.product(study.games, {arm.settings.variant for arm in arms} - {STANDARD}):
        from qarcade.emulators.single import load_game

        load_game(game, full_action_space=False, variant=variant)  # which refuses one that the game lacks
    return [
        replace(arm, name=f"{game}/{arm.name}/seed{seed}", game=game, seed=seed)
        for seed, game, arm in itertools.product(study.seeds, study.games, arms)
    ]


def _arms(study: Study, overrides: dict[str, Any], root: Path, gpu: bool) -> Iterator[Job]:
    """A job for each row of the plan, which lacks its game and seed."""
    if any(map(callable, overrides.values())):
        raise QarcadeError("A study's runs are processes of their own, so name your code as FILE.py:NAME.")
    varied = {key: [overrides[key]] if key in overrides else values for key, values in study.varied.items()}
    for recipe in study.recipes:
        for entrant in study.nets or [find_entrant(recipe.net, recipe.net_base)]:
            size = entrant.network.size(ATARI_OBSERVATION, MOST_ACTIONS)
            taken: set[tuple[Any, ...]] = set()
            for values in itertools.product(*varied.values()):
                point = dict(zip(varied, values, strict=True))
                chosen = study.common | entrant.own_settings | point | overrides
                try:
                    asked, own = recipe.settle(chosen, python=bool(entrant.network.code))
                    if "eval_episodes" not in recipe.chosen | chosen.keys():
                        chosen["eval_episodes"] = PROTOCOLS[asked.eval_protocol].games
                        asked = asked.model_copy(update={"eval_episodes": chosen["eval_episodes"]})
                    settings = fit_settings(asked, gpu)
                except SettingError as error:
                    raise _located(error, study, entrant, recipe, overrides) from None
                point = {key: getattr(asked, key) for key in sorted(varied)}
                _refuse_repeat(study, point, taken)
                label = ",".join([entrant.network.name, *(f"{key}={value}" for key, value in point.items())])
                yield Job(
                    root=root,
                    name=f"{_folder_name(recipe.name)}/{_folder_name(label)}",
                    net=entrant.address,
                    network=entrant.network.description,
                    recipe=recipe_address(recipe),
                    recipe_name=recipe.name,
                    settings=settings.model_copy(update={"replay_floor": 0}),  # runs must not differ by what is free
                    chosen=sorted(recipe.chosen | chosen.keys()),
                    automatic_envs=not asked.envs,
                    size=size,
                    parts={key: (code.address, code.description) for key, code in own.items()},
                )


def _located(
    error: SettingError, study: Study, entrant: Entrant, recipe: Recipe, overrides: dict[str, Any]
) -> QarcadeError:
    if error.key in overrides:
        return error
    if error.key in entrant.own_settings:
        return study.file.error(str(error), "nets", entrant.index, error.key)
    if error.key:
        return study.file.error(str(error), error.key)
    # Settings that do not go together: point to the first of them that the study sets.
    named = [word for word in re.findall(r"\w+", str(error)) if word in study.file.data.keys() - overrides]
    return study.file.error(f"{entrant.network.name} under {recipe.name}: {error}", next(iter(named), None))


def _refuse_twins(study: Study, key: str, names: list[str]) -> None:
    seen = set()
    for name in names:
        if (folder := _folder_name(name).casefold()) in seen:  # some file systems ignore letter case
            raise study.file.error(f"two of the {key} are named {name!r:.80}. Remove or rename one.", key)
        seen.add(folder)


def _refuse_repeat(study: Study, point: dict[str, Any], taken: set[tuple[Any, ...]]) -> None:
    if tuple(point.values()) in taken:
        key = next(key for key in point if len(study.varied[key]) > 1)
        values = ", ".join(f"{key} = {value}" for key, value in point.items())
        raise study.file.error(f"{values} comes up twice. Remove the repeated value.", key)
    taken.add(tuple(point.values()))


def _folder_name(name: str) -> str:
    """One path component. A name that had to be changed gets a hash, and so stays distinct."""
    safe = re.sub(r"[^\w.,=+@-]|@(?!\d)|^[.-]|\.$", "_", name).encode()[:MAX_NAME_BYTES].decode(errors="ignore")
    return safe if safe == name else f"{safe}-{hashlib.sha256(ascii(name).encode()).hexdigest()[:6]}"
