"""What every backend offers, and what the cluster backends share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from qarcade.errors import QarcadeError
from qarcade.study.job import Job

CLUSTER_CORES_PER_GPU = 8

Ended = tuple[Job, str | None]
"""A job, and its error if it failed."""


@dataclass(frozen=True)
class Needs:
    """Bytes."""

    host: int
    gpu: int


class Backend(ABC):
    gpu: bool
    cores = CLUSTER_CORES_PER_GPU
    """The most that a run can get."""

    def __init__(self, device: str | None, most_at_once: int | None) -> None:
        self._most_at_once = most_at_once
        self._jobs: list[Job] = []

    def accept(self, jobs: list[Job]) -> None:
        """Take the jobs, in order, or refuse them. Nothing starts yet."""
        self._jobs = jobs

    @abstractmethod
    def threads(self, job: Job) -> int: ...

    def needs(self, job: Job) -> Needs:
        memory = job.memory(self.gpu, self.threads(job))
        on_gpu = (memory.network + memory.replay * self._replay_on_gpu(job)) * self.gpu
        return Needs(memory.host + memory.network + memory.replay - on_gpu, on_gpu)

    def _replay_on_gpu(self, job: Job) -> bool:
        return job.settings.replay_device == "auto"

    @abstractmethod
    def describe(self) -> str:
        """One line for the plan."""

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def poll(self) -> list[Ended]:
        """Start what can start, and return the jobs that have ended since the last call."""

    @abstractmethod
    def close(self) -> None:
        """Make the jobs that are still going save and stop."""


class ClusterBackend(Backend):
    """This machine says nothing of the cluster's, so runs take a GPU only when asked to."""

    def __init__(self, device: str | None, most_at_once: int | None) -> None:
        super().__init__(device, most_at_once)
        self._device = (device or "cpu").strip().lower().replace("gpu", "cuda")
        if self._device not in ("cpu", "cuda"):
            raise QarcadeError(f"On a cluster, --device is cpu or cuda, not {device!r}: it assigns the GPUs.")
        self.gpu = self._device == "cuda"

    def threads(self, job: Job) -> int:
        return job.settings.threads or (CLUSTER_CORES_PER_GPU if self.gpu else 1)

    def _share(self) -> str:
        cores = max(map(self.threads, self._jobs))
        limit = f", at most {self._most_at_once} at a time" if self._most_at_once else ""
        gpu = "one GPU" if self.gpu else "no GPU (--device cuda asks for one)"
        return f"each run takes {cores} core{'s' * (cores > 1)} and {gpu}{limit}."
