"""How much signal and gradient reach each layer of a new network, on real frames, under a recipe."""

import math
from dataclasses import dataclass
from functools import cache, partial

import torch
from torch import Tensor, nn

from qarcade.accelerate import Hardware, choose_hardware
from qarcade.config.recipe import Overrides, Recipe, parse_overrides
from qarcade.config.settings import ATARI_OBSERVATION, RECORD_BYTES, Settings
from qarcade.emulators.atari import Atari
from qarcade.emulators.records import Records, as_bytes
from qarcade.errors import to_stderr
from qarcade.learning.learner import Learner
from qarcade.learning.parts import Parts
from qarcade.learning.replay import Batch, Replay
from qarcade.networks import Network
from qarcade.scoring.diagnostics import probe_records, probe_states

MOST_MACS = 6e9  # of one pass over all samples, which keeps a large network to seconds
SAMPLES = (128, 1024)
STATES = 64
FAINT_Q = 3e-5  # the paper's `nature`, which learned, starts at three times this
STUCK = 1e-6


@dataclass(frozen=True)
class Reading:
    layer: str
    signal: float
    """The deviation of its outputs from state to state."""
    gradient: float
    """The root mean square over its weights and the updates."""
    step: float
    """The size of an update, as a share of that of its weights."""


@dataclass(frozen=True)
class FirstSteps:
    layers: list[Reading]
    q_signal: float

    @property
    def warnings(self) -> list[str]:
        if not all(math.isfinite(each.signal + each.gradient) for each in self.layers):
            return ["Its outputs or gradients are not finite. Look for a division by zero, or set init=he."]
        found = []
        if self.q_signal < FAINT_Q:
            found.append("Q hardly depends on the screen. Try init=he, normalisation or skip connections.")
        if cut_off := [each.layer for each in self.layers if not each.gradient]:
            found.append(f"No gradient reaches {', '.join(cut_off)}.")
        if stuck := [each.layer for each in self.layers if each.gradient and each.step < STUCK]:
            found.append(
                f"An update changes {', '.join(stuck)} by less than a millionth, so expect a long flat curve. "
                "Try init=he, optimizer=adam or a higher learning_rate."
            )
        return found


class _EvenReplay(Replay):
    """Its batches together have their share of the rewards. A few rewards make most of the first gradients."""

    def __init__(self, settings: Settings, records: Records, batches: int) -> None:
        super().__init__(settings, torch.empty((2 * len(records), RECORD_BYTES), dtype=torch.uint8))
        self.store(torch.from_numpy(as_bytes(records)))
        by_return = self.transitions(torch.arange(len(records) - settings.n_step)).returns.abs().argsort(stable=True)
        places = torch.linspace(0, len(by_return) - 1, batches * settings.batch_size).long()
        self._batches = iter(by_return[places].view(-1, batches).T)

    def sample(self, count: int, beta: Tensor) -> Batch:
        return self.transitions(next(self._batches))


def _measure(parts: Parts, records: Records, hardware: Hardware) -> FirstSteps:
    """Every update starts from the first weights."""
    settings = parts.settings
    samples = MOST_MACS / max(1, parts.network.size(ATARI_OBSERVATION, parts.actions).macs)
    updates = math.ceil(min(max(samples, SAMPLES[0]), SAMPLES[1]) / settings.batch_size)
    with hardware.tuned(seed=0):
        replay = _EvenReplay(settings, records, updates)
        learner = Learner(parts, replay, hardware, group=1, compiled=False, say=to_stderr)
        network = learner.online.network
        layers = _named_layers(network)
        first = {layer: layer.get_parameter("weight").clone() for layer in layers}
        kept = {weights: weights.clone() for weights in network.parameters()}
        gradients, steps = dict.fromkeys(layers, 0.0), dict.fromkeys(layers, 0.0)

        def note(layer: nn.Module, gradient: Tensor) -> None:
            gradients[layer] += _mean_square(gradient.to_dense()) / updates

        for layer in layers:  # on arrival, as an update changes gradients in place
            layer.get_parameter("weight").register_hook(partial(note, layer))
        for update in range(1, updates + 1):
            learner.catch_up(update, progress=0.0)
            for layer in layers:
                steps[layer] += _mean_square(layer.get_parameter("weight") - first[layer]) / updates
            for weights, start in kept.items():
                weights.copy_(start)

        signals: dict[nn.Module, float] = {}
        for layer in layers:
            layer.register_forward_hook(lambda layer, _, output: signals.update({layer: _spread(output)}))
        states = probe_states(records)
        q = learner.online.q_values(states[:: len(states) // STATES])
    readings = [
        Reading(
            name, signals[layer], gradients[layer] ** 0.5, (steps[layer] / (_mean_square(first[layer]) or 1)) ** 0.5
        )
        for layer, name in layers.items()
        if layer in signals
    ]
    return FirstSteps(readings, _spread(q))


def _named_layers(network: nn.Module) -> dict[nn.Module, str]:
    """The convolutions and linear layers that are trained, numbered as in a run's diagnostics."""
    named: dict[nn.Module, str] = {}
    for path, layer in network.named_modules():
        own = dict(layer.named_parameters(recurse=False))
        if isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d) and "weight" in own:
            numbered = f"{'fc' if isinstance(layer, nn.Linear) else 'conv'}{len(named) + 1}"
            named[layer] = (
                numbered
                if path.startswith("body")
                else path.replace(".", " ").removesuffix(" output").replace("advantage", "head")
            )
    return {layer: name for layer, name in named.items() if layer.get_parameter("weight").requires_grad}


def _mean_square(values: Tensor) -> float:
    return values.double().square().mean().item()


def _spread(outputs: Tensor) -> float:
    """A layer may have been run on the positions of all the states at once."""
    by_state = outputs.reshape(STATES, -1) if outputs.numel() % STATES == 0 else outputs
    return _mean_square(by_state - by_state.mean(0)) ** 0.5 if by_state.ndim else 0.0


def examine_start(network: Network, recipe: Recipe, overrides: Overrides, game: str) -> FirstSteps:
    settings, own = recipe.settle(parse_overrides(overrides), python=bool(network.code))
    plainly = {"envs": 1, "warmup_steps": 0, "update_every": 1, "updates_per_step": 1, "target_every": 10**6}
    settings = settings.model_copy(update=plainly | {"rewrite": False, "precision": "fp32"})
    source = Atari.under(game, settings)
    parts = Parts(network, len(source.actions), settings, own)
    return _measure(parts, _cached_records(source), choose_hardware("cpu", settings))


_cached_records = cache(probe_records)
