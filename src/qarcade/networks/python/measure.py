"""Running a Python network once, to check its output and to measure its layers."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from qarcade.errors import QarcadeError
from qarcade.networks.network import Shape, Stage
from qarcade.networks.view import View, kernel_span

BATCH = 2


def probe(module: nn.Module, observation_shape: Shape) -> list[Stage]:
    """A stage for each call of an innermost module. This also gives lazy modules their weights."""
    observations = torch.zeros(BATCH, *observation_shape)
    recorder = _Recorder(observations)
    modes = {part: part.training for part in module.modules()}
    hooks = [part.register_forward_hook(recorder) for part in modes if _is_layer(part)]
    with torch.no_grad():
        features = module.eval()(observations)
    for hook in hooks:
        hook.remove()
    for part, training in modes.items():
        part.training = training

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
    unseen = recorder.count_new_parameters(module)
    if unseen or not stages or stages[-1].output != output:
        stages.append(Stage("other", stages[-1].output if stages else observation_shape, output, unseen))
    return stages


def _is_layer(module: nn.Module) -> bool:
    if isinstance(module, torch.jit.ScriptModule):  # these take no hooks
        return False
    return isinstance(module, nn.Conv2d | nn.Linear) or not list(module.children())


def _pair(value: Any) -> Shape:
    return (value, value) if isinstance(value, int) else tuple(value)


class _Recorder:
    """A forward hook. Receptive fields are followed for as long as tensors pass straight between modules."""

    def __init__(self, observations: Tensor) -> None:
        self.stages: list[Stage] = []
        self._counted: set[Tensor] = set()
        self._views = {observations: View(tuple(observations.shape[2:]))}

    def count_new_parameters(self, module: nn.Module) -> int:
        """Shared weights count once."""
        new = set(module.parameters()) - self._counted
        self._counted |= new
        return sum(parameter.numel() for parameter in new)

    def __call__(self, module: nn.Module, inputs: tuple[Any, ...], output: object) -> None:
        if not (inputs and isinstance(inputs[0], Tensor) and isinstance(output, Tensor)):
            return
        before, after = tuple(inputs[0].shape[1:]), tuple(output.shape[1:])
        stage = Stage(type(module).__name__, before, after, self.count_new_parameters(module))
        if isinstance(module, nn.Conv1d | nn.Conv2d | nn.Conv3d | nn.Linear):
            stage = replace(stage, macs=math.prod(module.weight.shape[1:]) * output.numel() // BATCH)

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
