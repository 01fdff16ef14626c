"""Tiny studies, and the command running one, for the study tests."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil
from clusters import wait_until

from qarcade.runs import Run

TINY = {"games": ["Breakout"], "steps": 200, "warmup_steps": 100, "envs": 2, "batch_size": 8, "eval_episodes": 1}
TINY |= {"diagnostics": False}
LAYERS = 'layers = [{ type = "conv", filters = 4, kernel = 12, stride = 12 }, { type = "fc", units = 16 }]'
FACTORY = """
import time
from pathlib import Path
from torch import nn

class Gate(nn.Module):
    '''While the file `hold` exists, slows the run so much that a test can catch it halfway.'''
    def forward(self, x):
        if Path(__file__).with_name("hold").exists():
            time.sleep(0.05)
        return x

def build(shape):
    return nn.Sequential(nn.Conv2d(4, 4, 12, 12), nn.ReLU(), nn.Flatten(), nn.Linear(196, 16), Gate())
"""


def write_study(folder, extra="", **changes):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "tiny.toml").write_text(LAYERS)
    (folder / "held.py").write_text(FACTORY)
    lines = [f"{key} = {json.dumps(value)}\n" for key, value in (TINY | changes).items() if value is not None]
    (folder / "study.toml").write_text(extra + "\n" * bool(extra) + "".join(lines))
    return folder / "study.toml"


def held_study(folder, **changes):
    """Its runs crawl until `release`, and save often."""
    study = write_study(folder, nets=["held.py:build"], steps=2000, checkpoint_seconds=0.3, **changes)
    (folder / "hold").touch()
    return study


def release(study):
    study.with_name("hold").unlink()


def held_run(out, seed=0):
    return out / "breakout" / "laptop" / "held.build" / f"seed{seed}"


def saved_steps(folder):
    return Run(folder).summary.steps if (folder / "summary.json").exists() else 0


def wait_for_checkpoint(command, folder, beyond=0):
    wait_until(lambda: command.poll() is not None or saved_steps(folder) > beyond, "a checkpoint")
    assert command.poll() is None, command.communicate()
    return saved_steps(folder)


def writer_of(folder):
    """The process that has this run's log open, if any."""
    for process in psutil.process_iter(["cmdline"]):
        with suppress(psutil.Error):
            if "qarcade.study.runner" in (process.info["cmdline"] or ()) and any(
                file.path == str(folder / "episodes.jsonl") for file in process.open_files()
            ):
                return process
    return None


def log_of(out, folder):
    return (out / "logs" / f"{folder.relative_to(out)}.log").read_text()


@contextmanager
def study_command(study, out, *flags, environment=os.environ):
    command = [sys.executable, "-m", "qarcade", "study", study, "--out", out, "--device", "cpu", *flags]
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()
