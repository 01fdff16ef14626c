"""How the local engine shares out a machine, on machines that are made up and runs that are not started."""

import pytest

from qarcade.config import machine
from qarcade.config.settings import Settings
from qarcade.config.sizing import divide_cores
from qarcade.study.backends import local
from qarcade.study.file import load_study
from qarcade.study.plan import plan_jobs

GB = 10**9
CPU = {"cpu": 0}


@pytest.fixture
def place(monkeypatch, tmp_path):
    """Returns the engine, and the processes that it has started on its first poll."""
    started = []

    class Process:
        def __init__(self, job, device, threads, shared_cores):
            self.job, self.place, self.going = job, (device, threads), True
            started.append(self)

        def running(self):
            return self.going

        def error(self):
            return None

        def close(self):
            pass

    def place(devices, cores, memory, jobs=None, runs=21, **settings):
        monkeypatch.setattr(local, "JobProcess", Process)
        monkeypatch.setattr(local, "free_memory_by_device", lambda _: devices)
        monkeypatch.setattr(machine, "usable_cores", lambda: cores)
        monkeypatch.setattr(machine, "usable_memory", lambda: memory)
        engine = local.LocalBackend(None, jobs)
        settings = {"replay_size": "1M"} | settings  # 7 GB
        engine.accept(plan_jobs(load_study("seven-games", print), settings, tmp_path, engine.gpu, print)[:runs])
        engine.start()
        engine.poll()
        return engine, started

    return place


@pytest.mark.parametrize(
    ("arguments", "places"),
    [
        (dict(devices=CPU, cores=4, memory=100 * GB), [("cpu", 1)] * 4),
        (dict(devices=CPU, cores=4, memory=100 * GB, runs=1), [("cpu", 4)]),
        (dict(devices=CPU, cores=4, memory=100 * GB, jobs=2), [("cpu", 2)] * 2),
        (dict(devices=CPU, cores=4, memory=100 * GB, threads=2), [("cpu", 2)] * 2),
        (dict(devices=CPU, cores=4, memory=20 * GB), [("cpu", 2)] * 2),
        (dict(devices={"cuda:0": 80 * GB}, cores=16, memory=100 * GB), [("cuda:0", 16)] * 3),
        (dict(devices={"cuda:0": 16 * GB}, cores=16, memory=100 * GB), [("cuda:0", 16)]),
        (dict(devices={"cuda:0": 80 * GB}, cores=16, memory=7 * GB), [("cuda:0", 16)] * 2),
        (dict(devices={"cuda:0": 6 * GB}, cores=8, memory=16 * GB), [("cuda:0", 8)]),
        (
            dict(devices={"cuda:0": 80 * GB, "cuda:1": 80 * GB}, cores=16, memory=100 * GB),
            [("cuda:0", 8), ("cuda:1", 8)] * 3,
        ),
    ],
)
def test_runs_fill_the_machine_as_far_as_memory_allows(place, arguments, places):
    assert [process.place for process in place(**arguments)[1]] == places


def test_the_next_run_takes_the_place_of_one_that_ends(place):
    engine, started = place({"cuda:0": 80 * GB, "cuda:1": 80 * GB}, cores=16, memory=100 * GB)
    assert engine.poll() == []
    assert len(started) == 6
    started[1].going = False
    assert engine.poll() == [(started[1].job, None)]
    assert [process.place for process in started[6:]] == [("cuda:1", 8)]


@pytest.mark.parametrize(
    ("gpu", "cores", "allowed", "workers"), [(True, 16, 16, 15), (True, 8, 16, 8), (True, 4, 4, 4), (False, 16, 16, 16)]
)
def test_only_a_gpu_run_with_a_large_machine_to_itself_pins_its_workers(monkeypatch, gpu, cores, allowed, workers):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(allowed)), raising=False)
    division = divide_cores(Settings(envs=64), 10**7, gpu, True, cores, tasks=False)
    assert (division.workers, division.pinned) == (workers, workers < cores)
