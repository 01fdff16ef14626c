"""A person at the keyboard, beside the agent."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pygame
import pytest
from clusters import wait_until

from qarcade import QarcadeError, watching
from qarcade.watching import match
from qarcade.watching.keyboard import Keyboard


def key(name, down=True):
    return pygame.Event(pygame.KEYDOWN if down else pygame.KEYUP, key=getattr(pygame, f"K_{name}"))


@pytest.fixture
def dummy_display(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    pygame.display.init()
    yield
    pygame.display.quit()


def test_keys_make_a_joystick(dummy_display):
    keyboard = Keyboard()

    def after(*events):
        for event in events:
            keyboard.hear(event)
        return keyboard.action()

    assert after(key("UP"), key("d"), key("SPACE")) == "UPRIGHTFIRE"
    assert after(key("LEFT"), key("UP", down=False)) == "LEFTFIRE"
    assert after(key("LEFT", down=False), key("SPACE", down=False)) == "RIGHT"
    assert [after(key("d", down=False), key("SPACE"), key("SPACE", down=False)), after()] == ["FIRE", "NOOP"]


def test_both_wait_for_a_key_play_one_seed_and_pause(dummy_display, monkeypatch):
    shown = []

    def show(title, pictures, rate, hear):
        for events, frames in (([], 5), ([key("SPACE")], 60), ([key("p")], 30), ([key("r")], 1)):
            for event in events:
                hear(event)
            shown.append([next(pictures) for _ in range(frames)][-1])

    monkeypatch.setattr(match, "show_pictures", show)
    assert watching.play_beside("Breakout", scale=2).seconds == 1
    mine, agents = shown[0][48:468, 8:328], shown[0][48:468, 336:656]
    assert (mine == agents).all() and (shown[1][48:468, 8:328] != mine).any()


@pytest.mark.parametrize(
    ("game", "options", "message"),
    [
        ("brekout", {}, "Did you mean 'breakout'"),
        ("pong", {"agent": "breakout"}, "plays breakout, not pong"),
        ("breakout", {"scale": 0}, "from 1 to 10"),
        ("alien", {"mode": 99}, "no mode 99"),
    ],
)
def test_bad_requests(dummy_display, game, options, message):
    with pytest.raises(QarcadeError, match=message):
        watching.play_beside(game, **options)


@pytest.mark.skipif(not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb and xdotool")
def test_real_key_presses_score_on_a_virtual_screen():
    with ExitStack() as stack:
        command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "1280x800x24"]
        screen = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        stack.callback(screen.terminate)
        environment = os.environ | {"DISPLAY": f":{screen.stdout.readline().strip()}", "SDL_VIDEODRIVER": "x11"}

        def xdotool(*arguments):
            return subprocess.run(["xdotool", *arguments], env=environment, capture_output=True, text=True).stdout

        # The window's class is the script's name.
        command = [Path(sys.executable).with_name("qarcade"), "play", "atlantis", "--scale", "1"]
        game = stack.enter_context(subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True))
        stack.callback(game.kill)
        wait_until(lambda: xdotool("search", "--onlyvisible", "--class", "qarcade"), "the window")
        xdotool("search", "--onlyvisible", "--class", "qarcade", "windowfocus", "--sync")
        xdotool("key", "--delay", "150", *["space"] * 70)  # without a shot, this game gives nothing
        xdotool("key", "Escape")
        assert int(re.search(r"you scored (\d+)", game.communicate(timeout=30)[0])[1]) > 0
