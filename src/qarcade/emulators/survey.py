"""What a little random play shows of an environment: how to see it, and what tells it from another."""

import hashlib
import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

from qarcade.config.fingerprint import differ, fingerprint
from qarcade.emulators.screens import Lens, to_frame
from qarcade.errors import QarcadeError

FAINT, STRONG = 16, 64  # grey levels
_ONLOOKERS = ("Record", "Monitor", "Render", "Checker", "OrderEnforcing")  # wrappers that change nothing
_INCIDENTAL = {"self", "env", "render_mode", "seed"}


@dataclass(frozen=True)
class Sample:
    games: list[list[NDArray[Any]]]
    """Their observations."""
    outcomes: list[tuple[float, bool, bool]]

    @property
    def changes(self) -> list[tuple[NDArray[Any], NDArray[Any]]]:
        return [pair for game in self.games for pair in pairwise(game) if not np.array_equal(*pair)]

    @property
    def digest(self) -> str:
        digest = hashlib.sha256(repr([(f"{reward:.4g}", *ends) for reward, *ends in self.outcomes]).encode())
        for game in self.games:
            digest.update(np.asarray(game, np.float16 if game[0].dtype.kind == "f" else None).tobytes())
        return digest.hexdigest()[:16]


def choose_lens(space: Box, sample: Sample) -> Lens:
    """Refuses observations whose frames would not show what they do."""
    low, high = float(space.low.min()), float(space.high.max())
    lens = Lens(low, high if 0 < high - low < np.inf else low + 1, _stack_axis(space.shape, sample))
    observations = [observation for game in sample.games for observation in game]
    lens.levels(observations[0])  # refuses shapes that are not pictures
    if lens.white != high:
        raise QarcadeError("its observations need finite bounds, to scale them to grey levels.")
    least, most = (float(extreme([extreme(each) for each in observations])) for extreme in (np.min, np.max))
    slack = (high - low) / STRONG
    if 0 < most - least < (high - low) * FAINT / 255 or least < low - slack or most > high + slack:
        raise QarcadeError(
            f"its observations lie from {least:.3g} to {most:.3g}, and its observation_space says {low:g} to "
            f"{high:g}, so frames would not show them. Give it true bounds, and draw coded tiles as distinct greys."
        )
    changed = hidden = 0
    for before, after in pairwise(observations):
        strong = np.atleast_3d(np.abs(lens.levels(after) - lens.levels(before))).max(2) > STRONG
        changed += int(strong.sum())
        hidden += int((strong & (np.abs(lens.grey(after) - lens.grey(before)) < FAINT / 2)).sum())
    if hidden > changed / 2:
        raise QarcadeError("its colours differ, but not as greys, which is what the agent sees. Vary their brightness.")
    frames = np.array([to_frame(lens.grey(each)) for each in observations])
    if changed and np.ptp(frames, axis=0).max() < FAINT / 4:
        raise QarcadeError("what changes in its pictures is too small to show at 84x84. Crop them, or draw it larger.")
    return lens


def _stack_axis(shape: tuple[int, ...], sample: Sample) -> int | None:
    """Shapes cannot tell a stack over time from colours or planes. In a stack, each step moves the frames along."""
    if len(shape) != 3:
        return 0 if len(shape) == 4 else None
    for axis in (-1,) if shape[-1] in (1, 3) else (0,) if shape[0] in (1, 3) else (0, -1):
        moved = [
            np.array_equal(np.delete(before, 0, axis), np.delete(after, -1, axis)) for before, after in sample.changes
        ]
        if all(moved) and (moved or shape[axis] not in (1, 3)):
            return axis
    return None


def arguments_of(env: gymnasium.Env[Any, Any]) -> dict[str, str]:
    """A fingerprint of each argument that the environment and its wrappers were made with, where they keep it."""
    found: dict[str, object] = dict(env.unwrapped.spec.kwargs) if env.unwrapped.spec else {}
    layers = [env]
    while isinstance(layers[-1], gymnasium.Wrapper):
        layers.append(layers[-1].env)
    layers = [
        layer for layer in layers if not any(word in type(layer).__name__ for word in _ONLOOKERS) or layer is layers[-1]
    ]
    for layer in layers:
        prefix = "" if layer is layers[-1] else f"{type(layer).__name__}."
        for name in inspect.signature(type(layer).__init__).parameters:
            value = vars(layer).get(name, vars(layer).get(f"_{name}", ...))
            if value is not ... and not isinstance(value, list):  # a list may be a log
                found[prefix + name] = value
    return {name: fingerprint(value) for name, value in found.items() if name.rpartition(".")[2] not in _INCIDENTAL}


def difference(stored: Mapping[str, Any], now: Mapping[str, Any]) -> str | None:
    """How an environment is known to differ from the one that a run stored."""
    if changed := [name for name, value in stored["arguments"].items() if differ(value, now["arguments"].get(name))]:
        return f"its {changed[0]} differs"
    if None not in (stored["play"], now["play"]) and stored["play"] != now["play"]:
        return "the same seed and actions give other observations or rewards"
    return None
