"""The process of one job. It reads its order from standard input, and saves and exits when that closes.

A study that dies closes the pipe too, however it dies, so no run outlives it.
"""

import os
import signal
import sys
import threading
import time
import traceback

from qarcade.errors import QarcadeError, to_stderr
from qarcade.study.job import run_job
from qarcade.study.process import ERROR_PREFIX, FAILED, ORDER, SAVE_SECONDS, STOPPED


def serve() -> int:
    job, device, threads = ORDER.validate_json(sys.stdin.buffer.readline())
    threading.Thread(target=_stop_when_input_closes, args=[set_input_aside()], daemon=True).start()
    try:
        run_job(job, device, threads)
    except KeyboardInterrupt:
        to_stderr("Stopped.")
        return STOPPED
    except Exception as error:
        message = str(error)
        if not isinstance(error, QarcadeError):
            traceback.print_exc()
            message = f"{type(error).__name__}: {error}"
        to_stderr(ERROR_PREFIX + " ".join(message.split())[:1000])
        return FAILED
    return 0


def set_input_aside() -> int:
    """On Windows, loading NumPy and starting a process both wait for any read of standard input to end."""
    aside, nothing = os.dup(0), os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, 0)
    os.close(nothing)
    return aside


def _stop_when_input_closes(descriptor: int) -> None:
    os.read(descriptor, 1)
    signal.raise_signal(signal.SIGTERM)
    time.sleep(SAVE_SECONDS)
    os._exit(STOPPED)  # a run that hangs keeps its last checkpoint


if __name__ == "__main__":
    if hasattr(signal, "SIGUSR2"):
        # Slurm warns all of a job's processes of its time limit. The emulators inherit this.
        signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    status = serve()
    sys.stdout.flush()
    os._exit(status)  # unloading PyTorch would keep the next run waiting
