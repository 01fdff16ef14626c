"""The run folder. `Run` reads one, without PyTorch; `writer`, `checkpoint` and `journal` fill one."""

from qarcade.runs.folder import Run, Summary, find_runs

__all__ = ["Run", "Summary", "find_runs"]
