"""What a recipe puts round any network: a view of the frames before it, and an output head after."""

import math

import torch
from torch import Tensor, nn

from qarcade.config.settings import STACK, Settings
from qarcade.networks import Network
from qarcade.networks.initialise import initialise


class NoisyLinear(nn.Module):
    """Factorised Gaussian noise (Fortunato et al. 2018), as two plain layers: the noisy matrix is never formed."""

    def __init__(self, mean: nn.Linear) -> None:
        super().__init__()
        self.mean = mean
        self.deviation = nn.Linear(mean.in_features, mean.out_features)
        for parameter in self.deviation.parameters():
            nn.init.constant_(parameter, 0.5 / math.sqrt(mean.in_features))

    def forward(self, inputs: Tensor, noise: bool) -> Tensor:
        outputs: Tensor = self.mean(inputs)
        if not noise:
            return outputs
        sizes = [self.mean.in_features, self.mean.out_features]
        draw = torch.randn(sum(sizes), device=inputs.device, dtype=inputs.dtype)
        noise_in, noise_out = draw.abs().sqrt().copysign(draw).split(sizes)
        return torch.addcmul(outputs, self.deviation(inputs * noise_in), noise_out)


class Stream(nn.Module):
    """An optional hidden layer, and an output layer in fp32: bf16 is coarser than the gaps between actions."""

    def __init__(self, features: int, outputs: int, settings: Settings) -> None:
        super().__init__()
        self.hidden = _layer(features, settings.head_units, settings) if settings.head_units else None
        # He's scale suits a ReLU. On the output it would start Q far from 0, with arbitrary preferences.
        gain = 0.1 if settings.init == "he" else 1.0
        self.output = _layer(settings.head_units or features, outputs, settings, gain)

    def forward(self, features: Tensor, noise: bool) -> Tensor:
        if self.hidden is not None:
            features = _apply(self.hidden, features, noise).relu()
        with torch.autocast(features.device.type, enabled=False):
            return _apply(self.output, features.float(), noise)


def _layer(inputs: int, outputs: int, settings: Settings, gain: float = 1.0) -> nn.Module:
    layer = nn.Linear(inputs, outputs)
    initialise(layer, settings.init)
    layer.weight.data.mul_(gain)
    return NoisyLinear(layer) if settings.noisy else layer


def _apply(layer: nn.Module, inputs: Tensor, noise: bool) -> Tensor:
    outputs: Tensor = layer(inputs, noise) if isinstance(layer, NoisyLinear) else layer(inputs)
    return outputs


def frame_mixture(motion_gain: float) -> Tensor | None:
    """Row i makes input channel i from the frames: three magnified changes, then the newest frame.

    It loses nothing. But what moves is a few pixels, whose gradient the still background otherwise drowns.
    """
    if not motion_gain:
        return None
    frames = torch.eye(STACK)
    return torch.cat([motion_gain * frames.diff(dim=0), frames[-1:]])


def mix_frames(observations: Tensor, mixture: Tensor) -> Tensor:
    return torch.einsum("cf,nfhw->nchw", mixture, observations)


class QNetwork(nn.Module):
    """Maps floats in [0, 1], shaped (N, 4, 84, 84), to Q-values (N, actions)."""

    support: Tensor
    mixture: Tensor | None

    def __init__(self, body: nn.Module, features: int, actions: int, settings: Settings) -> None:
        super().__init__()
        self.actions = actions
        self.atoms = settings.atoms if settings.distributional else 1
        self.body = body
        self.advantage = Stream(features, actions * self.atoms, settings)
        self.value = Stream(features, self.atoms, settings) if settings.dueling else None
        support = torch.linspace(settings.value_min, settings.value_max, self.atoms)
        self.register_buffer("support", support, persistent=False)
        self.register_buffer("mixture", frame_mixture(settings.motion_gain), persistent=False)

    def forward(self, observations: Tensor) -> Tensor:
        inputs = observations if self.mixture is None else mix_frames(observations, self.mixture)
        return self.q_values(self.outputs(inputs, noise=False))

    def outputs(self, inputs: Tensor, noise: bool) -> Tensor:
        """From mixed frames to Q-values, or to logits (N, actions, atoms) under a distributional loss."""
        features = self.body(inputs)
        outputs: Tensor = self.advantage(features, noise).unflatten(1, (self.actions, self.atoms))
        if self.value is not None:  # Wang et al. 2016
            outputs = outputs - outputs.mean(1, keepdim=True) + self.value(features, noise)[:, None]
        return outputs.squeeze(2)

    def q_values(self, outputs: Tensor) -> Tensor:
        return outputs if self.atoms == 1 else (outputs.softmax(2) * self.support).sum(2)

    def full_precision_layers(self) -> set[nn.Module]:
        return {layer for stream in (self.advantage, self.value) if stream for layer in stream.output.modules()}


def build_q_network(network: Network, shape: tuple[int, int, int], actions: int, settings: Settings) -> QNetwork:
    """A fresh network, drawn from the global random generator. A factory's keeps its own weights."""
    features = network.size(shape, actions).features
    body = network.build(shape)
    if not network.python:
        initialise(body, settings.init)
    return QNetwork(body, features, actions, settings)
