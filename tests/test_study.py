"""Studies that really train, on the local engine."""

import json
import shutil
import signal
from types import SimpleNamespace

import pytest
from clusters import wait_until
from studies import (
    LAYERS,
    held_run,
    held_study,
    log_of,
    release,
    study_command,
    wait_for_checkpoint,
    write_study,
    writer_of,
)

from qarcade import QarcadeError
from qarcade.runs import Run
from qarcade.study import run_study
from qarcade.study.board import Board
from qarcade.study.file import load_study
from qarcade.study.job import run_job
from qarcade.study.plan import plan_jobs
from qarcade.terminal import Display

GOOD, DIVERGED = "breakout/mine/tiny/seed0", "breakout/mine/held.build/seed0"
NETS = 'nets = [{ net = "held.py:build", optimizer = "sgd", learning_rate = 1e38, max_grad_norm = 0 }, "tiny.toml"]'
RECIPE = 'based_on = "laptop"\n'


def study_in(folder, **changes):
    return write_study(folder, NETS, **{"recipes": ["mine.toml"], "envs": None} | changes)


def run(folder, **arguments):
    return run_study(folder / "study.toml", folder / "out", device="cpu", quiet=True, **arguments)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def manifest(folder):
    return json.loads((folder / "out" / "study.json").read_text())


@pytest.fixture(scope="module")
def first_call(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    (folder / "mine.toml").write_text(RECIPE)
    with study_command(study_in(folder), folder / "out") as command:
        output, errors = command.communicate(timeout=300)
    return folder, command.returncode, output, errors


@pytest.fixture
def folder(first_call, tmp_path):
    """A study with one finished run and one that diverged."""
    return shutil.copytree(first_call[0], tmp_path / "copy")


def test_a_diverged_run_is_recorded_and_does_not_stop_the_rest(first_call):
    folder, status, output, errors = first_call
    assert status == 1
    assert "1 of 2 runs are finished. 1 failed" in output
    assert output.endswith(f"qarcade report {folder / 'out'}\n")
    assert f"Failed {DIVERGED}: The loss or the weights stopped being finite" in errors
    assert "Traceback" not in errors
    assert manifest(folder)["factors"] == ["net"]
    diverged, good = manifest(folder)["runs"]
    assert "stopped being finite" in diverged["error"]
    expected = {"folder": GOOD, "game": "breakout", "net": "tiny", "recipe": "mine", "seed": 0, "error": None}
    assert expected.items() <= good.items()
    assert [(line["step"], line["protocol"]) for line in Run(folder / "out" / GOOD).log("evals")] == [(200, "nature")]


def test_a_finished_run_is_skipped_and_runs_left_out_stay_listed(folder):
    before = contents(folder / "out" / "breakout")
    result = run(folder, nets=["tiny"], set={"checkpoint_seconds": 5})
    assert "1 finished, 0 to resume, 0 new" in result.plan
    assert contents(folder / "out" / "breakout") == before
    assert {run["folder"]: bool(run["error"]) for run in manifest(folder)["runs"]} == {GOOD: False, DIVERGED: True}
    assert "1 finished, 0 to resume, 2 new" in run(folder, nets=["tiny"], seeds=3, dry_run=True).plan


def test_more_steps_resume_a_run_and_a_new_seed_is_like_the_first(folder):
    # At 1,000 steps, a run on its own would take two emulators.
    result = run(folder, nets=["tiny"], seeds=2, steps="1k")
    assert not result.errors
    old, new = map(Run, result.runs)
    assert old.config.settings == new.config.settings
    assert [line["step"] for line in old.log("evals")] == [200, 1000]
    assert [line["step"] for line in new.log("evals")] == [1000]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda folder: (folder / "tiny.toml").write_text(LAYERS.replace("16", "17")), "version of the network"),
        (lambda folder: (folder / "mine.toml").write_text(RECIPE + "discount = 0.5"), "discount = 0.99, and the"),
        (lambda folder: study_in(folder, batch_size=16), "batch_size = 8, and the study now has 16 .1 more"),
        (lambda folder: study_in(folder, envs=2), "envs = 1, and the study now has 2"),
        (lambda folder: study_in(folder, steps=180), "already at step 200"),
        (lambda folder: (folder / "out" / "study.json").write_text("{"), "study.json is damaged"),
        (lambda folder: (folder / "out" / GOOD / "config.json").write_text("{"), "config.json is damaged"),
    ],
)
def test_a_run_that_contradicts_the_study_is_neither_reused_nor_overwritten(folder, edit, message):
    edit(folder)
    before = contents(folder)
    with pytest.raises(QarcadeError, match=message):
        run(folder)
    assert contents(folder) == before


