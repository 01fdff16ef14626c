"""The parts of a learner: built in and chosen by settings, or the user's own."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from qarcade.accelerate import Engine, Hardware, RewritingEngine
from qarcade.config.code import Code
from qarcade.config.settings import ATARI_OBSERVATION, Settings
from qarcade.errors import QarcadeError
from qarcade.learning import augmentations
from qarcade.learning.muon import Muon, filter_names
from qarcade.learning.objectives import OBJECTIVES, Objective
from qarcade.learning.optimizers import BuiltinOptimizer, Optimizer, OwnOptimizer
from qarcade.networks import Network
from qarcade.networks.initialise import initialise
from qarcade.networks.network import walk
from qarcade.networks.q_network import QNetwork
from qarcade.networks.structure import is_standard


@dataclass(frozen=True)
class Parts:
    network: Network
    actions: int
    settings: Settings
    own: Mapping[str, Code] = field(default_factory=dict)
    """By the setting that names it."""

    def model(self) -> QNetwork:
        """A fresh network, drawn from the global random generator."""
        body = self.network.build(ATARI_OBSERVATION)
        initialise(body, self.settings.init)
        return QNetwork(body, self._features, self.actions, self.settings, self._objective(self.settings.loss))

    @property
    def rewritable(self) -> bool:
        """The user's loss or optimizer may do anything with the layers, so it gets them as they are."""
        return self.settings.rewrite and self.network.standard and self.own.keys() <= {"augmentation"}

    @property
    def splits_into_tasks(self) -> bool:
        """Whether targets can be found beside the prediction: they draw no noise, and read nothing that it changes."""
        settings = self.settings
        if not self.rewritable or settings.noisy or settings.loss == "implicit_quantile" or settings.compile == "true":
            return False
        stages = walk(self.network.stages(ATARI_OBSERVATION))
        return bool(settings.target_every and not settings.double) or not any(
            "batch" in each.kind.lower() for each in stages
        )

    def engine(self, model: QNetwork, hardware: Hardware, compiled: bool = False) -> Engine:
        return (RewritingEngine if self.rewritable and is_standard(model.body) else Engine)(model, hardware, compiled)

    def optimizer(self, engine: Engine, model: QNetwork) -> Optimizer:
        """`model` is the one that `engine` was made from."""
        if self.settings.optimizer == "muon":
            return Muon(engine, self.settings, filter_names(model))
        own = self.own.get("optimizer")
        return OwnOptimizer(own, engine, self.settings) if own else BuiltinOptimizer(engine, self.settings)

    @property
    def augments(self) -> bool:
        return bool(self.settings.random_shift or self.settings.intensity_noise or "augmentation" in self.own)

    def augment(self, stacks: Tensor) -> Tensor:
        """From uint8 stacks to floats in [0, 1], or to uint8 ones while no pixel's level has changed."""
        settings, own = self.settings, self.own.get("augmentation")
        if settings.random_shift:
            stacks = augmentations.random_shift(stacks, settings.random_shift)
        if settings.intensity_noise or own:
            stacks = stacks / 255
        if settings.intensity_noise:
            stacks = augmentations.vary_intensity(stacks, settings.intensity_noise)
        changed = own.factory(stacks) if own else stacks
        if not isinstance(changed, Tensor) or (changed.shape, changed.dtype) != (stacks.shape, stacks.dtype):
            raise QarcadeError(f"an augmentation returns what it is given: floats shaped {tuple(stacks.shape)}.")
        return changed

    def descriptions(self) -> dict[str, dict[str, Any]]:
        """What a run stores of the user's parts."""
        described = {key: dict(code.description) for key, code in self.own.items()}
        if "loss" in self.own:
            with torch.random.fork_rng([]):
                own = self._objective(self.settings.loss)
                alike = (name for name in OBJECTIVES if _reads_alike(own, self._objective(name)))
                described["loss"]["reads_as"] = next(alike, None)
        return described

    @property
    def _features(self) -> int:
        return self.network.size(ATARI_OBSERVATION, self.actions).features

    def _objective(self, name: str) -> Objective:
        if name in OBJECTIVES:
            return OBJECTIVES[name](self.settings, self._features, self.actions)
        with self.own["loss"].running("calling it with (settings, features, actions)"):
            objective = self.own["loss"](self.settings, self._features, self.actions)
            if not isinstance(objective, Objective):
                raise QarcadeError(
                    "a loss is a subclass of qarcade.learning.objectives.Objective. See docs/extending.md."
                )
        return objective


def _reads_alike(own: Objective, builtin: Objective) -> bool:
    """Whether Q comes from the head in the same way, so that the agent can play without the user's code."""
    buffers = dict(own.named_buffers())
    return (type(own).read, type(own).q_values, own.outputs) == (
        type(builtin).read,
        type(builtin).q_values,
        builtin.outputs,
    ) and all(name in buffers and torch.equal(buffers[name], value) for name, value in builtin.named_buffers())
