"""Symptoms of a network in trouble. They say what is wrong, not why."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from qarcade.config.settings import RECORD_BYTES, STACK, Settings
from qarcade.emulators.records import TIME_LIMIT, Records, are_steps, as_bytes, empty_records, terminal_outcome
from qarcade.emulators.source import PROBE, Rules, Source, independent_seeds
from qarcade.learning.replay import Ring
from qarcade.networks.q_network import QNetwork
from qarcade.networks.toml import layers

PROBE_STATES = 1024
DORMANT_THRESHOLD = 0.025
RANK_SHARE = 0.99
ONE_ACTION_SHARE = 0.98
ACTIVATIONS = (nn.ReLU6, nn.PReLU, *(getattr(nn, name) for name in layers.ACTIVATIONS.values()))
_CHUNK = 128


def probe_records(source: Source) -> Records:
    """Random play with a fixed seed, so the same for every run of a game."""
    records, random = empty_records(PROBE_STATES), np.random.default_rng(PROBE)
    with source.open(Rules(), [independent_seeds(1, PROBE)], cores=1) as (pool,):
        for index in range(PROBE_STATES):
            pool.receive(records[index : index + 1])
            pool.send(random.integers(len(source.actions), size=1))
    return records


def probe_states(records: Records) -> Tensor:
    ring = Ring(torch.empty((PROBE_STATES + STACK, RECORD_BYTES), dtype=torch.uint8), envs=1)
    return ring.stacks(ring.store(torch.from_numpy(as_bytes(records))))


def dormant_share(mean_activity: Tensor) -> float:
    """Units whose mean absolute activation is at most 0.025 of their layer's (Sokar et al. 2023)."""
    return (mean_activity <= DORMANT_THRESHOLD * mean_activity.mean()).float().mean().item()


def the_one_action(counts: Sequence[int]) -> int | None:
    """The action of a policy that ignores the screen, from how often each was its choice."""
    return int(np.argmax(counts)) if max(counts) >= ONE_ACTION_SHARE * sum(counts) > 0 else None


def has_diverged(value: float, overestimation: float | None, largest_reward: float, settings: Settings) -> bool:
    """Whether a state's value is past all that the rewards allow, or at a support's edge that no return bears out."""
    reward = 1.0 if settings.clip_rewards else largest_reward or 1.0
    support = settings.given_support if settings.loss in ("histogram", "categorical") else None
    edge = max(map(abs, support)) if support else np.inf
    pinned = value >= 0.95 * edge and abs(overestimation or 0) > edge / 2
    return pinned or not value <= 1.2 * reward * settings.horizon


def feature_rank(features: Tensor) -> int | None:
    """Fewest singular values that make 99% of their sum (Kumar et al. 2021). Needs more states than features."""
    if len(features) <= features.shape[1]:
        return None
    precise = features.double()
    running = torch.linalg.eigvalsh((precise.T @ precise).cpu()).clamp(min=0).sqrt().flip(0).cumsum(0)
    return int((running < RANK_SHARE * running[-1]).sum()) + 1 if running[-1] > 0 else 0


def _by_unit(output: Tensor, layer: nn.Module) -> Tensor:
    """A column for each of the layer's units. Those of tokens come last, and those of images after the batch."""
    linear = isinstance(layer, nn.Linear)
    units, order = layer.out_features if linear else layer.out_channels, (-1, 1) if linear else (1, -1)
    return output.movedim(next((axis for axis in order if output.shape[axis] == units), order[0]), -1).flatten(0, -2)


class Examiner:
    """Runs a plain copy of the network on the fixed states, and remembers its last policy."""

    def __init__(self, model: QNetwork, states: Tensor) -> None:
        self.model, self.states = model.eval(), states.to(model.gains.device)
        self._policy: Tensor | None = None
        self._varied = bool((states != states[0]).any())

    def examine(self) -> dict[str, Any]:
        activity: dict[str, Tensor] = {}
        in_this_pass: dict[str, Tensor] = {}
        weighted: list[nn.Module] = []  # the convolutions and linear layers so far in this pass

        def watch(module: nn.Module, _inputs: Any, output: Tensor) -> None:
            if not isinstance(module, ACTIVATIONS):
                weighted.append(module)
            elif weighted and output.dim() > 1:
                name = f"{'fc' if isinstance(weighted[-1], nn.Linear) else 'conv'}{len(weighted)}"
                in_this_pass.setdefault(name, _by_unit(output, weighted[-1]).abs().mean(0))

        watched = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d, *ACTIVATIONS)
        hooks = [part.register_forward_hook(watch) for part in self.model.body.modules() if isinstance(part, watched)]
        q_parts, features = [], []
        for chunk in self.states.split(_CHUNK):
            weighted.clear()
            in_this_pass.clear()
            features.append(self.model.eval().body(self.model.view(chunk / 255)).float())
            q_parts.append(self.model.predict(features[-1], noise=False).q)
            # A network that calls its activations as functions shows only its output.
            shown = in_this_pass or {"features": features[-1].abs().mean(0)}
            activity = {name: activity.get(name, 0) + per_unit for name, per_unit in shown.items()}
        for hook in hooks:
            hook.remove()

        q = torch.cat(q_parts) * self.model.unit
        previous, self._policy = self._policy, q.argmax(1)
        largest = q.abs().max().item()
        return {
            "dormant": {name: dormant_share(per_unit) for name, per_unit in activity.items()},
            "feature_rank": feature_rank(torch.cat(features)) if np.isfinite(largest) else None,
            "features": features[0].shape[1],
            "policy_churn": None if previous is None else (previous != self._policy).float().mean().item(),
            "max_abs_q": largest,
            "max_abs_value": q.amax(1).abs().max().item(),
            "one_action": the_one_action(self._policy.bincount().tolist()) if self._varied else None,
        }


class Overestimation:
    """Max Q when acting, less the return that followed, over one pool's training games.

    The returns of an episode's states add up to the sum of reward k times (1 + d + ... + d^k), so nothing
    is stored per step. An episode cut by the time limit has no known returns, and is left out.
    """

    def __init__(self, size: int, settings: Settings) -> None:
        self._settings = settings
        self._reach, self._excess, self._states = np.zeros((3, size))
        self.total_excess = self.total_states = 0.0

    def predicted(self, q: NDArray[np.float32]) -> None:
        self._excess += q.max(1)
        self._states += 1

    def observed(self, records: Records) -> None:
        settings = self._settings
        self._reach = are_steps(records) * (1 + settings.discount * self._reach)
        self._excess -= self._reach * (np.sign(records["reward"]) if settings.clip_rewards else records["reward"])
        terminal = records["outcome"] >= terminal_outcome(settings.life_ends_return)
        if (over := terminal | (records["outcome"] == TIME_LIMIT)).any():
            self.total_excess += self._excess[terminal].sum()
            self.total_states += self._states[terminal].sum()
            self._reach[over] = self._excess[over] = self._states[over] = 0


def take_overestimation(pools: list[Overestimation]) -> float | None:
    """The mean over episodes that ended since the last call."""
    excess, states = sum(pool.total_excess for pool in pools), sum(pool.total_states for pool in pools)
    for pool in pools:
        pool.total_excess = pool.total_states = 0.0
    return float(excess / states) if states else None
