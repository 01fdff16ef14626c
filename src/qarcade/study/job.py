"""One run of a study, and the one function that executes it under every engine."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

import qarcade
from qarcade.config.code import find_code
from qarcade.config.settings import OPERATIONAL_KEYS, Settings
from qarcade.config.sizing import Memory, estimate_memory
from qarcade.errors import QarcadeError
from qarcade.networks import Size, resolve_network
from qarcade.runs.folder import CONFIG, LOCK

LOGS = "logs"
HANDOVER_SECONDS = 30


@dataclass(frozen=True)
class Job:
    root: Path
    """The study's folder, absolute."""
    name: str
    """The run's folder within it."""
    net: str
    network: dict[str, Any]
    """The description of `net` when the study was planned."""
    recipe: str
    recipe_name: str
    settings: Settings
    chosen: list[str]
    """The settings that the user gave."""
    automatic_envs: bool
    size: Size
    parts: dict[str, tuple[str, dict[str, Any]]]
    """The address and description of each part that is the user's own."""
    game: str = ""
    seed: int = 0

    @property
    def arm(self) -> str:
        """The recipe, the network and the varied values: the name without the game and the seed."""
        return self.name.partition("/")[2].rpartition("/")[0]

    @property
    def folder(self) -> Path:
        return self.root / self.name

    @property
    def log(self) -> Path:
        return self.root / LOGS / f"{self.name}.log"

    def memory(self, gpu: bool, threads: int) -> Memory:
        return estimate_memory(self.settings, self.size, gpu, threads)


def run_job(job: Job, device: str, threads: int) -> None:
    """Train, or resume if the folder already holds a run."""
    changed = [address for address, description in job.parts.values() if find_code(address).description != description]
    if changed or resolve_network(job.net).description != job.network:
        raise QarcadeError(f"{next(iter(changed), job.net)} has changed since the study started.")
    settings = job.settings.model_dump() | {"threads": threads} | {key: part[0] for key, part in job.parts.items()}
    if not (job.folder / CONFIG).exists():
        qarcade.train(
            job.game, net=job.net, recipe=job.recipe, seed=job.seed, device=device, out=job.folder, set=settings
        )
        return
    # The process that this one replaces may still be saving. If it goes on, resume says so.
    with suppress(Timeout), FileLock(job.folder / LOCK, timeout=HANDOVER_SECONDS):
        pass
    changeable = {key: settings[key] for key in ("steps", *OPERATIONAL_KEYS, *job.parts)}
    qarcade.resume(job.folder, net=job.net, device=device, set=changeable)
