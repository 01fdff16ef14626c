"""Muon (Jordan et al. 2024) for the filters of convolutions: their momentum is made orthogonal before each step.

A few directions make most of a gradient, and in Atari those are of the background. This gives the rest an equal step.
"""

import math
from collections import defaultdict
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from qarcade.accelerate.engine import Engine, Tensors
from qarcade.config.settings import Settings
from qarcade.learning.optimizers import BuiltinOptimizer, flush_denormals

MOMENTUM = 0.95
STEP_SHARE = 0.3  # a step's root mean square over the step size; near that of Adam's
_NEWTON_SCHULZ, _ITERATIONS = (3.4445, -4.775, 2.0315), 5


def orthogonalised(matrices: Tensor) -> Tensor:
    """Each of (count, rows, columns) with its singular values brought near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    first, third, fifth = _NEWTON_SCHULZ
    result: Tensor = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12)
    for _ in range(_ITERATIONS):
        gram = result @ result.mT
        result = torch.baddbmm(result, torch.baddbmm(gram, gram, gram, beta=third, alpha=fifth), result, beta=first)
    return result


def filter_names(network: nn.Module) -> list[str]:
    """Those of ungrouped convolutions. The filters of different groups see different inputs, so may be alike."""
    layers = network.modules()
    filters = {
        layer._parameters.get("weight") for layer in layers if isinstance(layer, nn.Conv2d) and layer.groups == 1
    }
    return [name for name, weight in network.named_parameters() if weight in filters and not weight.is_complex()]


class Muon(BuiltinOptimizer):
    """Every other weight gets Adam."""

    def __init__(self, engine: Engine, settings: Settings, filters: list[str]) -> None:
        super().__init__(engine, settings.model_copy(update={"optimizer": "adam"}))
        self._momentum = {name: torch.zeros_like(moment) for name, moment in self._first.items()}
        self._by_shape: dict[torch.Size, list[str]] = defaultdict(list)
        for name in filters:
            self._by_shape[engine.piece(self._momentum, name).shape].append(name)

    def step(self, rate: Tensor, clip: Tensor | None) -> None:
        engine = self._engine
        for shape, names in self._by_shape.items():
            directions = {}
            for name in names:
                if (gradient := engine.gradient_of(name)) is not None:
                    clipped = gradient if clip is None else gradient * clip
                    momentum = engine.piece(self._momentum, name).lerp_(clipped, 1 - MOMENTUM)
                    directions[name] = clipped.lerp(momentum, MOMENTUM).flatten(1)  # Nesterov's
                    gradient.zero_()  # so Adam leaves it alone
            if directions:
                steps = orthogonalised(torch.stack([*directions.values()]))
                steps *= rate * (STEP_SHARE * math.sqrt(max(steps.shape[1:])))
                for name, step in zip(directions, steps, strict=True):
                    engine.piece(engine.parameters, name).sub_(step.reshape(shape))
        super().step(rate, clip)

    def tidy(self) -> None:
        super().tidy()
        flush_denormals(self._momentum.values())

    def state(self) -> dict[str, dict[str, Tensor]]:
        return super().state() | {"momentum": self._engine.named(self._momentum)}

    def load_state(self, state: Mapping[str, Tensors], updates: int) -> None:
        super().load_state(state, updates)
        self._engine.fill(self._momentum, state["momentum"])
