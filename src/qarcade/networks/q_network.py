"""What a recipe puts round any network: a view of the frames before it, and an output head after."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor, nn

from qarcade.config.settings import ATARI_OBSERVATION, STACK, Settings
from qarcade.networks.initialise import initialise

if TYPE_CHECKING:
    from qarcade.learning.objectives import Objective


class NoisyLinear(nn.Module):
    """Factorised Gaussian noise (Fortunato et al. 2018), as two plain layers: the noisy matrix is never formed."""

    def __init__(self, mean: nn.Linear, scale: float) -> None:
        super().__init__()
        self.mean = mean
        self.deviation = nn.Linear(mean.in_features, mean.out_features)
        for parameter in self.deviation.parameters():
            nn.init.constant_(parameter, scale / math.sqrt(mean.in_features))

    def forward(self, inputs: Tensor, noise: bool) -> Tensor:
        outputs: Tensor = self.mean(inputs)
        if not noise:
            return outputs
        sizes = [self.mean.in_features, self.mean.out_features]
        draw = torch.randn(sum(sizes), device=inputs.device)
        noise_in, noise_out = draw.abs().sqrt().copysign(draw).to(outputs.dtype).split(sizes)
        return torch.addcmul(outputs, self.deviation(inputs * noise_in), noise_out)


class Stream(nn.Module):
    """An optional hidden layer, and an output layer in fp32: bf16 is coarser than the gaps between actions."""

    def __init__(self, features: int, outputs: int, settings: Settings) -> None:
        super().__init__()
        self.hidden = _layer(features, settings.head_units, settings) if settings.head_units else None
        # He's scale suits a ReLU. On the output it would start Q far from 0, with arbitrary preferences.
        if (gain := settings.output_gain) == "auto":
            gain = 0.1 if settings.head_scheme == "he" else 1.0
        self.output = _layer(settings.head_units or features, outputs, settings, gain)

    def forward(self, features: Tensor, noise: bool) -> Tensor:
        if self.hidden is not None:
            features = _apply(self.hidden, features, noise).relu()
        return _apply(self.output, features.float(), noise)


def _layer(inputs: int, outputs: int, settings: Settings, gain: float = 1.0) -> nn.Module:
    layer = nn.Linear(inputs, outputs)
    initialise(layer, settings.head_scheme)
    layer.weight.data.mul_(gain)
    return NoisyLinear(layer, settings.noise_scale) if settings.noisy else layer


def _apply(layer: nn.Module, inputs: Tensor, noise: bool) -> Tensor:
    outputs: Tensor = layer(inputs, noise) if isinstance(layer, NoisyLinear) else layer(inputs)
    return outputs


def subtract_what_stays(stacks: Tensor, motion: bool, background: Tensor | None) -> Tensor:
    """In place. With `motion`, each frame but the newest loses the next one. The others lose the background."""
    for frame in range(STACK - 1 if motion else 0):
        stacks[:, frame] -= stacks[:, frame + 1]
    if background is not None:
        stacks[:, -1 if motion else slice(None)] -= background
    return stacks


class Prediction(NamedTuple):
    features: Tensor
    """The body's output, (N, features)."""
    outputs: Any
    """The head's: (N, actions), or (N, actions, outputs) if the objective asks for several."""
    q: Tensor
    """(N, actions)."""


class QNetwork(nn.Module):
    """Maps floats in [0, 1], shaped (N, 4, 84, 84), to Q-values (N, actions)."""

    gains: Tensor
    background: Tensor | None
    """In whole grey levels, so that it cancels exactly in bf16."""
    unit: Tensor
    """The reward that counts as 1. Predictions are in this unit, and the Q-values that users see are not."""

    def __init__(self, body: nn.Module, features: int, actions: int, settings: Settings, objective: Objective) -> None:
        super().__init__()
        self.actions, self.body, self.objective = actions, body, objective
        self.advantage = Stream(features, actions * objective.outputs, settings)
        self.value = Stream(features, objective.outputs, settings) if settings.dueling else None
        # Motion loses nothing. But what moves is a few pixels, whose gradient the still background otherwise drowns.
        self.motion = settings.motion_gain > 0
        still_gain = settings.centre_gain or 1.0
        gains = [-settings.motion_gain or still_gain] * (STACK - 1) + [still_gain]
        blank = torch.zeros(ATARI_OBSERVATION[1:], dtype=torch.uint8)
        self.register_buffer("background", blank if settings.centre_gain else None)
        self.register_buffer("gains", torch.tensor(gains).view(STACK, 1, 1), persistent=False)
        self.register_buffer("unit", torch.ones(()), persistent=settings.adapts_unit)

    def forward(self, observations: Tensor) -> Tensor:
        return self.predict(self.body(self.view(observations)).float(), noise=False).q * self.unit

    def view(self, observations: Tensor) -> Tensor:
        """The body's input: a contiguous tensor of its own, which it may change."""
        frames = observations.clone(memory_format=torch.contiguous_format)
        if not self.motion and self.background is None:
            return frames
        background = None if self.background is None else self.background / 255
        return subtract_what_stays(frames, self.motion, background).mul_(self.gains)

    def predict(self, features: Tensor, noise: bool) -> Prediction:
        outputs = self.objective.read(features, lambda inputs: self._head(inputs, noise), noise)
        return Prediction(features, outputs, self.objective.q_values(outputs))

    def _head(self, features: Tensor, noise: bool) -> Tensor:
        outputs: Tensor = self.advantage(features, noise).unflatten(1, (self.actions, -1))
        if self.value is not None:  # Wang et al. 2016
            outputs = outputs - outputs.mean(1, keepdim=True) + self.value(features, noise)[:, None]
        return outputs[:, :, 0] if self.objective.outputs == 1 else outputs

    def streams(self) -> list[Stream]:
        return [stream for stream in (self.advantage, self.value) if stream]
