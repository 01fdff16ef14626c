"""Runs survive: interruptions, kills, full disks, damage and divergence."""

import errno
import itertools
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from support import Corridor, same_tensors, tiny_net, tiny_run, weights_of

import qarcade
from qarcade import QarcadeError, Run
from qarcade.emulators.gym import SAMPLE_STEPS
from qarcade.report import write_report
from qarcade.runs.checkpoint import Checkpoint
from qarcade.runs.folder import LOGS
from qarcade.runs.writer import locked
from qarcade.training import Interrupted
from qarcade.training.loop import Trainer

AGAIN = dict(net=tiny_net, env=Corridor, quiet=True)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return tiny_run(tmp_path_factory.mktemp("finished"))


@pytest.fixture
def run(finished, tmp_path):
    return Run(shutil.copytree(finished, tmp_path / "copy"))


def signalling(number, at_step):
    steps = itertools.count(-1024 - 2 * SAMPLE_STEPS)  # the survey and the fixed states come first

    class Signalling(Corridor):
        def step(self, action):
            if next(steps) == at_step:
                signal.raise_signal(number)
            return super().step(action)

    return Signalling


def whole_state(trainer):
    replay, written = trainer.keeper.replay, int(trainer.keeper.replay.ring.written)
    held = torch.arange(max(0, written - replay.ring.capacity), written) % replay.ring.capacity
    groups = trainer.learner.state() | {"priorities": replay.priorities.state(written)}
    tensors = {f"{group}/{name}": part.clone() for group, parts in groups.items() for name, part in parts.items()}
    tensors |= {
        "replay": replay.ring._words[held],
        "random": torch.get_rng_state(),
    }
    return tensors, (written, trainer.learner.updates, trainer.keeper.exploration.bit_generator.state)


@pytest.mark.parametrize(("number", "replay_size"), [(signal.SIGINT, 1000), (signal.SIGTERM, 60)])
def test_a_signal_saves_and_resume_restores_everything(tmp_path, monkeypatch, number, replay_size):
    states, original = [], Trainer.run

    def recording(trainer):
        states.append(whole_state(trainer))
        try:
            original(trainer)
        finally:
            states.append(whole_state(trainer))

    monkeypatch.setattr(Trainer, "run", recording)
    settings = dict(priority_exponent=0.5, average_steps=99, replay_size=replay_size, epsilon_steps=512, epsilon_end=0)
    with pytest.raises(Interrupted):
        tiny_run(tmp_path, signalling(number, at_step=150), **settings)
    assert (Run(tmp_path).summary.status, Run(tmp_path).summary.steps) == ("interrupted", 150)

    run = qarcade.resume(tmp_path, **AGAIN)
    _, stopped, restored, _ = states
    assert same_tensors(stopped[0], restored[0])
    assert stopped[1] == restored[1]
    assert (run.summary.status, run.summary.steps, run.summary.updates) == ("finished", 256, 48)
    assert run.log("metrics")[-1]["epsilon"] == 0.5


def test_resuming_a_finished_run_changes_nothing(run):
    before = {path: path.read_bytes() for path in run.path.glob("*.*")}
    qarcade.resume(run, **AGAIN)
    with pytest.raises(QarcadeError, match="already at step 256"):
        qarcade.resume(run, steps=200, **AGAIN)
    with pytest.raises(QarcadeError, match="keeps its discount"):
        qarcade.resume(run, steps=300, discount=0.5, **AGAIN)
    with pytest.raises(QarcadeError, match="already holds a run"):
        tiny_run(run.path)
    assert {path: path.read_bytes() for path in run.path.glob("*.*")} == before


