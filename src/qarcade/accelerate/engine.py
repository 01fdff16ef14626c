"""The plain engine: a network run as its author wrote it. It is the reference for the rewriting one."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol, Self

import torch
from torch import Tensor

from qarcade.accelerate.hardware import Hardware
from qarcade.networks.q_network import Prediction, QNetwork

Tensors = Mapping[str, Tensor]

# Side streams read buffers that the compiler believes to be dead.
_COMPILER_OPTIONS: dict[str, Any] = {"allow_buffer_reuse": False, "inplace_buffers": False}


class Slots(NamedTuple):
    """Contiguous tensors of one shape: what an optimizer keeps for each weight."""

    weights: Tensor
    gradient: Tensor
    first: Tensor
    """Adam's and DeepMind's mean gradient, or TensorFlow's momentum."""
    second: Tensor
    """The mean squared gradient."""


class UpdateRule(Protocol):
    name: str
    epsilon: float
    weight_decay: float
    beta2: float

    def __call__(self, slots: Slots, rate: Tensor, count: Tensor, clip: Tensor | None) -> None: ...


class Engine:
    """Trains and runs `network` itself: one module tree, ordinary autograd, and Python at every call."""

    capturable = False
    batch_blind = False
    """Whether a sample's result is known not to depend on its batch, or on earlier calls."""

    def __init__(self, network: QNetwork, hardware: Hardware, compiled: bool = False) -> None:
        self.network, self._hardware, self._compiled = network.to(hardware.device).train(), hardware, compiled
        self._bf16 = hardware.suited_to(network.body).bf16
        self.parameters: dict[str, Tensor] = dict(self.network.named_parameters())
        """What an optimizer updates. After `backward`, those that the loss reached have a `grad`."""

    def encode(self, stacks: Tensor) -> Tensor:
        """What `predict` takes, from uint8 stacks or from floats in [0, 1]."""
        return stacks if stacks.is_floating_point() else stacks / 255

    def predict(self, encoded: Tensor, noise: bool = False) -> Prediction:
        """In training mode exactly when gradients are on."""
        if self.network.training != torch.is_grad_enabled():
            self.network.train(torch.is_grad_enabled())
        try:
            features = self._features(self.network, self.network.view(encoded))
        except (RuntimeError, TypeError):
            if not self._bf16:
                raise
            self._bf16 = False  # a branch first taken now may have no use for bf16
            return self.predict(encoded, noise)
        return self.network.predict(features.float(), noise)

    def _features(self, network: QNetwork, inputs: Tensor) -> Tensor:
        with torch.autocast(inputs.device.type, torch.bfloat16, self._bf16, cache_enabled=False):
            features: Tensor = network.body(inputs)
        return features

    def q_values(self, stacks: Tensor, noise: bool = False) -> Tensor:
        return self.predict(self.encode(stacks), noise).q * self.network.unit

    def fuse(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function`, compiled if this engine is."""
        return torch.compile(function, dynamic=False, options=_COMPILER_OPTIONS) if self._compiled else function

    def backward(self, losses: Tensor, weights: Tensor) -> None:
        """Find the gradient of the weighted sum of `losses`."""
        self.network.train().zero_grad()
        losses.backward(weights)

    def gradient_of(self, name: str) -> Tensor | None:
        """That of the network's weight of this name, to be changed in place."""
        return self.parameters[name].grad if name in self.parameters else None

    def piece(self, like_parameters: Tensors, name: str) -> Tensor:
        """The part for the network's weight of this name, in the layout that the engine keeps it in."""
        return like_parameters[name]

    def gradient_norm(self) -> Tensor:
        gradients = [weight.grad.to_dense() for weight in self.parameters.values() if weight.grad is not None]
        norm: Tensor = torch.nn.utils.get_total_norm(gradients).float()
        return norm

    def update(self, rule: UpdateRule, slots: Slots, rate: Tensor, count: Tensor, clip: Tensor | None) -> None:
        weights = slots.weights.detach().contiguous()
        dense = (weights, slots.gradient.to_dense().resolve_conj().contiguous(), slots.first, slots.second)
        rule(Slots(*(torch.view_as_real(part) if part.is_complex() else part for part in dense)), rate, count, clip)
        slots.weights.copy_(weights)

    def follow(self, other: Self, share: float = 1.0) -> None:
        """Move the weights `share` of the way to the other's, and take the rest of its state."""
        theirs, weights = other.state(), dict(self.network.named_parameters(remove_duplicate=False))
        moved = {
            name: own.lerp(theirs[name], share) for name, own in weights.items() if own.requires_grad and share < 1
        }
        self.load_state(theirs | moved)

    def named(self, like_parameters: Tensors) -> dict[str, Tensor]:
        """Tensors shaped like `parameters`, as the network's own weights are named and shaped."""
        return dict(like_parameters)

    def fill(self, like_parameters: Tensors, named: Tensors) -> None:
        """The inverse of `named`."""
        for name, tensor in like_parameters.items():
            tensor.copy_(named[name])

    def state(self) -> dict[str, Tensor]:
        """The network's state dict."""
        return self.network.state_dict()

    def load_state(self, state: Tensors) -> None:
        self.network.load_state_dict(state)
