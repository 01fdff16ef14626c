"""Recording or showing one game of a run's agent."""

import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from qarcade.accelerate import Engine
from qarcade.config.code import Factory
from qarcade.config.counts import format_count
from qarcade.config.protocols import find_protocol
from qarcade.config.run_config import check_seed
from qarcade.config.settings import FRAME_SKIP
from qarcade.emulators.single import FRAMES_PER_SECOND, STEPS_PER_SECOND, Picture
from qarcade.errors import QarcadeError
from qarcade.networks import NetworkChoice
from qarcade.runs.folder import SNAPSHOT_SHARES, run_or_bundled_agent
from qarcade.scoring.agent import Agent, load
from qarcade.watching.painter import Painter, bare_screen, game_title
from qarcade.watching.panes import paint_panes
from qarcade.watching.play import Moment
from qarcade.watching.saliency import EstimatedSaliency, Saliency
from qarcade.watching.seat import Seat, processor, watchable
from qarcade.watching.sheet import ZOOM, check_scale
from qarcade.watching.video import SMOOTH_GIF_RATE, check_video_path, write_video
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
    smooth_rate = SMOOTH_GIF_RATE if path.suffix.lower() == ".gif" else FRAMES_PER_SECOND
    return _watch(run, partial(write_video, path), smooth_rate, **options)


def show(run: str | os.PathLike[str], **options: Any) -> Watched:
    """Play what `record` would write in a window, until it ends or the window is closed."""
    return _watch(run, partial(show_pictures, f"qarcade: {run}"), FRAMES_PER_SECOND, **options)


def default_video(run: str | os.PathLike[str]) -> Path:
    """In the run's folder. A bundled agent's is part of the package, so its video goes in the current one."""
    found = run_or_bundled_agent(run)
    return Path(f"{found.path.resolve().name}-watch.mp4") if found.bundled else found.path / "watch.mp4"


def _watch(
    run: str | os.PathLike[str],
    consume: Callable[[Iterator[Picture], int], None],
    smooth_rate: int,
    *,
    protocol: str = "nature",
    start: float = 0.0,
    seconds: float | None = None,
    saliency: bool | Literal["estimate"] = False,
    scale: int = ZOOM,
    smooth: bool = False,
    panel: bool = True,
    stages: bool = False,
    seed: int = 0,
    mode: int | str | None = None,
    difficulty: int | str | None = None,
    best: bool = False,
    net: NetworkChoice | None = None,
    loss: str | Factory | None = None,
    progress: OnStep | None = None,
) -> Watched:
    rules = find_protocol(protocol)
    skipped, last = _step_range(start, seconds)
    check_scale(scale)
    check_seed(seed)
    config, rate = watchable(run, mode, difficulty), smooth_rate if smooth else STEPS_PER_SECOND
    if stages and (saliency or not panel):
        raise QarcadeError("--stages has a picture of its own. Leave out --saliency and --no-panel.")
    agents = [*(_earlier_agents(run, net, loss) if stages else ()), load(run, net=net, loss=loss, best=best)]
    hardware = processor(SALIENCY_THREADS if saliency is True else 1)

    def pictures(seats: list[Seat]) -> Iterator[Picture]:
        frames, shown = 0, False
        for paint in _side_by_side(seats, scale) if stages else _alone(seats[0], scale, saliency, panel):
            frames += FRAMES_PER_SECOND // rate
            if progress and frames % FRAME_SKIP == 0:
                progress(frames / FRAMES_PER_SECOND, seats[-1].game.score)
            if shown := frames > FRAME_SKIP * skipped:
                yield paint()
            if frames >= FRAME_SKIP * last:
                return
        if not shown:
            raise QarcadeError(
                f"The game ended after {frames / FRAMES_PER_SECOND:.1f} s, before start = {start:g}. "
                "Start earlier, or try another seed."
            )

    with hardware.tuned(seed):
        seats = [Seat(agent, config, rules, seed, hardware, FRAMES_PER_SECOND // rate) for agent in agents]
        consume(pictures(seats), rate)
    game = seats[-1].game
    return Watched(
        rules.name, game.score, game.length, "game over" if game.over else "capped" if game.capped else "stopped"
    )


def _earlier_agents(run: str | os.PathLike[str], net: NetworkChoice | None, loss: str | Factory | None) -> list[Agent]:
    folder = run_or_bundled_agent(run)
    if not (kept := [number for number in range(len(SNAPSHOT_SHARES)) if folder.snapshot(number).is_file()]):
        raise QarcadeError(f"{run} has no snapshots of its weights. A run that you train now keeps them.")
    return [load(run, net=net, loss=loss, snapshot=number) for number in kept]


def _alone(seat: Seat, scale: int, saliency: bool | str, panel: bool) -> Iterator[Callable[[], Picture]]:
    """For each moment, what paints it. Moments that are skipped cost no painting."""
    height, width = seat.game.grey.shape
    painter = Painter(seat.config, seat.protocol.name, height, width, scale)
    crop = seat.config.settings.crop
    gaze = Saliency(seat.engine, crop) if saliency else None
    if saliency == "estimate":
        gaze = EstimatedSaliency(Engine(seat.agent.network, seat.hardware), crop)

    def paint(moment: Moment) -> Picture:
        screen = gaze.overlay(moment.screen, moment.stack, moment.length) if gaze else moment.screen
        return painter.paint(moment, screen) if panel else bare_screen(screen, scale)

    return (partial(paint, moment) for moment in seat.moments)


def _side_by_side(seats: list[Seat], scale: int) -> Iterator[Callable[[], Picture]]:
    """Until a second after the last agent's game. An untrained one may never end its own."""
    config = seats[0].config
    first = f"From {config.origin.name}"[:24] if config.origin else "Untrained"
    players = [f"After {format_count(seat.agent.steps)} steps" if seat.agent.steps else first for seat in seats]
    footer = f"{game_title(config)}: one game each, from one seed, under the {seats[0].protocol.name} protocol"
    left = FRAMES_PER_SECOND
    while left > 0:
        left -= seats[-1].frames_each * seats[-1].game.ended
        yield partial(paint_panes, list(map(Seat.pane, seats, players)), footer, scale)


def _step_range(start: float, seconds: float | None) -> tuple[float, float]:
    """The steps to skip, and the last one to play."""
    if not 0 <= start < math.inf:
        raise QarcadeError(f"start = {start}: should be a number of seconds, 0 or more.")
    if seconds is not None and not seconds > 0:
        raise QarcadeError(f"seconds = {seconds}: should be above 0.")
    skipped = np.rint(start * STEPS_PER_SECOND)
    return skipped, skipped + max(1, np.rint((seconds or math.inf) * STEPS_PER_SECOND))
