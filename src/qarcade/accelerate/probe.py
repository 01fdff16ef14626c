"""Watching a network run, to learn which of its layers may be rewritten. Any module will do."""

import copy
import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from qarcade.config.settings import ATARI_OBSERVATION
from qarcade.networks.q_network import QNetwork


@dataclass(frozen=True)
class Findings:
    direct: list[str]
    """Plain convolutions and linear layers that run once, and whose weights nothing else reads."""
    relu_after: dict[str, str]
    """For those of them that a ReLU module directly follows, that module."""
    stem: str | None
    """The ungrouped convolution that alone reads the observation."""
    calls_view: bool
    """Whether it uses Tensor.view, which channels-last activations do not always allow."""
    repeatable: bool
    """False if Python-side state or randomness steers the network, which a captured graph would freeze."""


class _Uses(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.calls: dict[int, list[tuple[Any, ...]]] = defaultdict(list)
        self.functions: set[Callable[..., Any]] = set()

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.functions.add(function)
        for argument in tree_leaves((args, kwargs)):
            if isinstance(argument, Tensor):
                self.calls[id(argument)].append(args)  # holding the arguments keeps their ids unique
        return function(*args, **(kwargs or {}))


def inspect(model: QNetwork, for_capture: bool) -> Findings:
    model = copy.deepcopy(model).cpu().train()
    observations = torch.linspace(0, 1000, 2 * math.prod(ATARI_OBSERVATION)).frac().view(2, *ATARI_OBSERVATION)

    def run() -> Tensor:
        with (
            torch.no_grad(),
            torch.random.fork_rng([]),
        ):
            return model.outputs(observations, noise=True)

    layer_calls: list[nn.Module] = []
    for module in model.modules():
        module.register_forward_hook(lambda called, *_: layer_calls.append(called))
    with _Uses() as uses:
        outputs = run()

    names = {module: name for name, module in model.named_modules()}
    direct = [module for module in names if layer_calls.count(module) == 1 and _is_plain(module, uses)]
    relu_after = {
        names[layer]: f"{names[chain]}.{follower}"
        for chain in names
        if type(chain) is nn.Sequential
        for (_, layer), (follower, module) in pairwise(chain._modules.items())
        if layer in direct and type(module) is nn.ReLU and layer_calls.count(chain) == 1
    }
    readers = uses.calls[id(observations)]
    weight = readers[0][1] if len(readers) == 1 and len(readers[0]) > 1 else None
    stems = [names[layer] for layer in direct if layer.weight is weight and layer.groups == 1]
    repeatable = not for_capture or all(torch.allclose(outputs, run(), atol=1e-5) for _ in range(8))
    return Findings(
        [names[layer] for layer in direct],
        relu_after,
        stems[0] if stems else None,
        Tensor.view in uses.functions,
        repeatable,
    )


def _is_plain(module: nn.Module, uses: _Uses) -> bool:
    if type(module) is nn.Conv2d:
        if isinstance(module.padding, str) or module.padding_mode != "zeros":
            return False
    elif type(module) is not nn.Linear:
        return False
    parameters = dict(module.named_parameters())
    if "weight" not in parameters or len(module._forward_hooks) > 1 or module._forward_pre_hooks:
        return False
    if not all(parameter.requires_grad and len(uses.calls[id(parameter)]) == 1 for parameter in parameters.values()):
        return False
    return bool(uses.calls[id(module.weight)][0][0].dim() == module.weight.dim())
