"""Networks written in Python: a factory takes the observation shape and returns a module."""

import copy
from contextlib import suppress

import torch
from torch import nn

from qarcade.config.code import Code
from qarcade.config.fingerprint import fingerprint, is_users
from qarcade.config.settings import ATARI_OBSERVATION
from qarcade.errors import QarcadeError
from qarcade.networks.network import Network, Shape, Stage
from qarcade.networks.python.measure import measure
from qarcade.networks.structure import is_standard

# What defines PyTorch's own layers, in any version.
_OPTIONS = {
    *("kernel_size", "stride", "padding", "padding_mode", "dilation", "groups", "output_size", "p", "negative_slope"),
    *("num_groups", "num_heads", "activation", "norm_first", "approximate", "eps", "momentum", "dropout", "dim"),
}
_COMMON = set(vars(nn.Module()))


def _design(module: nn.Module, with_attributes: bool) -> str:
    """A fingerprint of the layers, their sizes and their code, whatever way the factory was called."""
    facts: list[object] = [(name, weight.shape, weight.requires_grad) for name, weight in module.named_parameters()]
    for layer in module.modules():
        own = with_attributes and is_users(type(layer))
        options = [
            (name, value)
            for name, value in sorted(vars(layer).items())
            if name in _OPTIONS or (own and name not in _COMMON)
        ]
        facts += [getattr(layer, "original_name", type(layer)), options]
    return fingerprint(facts)


def _after_a_pass(module: nn.Module, shape: Shape) -> nn.Module:
    with torch.no_grad():
        module.eval()(torch.zeros(2, *shape))
    return module.train()


class PythonNetwork(Network):
    def __init__(self, code: Code) -> None:
        if isinstance(code.factory, nn.Module):
            raise QarcadeError("net takes a factory, not a module. Pass net=lambda shape: MyNetwork(shape).")
        self.code: Code = code
        self._grows = False
        with torch.random.fork_rng([]):
            first, second = self._make(ATARI_OBSERVATION), self._make(ATARI_OBSERVATION)
        self._shared = bool({*first.parameters(), *first.buffers()} & {*second.parameters(), *second.buffers()})
        # Attributes that differ from one build to the next say nothing of the design.
        steady = _design(first, True) == _design(second, True)
        self.name, self.description = (
            code.name,
            code.description | {"builds": _design(first, steady and not self._shared)},
        )
        self.standard = is_standard(first)
        if not self._shared:  # some modules make layers in their first pass
            with torch.random.fork_rng([]), suppress(Exception):  # `stages` names any error
                self._grows = len(_after_a_pass(second, ATARI_OBSERVATION).state_dict()) > len(first.state_dict())
        self._stages: dict[Shape, list[Stage]] = {}

    def stages(self, observation_shape: Shape) -> list[Stage]:
        if (shape := tuple(observation_shape)) not in self._stages:
            with torch.random.fork_rng([]):
                module = self.build(shape)
                with self.code.running(f"running the network on observations of shape {shape}"):
                    self._stages[shape] = measure(module, shape)
        return self._stages[shape]

    def build(self, observation_shape: Shape) -> nn.Module:
        """Each copy comes from the factory, as a deep copy's closures and hooks would point at the original."""
        module = self._make(tuple(observation_shape))
        if not self._shared:
            return module
        with self.code.running("copying the layers that the factory does not make itself"):
            own = copy.deepcopy(module)
        for weight, original in zip(own.parameters(), module.parameters(), strict=True):
            weight.detach_().requires_grad_(original.requires_grad)  # a scripted module's copies are not leaves
        return own

    def _make(self, shape: Shape) -> nn.Module:
        with self.code.running(f"calling the factory with the observation shape {shape}"):
            module = self.code(shape)
            if not isinstance(module, nn.Module):
                raise QarcadeError(f"the factory returned {type(module).__name__}. Return a torch.nn.Module.")
            if self._grows or any(map(nn.parameter.is_lazy, module.state_dict(keep_vars=True).values())):
                _after_a_pass(module, shape)
            if lazy := [name for name, weight in module.named_parameters() if nn.parameter.is_lazy(weight)]:
                raise QarcadeError(f"the lazy weight {lazy[0]} has no size after a first pass. Give its layer one.")
        return module
