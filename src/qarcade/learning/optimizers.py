"""Optimizers over one flat vector of weights. accelerate/kernels.py holds their Triton twin."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

ADAM_BETAS = (0.9, 0.999)
PIECE_PER_THREAD = 2**17


@dataclass(frozen=True)
class Optimizer:
    rule: str
    adam_epsilon: float
    max_grad_norm: float
    weights: Tensor
    first: Tensor
    """Adam's and DeepMind's mean gradient, or TensorFlow's momentum."""
    second: Tensor
    """The mean squared gradient."""

    @classmethod
    def start(cls, rule: str, weights: Tensor, adam_epsilon: float, max_grad_norm: float) -> "Optimizer":
        second = torch.full_like(weights, 1.0 if rule == "rmsprop_tensorflow" else 0.0)
        return cls(rule, adam_epsilon, max_grad_norm, weights, torch.zeros_like(weights), second)

    def step(self, gradient: Tensor, rate: Tensor, count: Tensor, rounded: Tensor) -> None:
        """Apply update number `count` (from 1), copy the weights to `rounded`, and clear `gradient`."""
        clip = (self.max_grad_norm / norm(gradient)).clamp(max=1) if self.max_grad_norm else None
        # A CPU makes all its passes over one piece while that is in the cache.
        length = PIECE_PER_THREAD * torch.get_num_threads() if gradient.is_cpu else len(gradient)
        vectors = (self.weights, self.first, self.second, gradient, rounded)
        for weights, first, second, piece, copy in zip(*(vector.split(length) for vector in vectors), strict=True):
            state = replace(self, weights=weights, first=first, second=second)
            _RULES[self.rule](state, piece if clip is None else piece.mul_(clip), rate, count)
            copy.copy_(weights)
            piece.zero_()

    def drop_vanishing_moments(self) -> None:
        """A dead unit's moments decay into denormal numbers, on which many processors crawl."""
        for moment in (self.first, self.second):
            moment.copy_(torch.hardshrink(moment, 1e-25))


def norm(vector: Tensor) -> Tensor:
    length: Tensor = torch.linalg.vector_norm(vector)
    return length


def _adam(state: Optimizer, gradient: Tensor, rate: Tensor, count: Tensor) -> None:
    """Kingma and Ba 2015."""
    _fused_adam(state, gradient, rate, count, ADAM_BETAS)


def _fused_adam(state: Optimizer, gradient: Tensor, rate: Tensor, count: Tensor, betas: tuple[float, float]) -> None:
    """The operator is called directly, as torch.optim takes a second to import."""
    torch._fused_adam_(
        [state.weights],
        [gradient],
        [state.first],
        [state.second],
        [],
        [count],
        lr=rate,
        beta1=betas[0],
        beta2=betas[1],
        weight_decay=0.0,
        eps=state.adam_epsilon,
        amsgrad=False,
        maximize=False,
    )


def _rmsprop_deepmind(state: Optimizer, gradient: Tensor, rate: Tensor, count: Tensor) -> None:
    """Centred, with epsilon inside the root and no momentum (Mnih et al. 2015)."""
    _fused_adam(state, gradient, torch.zeros_like(rate), count, (0.95, 0.95))  # both averages in one pass
    scale = torch.addcmul(state.second, state.first, state.first, value=-1).add_(0.01).rsqrt_()
    _add_product(state.weights, gradient, scale, -rate)


def _rmsprop_tensorflow(state: Optimizer, gradient: Tensor, rate: Tensor, count: Tensor) -> None:
    """TensorFlow 0.x's: momentum 0.95, epsilon inside the root, and a mean square that starts at 1."""
    state.second.mul_(0.9).addcmul_(gradient, gradient, value=0.1)
    _add_product(state.first.mul_(0.95), gradient, (state.second + 0.01).rsqrt_(), rate)
    state.weights.sub_(state.first)


def _sgd(state: Optimizer, gradient: Tensor, rate: Tensor, count: Tensor) -> None:
    state.weights.sub_(gradient.mul_(rate))


def _add_product(total: Tensor, gradient: Tensor, scale: Tensor, rate: Tensor) -> None:
    if rate.is_cpu:  # reading it saves a pass over memory, where a captured graph could not
        total.addcmul_(gradient, scale, value=rate.item())
    else:
        total.addcmul_(gradient.mul_(rate), scale)


_RULES = {
    "adam": _adam,
    "rmsprop_deepmind": _rmsprop_deepmind,
    "rmsprop_tensorflow": _rmsprop_tensorflow,
    "sgd": _sgd,
}
