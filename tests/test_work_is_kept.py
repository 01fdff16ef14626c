"""A refused command changes nothing, and a run outlives whatever can happen round it."""

import errno
import itertools
import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest
from clusters import wait_until
from support import Corridor, tiny_net, tiny_run
from synthetic_runs import write_run

import qarcade
from qarcade import QarcadeError, Run, atomic
from qarcade.report import write_report
from qarcade.study import run_study

AGAIN = dict(net=tiny_net, env=Corridor, quiet=True)
COMMAND = [sys.executable, "-m", "qarcade", "train", "breakout", "--device=cpu", "--out=run", "--set=final_eval=false"]
COMMAND += ["--set=envs=2", "--set=warmup_steps=100", "--set=threads=1", "--set=batch_size=8"]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


@pytest.mark.parametrize("lost", ["replay", "*.safetensors", "*.safetensors summary.json", "metrics.jsonl"])
def test_a_refused_resume_changes_nothing(tmp_path, lost):
    tiny_run(tmp_path)
    for path in (path for pattern in lost.split() for path in tmp_path.glob(pattern)):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    before = contents(tmp_path)
    with pytest.raises(QarcadeError, match=r"missing|has no|damaged"):
        qarcade.resume(tmp_path, steps=400, **AGAIN)
    assert contents(tmp_path) == before


def test_a_run_that_is_refused_as_its_games_open_leaves_no_folder(tmp_path):
    two = itertools.cycle([Corridor(), Corridor()])
    with pytest.raises(QarcadeError, match="twice"):
        tiny_run(tmp_path / "new" / "run", lambda: next(two), envs=4)
    assert not list(tmp_path.iterdir())


def test_a_refused_study_makes_no_folder(tmp_path):
    with pytest.raises(QarcadeError, match="this machine has"):
        run_study(
            "seven-games", tmp_path / "out", steps="9000M", set={"replay_size": "9000M"}, device="cpu", quiet=True
        )
    assert not (tmp_path / "out").exists()


def test_logs_with_windows_line_ends_resume_whole(tmp_path):
    games = tiny_run(tmp_path).log("episodes")
    for path in tmp_path.glob("*.jsonl"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert qarcade.resume(tmp_path, steps=400, **AGAIN).log("episodes")[: len(games)] == games


def test_a_run_outlives_its_output(tmp_path):
    with subprocess.Popen(
        [*COMMAND, "--steps=300"], cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        process.stdout.close()
    assert (process.returncode, Run(tmp_path / "run").summary.status) == (0, "finished")


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
@pytest.mark.parametrize("event", ["terminal closes", "emulator dies"])
def test_a_run_is_saved_when_its_surroundings_fail(tmp_path, event):
    terminal, screen = os.openpty()
    with subprocess.Popen([*COMMAND, "--steps=20k"], cwd=tmp_path, stdout=screen, stderr=screen) as process:
        os.close(screen)
        games = tmp_path / "run" / "episodes.jsonl"
        wait_until(lambda: games.exists() and games.stat().st_size, "a first game")
        os.close(terminal)
        if event == "terminal closes":
            process.send_signal(signal.SIGHUP)
        else:
            psutil.Process(process.pid).children()[0].kill()
    assert process.returncode == (128 + signal.SIGHUP if event == "terminal closes" else 1)
    saved = qarcade.load(tmp_path / "run").steps
    assert qarcade.resume(tmp_path / "run", steps=saved + 100, quiet=True).summary.steps == saved + 100 > 100


def test_an_environments_error_is_its_own_and_the_run_resumes_from_mid_round(tmp_path, monkeypatch):
    monkeypatch.setattr("qarcade.config.sizing.EMULATOR_STEP_MACS", 10**9)  # two pools
    failing = []

    class Flaky(Corridor):
        def step(self, action):
            if failing:
                raise ConnectionResetError(errno.ECONNRESET, "the simulator went away")
            return super().step(action)

    with pytest.raises(QarcadeError, match=r"Flaky raised ConnectionResetError.*saved at step"):
        tiny_run(tmp_path, Flaky, steps=5000, threads=2, progress=lambda now: now.steps > 900 and failing.append(1))
    saved = Run(tmp_path).summary.steps
    failing.clear()
    assert qarcade.resume(tmp_path, steps=saved + 100, **AGAIN).summary.status == "finished"


def test_a_callbacks_error_saves_the_run_and_stays_what_it_is(tmp_path):
    def fail(progress):
        if progress.steps > 900:
            (tmp_path / "absent" / "log").read_text()

    with pytest.raises(FileNotFoundError):
        tiny_run(tmp_path / "run", steps=5000, progress=fail)
    assert qarcade.load(tmp_path / "run", net=tiny_net).steps > 900


def test_a_loss_that_is_not_finite_does_not_replace_the_last_good_checkpoint(tmp_path, monkeypatch):
    tiny_run(tmp_path)
    monkeypatch.setattr("qarcade.learning.learner.Learner.take_statistics", lambda _: {"loss": float("inf")})
    with pytest.raises(QarcadeError, match="stopped being finite"):
        qarcade.resume(tmp_path, steps=400, **AGAIN)
    assert qarcade.load(tmp_path, net=tiny_net).steps == 256


def test_a_full_disk_leaves_the_old_report(tmp_path, monkeypatch):
    page = write_report(write_run(tmp_path / "run"), clips=False)
    before = page.read_bytes()

    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(QarcadeError, match=r"report\.html: No space"):
        write_report(tmp_path / "run", clips=False, margin=0.2)
    assert page.read_bytes() == before


def test_a_rename_is_followed_by_a_sync_of_its_folder(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((os.fstat(file).st_ino, (tmp_path / "a").exists())))
    atomic.write_atomically(tmp_path / "a", b"new")
    assert synced[-1] == (tmp_path.stat().st_ino, True)
