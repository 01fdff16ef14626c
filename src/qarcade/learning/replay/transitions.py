"""Sampling n-step transitions from the ring."""

from typing import NamedTuple

import torch
from torch import Tensor

from qarcade.config.settings import STACK, Settings
from qarcade.emulators.records import terminal_outcome
from qarcade.learning.replay.priorities import Priorities
from qarcade.learning.replay.ring import Ring


class Batch(NamedTuple):
    positions: Tensor
    states: Tensor
    actions: Tensor
    returns: Tensor
    """Discounted rewards up to `next_states`."""
    discounts: Tensor
    """The factor on the value of `next_states`; 0 after a terminal."""
    next_states: Tensor
    weights: Tensor
    """Importance weights; 0 for a step whose outcome is unknown, as a time limit or a resume cut it."""

    def part(self, rows: slice) -> "Batch":
        return Batch(*(tensor[rows] for tensor in self))


class Replay:
    def __init__(self, settings: Settings, memory: Tensor) -> None:
        device = memory.device
        self.ring = Ring(memory, settings.envs)
        self.priorities = Priorities(len(memory), device) if settings.priority_exponent else None
        self._settings = settings
        self._ahead = settings.envs * torch.arange(1, settings.n_step + 1, device=device)
        self._powers = settings.discount ** torch.arange(settings.n_step + 1, device=device)
        # The newest positions lack their successors, and once the ring is full the oldest lack their stacks.
        self._too_new = settings.envs * settings.n_step
        self._too_old = settings.envs * (STACK - 1)

    def can_sample(self, written: int) -> bool:
        return written > self._too_new

    def store(self, records: Tensor) -> None:
        positions = self.ring.store(records)
        if self.priorities:
            self.priorities.admit(positions - self._too_new, positions >= self._too_new)
            self.priorities.retire(positions + self._too_old)

    def sample(self, count: int, beta: Tensor) -> Batch:
        written, capacity = self.ring.written, self.ring.capacity
        if self.priorities is None:
            oldest = torch.where(written > capacity, written - capacity + self._too_old, 0)
            span = written - self._too_new - oldest
            if recency := self._settings.recency:
                shares = torch.rand(count, dtype=torch.float64, device=self.ring.device) ** (1 + recency)
                return self.transitions(oldest + span - 1 - (shares * span).long())
            return self.transitions(oldest + torch.randint(2**62, (count,), device=self.ring.device) % span)
        slots, weights = self.priorities.sample(count, beta)
        batch = self.transitions(slots)  # a slot serves as a position, as both are taken modulo capacity
        return batch._replace(weights=batch.weights * weights)

    def transitions(self, positions: Tensor) -> Batch:
        actions, rewards, outcomes, ages = self.ring.fields(positions[:, None] + self._ahead)
        terminal = outcomes >= terminal_outcome(self._settings.life_ends_return)
        cut = (ages == 0) & ~terminal
        if self._settings.greedy_returns:  # Watkins 1989
            cut[:, 1:] |= actions[:, 1:].frac() > 0
        # A step counts if no cut comes at or before it, and no terminal before it.
        counted = ((cut | terminal).cumsum(1) == terminal) & ~cut
        lengths = counted.sum(1)
        if self._settings.clip_rewards:
            rewards = rewards.sign()
        return Batch(
            positions=positions,
            states=self.ring.stacks(positions),
            actions=actions[:, 0].long(),
            returns=(rewards * counted * self._powers[:-1]).sum(1),
            discounts=self._powers[lengths] * ~(terminal & counted).any(1),
            next_states=self.ring.stacks(positions + lengths * self.ring.envs),
            weights=counted[:, 0].float(),
        )
