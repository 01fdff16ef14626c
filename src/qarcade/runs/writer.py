"""Writing a run folder. One process at a time may."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from torch import Tensor

from qarcade.atomic import PARTIAL, write_atomically
from qarcade.config.run_config import RunConfig
from qarcade.errors import QarcadeError
from qarcade.runs import folder as names
from qarcade.runs.checkpoint import Checkpoint, Counters
from qarcade.runs.events import Events
from qarcade.runs.folder import LOGS, Log, Run, Summary
from qarcade.runs.journal import Journal
from qarcade.runs.storage import save_tensors


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system releases the lock with the process, however that ends."""
    try:
        lock = FileLock(folder / names.LOCK).acquire(blocking=False)
    except Timeout:
        raise QarcadeError(f"Another process is writing {folder}. Wait for it, or stop it first.") from None
    with lock:
        yield


def refuse_to_overwrite(folder: Path) -> None:
    if (folder / names.CONFIG).exists():
        raise QarcadeError(f"{folder} already holds a run. Continue it with `qarcade resume`, or change --out.")
    leftovers = (names.LOCK, names.CONFIG + PARTIAL)  # of a run killed in its first moment
    if folder.exists() and (not folder.is_dir() or any(path.name not in leftovers for path in folder.iterdir())):
        raise QarcadeError(f"{folder} is not an empty folder. Give --out a new one.")


def new_folder(parent: Path, name: str) -> Path:
    """Claim `name`, or `name-2`, `name-3` and so on."""
    number = 1
    while True:
        folder = parent / (name if number == 1 else f"{name}-{number}")
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            number += 1
        else:
            return folder


@contextmanager
def claimed(folder: Path, config: RunConfig, fresh: bool) -> Iterator[None]:
    """A locked folder for a new run. If that is refused before it logs anything, no trace of it is left."""
    made = [folder] if fresh else [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with locked(folder):
            refuse_to_overwrite(folder)
            write_config(folder, config)
            try:
                yield
            except QarcadeError:
                if {path.name for path in folder.iterdir()} <= {names.CONFIG, names.LOCK}:
                    (folder / names.CONFIG).unlink()
                raise
    finally:
        if {path.name for path in folder.iterdir()} <= {names.LOCK} and made:
            with suppress(OSError):
                (folder / names.LOCK).unlink(missing_ok=True)
                for path in made:
                    path.rmdir()


def write_config(folder: Path, config: RunConfig) -> None:
    write_atomically(folder / names.CONFIG, config.model_dump_json(indent=2).encode())


def write_summary(folder: Path, summary: Summary) -> None:
    write_atomically(folder / names.SUMMARY, summary.model_dump_json(indent=2).encode())


def refuse_to_start_again(run: Run) -> None:
    """A run with no checkpoint may begin at step 0 only if it has nothing to lose."""
    summary = run.summary
    # Today's runs save at step 0. Those of format 1 logged for a while first.
    logged = any(map(run.log_bytes, LOGS)) and (run.config.format_version > 1 or (summary and not summary.error))
    if logged or run.config.origin or (run.path / names.LATEST_WEIGHTS).exists():
        raise QarcadeError(f"{run} has no {names.CHECKPOINT}, so it cannot be resumed. Restore it, or train a new run.")


class RunWriter:
    """Opens a locked folder at its last checkpoint. Nothing in it changes before `begin`."""

    def __init__(self, folder: Path, config: RunConfig, counters: Counters) -> None:
        self.run = Run(folder)
        self._folder, self._config, self._counters = folder, config, counters
        for log, length in ((log, counters.log_bytes.get(log, 0)) for log in LOGS):
            if length and self.run.log_bytes(log)[length - 1 : length] != b"\n":
                raise QarcadeError(f"{folder / log}.jsonl is damaged: it does not hold what the checkpoint recorded.")
            if length:
                self.run.log(log)
        settings, self._stack = config.settings, ExitStack()
        journal = Journal(folder / names.REPLAY, settings.envs, settings.replay_size, counters.replay_segments)
        self.journal, self.close = self._stack.enter_context(closing(journal)), self._stack.close

    def begin(self) -> None:
        """Nothing can refuse the run any more. Whatever was logged after the checkpoint is dropped."""
        if (summary := self.run.summary) and summary.status == "finished":
            write_summary(self._folder, summary.model_copy(update={"status": "interrupted"}))
        write_config(self._folder, self._config)
        self._logs = {}
        for log in LOGS:
            path, kept = self._folder / f"{log}.jsonl", self.run.log_bytes(log)[: self._counters.log_bytes.get(log, 0)]
            if path.exists() and path.read_bytes() != kept:
                write_atomically(path, kept)
            self._logs[log] = self._stack.enter_context(path.open("ab"))
        self.events = self._stack.enter_context(closing(Events(self._folder, self._counters.steps)))

    def log(self, name: Log, line: Mapping[str, Any]) -> None:
        self._logs[name].write(json.dumps(line, allow_nan=False).encode() + b"\n")
        self._logs[name].flush()

    def commit(self, checkpoint: Checkpoint, summary: Summary | None) -> None:
        """All that the checkpoint refers to is on disk before it; all that follows from it, after."""
        counters = checkpoint.counters
        counters.replay_segments = self.journal.flush()
        for log, file in self._logs.items():
            os.fsync(file.fileno())
            counters.log_bytes[log] = os.fstat(file.fileno()).st_size
        checkpoint.save(self._folder / names.CHECKPOINT)
        if summary:
            self.publish_weights(checkpoint)
            write_summary(self._folder, summary)
        self.journal.prune()

    def publish_weights(self, checkpoint: Checkpoint) -> None:
        counters = checkpoint.counters
        best = [names.BEST_WEIGHTS] if counters.best_step == counters.steps else []
        weights = checkpoint.tensors.get("average") or checkpoint.tensors["online"]
        for name in (names.LATEST_WEIGHTS, *best):
            save_tensors(self._folder / name, weights, json.dumps({"step": counters.steps}))

    def keep_snapshot(self, number: int, weights: Mapping[str, Tensor]) -> None:
        """In half precision, where that holds the numbers."""
        small = {
            name: part.half() if part.dtype == torch.float32 and part.dim() > 1 and (part.abs() < 6e4).all() else part
            for name, part in weights.items()
        }
        save_tensors(self.run.snapshot(number), small, json.dumps({"step": self._counters.steps}))
