"""Little memory, Windows, WSL2 and older cards. Stand-ins play what this suite cannot have."""

import os
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from support import tiny_run

from qarcade import QarcadeError, atomic
from qarcade.accelerate import cards
from qarcade.config import machine


def test_the_default_replay_shrinks_to_what_fits_and_says_so(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(machine, "usable_memory", lambda: 1_500_000_000)
    timed = dict(game="breakout", steps=None, minutes=0.001)
    run = tiny_run(tmp_path / "default", quiet=False, **timed)
    assert 50_000 < run.config.settings.replay_size < 150_000
    assert "Memory is short" in capsys.readouterr().err
    for chosen in (dict(replay_size="400k"), dict(recipe="mnih2015")):
        with pytest.raises(QarcadeError, match="This would fit"):
            tiny_run(tmp_path / "chosen", **timed, **chosen)


@pytest.fixture
def one_card(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "device", lambda device: nullcontext())
    for name in ("_card_trouble", "_triton_trouble"):
        monkeypatch.setattr(cards, name, getattr(cards, name).__wrapped__)


def failing(error):
    def fail(*_, **__):
        raise error

    return fail


def test_a_card_that_pytorch_has_no_kernels_for_is_passed_over(one_card, monkeypatch):
    monkeypatch.setattr(torch, "ones", failing(RuntimeError("CUDA error: no kernel image is available\nmore")))
    assert cards.find_device(None).type == "cpu"
    assert "CUDA 12.6" in cards.advice(None)
    assert cards.advice("cpu") is None
    with pytest.raises(QarcadeError, match=r"CUDA 12\.6"):
        cards.find_device("cuda")


def test_triton_is_tried_and_done_without(one_card, monkeypatch):
    for name in ("ones", "zeros"):
        monkeypatch.setattr(torch, name, lambda *_, **__: torch.tensor(1))
    kernels = SimpleNamespace(add_bias=failing(subprocess.CalledProcessError(1, "gcc")))
    monkeypatch.setattr("qarcade.accelerate.kernels", kernels, raising=False)
    assert not cards.runs_triton(torch.device("cuda", 0))
    assert "python3-dev" in cards.advice(None)
    kernels.add_bias = lambda *_, **__: torch.tensor(1)
    assert cards.runs_triton(torch.device("cuda", 0))


def test_a_pytorch_without_cuda_beside_a_driver_is_named(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", None)
    monkeypatch.setattr(cards.shutil, "which", lambda name: name)
    assert "built without CUDA" in cards.advice(None)


def test_host_replay_is_given_to_the_card_at_the_cards_own_address(monkeypatch):
    def translate(result, address, flags):
        result._obj.value = address.value + 4096
        return 0

    runtime = SimpleNamespace(
        cudaHostRegister=lambda *_: 0, cudaHostUnregister=id, cudaError=SimpleNamespace(success=0)
    )
    monkeypatch.setattr(torch.cuda, "cudart", lambda: runtime)
    monkeypatch.setattr(cards.ctypes, "CDLL", lambda name: SimpleNamespace(cuMemHostGetDevicePointer_v2=translate))
    memory = cards.MappedHostMemory((2, 8))
    assert memory.__cuda_array_interface__["data"][0] == memory._bytes.data_ptr() + 4096


def test_on_windows_a_rename_waits_for_a_reader(tmp_path, monkeypatch):
    attempts = [Path.replace, *[failing(PermissionError())] * 2]
    monkeypatch.setattr(atomic, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(Path, "replace", lambda *paths: attempts.pop()(*paths))
    atomic.write_atomically(tmp_path / "a", b"new")
    assert (tmp_path / "a").read_bytes() == b"new"


def test_a_studys_run_does_not_wait_on_standard_input_itself():
    code = (
        "import os; from qarcade.study.runner import set_input_aside as s; a = s(); print(os.read(0, 1), os.read(a, 1))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], input=b"x").split() == [b"b''", b"b'x'"]


def test_runs_that_share_cores_do_not_pin_them(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)), raising=False)
    assert machine.can_pin(16)
    monkeypatch.setenv(machine.SHARED_CORES, "1")
    assert not machine.can_pin(16)


def test_running_out_of_gpu_memory_is_called_that(tmp_path, monkeypatch):
    monkeypatch.setattr("qarcade.learning.learner.Learner._update", failing(torch.OutOfMemoryError()))
    with pytest.raises(QarcadeError, match="ran out of memory"):
        tiny_run(tmp_path, "breakout")
