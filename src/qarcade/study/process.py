"""A job in a fresh process, so that a crash or a leak ends with its run."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

from pydantic import TypeAdapter

from qarcade.config.machine import SHARED_CORES
from qarcade.study.job import Job

ORDER = TypeAdapter(tuple[Job, str, int])
ERROR_PREFIX = "Error: "
FAILED, STOPPED, KILLED = 1, 128 + signal.SIGTERM, -9
SAVE_SECONDS = 8


class JobProcess:
    def __init__(self, job: Job, device: str, threads: int, shared_cores: bool = False) -> None:
        self._log = job.log
        self._log.parent.mkdir(parents=True, exist_ok=True)
        environment = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "PYTHONIOENCODING": "utf-8"}
        environment |= {SHARED_CORES: "1"} if shared_cores else {}
        with self._log.open("ab") as log:
            self._log_start = log.tell()
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "qarcade.study.runner"],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=os.environ | environment,
                start_new_session=True,  # out of reach of the terminal's Ctrl-C
            )
        assert self._process.stdin
        self._input = self._process.stdin
        with suppress(BrokenPipeError):  # it has died already, which `error` will tell
            self._input.write(ORDER.dump_json((job, device, threads)) + b"\n")
            self._input.flush()

    def running(self) -> bool:
        return self._process.poll() is None

    def wait(self) -> None:
        while self.running():
            time.sleep(0.1)  # Ray delivers a cancellation between Python's instructions, not into a blocked call

    def ask_to_stop(self) -> None:
        with suppress(BrokenPipeError):
            self._input.close()

    def close(self) -> None:
        self.ask_to_stop()
        self._process.wait()

    def cut_short(self) -> bool:
        """Whether something outside the run ended it, so that another try may succeed."""
        return self._process.returncode in (STOPPED, -signal.SIGTERM, KILLED)

    def error(self) -> str | None:
        """Why the process ended, unless its run is finished."""
        status = self._process.returncode
        if status == 0:
            return None
        lines = self._log.read_bytes()[self._log_start :].decode(errors="replace").splitlines()
        if status == FAILED and (errors := [line for line in lines if line.startswith(ERROR_PREFIX)]):
            return errors[-1].removeprefix(ERROR_PREFIX)
        if status == STOPPED:
            return "It was stopped from outside the study, and saved."
        cause = f"signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"status {status}"
        return f"Its process ended with {cause}."
