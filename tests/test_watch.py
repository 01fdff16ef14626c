"""Videos, the window and the command."""

import json
import shutil
from dataclasses import replace

import av
import numpy as np
import pytest
import typer
from PIL import Image
from typer.testing import CliRunner

import qarcade
from qarcade import QarcadeError, watching
from qarcade.cli.watch import watch
from qarcade.config.protocols import PROTOCOLS
from qarcade.watching import window

SCREEN, PANEL = np.s_[..., :320, :], np.s_[..., 320:, :]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("watch") / "run"
    tiny = {"steps": 200, "warmup_steps": 100, "envs": 2, "batch_size": 8, "threads": 1, "final_eval": False}
    return qarcade.train("breakout", recipe="laptop", device="cpu", quiet=True, out=out, **tiny)


@pytest.fixture
def headless(monkeypatch):
    monkeypatch.setattr(window.sys, "platform", "linux")
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def restless(monkeypatch):
    """An untrained agent may never move or fire."""
    monkeypatch.setitem(PROTOCOLS, "nature", replace(PROTOCOLS["nature"], epsilon=1.0))


def decode(path):
    with av.open(path) as container:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]).astype(int)


def command(*arguments):
    app = typer.Typer()
    app.command()(watch)
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", ("h264", "yuv420p")), ("a.GIF", ("gif", "bgra"))])
def test_video_decodes_to_moving_colour_frames(run, tmp_path, restless, name, codec):
    result = watching.record(run, tmp_path / name, seconds=2)
    frames = decode(tmp_path / name)
    assert (result.length, result.ending, frames.shape) == (30, "stopped", (30, 420, 608, 3))
    assert frames[0, 120, 160] == pytest.approx((200, 72, 72), abs=8)  # the top row of bricks
    assert frames[0, 180, 160] == pytest.approx((66, 72, 200), abs=8)  # and the bottom one
    for part in (SCREEN, PANEL):
        assert np.ptp(frames[part], axis=0).max() > 100
    with av.open(tmp_path / name) as container:
        stream = container.streams.video[0]
        assert (stream.codec_context.name, stream.pix_fmt) == codec
        assert container.duration / av.time_base == pytest.approx(2, abs=0.05)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_start_skips_into_the_same_game_and_seeds_differ(run, tmp_path, restless):
    watching.record(run, tmp_path / "all.gif", seconds=1.4)
    watching.record(run, tmp_path / "end.gif", start=1, seconds=0.4)
    watching.record(run, tmp_path / "other.gif", start=1, seconds=0.4, seed=1)
    whole, end, other = (decode(tmp_path / f"{name}.gif")[SCREEN] for name in ("all", "end", "other"))
    assert np.abs(whole[15:] - end).max() < 8
    assert np.abs(other - end).max() > 100
    with Image.open(tmp_path / "end.gif") as gif:
        assert gif.info["loop"] == 0


def test_a_whole_game_ends_at_game_over_or_the_cap(run, tmp_path, restless, monkeypatch):
    result = watching.record(run, tmp_path / "a.mp4", start=7)
    assert result.ending == "game over"
    assert len(decode(tmp_path / "a.mp4")) == result.length - 105
    monkeypatch.setitem(PROTOCOLS, "sticky", replace(PROTOCOLS["sticky"], max_frames=40))
    capped = watching.record(run, tmp_path / "b.mp4", protocol="sticky")
    assert capped == watching.Watched("sticky", 0, 10, "capped")
    with pytest.raises(QarcadeError, match=r"ended after 0\.7 s"):
        watching.record(run, tmp_path / "c.mp4", protocol="sticky", start=5)
    assert not (tmp_path / "c.mp4").exists()


def test_saliency_tints_the_screen_alone(run, tmp_path):
    command(run, "--video", tmp_path / "plain.gif", "--seconds", 0.1)
    command(run, "--video", tmp_path / "glow.gif", "--seconds", 0.1, "--saliency")
    difference = np.abs(decode(tmp_path / "plain.gif") - decode(tmp_path / "glow.gif"))
    assert difference[SCREEN].max() > 50
    assert difference[PANEL].mean() < 1