def test_a_network_edited_while_the_study_runs_is_not_trained(tmp_path):
    study = load_study(write_study(tmp_path, nets=["held.py:build"]), print)
    (job,) = plan_jobs(study, {}, tmp_path / "out", False, print)
    (tmp_path / "held.py").write_text((tmp_path / "held.py").read_text().replace("16", "17"))
    with pytest.raises(QarcadeError, match="has changed since the study started"):
        run_job(job, "cpu", 1)


def test_progress_is_read_from_the_run_folders(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("qarcade.terminal.PLAIN_LINE_SECONDS", 0)
    jobs = plan_jobs(load_study(write_study(tmp_path, seeds=2), print), {}, tmp_path / "out", False, print)
    board = Board(jobs, total=3, gpu=False, display=Display(quiet=False))
    jobs[0].folder.mkdir(parents=True)
    (jobs[0].folder / "metrics.jsonl").write_text('{"step": 100, "score": null}\n{"step": 15')
    board.refresh()
    line = capsys.readouterr().err
    assert line.startswith("[ 25%] 1 of 3 finished, 1 running; ")
    assert line.endswith(" left\n")


def test_the_last_run_is_timed_at_its_own_pace(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("qarcade.terminal.PLAIN_LINE_SECONDS", 0)
    monkeypatch.setattr("qarcade.study.board.time", clock := SimpleNamespace(monotonic=lambda: 0))
    *others, last = plan_jobs(load_study(write_study(tmp_path, seeds=4), print), {}, tmp_path / "out", False, print)
    board = Board([*others, last], total=4, gpu=False, display=Display(quiet=False))
    monkeypatch.setattr("qarcade.study.board.describe_result", str)
    for job in others:
        board.ended(job, None)
    last.folder.mkdir(parents=True)
    for step in (50, 60):  # one a second, of 200
        clock.monotonic = lambda step=step: step
        (last.folder / "metrics.jsonl").write_text(f'{{"step": {step}, "score": null}}\n')
        board.refresh()
    assert capsys.readouterr().err.endswith("about 2 min 20 s left\n")


@pytest.mark.parametrize(("gpu", "share"), [(False, "[ 94%]"), (True, "[ 50%]")])
def test_on_a_cpu_progress_weighs_each_run_by_its_work(tmp_path, monkeypatch, capsys, gpu, share):
    monkeypatch.setattr("qarcade.terminal.PLAIN_LINE_SECONDS", 0)
    trained, untrained = plan_jobs(load_study("poster2014", print), {}, tmp_path, False, print)[:2]
    board = Board([trained, untrained], total=2, gpu=gpu, display=Display(quiet=False))
    trained.folder.mkdir(parents=True)
    (trained.folder / "metrics.jsonl").write_text('{"step": 150000, "score": 9}\n')
    board.refresh()
    assert capsys.readouterr().err.startswith(share)


@pytest.mark.parametrize(
    "number",
    [
        signal.SIGTERM,
        pytest.param(signal.SIGINT, marks=pytest.mark.slow),
        pytest.param(signal.SIGKILL, marks=pytest.mark.slow),
    ],
)
def test_a_signal_saves_the_runs_and_frees_the_folder(tmp_path, number):
    study, out = held_study(tmp_path), tmp_path / "out"
    with study_command(study, out) as command:
        wait_for_checkpoint(command, held_run(out))
        with pytest.raises(QarcadeError, match="Another process is writing"):
            run(tmp_path)
        command.send_signal(number)
        command.communicate(timeout=60)
    if number == signal.SIGKILL:
        wait_until(lambda: "Stopped." in log_of(out, held_run(out)), "the orphan to save")
    else:
        assert command.returncode == 128 + number
    assert "Stopped." in log_of(out, held_run(out))
    assert not writer_of(held_run(out))
    assert "0 finished, 1 to resume" in run(tmp_path, dry_run=True).plan
    if number != signal.SIGTERM:  # the slow cases go on to the end
        release(study)
        assert not run(tmp_path).errors
        assert "Resuming" in log_of(out, held_run(out))
