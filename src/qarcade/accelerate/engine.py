"""A fast working copy of any network, with all its weights in one flat vector."""

import copy
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from qarcade.accelerate import folding, probe, streams
from qarcade.accelerate.direct import DirectLayer, make_direct
from qarcade.accelerate.hardware import Hardware
from qarcade.learning.optimizers import Optimizer
from qarcade.networks.q_network import QNetwork, mix_frames

ALIGNMENT = 64  # elements; cuDNN and cuBLAS choose slower kernels for unaligned weights

# Side streams read buffers that the compiler believes to be dead.
_COMPILER_OPTIONS: dict[str, Any] = {"allow_buffer_reuse": False, "inplace_buffers": False}


class _ViewAsReshape(TorchFunctionMode):
    """Lets the common `x.view(len(x), -1)` flatten channels-last activations, by copying them."""

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is Tensor.view and not kwargs and not isinstance(args[1], torch.dtype):
            function = Tensor.reshape
        return function(*args, **(kwargs or {}))


class Engine:
    """Computes what `model` computes, from `encode`d observations. `model` itself is left alone.

    `weights` is the fp32 master vector. Under bf16, plain layers read a rounded copy that the optimizer
    keeps up to date, and any other module runs under autocast.
    """

    def __init__(self, model: QNetwork, hardware: Hardware, compiled: bool = False) -> None:
        self._hardware, self._compiled = hardware, compiled
        self._dtype = torch.bfloat16 if hardware.bf16 else torch.float32
        findings = probe.inspect(model, for_capture=hardware.gpu)
        self.capturable = hardware.gpu and findings.repeatable
        self._calls_view = findings.calls_view
        network = copy.deepcopy(model).to(hardware.device)

        self._stem = f"{findings.stem}.weight"
        self._tile = folding.tile_side(network.get_submodule(findings.stem)) if findings.stem else 1
        if self._tile > 1:
            folding.fold_layer(cast(nn.Conv2d, network.get_submodule(str(findings.stem))), self._tile)

        self._layout: dict[str, tuple[int, torch.Size]] = {}
        length = 0
        for name, parameter in network.named_parameters():
            self._layout[name] = (length, parameter.shape)
            length += -(-parameter.numel() // ALIGNMENT) * ALIGNMENT
        self.weights = torch.zeros(length, device=hardware.device)
        self.gradient = torch.zeros_like(self.weights)
        self._rounded = self.weights.to(self._dtype)  # under fp32, the master itself

        self._anchors: list[Tensor] = []
        self._bind(network, findings)
        self._stem_layer = cast(DirectLayer, network.get_submodule(findings.stem)) if findings.stem else None
        if self._stem_layer:
            self._stem_layer.input_map = folding.InputMap(network.mixture, self._tile, self._dtype)
        self._others = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
        self.training_network = network.train()
        # A second tree of modules over the same tensors, so that modes never need switching.
        shared = [*network.parameters(), *network.buffers(), *self._anchors]
        shared += [value for module in network.modules() for value in vars(module).values() if torch.is_tensor(value)]
        self.network = copy.deepcopy(network, {id(tensor): tensor for tensor in shared}).eval()
        self.load_state(model.state_dict())

    def _bind(self, network: QNetwork, findings: probe.Findings) -> None:
        for name, parameter in network.named_parameters():
            parameter.data = self._view(self.weights, name)
        full_precision = network.full_precision_layers()
        for name in findings.direct:
            layer = cast(nn.Conv2d | nn.Linear, network.get_submodule(name))
            slots = {}
            for part, parameter in layer.named_parameters():
                slots[part] = self._view(self.gradient, f"{name}.{part}")
                if layer not in full_precision:
                    parameter.data = self._view(self._rounded, f"{name}.{part}")
            if name in findings.relu_after:
                network.set_submodule(findings.relu_after[name], nn.Identity())
            self._anchors.append(make_direct(layer, slots["weight"], slots.get("bias"), name in findings.relu_after))

    def _view(self, flat: Tensor, name: str) -> Tensor:
        start, shape = self._layout[name]
        part = flat[start : start + shape.numel()]
        if len(shape) == 4:
            return part.view(shape[0], shape[2], shape[3], shape[1]).permute(0, 3, 1, 2)  # channels last
        return part.view(shape)

    def encode(self, stacks: Tensor) -> Tensor:
        """The network's input, from uint8 stacks."""
        pixels = folding.fold_stacks(stacks, self._tile).to(self._dtype)
        if self._stem_layer:
            return pixels
        if self.network.mixture is not None:
            pixels = mix_frames(pixels, self.network.mixture.to(self._dtype))
        return pixels.mul_(folding.PIXEL_SCALE)

    def outputs(self, encoded: Tensor, noise: bool = False, training: bool = False) -> Tensor:
        with (
            torch.autocast(encoded.device.type, torch.bfloat16, self._hardware.bf16, cache_enabled=False),
            _ViewAsReshape() if self._calls_view else nullcontext(),
        ):
            return (self.training_network if training else self.network).outputs(encoded, noise)

    def q_values(self, stacks: Tensor, noise: bool = False) -> Tensor:
        return self.network.q_values(self.outputs(self.encode(stacks), noise))

    def fuse(self, function: Callable[..., tuple[Tensor, ...]]) -> Callable[..., tuple[Tensor, ...]]:
        """`function`, compiled if this engine is."""
        return torch.compile(function, dynamic=False, options=_COMPILER_OPTIONS) if self._compiled else function

    def backward(self, losses: Tensor, weights: Tensor) -> None:
        """Fill `gradient` with that of the weighted sum of `losses`."""
        others = self._others
        gradients = torch.autograd.grad(losses, [*others.values(), *self._anchors], weights, allow_unused=True)
        found = {name: gradient for name, gradient in zip(others, gradients, strict=False) if gradient is not None}
        if found:
            torch._foreach_copy_([self._view(self.gradient, name) for name in found], list(found.values()))
        streams.join()
        if self._stem_layer and self._stem_layer.input_map:
            self._stem_layer.input_map.pull_back(self._stem_layer.weight_slot)

    def optimize(self, optimizer: Optimizer, rate: Tensor, count: Tensor) -> None:
        """Apply `gradient`, and clear it."""
        if self._hardware.triton:
            from qarcade.accelerate import kernels

            kernels.optimizer_step(optimizer, self.gradient, rate, count, self._rounded)
        else:
            optimizer.step(self.gradient, rate, count, self._rounded)

    def follow(self, other: "Engine", share: float = 1.0) -> None:
        """Move the weights `share` of the way to the other's, and copy its buffers."""
        self._rounded.copy_(self.weights.lerp_(other.weights, share))
        for own, theirs in zip(self.network.buffers(), other.network.buffers(), strict=True):
            own.copy_(theirs)

    def named(self, flat: Tensor) -> dict[str, Tensor]:
        """A flat vector as the model's parameters, whatever this engine's layout."""
        parts = {name: self._view(flat, name) for name in self._layout}
        if self._tile > 1:
            parts[self._stem] = nn.functional.pixel_shuffle(parts[self._stem], self._tile)
        return parts

    def fill(self, flat: Tensor, parts: Mapping[str, Tensor]) -> None:
        """The inverse of `named`."""
        for name in self._layout:
            folded = name == self._stem and self._tile > 1
            part = nn.functional.pixel_unshuffle(parts[name], self._tile) if folded else parts[name]
            self._view(flat, name).copy_(part)

    def state(self) -> dict[str, Tensor]:
        """The model's state dict, as views of live tensors."""
        parts = self.named(self.weights)
        master = {id(parameter): parts[name] for name, parameter in self.network.named_parameters()}
        return {
            name: master.get(id(tensor), tensor) for name, tensor in self.network.state_dict(keep_vars=True).items()
        }

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        with torch.no_grad():
            self.fill(self.weights, state)
            self._rounded.copy_(self.weights)
            for name, buffer in self.network.named_buffers():
                if name in state:
                    buffer.copy_(state[name])
