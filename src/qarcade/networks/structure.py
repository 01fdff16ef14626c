"""What a network's structure proves. Nothing is run: a branch that no watched pass takes may be taken an hour later."""

from collections.abc import Iterator
from itertools import pairwise

import torch
from torch import nn

from qarcade.networks.toml import modules
from qarcade.networks.toml.layers import ACTIVATIONS

# Each treats its samples apart when acting, in any memory layout, and calls each of its children once.
_STANDARD = {
    *(nn.Sequential, nn.ModuleList, nn.Identity, nn.Flatten, nn.Unflatten, nn.Linear, nn.Conv1d, nn.Conv2d),
    *(nn.MaxPool2d, nn.AvgPool2d, nn.AdaptiveAvgPool2d, nn.AdaptiveMaxPool2d, nn.ZeroPad2d, nn.ConstantPad2d),
    *(nn.LayerNorm, nn.RMSNorm, nn.GroupNorm, nn.BatchNorm1d, nn.BatchNorm2d, nn.Dropout, nn.Dropout2d),
    *(nn.PReLU, nn.ReLU6, nn.CELU, nn.Hardswish, nn.Softplus, *(getattr(nn, name) for name in ACTIVATIONS.values())),
    *(modules.Flatten, modules.ChannelNorm, modules.Residual, modules.Branches),
    *(modules.SelfAttention, modules.PositionEmbedding),
}


def is_standard(body: nn.Module) -> bool:
    """Whether `body` is standard layers alone, with no hooks, shared weights or additions of its own."""
    weights = [weight for _, weight in body.named_parameters(remove_duplicate=False)]
    return (
        all(map(_is_standard_layer, body.modules()))
        and all(map(_is_standard_weight, weights))
        and len({weight.untyped_storage().data_ptr() for weight in weights}) == len(weights)
    )


def _is_standard_layer(layer: nn.Module) -> bool:
    container = isinstance(layer, nn.Sequential | nn.ModuleList)
    additions = (value for name, value in vars(layer).items() if callable(value) or name.endswith("_hooks"))
    return (
        type(layer) in _STANDARD
        and not any(callable(value) or value for value in additions)
        and layer._parameters.keys() <= (set() if container else {"weight", "bias"})
        and (not layer._modules or container or type(layer).__module__ == modules.__name__)
        and getattr(layer, "track_running_stats", True)
    )


def _is_standard_weight(weight: nn.Parameter) -> bool:
    hooked = weight._backward_hooks or weight._post_accumulate_grad_hooks
    return type(weight) is nn.Parameter and weight.requires_grad and weight.dtype == torch.float32 and not hooked


def is_product(layer: nn.Module | None) -> bool:
    """Whether `layer` is one that can be made direct."""
    if isinstance(layer, nn.Conv2d):
        return not isinstance(layer.padding, str) and layer.padding_mode == "zeros"
    return isinstance(layer, nn.Linear)


def find_stem(body: nn.Module) -> nn.Conv2d | None:
    """The ungrouped convolution that alone reads the observation, if there is one."""
    while isinstance(body, nn.Sequential) and len(body):
        body = body[0]
    return body if isinstance(body, nn.Conv2d) and is_product(body) and body.groups == 1 else None


def take_relus(body: nn.Module) -> Iterator[nn.Module]:
    """Remove each ReLU that directly follows a product, and yield that product."""
    for chain in [module for module in body.modules() if isinstance(module, nn.Sequential)]:
        for index, (layer, follower) in enumerate(list(pairwise(chain)), start=1):
            if is_product(layer) and isinstance(follower, nn.ReLU):
                chain[index] = nn.Identity()
                yield layer
