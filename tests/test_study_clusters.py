"""The cluster engines, on a real Ray cluster and a real Slurm."""

import signal

import pytest
from clusters import ray_cluster, slurm, slurm_cluster, wait_until, why_no_ray, why_no_slurm
from studies import held_run, held_study, log_of, release, study_command, wait_for_checkpoint, write_study, writer_of

from qarcade.runs import Run

pytestmark = pytest.mark.slow
AWKWARD = "a b;$(touch x)é#"


@pytest.fixture(scope="module")
def on_ray():
    if reason := why_no_ray():
        pytest.skip(reason)
    with ray_cluster() as environment:
        yield environment


@pytest.fixture(scope="module")
def on_slurm():
    if reason := why_no_slurm():
        pytest.skip(reason)
    with slurm_cluster() as environment:
        yield environment


@pytest.fixture(params=["ray", "slurm"])
def engine(request):
    return request.param, request.getfixturevalue(f"on_{request.param}")


def assert_finished_after_resuming(command, out):
    output, errors = command.communicate(timeout=300)
    assert command.returncode == 0, errors
    assert "2 of 2 runs are finished" in output
    for folder in (held_run(out, 0), held_run(out, 1)):
        run = Run(folder)
        assert (run.summary.status, run.summary.steps) == ("finished", 2000)
        assert [line["step"] for line in run.log("evals")] == [2000]
        steps = [line["step"] for line in run.log("metrics")]
        assert steps == sorted(set(steps))
        assert "Resuming" in log_of(out, folder)


def test_ray_resumes_runs_whose_worker_or_process_is_killed(on_ray, tmp_path):
    study, out = held_study(tmp_path / AWKWARD, seeds=2), tmp_path / AWKWARD / "out"
    with study_command(study, out, "--engine", "ray", environment=on_ray) as command:
        for seed in (0, 1):
            wait_for_checkpoint(command, held_run(out, seed))
        first, second = writer_of(held_run(out, 0)), writer_of(held_run(out, 1))
        workers = first.parent(), second.parent()
        assert workers[0].parent() != workers[1].parent(), "each run is under another node's raylet"
        workers[0].kill()
        second.kill()
        wait_until(lambda: not first.is_running() or first.status() == "zombie", "the orphan to stop")
        release(study)
        assert_finished_after_resuming(command, out)


def test_slurm_resumes_jobs_that_are_requeued_or_near_their_time_limit(on_slurm, tmp_path):
    study, out = held_study(tmp_path / AWKWARD, seeds=2), tmp_path / AWKWARD / "out"
    with study_command(study, out, "--engine", "slurm", environment=on_slurm) as command:
        for seed in (0, 1):
            wait_for_checkpoint(command, held_run(out, seed))
        first, second = slurm(on_slurm, "squeue", "--noheader", "--array", "--format=%i")
        slurm(on_slurm, "scontrol", "requeue", first)
        slurm(on_slurm, "scancel", "--signal=USR2", second)  # the warning before the time limit
        wait_until(lambda: all("Stopped." in log_of(out, held_run(out, seed)) for seed in (0, 1)), "both to save")
        release(study)
        assert_finished_after_resuming(command, out)


def test_sigterm_saves_the_runs_and_leaves_none_going(engine, tmp_path):
    name, environment = engine
    study, out = held_study(tmp_path, seeds=2), tmp_path / "out"
    with study_command(study, out, "--engine", name, "--jobs", "1", environment=environment) as command:
        wait_for_checkpoint(command, held_run(out))
        command.terminate()
        _, errors = command.communicate(timeout=60)
    assert command.returncode == 128 + signal.SIGTERM, errors
    assert "Stopped." in log_of(out, held_run(out))
    assert not writer_of(held_run(out))
    assert not held_run(out, seed=1).exists()


def test_a_killed_study_can_be_started_again(engine, tmp_path):
    name, environment = engine
    study, out = held_study(tmp_path, seeds=2), tmp_path / "out"
    with study_command(study, out, "--engine", name, environment=environment) as command:
        for seed in (0, 1):
            wait_for_checkpoint(command, held_run(out, seed))
        writers = [writer_of(held_run(out, seed)) for seed in (0, 1)]
    if name == "ray":  # Slurm's jobs outlive the study, until the next one takes over
        wait_until(lambda: not any(writer_of(held_run(out, seed)) for seed in (0, 1)), "the orphans to stop")
    with study_command(study, out, "--engine", name, environment=environment) as command:
        wait_until(lambda: all(writer_of(held_run(out, seed)) not in writers for seed in (0, 1)), "the handover")
        release(study)
        assert_finished_after_resuming(command, out)


def test_a_failed_run_does_not_stop_the_rest(engine, tmp_path):
    name, environment = engine
    study = write_study(tmp_path, nets=["tiny.toml"], optimizer="sgd", learning_rate=[1e38, 1e-4], max_grad_norm=0)
    with study_command(study, tmp_path / "out", "--engine", name, environment=environment) as command:
        output, errors = command.communicate(timeout=300)
    assert command.returncode == 1
    assert "1 of 2 runs are finished. 1 failed" in output
    assert "stopped being finite" in errors


def test_a_gpu_that_the_cluster_lacks_is_refused(engine, tmp_path):
    name, environment = engine
    flags = "--engine", name, "--device", "cuda"
    with study_command(write_study(tmp_path), tmp_path / "out", *flags, environment=environment) as command:
        _, errors = command.communicate(timeout=120)
    assert command.returncode == 1
    assert errors.splitlines()[-1].startswith(("Error: No node of the Ray cluster", "Error: Slurm refused"))
    assert "Traceback" not in errors