@pytest.mark.parametrize("name", ["a.mp4", "a.gif"])
def test_an_interrupted_recording_keeps_the_old_file(run, tmp_path, name):
    def interrupt(seconds, score):
        if seconds > 0.5:
            raise KeyboardInterrupt

    (tmp_path / name).write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt):
        watching.record(run, tmp_path / name, progress=interrupt)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {name: b"old"}


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.avi", {}, r"\.mp4 or \.gif"),
        ("missing/a.mp4", {}, "there is no folder"),
        ("a.mp4", {"seconds": 0}, "above 0"),
        ("a.mp4", {"seconds": float("nan")}, "above 0"),
        ("a.mp4", {"start": -1}, "0 or more"),
        ("a.mp4", {"seed": -1}, "whole number"),
        ("a.mp4", {"protocol": "natur"}, "Did you mean 'nature'"),
        ("a.mp4", {"best": True}, "best.safetensors"),
    ],
)
def test_bad_requests_are_refused(run, tmp_path, name, options, message):
    with pytest.raises(QarcadeError, match=message):
        watching.record(run, tmp_path / name, **options)
    assert not any(tmp_path.iterdir())


def test_a_gymnasium_run_is_refused(run, tmp_path):
    config = json.loads((run.path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"atari": False, "game": "Catch-v0"}))
    with pytest.raises(QarcadeError, match="Gymnasium environment Catch-v0"):
        watching.record(tmp_path, tmp_path / "a.mp4")


def test_without_a_display_the_game_goes_in_the_run_folder(run, headless):
    result = command(run, "--seconds", 0.2)
    assert "under the nature protocol (random 1.7, human 30.5)" in result.stdout
    assert f"Wrote {run.path / 'watch.mp4'}" in result.stdout
    assert "no display" in result.stderr
    assert len(decode(run.path / "watch.mp4")) == 3


def test_a_bundled_agent_is_recorded_outside_the_package(run, tmp_path, headless, monkeypatch):
    bundled = shutil.copytree(run, tmp_path / "agents" / "breakout")
    monkeypatch.setattr("qarcade.runs.folder.BUNDLED_AGENTS", bundled.parent)
    monkeypatch.chdir(tmp_path)
    before = set(bundled.iterdir())
    command("breakout", "--seconds", 0.2)
    assert len(decode(tmp_path / "breakout-watch.mp4")) == 3
    assert set(bundled.iterdir()) == before


def test_the_window_shows_the_game(run, monkeypatch):
    import pygame

    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    bricks = []
    monkeypatch.setattr(
        pygame.display, "flip", lambda: bricks.append(pygame.display.get_surface().get_at((160, 120))[:3])
    )
    assert "Wrote" not in command(run, "--seconds", 0.2).output
    assert bricks == [(200, 72, 72)] * 3
    assert not pygame.display.get_init()


@pytest.mark.parametrize(("key", "length"), [("K_ESCAPE", 1), ("K_q", 1), (None, 1), ("K_SPACE", 3)])
def test_the_window_closes_on_request(run, monkeypatch, key, length):
    import pygame

    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    event = pygame.Event(pygame.KEYDOWN, key=getattr(pygame, key)) if key else pygame.Event(pygame.QUIT)
    assert watching.show(run, seconds=0.2, progress=lambda *_: pygame.event.post(event)).length == length


@pytest.mark.parametrize(("name", "rate"), [("a.mp4", 60), ("a.gif", 30)])
def test_smooth_motion_is_the_same_game_in_the_same_time(run, tmp_path, restless, name, rate):
    plain = watching.record(run, tmp_path / "plain.gif", seconds=2, panel=False, scale=1)
    assert watching.record(run, tmp_path / name, seconds=2, smooth=True, panel=False, scale=3) == plain
    frames = decode(tmp_path / name)
    assert frames.shape == (2 * rate, 630, 480, 3)
    assert np.abs(frames[:: rate // 15, 1::3, 1::3] - decode(tmp_path / "plain.gif")).mean() < 3
    with av.open(tmp_path / name) as container:
        assert container.duration / av.time_base == pytest.approx(2, abs=0.05)


@pytest.mark.parametrize("epsilon", [0.0, 1.0])
def test_only_random_moves_are_marked(run, tmp_path, monkeypatch, epsilon):
    monkeypatch.setitem(PROTOCOLS, "nature", replace(PROTOCOLS["nature"], epsilon=epsilon))
    watching.record(run, tmp_path / "a.gif", seconds=0.5)
    pink = np.abs(decode(tmp_path / "a.gif")[PANEL] - (255, 122, 184)).sum(-1) < 20
    assert pink.any() == bool(epsilon)


def test_stages_stand_side_by_side(run, tmp_path, restless):
    command(run, "--stages", "--seconds", 0.2, "--video", tmp_path / "a.gif")
    frames = decode(tmp_path / "a.gif")
    assert frames.shape == (3, 500, 1320, 3)
    assert frames[0, 168, 168::328].tolist() == [[200, 72, 72]] * 4
    with pytest.raises(QarcadeError, match="no snapshots"):
        watching.record("breakout", tmp_path / "b.gif", stages=True)
