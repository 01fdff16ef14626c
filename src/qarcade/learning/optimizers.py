"""Optimizers: the built-in rules, whose Triton twin is in accelerate/kernels.py, and any of PyTorch's kind."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

from qarcade.accelerate.engine import Engine, Slots, Tensors
from qarcade.accelerate.products import add_product
from qarcade.config.code import Factory
from qarcade.config.settings import ADAM_BETA1, Settings


class Optimizer(Protocol):
    def step(self, rate: Tensor, clip: Tensor | None) -> None:
        """Apply the engine's gradient, times `clip`."""

    def tidy(self) -> None:
        """Called now and then, outside any captured graph."""

    def state(self) -> dict[str, dict[str, Tensor]]: ...

    def load_state(self, state: Mapping[str, Tensors], updates: int) -> None: ...


@dataclass
class Rule:
    name: str
    epsilon: float
    weight_decay: float = 0.0
    beta2: float = 0.999

    def __call__(self, slots: Slots, rate: Tensor, count: Tensor, clip: Tensor | None) -> None:
        """Apply update number `count`, from 1."""
        if clip is not None:
            slots.gradient.mul_(clip)
        if self.weight_decay:  # Loshchilov and Hutter 2019
            slots.weights.mul_(1 - rate * self.weight_decay)
        getattr(self, self.name)(slots, rate, count)

    def adam(self, slots: Slots, rate: Tensor, count: Tensor, betas: tuple[float, float] | None = None) -> None:
        """Kingma and Ba 2015. The operator is called directly, as torch.optim takes a second to import."""
        betas = betas or (ADAM_BETA1, self.beta2)
        fixed: dict[str, Any] = {"eps": self.epsilon, "weight_decay": 0.0, "amsgrad": False, "maximize": False}
        weights, gradient, first, second = ([tensor] for tensor in slots)
        torch._fused_adam_(
            weights, gradient, first, second, [], [count], lr=rate, beta1=betas[0], beta2=betas[1], **fixed
        )

    def rmsprop_deepmind(self, slots: Slots, rate: Tensor, count: Tensor) -> None:
        """Centred, with epsilon inside the root and no momentum (Mnih et al. 2015)."""
        self.adam(slots, torch.zeros_like(rate), count, (0.95, 0.95))  # both averages in one pass
        scale = torch.addcmul(slots.second, slots.first, slots.first, value=-1).add_(0.01).rsqrt_()
        add_product(slots.weights, slots.gradient, scale, -rate)

    def rmsprop_tensorflow(self, slots: Slots, rate: Tensor, count: Tensor) -> None:
        """TensorFlow 0.x's: momentum 0.95, epsilon inside the root, and a mean square that starts at 1."""
        slots.second.mul_(0.9).addcmul_(slots.gradient, slots.gradient, value=0.1)
        add_product(slots.first.mul_(0.95), slots.gradient, (slots.second + 0.01).rsqrt_(), rate)
        slots.weights.sub_(slots.first)

    def sgd(self, slots: Slots, rate: Tensor, count: Tensor) -> None:
        slots.weights.sub_(slots.gradient.mul_(rate))


def flush_denormals(moments: Iterable[Tensor]) -> None:
    """A dead unit's moments decay into denormal numbers, on which many processors crawl."""
    for moment in moments:
        moment.masked_fill_(moment.abs() < 1e-25, 0)


class BuiltinOptimizer:
    """As in torch.optim, a weight that the loss did not reach is left alone, and counts its own updates."""

    def __init__(self, engine: Engine, settings: Settings) -> None:
        self._engine, self._rule = (
            engine,
            Rule(settings.optimizer, settings.adam_epsilon, settings.weight_decay, settings.adam_beta2),
        )
        start, parameters = float(settings.optimizer == "rmsprop_tensorflow"), engine.parameters.items()
        self._first = {name: weights.new_zeros(weights.shape) for name, weights in parameters}
        self._second = {name: weights.new_full(weights.shape, start) for name, weights in parameters}
        self._counts = {name: torch.zeros((), device=weights.device) for name, weights in parameters}

    def step(self, rate: Tensor, clip: Tensor | None) -> None:
        for name, weights in self._engine.parameters.items():
            if weights.grad is not None:
                slots = Slots(weights, weights.grad, self._first[name], self._second[name])
                self._engine.update(self._rule, slots, rate, self._counts[name].add_(1), clip)

    def tidy(self) -> None:
        flush_denormals([*self._first.values(), *self._second.values()])

    def state(self) -> dict[str, dict[str, Tensor]]:
        named = self._engine.named
        return {"first_moment": named(self._first), "second_moment": named(self._second), "update_counts": self._counts}

    def load_state(self, state: Mapping[str, Tensors], updates: int) -> None:
        self._engine.fill(self._first, state["first_moment"])
        self._engine.fill(self._second, state["second_moment"])
        for name, count in self._counts.items():
            count.fill_(float(state.get("update_counts", {}).get(name, updates)))


class OwnOptimizer:
    """The user's torch.optim.Optimizer. Its state is saved as tensors and JSON, so that loading it runs no code."""

    def __init__(self, factory: Factory, engine: Engine, settings: Settings) -> None:
        self._weights = [weights for weights in engine.parameters.values() if weights.requires_grad]
        decay = {"weight_decay": settings.weight_decay} if settings.weight_decay else {}
        self._optimizer: torch.optim.Optimizer = factory(list(self._weights), lr=settings.learning_rate, **decay)
        self._shares = [float(group["lr"]) / (settings.learning_rate or 1) for group in self._optimizer.param_groups]

    def step(self, rate: Tensor, clip: Tensor | None) -> None:
        for group, share in zip(self._optimizer.param_groups, self._shares, strict=True):
            group["lr"] = share * rate.item()
        for weights in self._weights:
            if clip is not None and weights.grad is not None:
                weights.grad.mul_(clip)
        self._optimizer.step()

    def tidy(self) -> None:
        pass

    def state(self) -> dict[str, dict[str, Tensor]]:
        tensors: dict[str, Tensor] = {}

        def set_aside(value: Any) -> dict[str, str]:
            tensors[name := str(len(tensors))] = torch.as_tensor(value)
            return {"tensor": name}

        text = json.dumps(self._optimizer.state_dict(), default=set_aside)
        return {"optimizer": tensors | {"json": torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)}}

    def load_state(self, state: Mapping[str, Tensors], updates: int) -> None:
        def restore(table: dict[str, Any]) -> Any:
            if table.keys() == {"tensor"}:
                return state["optimizer"][table["tensor"]]
            return {int(key) if key.isdigit() else key: value for key, value in table.items()}

        self._optimizer.load_state_dict(json.loads(state["optimizer"]["json"].numpy().tobytes(), object_hook=restore))
