"""`qarcade nets`: tables, JSON and pictures."""

import json
import re
from pathlib import Path

import matplotlib
import numpy as np
import pytest
import typer
from PIL import Image
from typer.testing import CliRunner

from qarcade import QarcadeError
from qarcade.cli.nets import nets
from qarcade.networks import network_names
from qarcade.networks.display.frames import capture_frames

app = typer.Typer()
app.command()(nets)


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_listing():
    listing = run()
    assert re.search(r"nature +1,686,180 +9,345,024", listing)
    assert max(map(len, listing.splitlines())) <= 80
    assert [entry["name"] for entry in json.loads(run("--json"))] == network_names()


def test_table():
    rows = [" ".join(line.split()) for line in run("inception", "--actions", 18).splitlines()]
    assert "conv relu 84x84x4 8x8 4 20x20x32 12,800 8,224 3,276,800 8x8" in rows
    assert "c conv relu 9x9x8 5x5 1 9x9x16 1,296 3,216 259,200 52x52" in rows
    assert "fc relu 7x7x64 512 512 1,606,144 1,605,632 84x84" in rows
    assert "head 512 18 18 9,234 9,216 84x84" in rows


@pytest.mark.parametrize("name", network_names())
def test_every_table_fits_and_adds_up(name):
    table, facts = run(name), json.loads(run(name, "--json"))
    assert table.isascii() and max(map(len, table.splitlines())) <= 80
    for key in ("parameters", "macs"):
        assert facts[key] == sum(layer[key] for layer in facts["layers"])
        assert f"{facts[key]:,}" in table


def test_python_network_that_prints(tmp_path):
    (tmp_path / "net.py").write_text(
        "from torch import nn\nprint('hello')\n"
        "def build(shape): return nn.Sequential(nn.Conv2d(4, 2, (8, 4), 4), nn.ReLU(), nn.Flatten())"
    )
    first = json.loads(run(f"{tmp_path / 'net.py'}:build", "--json"))["layers"][0]
    assert (first["type"], first["activation"], first["output"]) == ("Conv2d", "ReLU", [2, 20, 21])
    assert first["receptive_field"] == [8, 4]


def test_names_stay_text_in_the_table_and_the_drawing(tmp_path):
    name = "[red]$x^$"
    (tmp_path / f"{name}.toml").write_text(
        'layers = [{ type = "conv", filters = 5, kernel = 4, stride = 4, norm = "layer" },\n'
        '{ type = "sum", branches = [[], "relu"] }, { type = "fc", units = 3 }]'
    )
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        assert run(tmp_path / f"{name}.toml", "--draw", tmp_path / "net.svg").startswith(name)
    texts = re.findall(r">([^<]+)</text>", (tmp_path / "net.svg").read_text(encoding="utf-8"))
    assert name in texts
    assert texts[texts.index("nodes") :][:6] == ["nodes", "28,224", "2,205", "2,205", "3", "4"]
    assert texts[texts.index("weights") :][:6] == ["weights", "0", "335", "0", "6,618", "16"]


def test_picture_formats(tmp_path):
    run("resnet", "--draw", tmp_path / "new" / "net.PDF", "--frames", tmp_path / "frames.png")
    assert (tmp_path / "new" / "net.PDF").read_bytes().startswith(b"%PDF")
    assert np.asarray(Image.open(tmp_path / "frames.png")).std() > 50


@pytest.mark.parametrize(("game", "crop"), [("breakout", False), ("seaquest", True)])
def test_both_frames_show_the_same_moment(game, crop):
    raw, frame = capture_frames(game, crop)
    assert (raw.shape, frame.shape) == ((210, 160, 3), (84, 84))
    scaled = Image.fromarray(raw).convert("L").resize((84, 110 if crop else 84), Image.Resampling.BOX)
    expected = np.asarray(scaled, dtype=float)[slice(18, 102) if crop else slice(None)]
    assert np.corrcoef(expected.ravel(), frame.ravel())[0, 1] > 0.97


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("nature --actions 0", "--actions should be"),
        ("--draw net.png", "needs a network"),
        ("nature --draw net.txt", "End its name with"),
        ("nature --draw a.png --frames a.png", "its own file"),
        ("nature --crop", "Add --frames"),
        ("--frames a.png --game brekout", "Did you mean 'breakout'"),
        ("nips --draw file/net.svg", "Cannot write"),
        ("long.toml --draw net.png", "past the limit of 120"),
    ],
)
def test_bad_options(tmp_path, monkeypatch, arguments, expected):
    monkeypatch.chdir(tmp_path)
    Path("file").touch()
    Path("long.toml").write_text('layers = [{ type = "fc", units = 2, repeat = 200 }]')
    with pytest.raises(QarcadeError, match=expected):
        run(*arguments.split())


def test_the_manual_s_examples(tmp_path):
    manual = (Path(__file__).parents[1] / "docs" / "networks.md").read_text(encoding="utf-8")
    examples = re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)
    assert examples
    for example in examples:
        (tmp_path / "net.toml").write_text(example)
        assert json.loads(run(tmp_path / "net.toml", "--json"))["parameters"] > 0
