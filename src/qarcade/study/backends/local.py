"""Jobs on this machine, as many at a time as its cores, GPUs and memory allow."""

import math
from collections import deque
from dataclasses import dataclass

from qarcade.config import machine
from qarcade.config.counts import format_bytes
from qarcade.errors import QarcadeError
from qarcade.study.backends.backend import Backend, Ended, Needs
from qarcade.study.job import Job
from qarcade.study.process import JobProcess

# While one run starts or is evaluated, the others use the cores that it leaves idle.
RUNS_PER_GPU = 3


@dataclass(frozen=True)
class _Placed:
    job: Job
    device: str
    needs: Needs
    process: JobProcess


def free_memory_by_device(device: str | None) -> dict[str, int]:
    """The devices to use, with the free memory of those that are GPUs."""
    import torch

    from qarcade.accelerate import find_device

    found = find_device(device)
    if found.type == "cpu":
        return {"cpu": 0}
    indices = [found.index] if ":" in (device or "") else range(torch.cuda.device_count())
    return {f"cuda:{index}": torch.cuda.mem_get_info(index)[0] for index in indices}


class LocalBackend(Backend):
    def __init__(self, device: str | None, most_at_once: int | None) -> None:
        super().__init__(device, most_at_once)
        self._devices = free_memory_by_device(device)
        self.gpu = "cpu" not in self._devices
        self.cores, self._memory = machine.usable_cores(), machine.usable_memory()
        self._at_once = 1
        self._waiting: deque[Job] = deque()
        self._running: list[_Placed] = []

    def accept(self, jobs: list[Job]) -> None:
        super().accept(jobs)
        if not jobs:
            return
        if self.gpu:
            slots = RUNS_PER_GPU * len(self._devices)
        else:  # one thread a run is the most efficient, and more threads than cores is ruinous
            slots = max(1, self.cores // max(job.settings.threads or 1 for job in jobs))
        self._at_once = min(self._most_at_once or slots, len(jobs))
        # Where memory leaves room for fewer runs, each gets more cores.
        smallest = min(self.needs(job).host for job in jobs)
        self._at_once = max(1, min(self._at_once, self._memory // smallest))
        for job in {job.arm: job for job in jobs}.values():
            if self._find_room(self.needs(job)) is None:
                raise QarcadeError(
                    f"A run of {job.arm} needs {self._bytes(self.needs(job))}, and this machine has "
                    f"{self._bytes(Needs(self._memory, max(self._devices.values())))} free. "
                    "Lower replay_size or batch_size, or use a smaller network."
                )

    def threads(self, job: Job) -> int:
        sharers = min(len(self._devices), self._at_once) if self.gpu else self._at_once
        return job.settings.threads or max(1, self.cores // sharers)

    def describe(self) -> str:
        needs = [self.needs(job) for job in self._jobs]
        host = sum(sorted(each.host for each in needs)[-self._at_once :])
        on_gpus = sum(sorted(each.gpu for each in needs)[-self._at_once :])
        free = Needs(self._memory, sum(self._devices.values()))
        threads = max(map(self.threads, self._jobs))
        return (
            f"On {', '.join(self._devices)}: up to {self._at_once} at a time, each on {threads} of {self.cores} "
            f"cores, in at most {self._bytes(Needs(min(host, free.host), min(on_gpus, free.gpu)))} "
            f"({self._bytes(free)} free)."
        )

    def start(self) -> None:
        self._waiting = deque(self._jobs)

    def poll(self) -> list[Ended]:
        ended = [placed for placed in self._running if not placed.process.running()]
        for placed in ended:
            placed.process.close()
            self._running.remove(placed)
        while self._waiting and len(self._running) < self._at_once:
            needs = self.needs(self._waiting[0])
            if (device := self._find_room(needs)) is None:
                break
            job = self._waiting.popleft()
            process = JobProcess(job, device, self.threads(job), shared_cores=self._at_once > 1)
            self._running.append(_Placed(job, device, needs, process))
        return [(placed.job, placed.process.error()) for placed in ended]

    def close(self) -> None:
        for placed in self._running:  # they all save at once
            placed.process.ask_to_stop()
        for placed in self._running:
            placed.process.close()

    def _replay_on_gpu(self, job: Job) -> bool:
        memory = job.memory(self.gpu, self.threads(job))
        return super()._replay_on_gpu(job) and memory.network + memory.replay <= max(self._devices.values())

    def _find_room(self, needs: Needs) -> str | None:
        """The least busy device that has room. Estimates are reserved, since replay fills only slowly."""
        if needs.host + sum(placed.needs.host for placed in self._running) > self._memory:
            return None
        busy = {name: [each.needs.gpu for each in self._running if each.device == name] for name in self._devices}
        most = math.ceil(self._at_once / len(self._devices))
        fitting = [
            name
            for name, free in self._devices.items()
            if len(busy[name]) < most and sum(busy[name]) + needs.gpu <= free
        ]
        return min(fitting, key=lambda name: len(busy[name]), default=None)

    def _bytes(self, needs: Needs) -> str:
        on_gpu = f" and {format_bytes(needs.gpu)} of GPU memory" if self.gpu else ""
        return f"{format_bytes(needs.host)} of RAM{on_gpu}"
