"""Update rules, as pure functions of Q-values. Q is (N, actions); each result has one entry per sample."""

import math

import torch
from torch import Tensor
from torch.nn import functional

BLUR = 0.75  # bins


def taken(per_action: Tensor, actions: Tensor) -> Tensor:
    """Each sample's entry for its action, from (N, actions) or (N, actions, atoms)."""
    index = actions.view(-1, *[1] * (per_action.dim() - 1)).expand(-1, 1, *per_action.shape[2:])
    return per_action.gather(1, index).squeeze(1)


def soft_value(q: Tensor, temperature: float) -> Tensor:
    """Expected Q plus entropy under the softmax policy (Vieillard et al. 2020)."""
    return temperature * torch.logsumexp(q / temperature, dim=1)


def munchausen_bonus(q: Tensor, actions: Tensor, weight: float, temperature: float) -> Tensor:
    """The scaled log-policy of the action taken, clipped at -1 (Vieillard et al. 2020)."""
    return weight * (taken(q, actions) - soft_value(q, temperature)).clamp(min=-1)


def huber(prediction: Tensor, target: Tensor) -> Tensor:
    """Its gradient is the error clipped to [-1, 1] (Mnih et al. 2015)."""
    return functional.huber_loss(prediction, target, reduction="none")


def squared(prediction: Tensor, target: Tensor) -> Tensor:
    """The loss of Mnih et al. 2013."""
    return functional.mse_loss(prediction, target, reduction="none")


def categorical_target(next_probs: Tensor, returns: Tensor, discounts: Tensor, support: Tensor) -> Tensor:
    """The next state's distribution, shifted and projected back on the support (Bellemare et al. 2017)."""
    shifted = (returns[:, None] + discounts[:, None] * support).clamp(support[0], support[-1])
    offset, gaps = shifted[:, :, None] - support, support.diff()
    distance = torch.maximum(-offset / torch.cat([gaps[:1], gaps]), offset / torch.cat([gaps, gaps[-1:]]))
    return ((1 - distance).clamp(min=0) * next_probs[:, :, None]).sum(1)


def histogram_target(target: Tensor, support: Tensor) -> Tensor:
    """A Gaussian around a scalar target, 0.75 bins wide, binned on the support (Farebrother et al. 2024)."""
    width = support[1] - support[0]
    offset = (support - target.clamp(support[0], support[-1])[:, None]) / width
    scale = BLUR * math.sqrt(2)
    mass = torch.erf((offset + 0.5) / scale) - torch.erf((offset - 0.5) / scale)
    return mass / mass.sum(1, keepdim=True)


def blur_stretch(width: float) -> float:
    """The factor by which that Gaussian raises a mean, over bins at the sinh of even places `width` apart.

    Left in, bootstrapping would compound it at every step.
    """
    return math.exp((BLUR * width) ** 2 / 2) * math.sinh(width / 2) / (width / 2)


def cross_entropy(logits: Tensor, target_probs: Tensor) -> Tensor:
    return -(target_probs * logits.log_softmax(1)).sum(1)


def quantile_huber(quantiles: Tensor, levels: Tensor, target_samples: Tensor) -> Tensor:
    """Summed over the quantiles, and averaged over the target's samples, at kappa 1 (Dabney et al. 2018)."""
    predicted, targets = torch.broadcast_tensors(quantiles[:, :, None], target_samples[:, None, :])
    weights: Tensor = (levels[..., None] - (targets < predicted).float()).abs()
    return (weights * huber(predicted, targets)).mean(2).sum(1)
