"""What training and scoring need from a game."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from qarcade.emulators.records import Records

SKIP = -1  # in place of an action: this game is not needed any more

# Purposes, so that no two uses of one seed share a random stream.
TRAINING, EXPLORATION, SCORING, PERIODIC_SCORING, PROBE = range(5)


@dataclass(frozen=True)
class Rules:
    sticky_actions: float = 0.0
    noop_max: int = 30
    max_frames: int = 108_000


class Pool(Protocol):
    """Games that step together. The first `receive` gives their first frames, and needs no `send`."""

    size: int

    def send(self, actions: NDArray[np.int64]) -> None: ...

    def receive(self, records: Records) -> None: ...


class Source(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def actions(self) -> list[str]: ...

    @property
    def single(self) -> bool:
        """Whether there is just one game to be had."""
        ...

    def open(
        self, rules: Rules, seeds: Sequence[Sequence[int]], cores: int, skippable: bool = False, pinned: bool = False
    ) -> AbstractContextManager[list[Pool]]:
        """One pool for each list of seeds. Several pools must take turns, in order.

        Games of a `skippable` pool cost nothing once they are sent SKIP. `pinned` keeps each worker to one core.
        """
        ...


def independent_seeds(count: int, *entropy: int) -> list[int]:
    """Emulator seeds. Consecutive ones would make runs seeded 0 and 1 share nearly all their games."""
    seeds: list[int] = np.random.default_rng(entropy).integers(1, 2**31 - 1, count).tolist()
    return seeds
