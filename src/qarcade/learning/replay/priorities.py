"""Prioritized sampling (Schaul et al. 2016) as a two-level tree of sums, in a fixed number of operations."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

# Every stored step keeps some chance, and no sum can overflow.
LOWEST, HIGHEST = 1e-6, 1e12


class Priorities:
    def __init__(self, capacity: int, device: torch.device) -> None:
        self._capacity = capacity
        self._width = math.isqrt(capacity - 1) + 1
        self.values = torch.zeros(self._width**2, device=device)
        self.highest_seen = torch.ones((), device=device)
        self._blocks = self.values.view(self._width, self._width)
        self._sums = torch.zeros(self._width, device=device)

    def admit(self, positions: Tensor, valid: Tensor) -> None:
        """New steps get the highest priority so far, so that each is likely to be seen once."""
        self._write(positions, self.highest_seen * valid)

    def retire(self, positions: Tensor) -> None:
        self._write(positions, torch.zeros_like(positions, dtype=torch.float32))

    def update(self, positions: Tensor, priorities: Tensor) -> None:
        bounded = priorities.nan_to_num(nan=LOWEST).clamp(LOWEST, HIGHEST)
        torch.maximum(self.highest_seen, bounded.max(), out=self.highest_seen)
        self._write(positions, bounded)

    def sample(self, count: int, beta: Tensor) -> tuple[Tensor, Tensor]:
        """Slots, and their importance weights relative to the largest in the batch."""
        blocks = _draw(self._sums.expand(count, -1))
        slots = blocks * self._width + _draw(self._blocks[blocks])
        chosen = self.values[slots]
        return slots, (chosen.min() / chosen) ** beta

    def _write(self, positions: Tensor, priorities: Tensor) -> None:
        slots = positions % self._capacity
        self.values[slots] = priorities
        blocks = slots // self._width
        self._sums[blocks] = self._blocks[blocks].sum(1)

    def state(self, written: int) -> dict[str, Tensor]:
        """In order of age, so that it also fits a ring of another capacity."""
        slots = self._latest_slots(written, min(written, self._capacity))
        return {"values": self.values[slots], "highest_seen": self.highest_seen}

    def load_state(self, state: Mapping[str, Tensor], written: int) -> None:
        slots = self._latest_slots(written, len(state["values"]))
        self.values[slots] = state["values"].to(self.values.device)
        self.highest_seen.copy_(state["highest_seen"])
        torch.sum(self._blocks, 1, out=self._sums)

    def _latest_slots(self, written: int, count: int) -> Tensor:
        return torch.arange(written - count, written, device=self.values.device) % self._capacity


def _draw(weights: Tensor) -> Tensor:
    """One index per row, in proportion to its weight. Rounding cannot select a weight of zero."""
    cumulative = weights.cumsum(1)
    threshold = torch.rand(len(weights), 1, device=weights.device) * cumulative[:, -1:]
    return ((cumulative >= threshold) & (weights > 0)).byte().argmax(1)
