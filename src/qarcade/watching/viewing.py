"""Recording or showing one game of a run's agent."""

import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from qarcade.accelerate import Engine, choose_hardware
from qarcade.config.code import Factory
from qarcade.config.protocols import find_protocol
from qarcade.config.run_config import check_seed
from qarcade.emulators.colour import STEPS_PER_SECOND, ColourGame, Picture
from qarcade.emulators.games import resolve_game
from qarcade.emulators.source import EXPLORATION, SCORING, independent_seeds
from qarcade.errors import QarcadeError
from qarcade.networks import NetworkChoice
from qarcade.runs.folder import run_or_bundled_agent
from qarcade.scoring.agent import load
from qarcade.watching.painter import Painter
from qarcade.watching.play import play
from qarcade.watching.saliency import Saliency
from qarcade.watching.video import check_video_path, write_video
from qarcade.watching.window import show_pictures

SALIENCY_THREADS = 8  # at most; its batches are small

OnStep = Callable[[float, float], None]  # hears the seconds played and the score


@dataclass(frozen=True)
class Watched:
    """The game as it stood when the watching ended, with any part that `start` skipped."""

    protocol: str
    score: float
    length: int
    """In steps."""
    ending: Literal["game over", "capped", "stopped"]

    @property
    def seconds(self) -> float:
        return self.length / STEPS_PER_SECOND


def record(run: str | os.PathLike[str], video: str | os.PathLike[str], **options: Any) -> Watched:
    """Write one game as an MP4 or a GIF: all of it, or `seconds` of game time from `start`."""
    path = Path(video).expanduser()
    check_video_path(path)
    return _watch(run, partial(write_video, path), **options)


def show(run: str | os.PathLike[str], **options: Any) -> Watched:
    """Play what `record` would write in a window, until it ends or the window is closed."""
    return _watch(run, partial(show_pictures, f"qarcade: {run}"), **options)


def default_video(run: str | os.PathLike[str]) -> Path:
    """In the run's folder. A bundled agent's is part of the package, so its video goes in the current one."""
    found = run_or_bundled_agent(run)
    return Path(f"{found.path.resolve().name}-watch.mp4") if found.bundled else found.path / "watch.mp4"


def _watch(
    run: str | os.PathLike[str],
    consume: Callable[[Iterator[Picture]], None],
    *,
    protocol: str = "nature",
    start: float = 0.0,
    seconds: float | None = None,
    saliency: bool = False,
    seed: int = 0,
    best: bool = False,
    net: NetworkChoice | None = None,
    loss: str | Factory | None = None,
    progress: OnStep | None = None,
) -> Watched:
    rules = find_protocol(protocol)
    skipped, last = _step_range(start, seconds)
    (game_seed,) = independent_seeds(1, SCORING, check_seed(seed))
    config = run_or_bundled_agent(run).config
    if not config.atari:
        raise QarcadeError(
            f"Only Atari games can be watched, and this run played the Gymnasium environment {config.game}."
        )
    agent = load(run, net=net, loss=loss, best=best)
    game = ColourGame(resolve_game(config.game), config.settings.full_action_space, rules, game_seed)
    if len(game.actions) != len(config.actions):
        raise QarcadeError(f"{config.game} has {len(game.actions)} actions, and the agent {len(config.actions)}.")

    def pictures(engine: Engine) -> Iterator[Picture]:
        painter = Painter(config, rules.name, *game.grey.shape)
        gaze = Saliency(engine, config.settings.crop) if saliency else None
        random = np.random.default_rng([EXPLORATION, game_seed])
        for moment in play(agent, engine, game, rules, random):
            if progress:
                progress(moment.length / STEPS_PER_SECOND, moment.score)
            if moment.length > skipped:
                screen = gaze.overlay(moment.screen, moment.stack) if gaze else moment.screen
                yield painter.paint(moment, screen)
            if moment.length >= last:
                return
        if game.length <= skipped:
            raise QarcadeError(
                f"The game ended after {game.length / STEPS_PER_SECOND:.1f} s, before start = {start:g}. "
                "Start earlier, or try another seed."
            )

    threads = SALIENCY_THREADS if saliency else 1  # one stack at a time gains nothing from more
    hardware = choose_hardware("cpu", config.settings.model_copy(update={"threads": threads, "precision": "auto"}))
    with hardware.tuned(seed):
        consume(pictures(agent.engine(hardware)))
    return Watched(
        rules.name, game.score, game.length, "game over" if game.over else "capped" if game.capped else "stopped"
    )


def _step_range(start: float, seconds: float | None) -> tuple[float, float]:
    """The steps to skip, and the last one to play."""
    if not 0 <= start < math.inf:
        raise QarcadeError(f"start = {start}: should be a number of seconds, 0 or more.")
    if seconds is not None and not seconds > 0:
        raise QarcadeError(f"seconds = {seconds}: should be above 0.")
    skipped = np.rint(start * STEPS_PER_SECOND)
    return skipped, skipped + max(1, np.rint((seconds or math.inf) * STEPS_PER_SECOND))
