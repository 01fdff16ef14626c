"""Starting and resuming runs."""

import errno
import gc
import os
import re
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from qarcade.config.counts import counted, format_count, format_duration
from qarcade.config.recipe import Overrides, parse_overrides
from qarcade.emulators.gym import EnvOrFactory
from qarcade.errors import QarcadeError
from qarcade.networks import NetworkChoice
from qarcade.report.read.logbook import read_logbook
from qarcade.report.sections.curve import learning_curve
from qarcade.runs.checkpoint import Checkpoint
from qarcade.runs.folder import CHECKPOINT, LEARNING_CURVE, Run
from qarcade.runs.writer import (
    claimed,
    locked,
    new_folder,
    refuse_to_overwrite,
    refuse_to_start_again,
)
from qarcade.terminal import Display
from qarcade.training.planning import Plan, plan_continuation, plan_new_run
from qarcade.training.session import Callback, run_plan

_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EIO, errno.ENOTDIR)


def train(
    game: str | EnvOrFactory,
    *,
    net: NetworkChoice | None = None,
    recipe: str | Path | None = None,
    steps: int | float | str | None = None,
    minutes: float | None = None,
    seed: int = 0,
    device: str | None = None,
    out: str | os.PathLike[str] | None = None,
    start_from: str | os.PathLike[str] | None = None,
    set: Overrides = (),
    progress: Callback | None = None,
    quiet: bool = False,
    started: float | None = None,
    **settings: Any,
) -> Run:
    """Train an agent, and return its run folder.

    `game` is an Atari game, a Gymnasium environment or a function that makes one. Settings may be given
    in `set` or as keywords. Logged seconds count from this call, or from `started` on the monotonic clock.
    `start_from` is a run or a bundled agent, whose network and weights the run begins with.
    """
    started = started or time.monotonic()
    with closing(Display(quiet)) as display:
        if out is not None:
            refuse_to_overwrite(Path(out).expanduser())
        plan = plan_new_run(game, net, recipe, minutes, seed, device, _overrides(set, settings, steps), start_from)
        name = re.sub(r"[^\w.-]", "-", f"{plan.config.game}-{plan.parts.network.name}-{plan.config.recipe}-seed{seed}")
        with _naming_the_folder(Path(out or "runs").expanduser()):
            folder = new_folder(Path("runs"), name) if out is None else Path(out).expanduser()
            with claimed(folder, plan.config, fresh=out is None):
                return _execute(plan, folder, None, started, display, progress)


def resume(
    run: str | os.PathLike[str],
    *,
    steps: int | float | str | None = None,
    net: NetworkChoice | None = None,
    env: EnvOrFactory | None = None,
    device: str | None = None,
    set: Overrides = (),
    progress: Callback | None = None,
    quiet: bool = False,
    started: float | None = None,
    **settings: Any,
) -> Run:
    """Continue a run from its last checkpoint. `steps` is a new total, and extends a finished run."""
    started = started or time.monotonic()
    stored = Run(run)
    folder = stored.path
    with closing(Display(quiet)) as display, _naming_the_folder(folder), locked(folder):
        checkpoint = Checkpoint.load(folder / CHECKPOINT) if (folder / CHECKPOINT).exists() else None
        done, summary = checkpoint.counters.steps if checkpoint else 0, stored.summary
        plan = plan_continuation(stored.config, done, net, env, device, _overrides(set, settings, steps))
        if checkpoint is None:
            refuse_to_start_again(stored)
        total = done if plan.config.minutes else plan.config.settings.steps
        if total < done:
            raise QarcadeError(f"{folder} is already at step {done:,}. --steps is the new total, so give more.")
        if summary and summary.status == "finished" and total == done == summary.steps:
            display.say(f"{folder} is finished, at step {done:,}. Give --steps a larger total to extend it.")
            return stored
        return _execute(plan, folder, checkpoint, started, display, progress)


def _overrides(pairs: Overrides, keywords: dict[str, Any], steps: object) -> dict[str, Any]:
    return parse_overrides(pairs) | parse_overrides(keywords) | ({} if steps is None else {"steps": steps})


@contextmanager
def _naming_the_folder(folder: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _DISK_ERRORS and not _related(error.filename, folder):
            raise  # the user's own code failed, and not the folder
        raise QarcadeError(
            f"Cannot write {error.filename or folder}: {error.strerror or error}. Any earlier checkpoint is kept."
        ) from error


def _related(name: object, folder: str | os.PathLike[str]) -> bool:
    """Whether `name` is a path inside `folder`, or on the way to it."""
    path, folder = Path(str(name)).resolve(), Path(folder).resolve()
    return name is not None and (path.is_relative_to(folder) or folder.is_relative_to(path))


def _execute(
    plan: Plan,
    folder: Path,
    checkpoint: Checkpoint | None,
    started: float,
    display: Display,
    callback: Callback | None,
) -> Run:
    config, settings, hardware = plan.config, plan.config.settings, plan.hardware
    for notice in plan.notices:
        display.say(notice)
    length = format_duration(60 * config.minutes) if config.minutes else f"{format_count(settings.steps)} steps"
    what = f"{plan.parts.network.name} on {config.played} with {config.recipe} for {length}"
    how = f"{counted(settings.envs, 'emulator')}, {hardware}, {config.engine} engine"
    display.say(f"{'Resuming' if checkpoint else 'Training'} {what}: {how}. Run folder: {folder}")

    try:
        run_plan(plan, folder, checkpoint, started, display, callback)
    finally:
        gc.collect()  # captured functions refer to their owners, which would keep replay alive

    from qarcade.report.render.static import save_figure  # matplotlib is slow to import

    run = Run(folder)
    save_figure(learning_curve(read_logbook(run)), folder / LEARNING_CURVE)
    return run