@pytest.mark.gpu
@pytest.mark.parametrize(("first", "second"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_run_moves_between_devices(tmp_path, first, second):
    tiny_run(tmp_path, "breakout", device=first, priority_exponent=0.5)
    run = qarcade.resume(tmp_path, steps=400, device=second, quiet=True)
    assert (run.summary.steps, run.summary.updates) == (400, 84)
    for device in (first, second):
        assert len(qarcade.evaluate(run, episodes=2, protocol="msekni2016", device=device).scores) == 2


def test_a_folder_has_one_writer(run):
    with locked(run.path), pytest.raises(QarcadeError, match="Another process"):
        qarcade.resume(run, steps=300, **AGAIN)


@pytest.mark.parametrize("pattern", ["checkpoint.safetensors", "replay/*.zst", "episodes.jsonl", "config.json"])
@pytest.mark.parametrize("damage", ["cut", "flipped"])
def test_a_damaged_file_is_named(run, pattern, damage):
    path = next(run.path.glob(pattern))
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 0xFF
    path.write_bytes(content if damage == "flipped" else content[: len(content) // 2])
    with pytest.raises(QarcadeError, match=f"{path.name} is damaged"):
        qarcade.resume(run.path, steps=300, **AGAIN)


def test_a_run_from_a_later_release_asks_for_an_upgrade(run):
    config = json.loads((run.path / "config.json").read_text())
    (run.path / "config.json").write_text(json.dumps(config | {"format_version": 99}))
    with pytest.raises(QarcadeError, match="Upgrade qarcade"):
        qarcade.load(run.path)


@pytest.mark.parametrize("failing_write", range(0, 18, 2))
def test_a_full_disk_stops_with_the_cause_and_the_run_resumes(run, monkeypatch, failing_write):
    writes = itertools.count()

    def sync(descriptor):
        if next(writes) >= failing_write:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(QarcadeError, match="No space left"):
        patch.setattr(os, "fsync", sync)
        qarcade.resume(run, steps=280, **AGAIN)
    assert not list(run.path.rglob("*.partial"))
    assert qarcade.resume(run.path, steps=280, **AGAIN).summary.steps == 280
    assert qarcade.load(run.path, net=tiny_net).steps == 280


def test_a_non_finite_loss_stops_the_run_and_keeps_the_checkpoint(run):
    class Poisoned(torch.nn.Sequential):
        def forward(self, x):
            return super().forward(x) * (float("nan") if torch.is_grad_enabled() else 1)

    config = json.loads((run.path / "config.json").read_text())
    config["network"] |= {"sha256": None, "builds": None}  # as for a lambda in format 1, which any may replace
    (run.path / "config.json").write_text(json.dumps(config))
    before = weights_of(run)
    with pytest.raises(QarcadeError, match="stopped being finite"):
        qarcade.resume(run.path, steps=400, **AGAIN | {"net": lambda shape: Poisoned(*tiny_net(shape))})
    assert "finite" in run.summary.error
    assert same_tensors(weights_of(run), before)
    assert Checkpoint.load(run.path / "checkpoint.safetensors").counters.steps == 256


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_run_of_each_format_opens_whole(tmp_path, version):
    run = Run(shutil.copytree(Path(__file__).parent / "data" / f"run-format-{version}", tmp_path / "run"))
    assert "breakout" in write_report(run, clips=False).read_text(encoding="utf-8")
    assert (run.config.game, run.summary.steps) == ("breakout", 600)
    assert all(run.log(name) for name in LOGS)
    expected = json.loads((run.path / "expected-q.json").read_text())
    stack = (torch.arange(4 * 84 * 84) % 251).to(torch.uint8).view(4, 84, 84)
    assert qarcade.load(run).q_values(stack).tolist() == pytest.approx(expected, abs=1e-5)
    assert qarcade.load(run, best=True).steps in (300, 600)
    assert qarcade.resume(run, steps=640, quiet=True).summary.updates == 144
    assert [each.format_version for each in Run(run).config.history] == [version, 2]


def start(folder):
    """A real process that spends most of its time saving."""
    settings = ["envs=2", "warmup_steps=40", "batch_size=8", "replay_size=300", "checkpoint_seconds=0.01", "threads=1"]
    new = [
        "train",
        "breakout",
        "--device",
        "cpu",
        "--steps",
        "1M",
        "--out",
        folder,
        *(f"--set={pair}" for pair in settings),
    ]
    arguments = ["resume", folder] if (folder / "config.json").exists() else new
    return subprocess.Popen([sys.executable, "-m", "qarcade", *arguments], stderr=subprocess.PIPE, text=True)


def saved_steps(folder):
    return Run(folder).summary.steps if (folder / "summary.json").exists() else 0


def wait_for_progress(process, folder, steps=1):
    target = saved_steps(folder) + steps
    while saved_steps(folder) < target:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.005)


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
@pytest.mark.parametrize("kills", [2, pytest.param(40, marks=pytest.mark.slow)])
def test_kills_at_any_moment_lose_at_most_one_interval(tmp_path, kills):
    moments = random.Random(0)
    for kill in range(kills):
        with start(tmp_path) as process:
            if kill % 5 == 4:
                time.sleep(moments.uniform(0.5, 3))  # while starting and restoring
            else:
                wait_for_progress(process, tmp_path)
                time.sleep(moments.uniform(0, 1.5))
            seen = saved_steps(tmp_path)
            process.kill()
        assert Checkpoint.load(tmp_path / "checkpoint.safetensors").counters.steps >= seen

    with start(tmp_path) as process:
        wait_for_progress(process, tmp_path, steps=500)
        process.terminate()
        assert process.wait(timeout=60) == 128 + signal.SIGTERM
        assert "qarcade resume" in process.stderr.read()
    run = Run(tmp_path)
    for name in LOGS:
        lines = (tmp_path / f"{name}.jsonl").read_text().splitlines()
        steps = [json.loads(line)["step"] for line in lines]
        assert steps == sorted(steps)
        assert len(set(steps)) == len(lines)
        assert max(steps, default=0) <= run.summary.steps
    assert run.log("episodes")
    assert qarcade.load(run).steps == run.summary.steps
