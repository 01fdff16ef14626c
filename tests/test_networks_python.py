"""Networks written as Python factories."""

import importlib
import json
import sys
from functools import partial

import pytest
import torch
from torch import nn

from qarcade import QarcadeError
from qarcade.config.code import split_address
from qarcade.networks import reopen_network, resolve_network

SHAPE = (4, 84, 84)
SOURCE = """\
from torch import nn

def build(shape):
    return nn.Sequential(nn.Conv2d(shape[0], 3, 4, 40), nn.BatchNorm2d(3), nn.Flatten(), nn.LazyLinear(5))
"""


def write(folder, source, name="net.py"):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(source)
    return f"{folder / name}:build"


def linear(shape, units=3):
    return nn.Sequential(nn.Flatten(), nn.LazyLinear(units))


def test_size_and_build(tmp_path):
    write(tmp_path, SOURCE)
    network = resolve_network("net.py:build", base=tmp_path)
    state = torch.get_rng_state()
    size = network.size(SHAPE, 4)
    assert torch.equal(torch.get_rng_state(), state)
    assert (size.parameters, size.macs, size.features) == (195 + 6 + 140 + 24, 1728 + 135 + 20, 5)

    module = network.build(SHAPE)
    assert module[3].weight.shape == (5, 27)
    assert module[1].training and module[1].num_batches_tracked == 0
    assert not module[0]._forward_hooks
    assert network.code and network.description["factory"] == "net.py:build"
    assert tmp_path.name not in json.dumps(network.description)


def test_shared_and_loose_parameters_count_once():
    class Twice(nn.Module):
        def __init__(self, shape):
            super().__init__()
            self.layer, self.gain = nn.Linear(128, 128), nn.Parameter(torch.ones(128))

        def forward(self, x):
            return self.layer(self.layer(x.flatten(1)[:, :128])) * self.gain

    size = resolve_network(Twice).size(SHAPE, 1)
    assert (size.parameters, size.macs) == (128 * 129 + 128 + 129, 2 * 128 * 128 + 128)


def test_reopening_checks_the_hash_before_running_anything(tmp_path):
    net = write(tmp_path, SOURCE)
    description = resolve_network(net).description
    (tmp_path / "moved.py").write_text(SOURCE, encoding="utf-8-sig", newline="\r\n")
    assert reopen_network(description, f"{tmp_path / 'moved.py'}:build").size(SHAPE, 4).features == 5

    marker = tmp_path / "ran"
    write(tmp_path, SOURCE + f"open({str(marker)!r}, 'w').close()\n")
    with pytest.raises(QarcadeError, match="SHA-256 differs"):
        reopen_network(description, net)
    with pytest.raises(QarcadeError, match="pass --net"):
        reopen_network(description | {"factory": net})
    with pytest.raises(QarcadeError, match="name differs"):
        reopen_network(description, f"{tmp_path / 'moved.py'}:other")
    reopen_network(resolve_network("nips").description, net)
    assert not marker.exists()


def test_a_callable_and_its_file_reopen_each_other(tmp_path, monkeypatch):
    net = write(tmp_path, SOURCE, "imported_net.py")
    monkeypatch.syspath_prepend(tmp_path)
    build = importlib.import_module("imported_net").build
    assert reopen_network(resolve_network(net).description, build).code
    assert reopen_network(resolve_network(build).description, net).code
    with pytest.raises(QarcadeError, match="not the code"):
        reopen_network(resolve_network(build).description, linear)


def test_callables_without_source():
    prompt = {"linear": linear}
    exec("def typed(shape): return linear(shape)", prompt)
    for factory in (prompt["typed"], lambda shape: linear(shape), partial(linear, units=3)):
        description = json.loads(json.dumps(resolve_network(factory).description))
        assert reopen_network(description, factory).size(SHAPE, 4).features == 3


def test_each_file_gets_its_own_siblings(tmp_path):
    source = "from torch import nn\nfrom widths import UNITS\n"
    source += "def build(shape): return nn.Sequential(nn.Flatten(), nn.LazyLinear(UNITS))"
    path = list(sys.path)
    for units in (3, 7):
        write(tmp_path / str(units), f"UNITS = {units}", "widths.py")
        assert resolve_network(write(tmp_path / str(units), source)).size(SHAPE, 4).features == units
    assert sys.path == path


def test_drive_letters():
    assert split_address(r"C:\my nets\a.py:build") == (r"C:\my nets\a.py", "build")
    assert split_address(r"C:\my nets\a.toml") is None


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("def build(shape:", "line 2"),
        ("import not_installed_here", "line 2: importing the file raised ModuleNotFoundError"),
        ("raise SystemExit(3)", "raised SystemExit"),
        ("def biuld(shape): ...", "Did you mean 'biuld'?"),
        ("def build(): ...", "calling the factory with the observation shape (4, 84, 84)"),
        ("def build(shape):\n    raise ValueError('two\\nlines')", "line 3: calling the factory"),
        ("def build(shape): ...", "returned NoneType"),
        ("def build(shape): return nn.Linear(5, 5)", "running the network on observations"),
        ("def build(shape): return nn.ReLU()", "into (2, 4, 84, 84), not into (2, features)"),
        ("def build(shape): return nn.Flatten(0, 2)", "into (672, 84)"),
        ("def build(shape): return nn.MaxPool2d(2, return_indices=True)", "returned tuple"),
    ],
)
def test_bad_factory(tmp_path, source, expected):
    with pytest.raises(QarcadeError) as caught:
        resolve_network(write(tmp_path, f"from torch import nn\n{source}\n")).size(SHAPE, 4)
    message = str(caught.value)
    assert "net.py" in message and expected in message and "\n" not in message


def test_bad_ways_to_name_a_factory(tmp_path):
    write(tmp_path, SOURCE)
    for net, expected in [
        ("net.py", "net.py:build"),
        ("no.py:build", "no Python file"),
        (nn.ReLU(), "a factory"),
    ]:
        with pytest.raises(QarcadeError, match=expected):
            resolve_network(net, tmp_path)
