"""Playing: from the emulators' records to their next actions."""

import numpy as np
import torch
from numpy.typing import NDArray

from qarcade.accelerate import Captured, Engine, Hardware, Mirror
from qarcade.config.settings import RECORD_BYTES, STACK
from qarcade.emulators.records import RECORD, Records
from qarcade.errors import Say
from qarcade.learning.replay import Ring


class Actor:
    """Chooses actions for pools of `pool_size` games, which take turns.

    A turn is: fill `records()`, `inbox.upload()`, `think()`, then `choose()`. Only the last waits for the device.
    """

    def __init__(self, engine: Engine, hardware: Hardware, envs: int, pool_size: int, noise: bool, say: Say) -> None:
        self._engine, self._noise = engine, noise
        self._recent = Ring(hardware.allocate((STACK * envs, RECORD_BYTES)), envs)
        self.inbox = Mirror((pool_size, RECORD_BYTES), torch.uint8, hardware.device)
        self._q = Mirror((pool_size, engine.network.actions), torch.float32, hardware.device)
        self._needed: slice | torch.Tensor = slice(None)
        self._think = Captured(self._compute_q, engine.capturable, say)

    def records(self) -> Records:
        return self.inbox.array().view(RECORD)[:, 0]

    def attend_only(self, places: list[int]) -> None:
        """Spare the network the other games. A captured graph has a fixed shape, and takes no longer for them."""
        if not self._engine.capturable:
            self._needed = torch.tensor(places)

    def think(self) -> None:
        self._think()
        self._q.download()

    def q_values(self) -> NDArray[np.float32]:
        return np.asarray(self._q.array(), np.float32)

    def choose(self, epsilon: float, random: np.random.Generator, temperature: float = 0.0) -> NDArray[np.int64]:
        return epsilon_greedy(self.q_values(), epsilon, random, temperature)

    def _compute_q(self) -> None:
        positions = self._recent.store(self.inbox.device)[self._needed]
        self._q.device[self._needed] = self._engine.q_values(self._recent.stacks(positions), self._noise)


def epsilon_greedy(
    q: NDArray[np.float32], epsilon: float, random: np.random.Generator, temperature: float = 0.0
) -> NDArray[np.int64]:
    count, actions = q.shape
    if temperature:
        # Every second game only. The noise drowns young Q-values, and with no greedy play Enduro is never learned.
        q = q.copy()
        q[1::2] += random.gumbel(scale=temperature, size=q[1::2].shape)  # its highest is a draw from the softmax
    return np.where(random.random(count) < epsilon, random.integers(actions, size=count), q.argmax(1))
