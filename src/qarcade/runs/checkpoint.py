"""The checkpoint: one file whose replacement commits a run's progress."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from torch import Tensor

from qarcade.errors import QarcadeError
from qarcade.runs.journal import Segment
from qarcade.runs.storage import load_tensors, save_tensors

TensorGroups = dict[str, dict[str, Tensor]]


class Counters(BaseModel):
    """All that a run knows beside its tensors."""

    steps: int = 0
    updates: int = 0
    rewarded_steps: int = 0
    reward_sizes: dict[int, int] = {}
    """How many rewards have had each binary exponent."""
    largest_reward: float = 0.0
    seconds: float = 0.0
    playing_seconds: float = 0.0
    """Time since the first step, which is what `minutes` limits."""
    timed_steps: int = 0
    seconds_by_phase: dict[str, float] = {}
    last_logged: dict[str, int] = {}
    """The step of each periodic log's latest line."""
    best_score: float | None = None
    best_step: int | None = None
    exploration_state: dict[str, Any] | None = None
    log_bytes: dict[str, int] = {}
    replay_segments: list[Segment] = []


@dataclass(frozen=True)
class Checkpoint:
    counters: Counters
    tensors: TensorGroups

    def save(self, path: Path) -> None:
        flat = {f"{group}/{name}": part for group, parts in self.tensors.items() for name, part in parts.items()}
        save_tensors(path, flat, self.counters.model_dump_json())

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        flat, note = load_tensors(path)
        tensors: TensorGroups = defaultdict(dict)
        for key, tensor in flat.items():
            group, _, name = key.partition("/")
            tensors[group][name] = tensor
        try:
            return cls(Counters.model_validate_json(note), dict(tensors))
        except ValidationError:
            raise QarcadeError(f"{path} is damaged: it does not hold a run's counters.") from None
