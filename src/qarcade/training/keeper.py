"""Keeping a run: its steps in replay and on disk, and its state in checkpoints."""

import time
from dataclasses import dataclass, field

import numpy as np
import torch

from qarcade.accelerate import Captured, Hardware
from qarcade.emulators.records import Records, as_bytes, empty_records
from qarcade.learning.learner import Learner
from qarcade.learning.replay import Replay
from qarcade.runs.checkpoint import Checkpoint, Counters
from qarcade.runs.folder import SNAPSHOT_SHARES, Summary
from qarcade.runs.writer import RunWriter
from qarcade.training.clock import Clock


@dataclass
class Keeper:
    writer: RunWriter
    replay: Replay
    store_inbox: Captured
    """Copies the actor's records, which are already on the device, to replay."""
    learner: Learner
    exploration: np.random.Generator
    counters: Counters
    clock: Clock
    hardware: Hardware
    saved_at: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        # Those that an earlier stretch passed stay as they are.
        begun, share = self.counters.steps > 0, self.clock.share_done()
        self._snapshots = {number: at for number, at in enumerate(SNAPSHOT_SHARES) if not begun or at > share}

    def keep_snapshots(self) -> None:
        for number, share in list(self._snapshots.items()):
            if share <= self.clock.share_done():
                self.writer.keep_snapshot(number, self.learner.player.state())
                del self._snapshots[number]

    def store(self, records: Records) -> None:
        self.store_inbox()
        self.writer.journal.append(records)

    def can_sample(self) -> bool:
        return self.replay.can_sample(self.writer.journal.written)

    def save_is_due(self) -> bool:
        return time.monotonic() - self.saved_at >= self.learner.settings.checkpoint_seconds

    def save(self, summary: Summary | None) -> None:
        """Without a summary, nothing is published."""
        counters, hardware = self.counters, self.hardware
        self.learner.refuse_non_finite(counters.steps)
        if missing := -self.writer.journal.written % self.learner.settings.envs:  # an error broke off the round
            self.replay.store(torch.from_numpy(as_bytes(blanks := empty_records(missing))).to(hardware.device))
            self.writer.journal.append(blanks)
        counters.updates, counters.seconds = self.learner.updates, self.clock.seconds()
        counters.exploration_state = dict(self.exploration.bit_generator.state)
        tensors = self.learner.state() | {"random": {hardware.device.type: hardware.random_state()}}
        if self.replay.priorities:
            tensors["priorities"] = self.replay.priorities.state(self.writer.journal.written)
        self.writer.commit(Checkpoint(counters, tensors), summary)
        self.saved_at = time.monotonic()

    def restore(self, checkpoint: Checkpoint) -> None:
        """Everything but the emulators, whose games start afresh."""
        hardware, ring, journal = self.hardware, self.replay.ring, self.writer.journal
        self.learner.load_state(checkpoint.tensors, checkpoint.counters.updates)
        self.exploration.bit_generator.state = checkpoint.counters.exploration_state or {}
        if (state := checkpoint.tensors["random"].get(hardware.device.type)) is not None:
            hardware.set_random_state(state)
        for position, records in journal.read():
            ring.written.fill_(position)
            for part in torch.from_numpy(as_bytes(records)).split(ring.capacity):
                ring.store(part.to(hardware.device))
        if self.replay.priorities:
            self.replay.priorities.load_state(checkpoint.tensors["priorities"], journal.written)
