"""What a CUDA graph would do to the loop, checked on a CPU.

A graph repeats the operators that it recorded, on the same tensors and with the same constants, and runs
no Python. So does the tape here. Any cursor or schedule held outside a tensor makes its run differ.
"""

import contextlib

import pytest
import torch
from support import same_tensors, tiny_run, weights_of
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from qarcade.accelerate import capture

WAITS_FOR_THE_DEVICE = {"_local_scalar_dense", "nonzero", "masked_select", "equal", "lift_fresh"}


class Tape(TorchDispatchMode):
    replays = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.overloadpacket.__name__ in WAITS_FOR_THE_DEVICE:
            raise RuntimeError(f"{operator} waits for the device")
        result = operator(*args, **(kwargs or {}))
        self.calls.append((operator, args, kwargs or {}, result))
        return result

    def capture_begin(self, capture_error_mode):
        self.calls, self.just_ran = [], True
        self.__enter__()

    def capture_end(self):
        self.__exit__(None, None, None)

    def replay(self):
        if self.just_ran:  # unlike a capture, recording did the work that its first replay stands for
            self.just_ran = False
            return
        Tape.replays += 1
        for operator, args, kwargs, recorded in self.calls:
            for old, new in zip(tree_leaves(recorded), tree_leaves(operator(*args, **kwargs)), strict=True):
                if torch.is_tensor(old) and old.data_ptr() != new.data_ptr():
                    old.copy_(new)


@pytest.fixture
def taped(monkeypatch):
    original = capture.Captured.__init__

    def start():
        monkeypatch.setattr(torch.cuda, "CUDAGraph", Tape)
        monkeypatch.setattr(torch.cuda, "get_sync_debug_mode", lambda: 0)
        monkeypatch.setattr(torch.cuda, "set_sync_debug_mode", lambda mode: None)
        monkeypatch.setattr(capture, "on_capture_stream", contextlib.nullcontext)
        monkeypatch.setattr(capture.Captured, "__init__", lambda self, run, _, say: original(self, run, True, say))
        monkeypatch.setattr(Tape, "replays", 0)

    return start


@pytest.mark.parametrize(
    "changes",
    [{"recipe": "fast"}, {"recipe": "rainbow", "head_units": 8}, {"recipe": "mnih2013", "optimizer": "adam"}],
    ids=lambda changes: changes["recipe"],
)
def test_replayed_operators_give_the_eager_run(tmp_path, taped, capsys, changes):
    settings = dict(envs=12, replay_size=144, precision="fp32", epsilon_steps=100, quiet=False, **changes)
    eager = tiny_run(tmp_path / "eager", **settings)
    taped()
    replayed = tiny_run(tmp_path / "replayed", **settings)
    assert "eagerly" not in capsys.readouterr().err
    assert Tape.replays > 45
    assert same_tensors(weights_of(replayed), weights_of(eager))


def test_a_function_that_waits_runs_eagerly_and_says_so_once(taped):
    taped()
    total, said = torch.ones(()), []
    double = capture.Captured(lambda: total.add_(total.item()), True, said.append)
    for _ in range(4):
        double()
    assert total == 16
    assert len(said) == 1
    assert "runs eagerly" in said[0]
