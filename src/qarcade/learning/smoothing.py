"""Smoothing a gradient over the screen, so that what is learned of one place carries to its neighbours.

Convolutions share their weights between places. The layer that flattens them does not, and on few samples it
learns each place by heart. Its gradient is filtered, as in Osher et al. 2018; the network stays as it is written.
"""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from qarcade.config.settings import ATARI_OBSERVATION
from qarcade.networks import Network
from qarcade.networks.network import Shape
from qarcade.networks.q_network import QNetwork


def low_pass(length: int, strength: float) -> Tensor:
    """The matrix that scales a wave of k half-periods by (1 + k²) to the power of minus half the strength."""
    waves = torch.arange(length, dtype=torch.float32)
    basis = nn.functional.normalize(torch.cos(math.pi * waves[:, None] * (waves + 0.5) / length))
    return basis.T @ (basis * (1 + waves[:, None] ** 2) ** (-strength / 2))


class Smoothing:
    def __init__(self, network: Network, model: QNetwork, strength: float, device: torch.device) -> None:
        channels, height, width = _flattened_image(network) or (1, 1, 1)
        readers = [
            f"{name}.weight"
            for name, layer in model.named_modules()
            if isinstance(layer, nn.Linear) and layer.in_features == channels * height * width
        ]
        in_the_body = [name for name in readers if name.startswith("body.")]
        self.names = (in_the_body[:1] or readers) if strength and height * width > 1 else []
        """Of the weights that read the flattened image."""
        self._down, self._across = (low_pass(side, strength).to(device) for side in (height, width))
        # Python flattens channels first. Were that guess wrong, the step would still go downhill.
        self._inner = 1 if network.code else channels

    def __call__(self, gradient: Tensor) -> None:
        height, width = len(self._down), len(self._across)
        columns = self._down @ gradient.reshape(-1, height, width * self._inner)
        inner = self._inner
        smooth = columns @ self._across if inner == 1 else self._across @ columns.view(-1, width, inner)
        gradient.copy_(smooth.view_as(gradient))


def _flattened_image(network: Network) -> Shape | None:
    shapes = [shape for stage in network.stages(ATARI_OBSERVATION) for shape in (stage.input, stage.output)]
    pairs = pairwise([ATARI_OBSERVATION, *shapes])
    return next((image for image, flat in pairs if len(image) == 3 and flat == (math.prod(image),)), None)
