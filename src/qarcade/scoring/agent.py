"""A trained agent, for use in any program."""

import json
import os
from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from qarcade.accelerate import Engine, Hardware, find_device
from qarcade.accelerate.hardware import default_fp32
from qarcade.config.code import Code, Factory, reopen_part
from qarcade.config.settings import STACK
from qarcade.emulators.screens import Lens, to_frame
from qarcade.errors import QarcadeError
from qarcade.learning.objectives import OBJECTIVES
from qarcade.learning.parts import Parts
from qarcade.networks import NetworkChoice, reopen_network
from qarcade.networks.q_network import QNetwork
from qarcade.runs.folder import BEST_WEIGHTS, LATEST_WEIGHTS, Run, run_or_bundled_agent
from qarcade.runs.storage import load_tensors


class _Observed(np.ndarray):
    """A stack from `observe`, which is cropped already."""


class Agent:
    """Plays greedily. `network` is an ordinary module, from floats in [0, 1] to Q-values."""

    def __init__(self, run: Run, network: QNetwork, steps: int, parts: Parts) -> None:
        self._parts = parts
        self.run, self.network, self.steps = run, network, steps
        self.config = run.config
        self.crops = self.config.settings.crop and self.config.atari
        self._lens = Lens(**self.config.environment["lens"]) if self.config.environment else Lens()
        self._first_action = 0 if self.config.atari else int(self.config.actions[0])
        self._frames: deque[NDArray[np.uint8]] = deque(maxlen=STACK)

    def q_values(self, stack: ArrayLike) -> NDArray[np.float32]:
        """The value of each action, for a uint8 (4, 84, 84) stack or a batch of them."""
        stacks = stack if isinstance(stack, torch.Tensor) else torch.from_numpy(np.array(stack))
        shape = self.config.observation_shape
        if stacks.dtype != torch.uint8 or stacks.shape[-3:] != shape or stacks.dim() > 4:
            raise QarcadeError(
                f"The agent takes uint8 stacks shaped {shape}, or a batch of them, not {stacks.dtype} shaped "
                f"{tuple(stacks.shape)}. For a raw screen, use act_on_screen."
            )
        if self.crops and not isinstance(
            stack, _Observed
        ):  # as from Gymnasium's wrapper, which scales the whole screen
            stacks = torch.from_numpy(to_frame(stacks.cpu().numpy(), crop=True))
        with torch.no_grad():
            batch = stacks.reshape(-1, *shape).to(self.network.gains.device, torch.float32) / 255
            q: NDArray[np.float32] = self.network(batch).cpu().numpy()
        return q if stacks.dim() == 4 else q[0]

    def act(self, stack: ArrayLike) -> Any:
        """The greedy action: an int for one stack, an array for a batch."""
        actions = self.q_values(stack).argmax(-1) + self._first_action
        return actions if actions.ndim else int(actions)

    def observe(self, screen: ArrayLike, earlier: ArrayLike | None = None) -> NDArray[np.uint8]:
        """Add an observation to this game's recent frames, and return their stack.

        With the screen one emulator frame `earlier`, the brighter grey of each pixel counts, as in training.
        """
        pictures, stored = [np.asarray(each) for each in (screen, earlier) if each is not None], self.config.environment
        if stored and list(pictures[0].shape) != stored["shape"]:
            raise QarcadeError(
                f"This agent's observations are shaped {tuple(stored['shape'])}, not {pictures[0].shape}."
            )
        if not stored and pictures[0].dtype != np.uint8:
            raise QarcadeError(f"A screen is uint8, from 0 to 255, not {pictures[0].dtype}.")
        match pictures[0].shape:
            case (_, _, _, _) | (2 | 4, _, _) if not stored:  # a stack, of which the newest frame is last
                pictures = [each[-1] for each in pictures]
        frame = to_frame(np.maximum.reduce([self._lens.grey(each) for each in pictures]), self.crops)
        self._frames.extend([frame] * (1 if self._frames else STACK))
        return np.stack(self._frames).view(_Observed)

    def act_on_screen(self, screen: ArrayLike, earlier: ArrayLike | None = None) -> int:
        """An observation in, an action out. Call it once a step, and `reset` before each new game."""
        return int(self.act(self.observe(screen, earlier)))

    def reset(self) -> None:
        self._frames.clear()

    def engine(self, hardware: Hardware) -> Engine:
        """A network that is run as written gets bf16 only if it trained with it."""
        bf16 = hardware.bf16 and (self._parts.rewritable or self.config.hardware.get("precision") == "bf16")
        return self._parts.engine(self.network, replace(hardware, bf16=bf16))


def load(
    run: str | os.PathLike[str],
    *,
    net: NetworkChoice | None = None,
    loss: str | Factory | None = None,
    best: bool = False,
    snapshot: int | None = None,
    device: str = "cpu",
) -> Agent:
    """Open a run's latest weights, those of its `best` periodic evaluation, or a `snapshot`, from 0.

    A run with a Python network needs that `net` again, and one whose own loss changes how Q is read needs that
    `loss`: nothing is imported on a run folder's word.
    """
    folder = run_or_bundled_agent(run)
    config = folder.config
    place = find_device(device)
    path = folder.path / (BEST_WEIGHTS if best else LATEST_WEIGHTS) if snapshot is None else folder.snapshot(snapshot)
    if not path.is_file():
        reason = "best weights need a run with an evaluation" if best else "they come with the first checkpoint"
        reason = reason if snapshot is None else "a run takes its snapshots as it trains"
        raise QarcadeError(f"{folder} has no {path.name}: {reason}.")
    described = reopen_network(config.network, net)
    weights, note = load_tensors(path)
    misfit = QarcadeError(f"{path} does not fit the network that config.json describes.")
    if described.size(config.observation_shape, 1).parameters > sum(map(torch.numel, weights.values())):
        raise misfit  # before building it, as an edited description could be of any size
    own, stored = {}, config.parts.get("loss", {})
    stand_in = OBJECTIVES.get(str(stored.get("reads_as"))) if loss is None else None
    if config.settings.loss not in OBJECTIVES:
        own = {"loss": Code(stand_in) if stand_in else reopen_part("loss", stored, loss)}
    parts = Parts(described, len(config.actions), config.settings, own)
    with torch.random.fork_rng([]), default_fp32():
        network = parts.model()
    if stand_in:  # the layers of an auxiliary loss play no part in acting
        kept = network.state_dict().keys()
        weights = {name: part for name, part in weights.items() if name in kept or not name.startswith("objective.")}
    try:
        network.load_state_dict(weights)
    except RuntimeError:
        raise misfit from None
    return Agent(folder, network.to(place).eval(), json.loads(note)["step"], parts)
