"""Training. `planning` checks a request, `loop` trains and `monitor` records."""

from qarcade.training.interrupts import Interrupted
from qarcade.training.progress import Progress

__all__ = ["Interrupted", "Progress"]
