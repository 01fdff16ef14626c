"""Reading a run folder, finished or not. Reading never executes anything from it."""

import codecs
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ValidationError

from qarcade.config.run_config import FORMAT_VERSION, RunConfig
from qarcade.emulators.games import game_of_plain_name
from qarcade.errors import QarcadeError
from qarcade.runs.migrations import migrated_config, migrated_log

CONFIG = "config.json"
SUMMARY = "summary.json"
LATEST_WEIGHTS = "latest.safetensors"
BEST_WEIGHTS = "best.safetensors"
CHECKPOINT = "checkpoint.safetensors"
REPLAY = "replay"
SNAPSHOT_SHARES = (0.0, 0.1, 0.3)  # of the run
LOCK = ".lock"
LEARNING_CURVE = "learning-curve.png"
BUNDLED_AGENTS = Path(__file__).parents[1] / "data" / "agents"

Log = Literal["episodes", "evals", "metrics", "diagnostics"]
LOGS: tuple[Log, ...] = ("episodes", "evals", "metrics", "diagnostics")
_RUN_FILES = {SUMMARY, LATEST_WEIGHTS, CHECKPOINT, *(f"{log}.jsonl" for log in LOGS)}

Model = TypeVar("Model", bound=BaseModel)


class Summary(BaseModel):
    """The state of a run at its last checkpoint. A run that is still going reads as interrupted."""

    status: Literal["finished", "interrupted"]
    steps: int
    updates: int
    target_syncs: int
    seconds: float
    steps_per_second: float | None
    """After warm-up, without the time spent on evaluations."""
    score: float | None = None
    """The evaluation at this step if there is one, and else the training score."""
    protocol: str | None = None
    """Of that evaluation."""
    training_score: float | None = None
    error: str | None = None
    """Why the run stopped, if it failed."""
    seconds_by_phase: dict[str, float] = {}
    """Where the loop's time went after warm-up, as the host saw it."""


class Run(os.PathLike[str]):
    """A run folder. It serves wherever a path does."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        if not (self.path / CONFIG).is_file():
            raise QarcadeError(f"{self.path} is not a run folder: it has no {CONFIG}.")

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @property
    def bundled(self) -> bool:
        return self.path.resolve().is_relative_to(BUNDLED_AGENTS.resolve())

    def snapshot(self, number: int) -> Path:
        return self.path / f"snapshot-{number}.safetensors"

    @cached_property
    def config(self) -> RunConfig:
        stored = _read(self.path / CONFIG, _Versioned)
        version = stored.format_version
        if not 1 <= version <= FORMAT_VERSION:
            raise QarcadeError(
                f"{self.path} has format version {version}, and this reads 1 to {FORMAT_VERSION}. Upgrade qarcade."
            )
        return _read(self.path / CONFIG, RunConfig, json.dumps(migrated_config(stored.model_dump())))

    @property
    def summary(self) -> Summary | None:
        """None until the first checkpoint."""
        return _read(self.path / SUMMARY, Summary) if (self.path / SUMMARY).is_file() else None

    def log(self, name: Log) -> list[dict[str, Any]]:
        """The whole lines of one log. A live run's last line may be half written, and is left out."""
        path = self.path / f"{name}.jsonl"
        whole_lines = self.log_bytes(name).rpartition(b"\n")[0]
        try:
            lines: list[dict[str, Any]] = json.loads(b"[" + whole_lines.replace(b"\n", b",") + b"]")
            return migrated_log(name, lines, self.config)
        except (ValueError, RecursionError, LookupError, TypeError, AttributeError):
            raise QarcadeError(f"{path} is damaged: one of its lines is not the JSON that was written.") from None

    def log_bytes(self, name: Log) -> bytes:
        """A log as it was written, if Git or an editor has since changed its line ends."""
        path = self.path / f"{name}.jsonl"
        return path.read_bytes().removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n") if path.is_file() else b""


class _Versioned(BaseModel, extra="allow"):
    format_version: int


def run_or_bundled_agent(name: str | os.PathLike[str]) -> Run:
    """The run folder at `name`, or else the agent for the game of that name that comes with qarcade."""
    path = Path(name).expanduser()
    own = any((path / file).exists() for file in (CONFIG, *_RUN_FILES))  # however damaged
    if own or str(name) != path.name or not (game := game_of_plain_name(path.name)):
        return Run(path)
    if not (BUNDLED_AGENTS / game).is_dir():
        games = ", ".join(sorted(folder.name for folder in BUNDLED_AGENTS.iterdir()))
        raise QarcadeError(f"{name} is not a run folder, and qarcade comes with agents for {games} only.")
    return Run(BUNDLED_AGENTS / game)


def find_files(folder: Path, name: str) -> Iterator[Path]:
    """The files of that name in and below `folder`, through links too."""
    seen = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        if (place := Path(parent).resolve()) in seen:
            folders.clear()
            continue
        seen.add(place)
        folders.sort()
        if name in files:
            yield Path(parent, name)


def find_runs(folder: str | os.PathLike[str]) -> list[Run]:
    """The run at `folder`, or all the runs below it."""
    return [Run(config.parent) for config in find_files(Path(folder).expanduser(), CONFIG) if _is_ours(config)]


def _is_ours(config: Path) -> bool:
    """Other programs write a config.json too."""
    with suppress(OSError):
        return b'"observation_shape"' in config.read_bytes() or any(
            (config.parent / file).exists() for file in _RUN_FILES
        )
    return True


def _read(path: Path, model: type[Model], content: str | None = None) -> Model:
    try:
        return model.model_validate_json(content or path.read_bytes())
    except ValidationError as error:
        problem = error.errors()[0]
        where = "".join(f"{part}: " for part in problem["loc"])
        raise QarcadeError(f"{path} is damaged: {where}{problem['msg']}.") from None
