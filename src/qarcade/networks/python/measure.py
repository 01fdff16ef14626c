"""Running a Python network once, to check its output and to measure its layers."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.utils import parametrize
from torch.utils.flop_counter import FlopCounterMode

from qarcade.errors import QarcadeError
from qarcade.networks.network import Shape, Stage
from qarcade.networks.view import View, kernel_span

BATCH = 2

_aten = torch.ops.aten
# Operations, two for each multiply-add, of the products that PyTorch's counter leaves out. Arguments are shapes.
_PRODUCTS = {
    **dict.fromkeys([_aten.mv, _aten.dot, _aten.vdot], lambda first, *_, **__: 2 * math.prod(first)),
    **dict.fromkeys([_aten.addmv, _aten.addmv_], lambda _, first, *rest, **__: 2 * math.prod(first)),
    **dict.fromkeys(
        [_aten.addbmm, _aten.addmm_, _aten.baddbmm_], lambda _, first, second, **__: 2 * math.prod(first) * second[-1]
    ),
    _aten._trilinear: lambda first, weight, *_, **__: 2 * first[0] * math.prod(weight),
    **dict.fromkeys(
        [_aten._cdist_forward, _aten._euclidean_dist], lambda first, *_, out_shape: 2 * math.prod(out_shape) * first[-1]
    ),
}


@contextmanager
def unfused() -> Iterator[None]:
    """Attention and recurrent layers as their separate products, which their fused kernels would hide."""
    with ExitStack() as stack:
        stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        stack.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
        stack.callback(setattr, torch.backends.mkldnn, "enabled", torch.backends.mkldnn.enabled)
        torch.backends.mha.set_fastpath_enabled(False)
        torch.backends.mkldnn.enabled = False  # type: ignore[assignment]
        yield


def measure(module: nn.Module, observation_shape: Shape) -> list[Stage]:
    """A stage for each call of a layer, and for the products between layers. `module` is used up."""
    observations = torch.zeros(BATCH, *observation_shape)
    counter = FlopCounterMode(display=False, custom_mapping=_PRODUCTS)
    recorder = _Recorder(observations, counter)
    for layer in set(_layers(module)):
        layer.register_forward_pre_hook(recorder.before)
        layer.register_forward_hook(recorder.after)
    for weight in module.parameters():
        weight.requires_grad_(False)  # the counter would follow their gradients
    with torch.no_grad(), unfused(), counter:
        features = module.eval()(observations)

    if not isinstance(features, Tensor):
        raise QarcadeError(f"the network returned {type(features).__name__}. Return one tensor of features.")
    if features.ndim != 2 or len(features) != BATCH or not features.numel():
        raise QarcadeError(
            f"the network turns {tuple(observations.shape)} into {tuple(features.shape)}, "
            f"not into ({BATCH}, features). End it with nn.Flatten()."
        )
    if not features.is_floating_point():
        raise QarcadeError(f"the network returned {features.dtype} features. Return floating-point ones.")

    stages, output = recorder.stages, (features.shape[1],)
    parameters, macs = recorder.count_new_parameters(module), recorder.count_new_macs()
    if parameters or macs or not stages or stages[-1].output != output:
        stages.append(Stage("other", stages[-1].output if stages else observation_shape, output, parameters, macs))
    return stages


def _layers(module: nn.Module) -> Iterator[nn.Module]:
    if isinstance(module, torch.jit.ScriptModule):  # these take no hooks
        return
    if isinstance(module, nn.MultiheadAttention) or parametrize.is_parametrized(module) or not list(module.children()):
        yield module
    else:
        for child in module.children():
            yield from _layers(child)


def _pair(value: Any) -> Shape:
    return (value, value) if isinstance(value, int) else tuple(value)


class _Recorder:
    """Forward hooks. Receptive fields are followed for as long as tensors pass straight between modules."""

    def __init__(self, observations: Tensor, counter: FlopCounterMode) -> None:
        self._counter, self._macs = counter, 0
        self.stages: list[Stage] = []
        self._counted: set[Tensor] = set()
        self._views = {observations: View(tuple(observations.shape[2:]))}

    def count_new_parameters(self, module: nn.Module) -> int:
        """Shared weights count once."""
        new = set(module.parameters()) - self._counted
        self._counted |= new
        return sum(parameter.numel() for parameter in new)

    def count_new_macs(self) -> int:
        before, self._macs = self._macs, self._counter.get_total_flops() // (2 * BATCH)
        return self._macs - before

    def before(self, module: nn.Module, inputs: tuple[Any, ...]) -> None:
        if inputs and isinstance(inputs[0], Tensor) and (macs := self.count_new_macs()):
            shape = tuple(inputs[0].shape[1:])
            self.stages.append(Stage("functions", self.stages[-1].output if self.stages else shape, shape, macs=macs))

    def after(self, module: nn.Module, inputs: tuple[Any, ...], output: object) -> None:
        output = output[0] if isinstance(output, tuple) and output else output  # as of attention and recurrent layers
        if not (inputs and isinstance(inputs[0], Tensor) and isinstance(output, Tensor)):
            return
        before, after = tuple(inputs[0].shape[1:]), tuple(output.shape[1:])
        stage = Stage(type(module).__name__, before, after, self.count_new_parameters(module), self.count_new_macs())

        if isinstance(module, nn.Conv2d | nn.MultiheadAttention):
            stage = replace(stage, groups=module.groups if isinstance(module, nn.Conv2d) else module.num_heads)

        view = self._views.get(inputs[0])
        if isinstance(module, nn.Conv2d | nn.MaxPool2d | nn.AvgPool2d):
            stage = replace(stage, kernel=_pair(module.kernel_size), stride=_pair(module.stride))
            span = kernel_span(stage.kernel, _pair(getattr(module, "dilation", 1)))
            view = view and view.through(span, stage.stride)
        elif len(before) == 3 and math.prod(after[1:]) == 1:
            view = view and view.through(before[1:], (1, 1))
        if view:
            self._views[output] = view
        self.stages.append(replace(stage, field=view.field if view else ()))
