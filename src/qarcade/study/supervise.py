"""Running a study."""

import os
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from qarcade.config.recipe import Overrides, parse_overrides
from qarcade.errors import QarcadeError, to_stderr
from qarcade.runs.manifest import Manifest
from qarcade.study.backends import find_backend
from qarcade.study.backends.backend import Backend
from qarcade.study.board import Board, describe_plan
from qarcade.study.earlier import check_folder, is_finished, read_manifest, reconcile, updated_manifest
from qarcade.study.file import choose, load_study
from qarcade.study.job import Job
from qarcade.study.plan import plan_jobs
from qarcade.terminal import Display

POLL_SECONDS = 0.1


@dataclass(frozen=True)
class StudyResult:
    folder: Path
    plan: str
    runs: list[Path]
    """Every run's folder, in the order of the plan."""
    errors: dict[Path, str]
    """The runs that failed, and why."""


def run_study(
    study: str | Path,
    out: str | os.PathLike[str],
    *,
    engine: str = "local",
    steps: int | float | str | None = None,
    seeds: int | None = None,
    games: Sequence[str] = (),
    nets: Sequence[str | Path] = (),
    recipes: Sequence[str | Path] = (),
    set: Overrides = (),
    device: str | None = None,
    jobs: int | None = None,
    dry_run: bool = False,
    quiet: bool = False,
) -> StudyResult:
    """Run what is left of a study in the folder `out`. The arguments are those of `qarcade study`.

    A run that fails is listed in the result. Ctrl-C and SIGTERM save the runs, then raise KeyboardInterrupt.
    """
    say = (lambda _: None) if quiet else to_stderr
    if jobs is not None and jobs < 1:
        raise QarcadeError(f"--jobs is the most runs at a time, and should be at least 1, not {jobs}.")
    if any(isinstance(names, str) for names in (games, nets, recipes)):
        raise QarcadeError('games, nets and recipes take lists, as in nets=["nature"].')
    overrides = parse_overrides(set) | ({} if steps is None else {"steps": steps})
    chosen = choose(load_study(study, say), games, nets, recipes, seeds, say)
    root = Path(out).expanduser().resolve()
    check_folder(root)
    backend = find_backend(engine)(device, jobs)
    planned = plan_jobs(chosen, overrides, root, backend.gpu, say)
    backend.accept(
        [job for job in reconcile(planned, read_manifest(root)) if not is_finished(job)]
    )  # refusals come first

    with ExitStack() as stack:
        if not dry_run:
            from qarcade.runs.writer import locked  # imports PyTorch

            root.mkdir(parents=True, exist_ok=True)
            stack.enter_context(locked(root))
        earlier = read_manifest(root)
        planned = reconcile(planned, earlier)
        pending = [job for job in planned if not is_finished(job)]
        backend.accept(pending)
        plan = describe_plan(chosen, planned, pending, backend)
        errors = {}
        if not dry_run:
            say(plan)
            manifest = updated_manifest(earlier, chosen, planned, root)
            manifest.write(root)
            if pending:
                with closing(Display(quiet)) as display:
                    board = Board(pending, len(planned), backend.gpu, display)
                    errors = _supervise(backend, pending, manifest, board)
    return StudyResult(root, plan, [job.folder for job in planned], errors)


def _supervise(backend: Backend, pending: list[Job], manifest: Manifest, board: Board) -> dict[Path, str]:
    from qarcade.training.interrupts import Interrupts

    root, left = pending[0].root, len(pending)
    entries, errors = {entry.folder: entry for entry in manifest.runs}, {}
    with Interrupts(root) as interrupts, closing(backend):
        backend.start()
        while left:
            time.sleep(POLL_SECONDS)
            interrupts.check()
            for job, error in backend.poll():
                left -= 1
                if error:
                    errors[job.folder] = entries[job.name].error = error
                    manifest.write(root)
                board.ended(job, error)
            board.refresh()
    return errors
