"""`make gpu-check`: proves and times the GPU path in under 9 minutes. `--device cpu` rehearses it.

Each stage is a process with a time limit, so one that fails or hangs leaves the others their turn.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

TESTS = Path(__file__).parent
LEAST_SCORE = 30  # a human's on Breakout, which two minutes on any card that works should pass


def stages(device, folder):
    """Each one's name, time limit in seconds and arguments to Python."""
    rehearsal = device == "cpu"
    pytest = ["-m", "pytest", "-q", "--tb=short", "--numprocesses=auto", "--maxprocesses=6", str(TESTS)]
    tests = ["-k", "test_every_recipe and cpu"] if rehearsal else ["-m", "gpu and not slow"]
    compiled = ["-m", "slow", "-k", f"test_compiled_training and {'cpu' if rehearsal else 'cuda'}"]
    bench = ["-m", "qarcade", "bench", "--only=emulators", "--only=peer", "--seconds=5", f"--device={device}"]
    train = ["-m", "qarcade", "train", "breakout", "--recipe=fast", f"--device={device}", f"--out={folder}"]
    length = ["--minutes=0.2", "--set=warmup_steps=1k", "--set=eval_episodes=2"] if rehearsal else ["--minutes=2"]
    return [
        ("The GPU tests", 110, [*pytest, *tests]),
        ("Compiled and captured training learns", 80, [*pytest, "--numprocesses=0", *compiled]),
        ("mnih2015 beside the peer", 100, bench),
        ("fast for two minutes", 230, [*train, "--set=eval_episodes=30", *length]),
        ("Its figures", 10, [__file__, "--figures", folder, f"--device={device}"]),
    ]


def figures(folder, least_score):
    from qarcade import Run

    run = Run(folder)
    for seconds in (45, 90):
        lines = [line for line in run.log("metrics") if line["seconds"] <= seconds]
        print(f"Training score {seconds} s into the command: {lines[-1]['score'] if lines else None}")
    print(run.config.hardware, run.config.versions, run.summary, sep="\n")
    return (run.summary.score or 0) >= least_score


def run_stage(arguments, limit, log):
    with subprocess.Popen([sys.executable, "-u", *arguments], stdout=log, stderr=log) as process:
        try:
            return "passed" if process.wait(limit) == 0 else "FAILED"
        except subprocess.TimeoutExpired:
            for each in [*psutil.Process(process.pid).children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
            return "TIMED OUT"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--out", type=Path, default="gpu-check.txt")
    parser.add_argument("--figures", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.figures:
        return figures(options.figures, 0 if options.device == "cpu" else LEAST_SCORE)

    from qarcade import QarcadeError
    from qarcade.accelerate import find_device

    try:
        find_device(options.device)  # or the tests would pass by being skipped
    except QarcadeError as error:
        sys.exit(str(error))
    outcomes = []
    with options.out.open("w", buffering=1) as log, tempfile.TemporaryDirectory() as folder:
        for name, limit, arguments in stages(options.device, folder):
            print(f"\n== {name}", file=log)
            started = time.monotonic()
            outcomes.append(run_stage(arguments, limit, log))
            for stream in (log, sys.stdout):
                print(f"{name}: {outcomes[-1]} in {time.monotonic() - started:.0f} s", file=stream, flush=True)
    print(f"The figures are in {options.out}.")
    return set(outcomes) == {"passed"}


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
