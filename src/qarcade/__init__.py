"""Deep Q-learning from Atari screens, and a lab for comparing network architectures."""

import time
from importlib import import_module
from typing import TYPE_CHECKING, Any

from qarcade.errors import QarcadeError

if TYPE_CHECKING:
    from qarcade.api import resume, train
    from qarcade.runs import Run
    from qarcade.scoring.agent import Agent, load
    from qarcade.scoring.evaluation import evaluate
    from qarcade.scoring.onnx_file import export_onnx

__version__ = "0.2.0"
IMPORTED_AT = time.monotonic()  # for the command, the start of the process
__all__ = ["Agent", "QarcadeError", "Run", "evaluate", "export_onnx", "load", "resume", "train"]

# Imported on first use, so that the command starts without waiting for PyTorch.
_HOMES = {
    "Agent": "scoring.agent",
    "load": "scoring.agent",
    "evaluate": "scoring.evaluation",
    "export_onnx": "scoring.onnx_file",
    "Run": "runs",
    "resume": "api",
    "train": "api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'qarcade' has no attribute {name!r}")
    return getattr(import_module(f"qarcade.{_HOMES[name]}"), name)
