"""A ring of records on one device, and the stacks of frames that they form."""

import torch
from torch import Tensor

from qarcade.config.settings import FRAME_SIDE, STACK
from qarcade.emulators.records import FRAME_BYTES


class Ring:
    """Emulators write in a fixed order, so the record after position p, in the same game, is at p + envs.

    Positions count every record ever written. All shapes are fixed and the cursor is a tensor, so every
    method can be captured in a CUDA graph.
    """

    def __init__(self, memory: Tensor, envs: int) -> None:
        """`memory` is uint8, shaped (capacity, RECORD_BYTES), and need not be initialised."""
        device = memory.device
        self.capacity, self.envs, self.device = len(memory), envs, device
        self.written = torch.zeros((), dtype=torch.int64, device=device)
        self._words = memory.view(torch.int64)  # wide elements copy fastest
        self._frames = self._words[:, : FRAME_BYTES // 8]
        self._fields = self._words[:, FRAME_BYTES // 8 :].view(torch.float32)
        self._steps_back = torch.arange(STACK - 1, -1, -1, device=device)

    def store(self, records: Tensor) -> Tensor:
        """Append uint8 records, at most `capacity` at once, and return their positions."""
        positions = self.written + torch.arange(len(records), device=self.device)
        self._words.index_copy_(0, positions % self.capacity, records.view(torch.int64))
        self.written += len(records)
        return positions

    def fields(self, positions: Tensor) -> tuple[Tensor, ...]:
        """Action, reward, outcome and age, each shaped like `positions`."""
        return self._fields[positions % self.capacity].unbind(-1)

    def stacks(self, positions: Tensor) -> Tensor:
        """The observation at each position. Early in a game, its first frame is repeated."""
        ages = self.fields(positions)[3].long()
        frames = positions[:, None] - self.envs * torch.minimum(self._steps_back, ages[:, None])
        words = self._frames.index_select(0, frames.flatten() % self.capacity)
        return words.view(torch.uint8).view(-1, STACK, FRAME_SIDE, FRAME_SIDE)

    def mean_frame(self, most: int = 2048) -> Tensor:
        """Of frames spread evenly over all that is stored. This waits for the device."""
        stored = min(int(self.written), self.capacity)
        slots = torch.linspace(0, stored - 1, min(stored, most), device=self.device).long()
        frames = self._frames[slots].view(torch.uint8)
        return frames.mean(0, dtype=torch.float32).round().byte().view(FRAME_SIDE, FRAME_SIDE)
