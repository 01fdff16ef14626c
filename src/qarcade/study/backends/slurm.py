"""Jobs as Slurm job arrays, through submitit, on a cluster whose nodes share the study's files.

Runs reach a node as submitit's pickles. The only text of a user's in the batch script is the study's folder.
"""

import hashlib
import math
import re
import shutil
import signal
import subprocess
import time
from contextlib import closing
from typing import Any

import submitit
from submitit.core.utils import FailedJobError

from qarcade.errors import QarcadeError
from qarcade.study.backends.backend import ClusterBackend, Ended
from qarcade.study.job import LOGS, Job
from qarcade.study.process import SAVE_SECONDS, JobProcess

MINUTES = 240  # a run that needs longer is requeued, and resumes
MOST_REQUEUES = 1000
ARRAY_SIZE = 1000  # Slurm's default limit is 1001
MEMORY_MARGIN = 1.25  # Slurm kills a job that passes its request
QUEUE_SECONDS = 5
RESULT_SECONDS = 60  # a network file system may show a file this late


class _Task:
    def __call__(self, job: Job, device: str, threads: int) -> str | None:
        with closing(JobProcess(job, device, threads)) as process:
            signal.signal(signal.SIGTERM, lambda *_: process.ask_to_stop())
            process.wait()
        return process.error()

    def checkpoint(self, *arguments: Any) -> Any:
        """submitit requeues a job at its time limit only if it has this method."""
        return submitit.helpers.DelayedSubmission(self, *arguments)


class SlurmBackend(ClusterBackend):
    def __init__(self, device: str | None, most_at_once: int | None) -> None:
        super().__init__(device, most_at_once)
        self._submitted: dict[str, tuple[Any, Job]] = {}
        self._last_queued: dict[str, float] = {}
        self._asked = 0.0
        self._name = ""

    def accept(self, jobs: list[Job]) -> None:
        super().accept(jobs)
        if jobs and (found := re.search(r"""[%\\'"\x00-\x1f]""", str(jobs[0].root))):
            raise QarcadeError(f"Slurm would interpret the {found[0]!r} in {jobs[0].root}. Change --out.")

    def describe(self) -> str:
        return f"On Slurm: {self._share()}"

    def start(self) -> None:
        if missing := [name for name in ("sbatch", "srun", "squeue", "scancel") if not shutil.which(name)]:
            raise QarcadeError(f"--engine slurm needs {missing[0]}. Run the study on the cluster's login node.")
        root = self._jobs[0].root
        self._name = f"qarcade-{hashlib.sha256(bytes(root)).hexdigest()[:10]}"
        self._cancel()  # what a killed study left in the queue
        executor = submitit.SlurmExecutor(root / LOGS / "slurm", max_num_timeout=MOST_REQUEUES)
        # One request for all runs keeps them in one array, and so in order.
        executor.update_parameters(
            job_name=self._name,
            time=MINUTES,
            cpus_per_task=max(map(self.threads, self._jobs)),
            srun_args=[f"--cpus-per-task={max(map(self.threads, self._jobs))}"],  # srun may not inherit it
            mem=f"{math.ceil(MEMORY_MARGIN * max(self.needs(job).host for job in self._jobs) / 2**20)}M",
            gres="gpu:1" if self.gpu else None,
            array_parallelism=self._most_at_once or ARRAY_SIZE,
            stderr_to_stdout=True,
            wckey=None,
            additional_parameters={"requeue": True},
        )
        for first in range(0, len(self._jobs), ARRAY_SIZE):
            jobs = self._jobs[first : first + ARRAY_SIZE]
            try:
                array = executor.map_array(_Task(), jobs, [self._device] * len(jobs), map(self.threads, jobs))
            except FailedJobError as error:
                raise QarcadeError(f"Slurm refused the jobs: {' '.join(str(error).split())}") from None
            self._submitted |= {each.job_id: (each, job) for each, job in zip(array, jobs, strict=True)}
        self._last_queued = dict.fromkeys(self._submitted, time.monotonic())

    def poll(self) -> list[Ended]:
        if (now := time.monotonic()) - self._asked < QUEUE_SECONDS:
            return []
        self._asked, ended = now, []
        queued = self._queued()
        for job_id, (submitted, job) in list(self._submitted.items()):
            if job_id in queued:
                self._last_queued[job_id] = now
            elif submitted.paths.result_pickle.exists() or now - self._last_queued[job_id] > RESULT_SECONDS:
                del self._submitted[job_id]
                ended.append((job, _error(submitted)))
        return ended

    def close(self) -> None:
        if not self._submitted:
            return
        self._cancel()  # sends SIGTERM, on which the runs save
        deadline = time.monotonic() + SAVE_SECONDS
        while self._queued() and time.monotonic() < deadline:
            time.sleep(1)

    def _cancel(self) -> None:
        self._slurm("scancel")

    def _queued(self) -> set[str]:
        """By squeue, since submitit's own view needs accounting, which not every cluster has."""
        listing = self._slurm("squeue", "--noheader", "--array", "--format=%i")
        return set(self._submitted) if listing.returncode else set(listing.stdout.split())  # it may be busy

    def _slurm(self, *command: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run([*command, "--me", f"--name={self._name}"], capture_output=True, text=True)


def _error(submitted: Any) -> str | None:
    if submitted.paths.result_pickle.exists():
        try:
            error: str | None = submitted.result()
        except FailedJobError:
            pass
        else:
            return error
    return f"Slurm job {submitted.job_id} ended without a result. See {submitted.paths.stdout}."
