"""Refusing a Python network that would train, act or be saved as something other than it is."""

import random
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from qarcade.config.code import Code
from qarcade.config.settings import ATARI_OBSERVATION
from qarcade.errors import QarcadeError
from qarcade.networks.python.measure import unfused

Build = Callable[[], nn.Module]

FAINT = 0.02  # a change of 1 in the input, after a division by 255 and any usual normalisation
BF16_TOLERANCE = 0.05


def check_network(code: Code, build: Build) -> None:
    with torch.random.fork_rng([]), _same_draws(0):
        for count in (1, 3):
            with code.running(f"acting on a batch of {count}"):
                if (features := _act(build(), _frames(count))).dim() != 2 or len(features) != count:
                    raise QarcadeError(
                        f"a batch of {count} gives features shaped {tuple(features.shape)}, not ({count}, features). "
                        "Keep the batch's dimension: use flatten(1) for squeeze()."
                    )
        with code.running("a first training pass"):
            _check_input_scale(build())
            _check_saved_whole(build(), build())


def survives_bf16(build: Build, device: torch.device) -> bool:
    """Whether autocast leaves the network's outputs and the types of its state as they are."""
    with torch.random.fork_rng([]), suppress(RuntimeError, TypeError):
        module, frames = build().to(device), _frames(3).to(device)
        types, exact = [tensor.dtype for tensor in module.buffers()], _act(module, frames)
        with torch.autocast(device.type, torch.bfloat16):
            rounded = _act(module, frames)
            _train(module, frames)
        close = (rounded - exact).norm() <= BF16_TOLERANCE * exact.norm()
        return bool(close) and types == [tensor.dtype for tensor in module.buffers()]
    return False


def _frames(count: int) -> Tensor:
    return torch.rand(count, *ATARI_OBSERVATION)


@contextmanager
def _same_draws(seed: int) -> Iterator[None]:
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        for start in (random.seed, np.random.seed, torch.default_generator.manual_seed):
            start(seed)
        yield


def _act(module: nn.Module, frames: Tensor) -> Tensor:
    with torch.no_grad(), torch.random.fork_rng([]), _same_draws(0):
        features: Tensor = module.eval()(frames.clone())
    return features.clone()


def _train(module: nn.Module, frames: Tensor) -> set[Tensor]:
    """One pass and back. Returns the weights that it reached."""
    with torch.enable_grad():
        total = module.train()(frames.clone()).sum()
    nodes, seen = [total.grad_fn] if total.grad_fn else [], set()
    while nodes:
        seen.add(node := nodes.pop())
        nodes += {parent for parent, _ in node.next_functions if parent} - seen
    if seen:
        total.backward()
    return {node.variable for node in seen if isinstance(getattr(node, "variable", None), nn.Parameter)}


def _check_saved_whole(trained: nn.Module, fresh: nn.Module) -> None:
    """Targets and saved agents are fresh builds with the trained one's state dict, so that must hold everything."""
    registered = set(trained.parameters())
    strays = _train(trained, _frames(3)) - registered
    _train(fresh, _frames(3))
    loose = [name for name, value in _attributes(trained) if _weights_in(value) - registered]
    if loose or strays:
        raise QarcadeError(
            f"{loose[0] if loose else 'it'} has weights that are not among the module's parameters(), so they would be "
            "neither trained nor saved. Make layers in __init__, as attributes or in an nn.ModuleList."
        )
    state = trained.state_dict()
    if other := [name for name, value in state.items() if not isinstance(value, Tensor) or value.is_sparse]:
        raise QarcadeError(f"its state {other[0]} is not a dense tensor, so it cannot be saved. Use register_buffer.")
    fresh.load_state_dict(state)
    frames = _frames(2)
    first, again, loaded = (_act(module, frames) for module in (trained, trained, fresh))
    if torch.equal(first, again) and not torch.allclose(first, loaded, 1e-5, 1e-7):
        theirs = dict(_attributes(fresh))
        names = [name for name, own in _attributes(trained) if _differ(own, theirs.get(name))]
        raise QarcadeError(
            f"its output depends on {names[0] if names else 'something'} that is not in its state_dict(), so the saved "
            "agent would not be the one that trained. Keep such values with register_buffer."
        )


def _attributes(module: nn.Module) -> Iterator[tuple[str, Any]]:
    for prefix, part in module.named_modules():
        own = {name: value for name, value in vars(part).items() if name not in ("_modules", "_parameters")}
        yield from (
            (f"{prefix}.{name}".lstrip("."), value) for name, value in (own | dict(part._buffers.items())).items()
        )


def _weights_in(value: object, depth: int = 3) -> set[Tensor]:
    if isinstance(value, nn.Module | nn.Parameter):
        return {
            each for each in (value.parameters() if isinstance(value, nn.Module) else [value]) if each.requires_grad
        }
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple | set) else ()
    return {weight for item in items if depth for weight in _weights_in(item, depth - 1)}


def _differ(first: object, second: object) -> bool:
    return isinstance(first, Tensor) and isinstance(second, Tensor) and not torch.equal(first, second)


class _ProductInputs(TorchDispatchMode):
    """Keeps what each convolution and matrix product is given."""

    def __init__(self, module: nn.Module, frames: Tensor) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.seen: list[Tensor] = []
        with unfused(), self:
            _act(module, frames)

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if operator.overloadpacket in flop_registry:
            self.seen += [argument.clone() for argument in args if isinstance(argument, Tensor)]
        return operator(*args, **(kwargs or {}))


def _check_input_scale(module: nn.Module) -> None:
    frames = _frames(2)
    black = _ProductInputs(module, 0 * frames).seen

    def reach(scale: int) -> float:
        """How far the input moves the first product that it reaches."""
        pairs = zip(black, _ProductInputs(module, scale * frames).seen, strict=False)
        return next(((a - b).abs().max().item() for a, b in pairs if a.shape == b.shape and _differ(a, b)), 1.0)

    if (faint := reach(1)) < FAINT and reach(255) > 200 * faint:
        raise QarcadeError(
            f"it shrinks its input about {1 / faint:.0f} times before the first layer, but qarcade has already divided "
            "the pixels by 255. Remove that division."
        )
