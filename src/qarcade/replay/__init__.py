"""Experience replay: `ring` stores each frame once, `transitions` samples, `priorities` weighs."""

from qarcade.replay.ring import Ring
from qarcade.replay.transitions import Batch, Replay

__all__ = ["Batch", "Replay", "Ring"]
