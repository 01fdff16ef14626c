"""Running a study."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from qarcade.config.counts import counted
from qarcade.config.recipe import Overrides, parse_overrides
from qarcade.errors import QarcadeError, to_stderr
from qarcade.runs.manifest import Manifest
from qarcade.study.backends import find_backend
from qarcade.study.backends.backend import Backend
from qarcade.study.board import Board, describe_plan
from qarcade.study.earlier import check_folder, is_finished, read_manifest, reconcile, updated_manifest
from qarcade.study.file import choose, load_study
from qarcade.study.job import Job
from qarcade.study.matching import describe_match, matched
from qarcade.study.plan import plan_jobs
from qarcade.study.tuning import describe_tuning, has_diverged, plan_tuning, search, untuned, with_best_values
from qarcade.terminal import Display

POLL_SECONDS = 0.1


@dataclass(frozen=True)
class StudyResult:
    folder: Path
    plan: str
    runs: list[Path]
    """Every run's folder, in the order of the plan."""
    errors: dict[Path, str]
    """The runs that failed, and why. If trials of a search did, no other run has started."""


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
    chosen = matched(choose(load_study(study, say), games, nets, recipes, seeds, say))
    root = Path(out).expanduser().resolve()
    check_folder(root)
    backend = find_backend(engine)(device, jobs)
    planned = plan_jobs(chosen, overrides, root, backend.gpu, say, backend.cores)

    def take_stock() -> tuple[Manifest, list[Job], str]:
        """Hold the plan against what the folder has, and hand the backend what is left."""
        earlier = read_manifest(root)
        tuning = plan_tuning(chosen, planned, {*overrides}, earlier.tuning)
        unknown = {job.arm for job in untuned(tuning, planned)}
        known = reconcile([job for job in with_best_values(tuning, planned) if job.arm not in unknown], earlier)
        current = list(({job.name: job for job in planned} | {job.name: job for job in known}).values())
        backend.accept(pending := [job for job in current if not is_finished(job)])
        notes = describe_match(chosen) + describe_tuning(tuning, planned)
        plan = describe_plan(chosen, current, pending, backend, notes)
        return updated_manifest(earlier, chosen, current, root, tuning), pending, plan

    def run_round(name: str, trials: list[Job]) -> bool:
        manifest.write(root)
        if trials:
            say(f"{name}: {counted(len(trials), 'run')}.")
            (own := find_backend(engine)(device, jobs)).accept(trials)
            errors.update(
                {
                    job.folder: error
                    for job, error in _supervise(own, trials, len(trials), quiet)
                    if not has_diverged(error)
                }
            )
        return not errors

    plan = take_stock()[2]  # before the lock, so that a refusal writes nothing
    errors: dict[Path, str] = {}
    result = StudyResult(root, plan, [job.folder for job in planned], errors)
    if dry_run:
        return result

    from qarcade.runs.writer import locked  # imports PyTorch

    root.mkdir(parents=True, exist_ok=True)
    with locked(root):
        manifest, pending, plan = take_stock()
        say(plan)
        if manifest.tuning and (arms := untuned(manifest.tuning, planned)):
            if not search(manifest.tuning, planned, chosen.seeds, run_round):
                return result
            manifest.write(root)
            for arm in arms:
                best = manifest.tuning.searches[arm.arm].best or {}
                say(f"Tuned {arm.arm}: {', '.join(f'{key} = {value:g}' for key, value in best.items())}")
            manifest, pending, _ = take_stock()
        manifest.write(root)
        entries = {entry.folder: entry for entry in manifest.runs}
        for job, error in _supervise(backend, pending, len(planned), quiet) if pending else ():
            errors[job.folder] = entries[job.name].error = error
            manifest.write(root)
    return result


def _supervise(backend: Backend, pending: list[Job], total: int, quiet: bool) -> Iterator[tuple[Job, str]]:
    """Run the jobs that the backend has accepted, and yield each failure as it comes."""
    from qarcade.training.interrupts import Interrupts

    left = len(pending)
    with closing(Display(quiet)) as display, Interrupts(pending[0].root) as interrupts, closing(backend):
        board = Board(pending, total, backend.gpu, display)
        backend.start()
        while left:
            time.sleep(POLL_SECONDS)
            interrupts.check()
            for job, error in backend.poll():
                left -= 1
                if error:
                    yield job, error
                board.ended(job, error)
            board.refresh()
