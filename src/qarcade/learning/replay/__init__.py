"""Experience replay: `ring` stores each frame once, `transitions` samples, `priorities` weighs."""

from qarcade.learning.replay.ring import Ring
from qarcade.learning.replay.transitions import Batch, Replay

__all__ = ["Batch", "Replay", "Ring"]
