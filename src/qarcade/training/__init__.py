"""Training. `api` is the way in, `planning` checks a request, `loop` trains and `monitor` records."""

from qarcade.training.api import resume, train
from qarcade.training.interrupts import Interrupted
from qarcade.training.progress import Progress

__all__ = ["Interrupted", "Progress", "resume", "train"]
