"""Jobs as tasks on a running Ray cluster whose nodes share the study's files."""

import logging
import os
import signal
from collections import deque
from contextlib import closing
from typing import Any

import ray

from qarcade.config.counts import format_bytes
from qarcade.errors import QarcadeError
from qarcade.study.backends.backend import ClusterBackend, Ended
from qarcade.study.job import Job
from qarcade.study.process import SAVE_SECONDS, JobProcess

RETRIES = 10


class CutShortError(Exception):
    """The run's process was killed, and Ray should resume it."""


def _task(job: Job, device: str, threads: int) -> str | None:
    with closing(JobProcess(job, device, threads)) as process:
        process.wait()
    if process.cut_short():
        raise CutShortError(process.error())
    return process.error()


class RayBackend(ClusterBackend):
    def __init__(self, device: str | None, most_at_once: int | None) -> None:
        super().__init__(device, most_at_once)
        self._waiting: deque[Job] = deque()
        self._submitted: dict[Any, Job] = {}
        self._own_connection = False

    def describe(self) -> str:
        return f"On Ray: {self._share()}"

    def start(self) -> None:
        if not ray.is_initialized():
            self._connect()
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        for job in {job.arm: job for job in self._jobs}.values():
            asked = {"CPU": self.threads(job), "GPU": int(self.gpu), "memory": self.needs(job).host}
            if not any(all(node.get(kind, 0) >= asked[kind] for kind in asked) for node in nodes):
                raise QarcadeError(  # Ray would keep the task waiting for ever
                    f"No node of the Ray cluster has the {asked['CPU']} CPU, {asked['GPU']} GPU and "
                    f"{format_bytes(asked['memory'])} of RAM that a run of {job.arm} needs. "
                    "Change --device, threads or replay_size."
                )
        self._waiting = deque(self._jobs)
        self._remote = ray.remote(max_retries=RETRIES, retry_exceptions=[CutShortError])(_task)

    def poll(self) -> list[Ended]:
        while self._waiting and len(self._submitted) < (self._most_at_once or len(self._jobs)):
            job = self._waiting.popleft()
            task = self._remote.options(
                num_cpus=self.threads(job), num_gpus=int(self.gpu), memory=self.needs(job).host, name=job.name
            )
            self._submitted[task.remote(job, self._device, self.threads(job))] = job
        return [(self._submitted.pop(task), _error(task)) for task in self._wait(seconds=0)]

    def close(self) -> None:
        for task in self._submitted:
            ray.cancel(task)  # interrupts the task, whose process then saves
        self._wait(SAVE_SECONDS)
        if self._own_connection:
            ray.shutdown()

    def _connect(self) -> None:
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        on_sigterm = signal.getsignal(signal.SIGTERM)
        try:
            ray.init(address="auto", log_to_driver=False, logging_level=logging.ERROR)
        except ConnectionError:
            raise QarcadeError(
                "There is no Ray cluster to connect to. Start one with `ray start --head`, or set RAY_ADDRESS."
            ) from None
        self._own_connection = True
        if signal.getsignal(signal.SIGTERM) != on_sigterm:  # Ray's handler would exit without saving
            signal.signal(signal.SIGTERM, on_sigterm)

    def _wait(self, seconds: float) -> list[Any]:
        tasks = list(self._submitted)
        return list(ray.wait(tasks, num_returns=len(tasks), timeout=seconds)[0]) if tasks else []


def _error(task: Any) -> str | None:
    try:
        error: str | None = ray.get(task)
    except ray.exceptions.RayError as failure:
        return f"Ray gave up on it: {str(failure).strip().splitlines()[-1]}"
    return error
