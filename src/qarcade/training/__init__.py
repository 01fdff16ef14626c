"""Training. `planning` checks a request, `session` sets it up and `loop` trains."""

from qarcade.training.interrupts import Interrupted
from qarcade.training.progress import Progress

__all__ = ["Interrupted", "Progress"]
