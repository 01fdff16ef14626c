"""Starting a run from another's weights."""

import hashlib
import json
import os
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from qarcade.config.recipe import Recipe, load_recipe, recipe_names
from qarcade.config.run_config import Origin, RunConfig
from qarcade.config.settings import OPERATIONAL_KEYS, Settings, make_settings
from qarcade.errors import QarcadeError
from qarcade.networks import Network, NetworkChoice, reopen_network
from qarcade.runs.folder import LATEST_WEIGHTS, Run, run_or_bundled_agent
from qarcade.runs.storage import load_tensors

_VIEW = ("crop", "motion_gain", "centre_gain")  # the body's weights mean nothing under others
_HEAD = ("loss", "atoms", "value_min", "value_max", "dueling", "noisy", "head_units", "clip_rewards")
_OF_ONE_RUN = {"steps", "envs", "replay_size", "precision", "eval_every", "epsilon_start", *OPERATIONAL_KEYS}
FIRST_EPSILON = 0.1  # for an agent that can play the game already


@dataclass(frozen=True)
class Donor:
    run: Run
    weights: dict[str, Tensor]
    steps: int

    @classmethod
    def open(cls, name: str | os.PathLike[str]) -> "Donor":
        run = run_or_bundled_agent(name)
        if not (run.path / LATEST_WEIGHTS).is_file():
            raise QarcadeError(f"{run} has no {LATEST_WEIGHTS} to start from.")
        weights, note = load_tensors(run.path / LATEST_WEIGHTS)
        return cls(run, weights, json.loads(note)["step"])

    def network(self, net: NetworkChoice | None) -> Network:
        return reopen_network(self.run.config.network, net)

    def recipe(self, default: Recipe, named: bool, game: str, atari: bool) -> Recipe:
        """The donor's own settings, unless a recipe was `named` or the kind of game differs. Its view stays."""
        config = self.run.config
        inherited = config.settings.model_dump(include={*_VIEW} - default.chosen)
        if not named and atari == config.atari:
            default = load_recipe(config.recipe) if config.recipe in recipe_names() else default
            left_out = {*_OF_ONE_RUN, *config.parts, *(() if game == config.game else ("mode", "difficulty"))}
            inherited = config.settings.model_dump(exclude=left_out)
            default = replace(default, name=config.recipe, gymnasium={}, chosen=frozenset(inherited))
        return replace(default, settings=make_settings(default.settings.model_dump() | inherited))

    def gift(self, config: RunConfig, chosen: frozenset[str]) -> tuple[RunConfig, dict[str, Tensor]]:
        """The new run's config, and the weights that carry over to it."""
        old, settings = self.run.config, config.settings
        same_head = old.actions == config.actions and _values(old.settings, _HEAD) == _values(settings, _HEAD)
        same_sight = old.game == config.game and _values(old.settings, _VIEW) == _values(settings, _VIEW)
        weights = {
            name: part
            for name, part in self.weights.items()
            if name.startswith("body.") or (same_sight if name == "background" else same_head)
        }
        if same_head and same_sight and "epsilon_start" not in chosen:
            start = min(settings.epsilon_start, max(settings.epsilon_end, FIRST_EPSILON))
            settings = settings.model_copy(update={"epsilon_start": start})
        origin = Origin(
            name=self.run.path.resolve().name,
            game=old.played,
            steps=self.steps + (old.origin.steps if old.origin else 0),
            sha256=hashlib.sha256((self.run.path / LATEST_WEIGHTS).read_bytes()).hexdigest(),
            fresh_head=not same_head,
        )
        return config.model_copy(update={"origin": origin, "settings": settings}), weights


def _values(settings: Settings, keys: tuple[str, ...]) -> dict[str, Any]:
    return settings.model_dump(include=set(keys))
