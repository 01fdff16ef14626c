"""The rewriting engine: a fast copy of a network of standard layers, with all its weights in one flat vector."""

import copy
from functools import partial
from typing import Self, cast

import torch
from torch import Tensor, nn

from qarcade.accelerate import folding, streams
from qarcade.accelerate.direct import DirectLayer, make_direct
from qarcade.accelerate.engine import Engine, Slots, Tensors, UpdateRule
from qarcade.accelerate.hardware import Hardware
from qarcade.accelerate.helper import Task, finish
from qarcade.accelerate.products import CACHED_WEIGHTS
from qarcade.networks import structure
from qarcade.networks.q_network import Prediction, QNetwork

ALIGNMENT = 64  # elements; cuDNN and cuBLAS choose slower kernels for unaligned weights
FLAT = "flat"


class RewritingEngine(Engine):
    """Under bf16, products read a rounded copy of the fp32 weights, and the other layers run under autocast."""

    batch_blind = True

    def __init__(self, model: QNetwork, hardware: Hardware, compiled: bool = False) -> None:
        super().__init__(copy.deepcopy(model), hardware, compiled)
        network, self.capturable = self.network, hardware.gpu
        self._dtype = torch.bfloat16 if self._bf16 else torch.float32
        stem = structure.find_stem(network.body)
        self._stem_name = next((name for name, weight in self.parameters.items() if stem and weight is stem.weight), "")
        self._tile = folding.fold_layer(stem) if stem else 1
        self._scales = (network.gains / 255).repeat_interleave(self._tile**2, 0)

        self._layout: dict[str, tuple[int, torch.Size]] = {}
        length = 0
        for name, parameter in network.named_parameters():
            self._layout[name] = (length, parameter.shape)
            length += -(-parameter.numel() // ALIGNMENT) * ALIGNMENT
        self._weights = torch.zeros(length, device=hardware.device)
        self._weights.grad = self._gradient = torch.zeros_like(self._weights)
        self._rounded = self._weights.to(self._dtype)  # under fp32, the master itself
        self.parameters = {FLAT: self._weights}

        self._anchors = self._bind(network)
        self._stem = cast(DirectLayer | None, stem)
        if self._stem:
            self._stem.input_scales = self._scales
        self._others = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
        self._statistics = {name: buffer for name, buffer in network.named_buffers() if name in model.state_dict()}
        # A second tree of modules over the same tensors, so that modes never need switching.
        shared = [*network.parameters(), *network.buffers()]
        shared += [value for module in network.modules() for value in vars(module).values() if torch.is_tensor(value)]
        self._acting = copy.deepcopy(network, {id(tensor): tensor for tensor in shared}).eval()
        self.load_state(model.state_dict())

    def _bind(self, network: QNetwork) -> list[Tensor]:
        for name, parameter in network.named_parameters():
            parameter.data = self._view(self._weights, name)
        rectified, anchors = set(structure.take_relus(network.body)), []
        full_precision = {layer for stream in network.streams() for layer in stream.output.modules()}
        for name, layer in network.named_modules():
            if structure.is_product(layer):
                slots = {}
                for part, parameter in layer.named_parameters():
                    slots[part] = self._view(self._gradient, f"{name}.{part}")
                    if layer not in full_precision:
                        parameter.data = self._view(self._rounded, f"{name}.{part}")
                anchors.append(make_direct(layer, slots["weight"], slots.get("bias"), layer in rectified))
        return anchors

    def _view(self, flat: Tensor, name: str) -> Tensor:
        start, shape = self._layout[name]
        part = flat[start : start + shape.numel()]
        if len(shape) == 4:
            return part.view(shape[0], shape[2], shape[3], shape[1]).permute(0, 3, 1, 2)  # channels last
        return part.view(shape)

    def encode(self, stacks: Tensor) -> Tensor:
        return folding.encode(stacks, self.network.motion, self.network.background, self._tile, self._dtype)

    def predict(self, encoded: Tensor, noise: bool = False) -> Prediction:
        network = self.network if torch.is_grad_enabled() else self._acting
        inputs = encoded if self._stem else torch.mul(encoded, self._scales.to(self._dtype))
        return network.predict(self._features(network, inputs), noise)

    def backward(self, losses: Tensor, weights: Tensor) -> None:
        others = self._others
        gradients = torch.autograd.grad(losses, [*others.values(), *self._anchors], weights, allow_unused=True)
        found = {name: gradient for name, gradient in zip(others, gradients, strict=False) if gradient is not None}
        if found:
            torch._foreach_copy_([self._view(self._gradient, name) for name in found], list(found.values()))
        streams.join(self._gradient)
        if self._stem:
            self._stem.weight_slot.mul_(self._scales)

    def gradient_of(self, name: str) -> Tensor:
        return self._view(self._gradient, name)

    def piece(self, like_parameters: Tensors, name: str) -> Tensor:
        return self._view(like_parameters[FLAT], name)

    def gradient_norm(self) -> Tensor:
        norm: Tensor = torch.linalg.vector_norm(self._gradient)
        return norm

    def update(self, rule: UpdateRule, slots: Slots, rate: Tensor, count: Tensor, clip: Tensor | None) -> None:
        """This also rounds the weights and clears the gradient."""
        if self._hardware.triton:
            from qarcade.accelerate import kernels

            if rule.name in kernels.RULES:
                return kernels.optimizer_step(rule, slots, rate, count, clip, self._rounded)
        # A CPU makes all its passes over one piece while that is in the cache.
        length = len(self._weights) if self._hardware.gpu else CACHED_WEIGHTS * torch.get_num_threads()

        def apply(rounded: Tensor, *pieces: Tensor) -> None:
            rule(piece := Slots(*pieces), rate, count, clip)
            rounded.copy_(piece.weights)
            piece.gradient.zero_()

        finish(
            [
                Task(partial(apply, *each))
                for each in zip(*(whole.split(length) for whole in (self._rounded, *slots)), strict=True)
            ]
        )

    def follow(self, other: Self, share: float = 1.0) -> None:
        self._rounded.copy_(self._weights.lerp_(other._weights, share))
        for name, buffer in self._statistics.items():
            buffer.copy_(other._statistics[name])

    def named(self, like_parameters: Tensors) -> dict[str, Tensor]:
        parts = {name: self._view(like_parameters[FLAT], name) for name in self._layout}
        if self._stem:
            parts[self._stem_name] = nn.functional.pixel_shuffle(parts[self._stem_name], self._tile)
        return parts

    def fill(self, like_parameters: Tensors, named: Tensors) -> None:
        for name in self._layout:
            part = nn.functional.pixel_unshuffle(named[name], self._tile) if name == self._stem_name else named[name]
            self._view(like_parameters[FLAT], name).copy_(part)

    def state(self) -> dict[str, Tensor]:
        return self.named(self.parameters) | self._statistics

    @torch.no_grad()
    def load_state(self, state: Tensors) -> None:
        self.fill(self.parameters, state)
        self._rounded.copy_(self._weights)
        for name, buffer in self._statistics.items():
            buffer.copy_(state[name])
