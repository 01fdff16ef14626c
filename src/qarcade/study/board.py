"""The plan, and the progress of its runs. Progress is read from the run folders, wherever they are written."""

import json
import os
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from qarcade.config.counts import counted, format_bytes, format_count, format_duration
from qarcade.config.protocols import one_action_words
from qarcade.config.sizing import step_work
from qarcade.networks.display.layer_table import align
from qarcade.runs.folder import CONFIG, Run
from qarcade.scoring.published import baselines
from qarcade.study.backends.backend import Backend
from qarcade.study.file import Study
from qarcade.study.job import Job
from qarcade.terminal import Display

MOST_ROWS = 16
TAIL_BYTES = 4096


def describe_plan(study: Study, jobs: list[Job], pending: list[Job], backend: Backend, notes: list[str]) -> str:
    arms, to_do = {job.arm: job for job in jobs}, Counter(job.arm for job in pending)
    rows = [("recipe/network", "steps", "runs", "to do", "RAM each", *["GPU each"] * backend.gpu)]
    for arm, job in arms.items():
        needs = backend.needs(job)
        counts = format_count(job.settings.steps), str(len(jobs) // len(arms)), str(to_do[arm])
        rows.append((arm, *counts, format_bytes(needs.host), *[format_bytes(needs.gpu)] * backend.gpu))
    started = sum((job.folder / CONFIG).exists() for job in pending)
    steps = sum(job.settings.steps - _saved_steps(job) for job in pending)
    lines = [
        f"{study.name}: {study.description}" if study.description else study.name,
        *([f"Expected time at full size: {study.expected_time}"] if study.expected_time else []),
        f"Games: {', '.join(study.games)}. {counted(len(study.seeds), 'seed')}.",
        *notes,
        "",
        align(rows, rules=(1,)),
        "",
        f"{counted(len(jobs), 'run')}: {len(jobs) - len(pending):,} finished, {started:,} to resume, "
        f"{len(pending) - started:,} new. {format_count(steps)} steps to go.",
    ]
    return "\n".join([*lines, backend.describe()] if pending else lines)


def describe_result(job: Job) -> str:
    run = Run(job.folder)
    if not (evaluations := run.log("evals")):
        return f"Finished {job.name}"
    mean, protocol, action = (evaluations[-1].get(key) for key in ("mean", "protocol", "one_action"))
    blind = one_action_words(action)
    beside = baselines(run.config.played, protocol)
    return f"Finished {job.name}: {mean:,.1f} under the {protocol} protocol ({beside}){blind}"


@dataclass
class _Watched:
    job: Job
    step_cost: float
    steps: int
    written: int | None
    """When its metrics last changed before the study started. A run that opens them changes that."""
    running: bool = False
    score: float | None = None
    first_seen: tuple[float, int] | None = None
    """The time and the step of its first progress."""
    seconds_left: float = 0.0

    def note_pace(self, steps: int) -> None:
        now = time.monotonic()
        since, first = self.first_seen = self.first_seen or (now, steps)
        if steps > first:
            self.seconds_left = (now - since) * (self.job.settings.steps - steps) / (steps - first)

    def bar(self) -> tuple[float, str]:
        total, score = self.job.settings.steps, "" if self.score is None else f", training score {self.score:,.1f}"
        return self.steps / total, f"{self.job.name}: {format_count(self.steps)} of {format_count(total)}{score}"


class Board:
    def __init__(self, pending: list[Job], total: int, gpu: bool, display: Display) -> None:
        self._watched = {
            job.name: _Watched(job, _step_cost(job, gpu), _saved_steps(job), _written(job)) for job in pending
        }
        self._total, self._failed, self._display = total, 0, display
        self._steps_done, self._work_done = 0, 0.0
        self._started = time.monotonic()

    def ended(self, job: Job, error: str | None) -> None:
        watched = self._watched.pop(job.name)
        if error:
            self._failed += 1
        else:
            self._advance(watched, job.settings.steps)
        self._display.say(f"Failed {job.name}: {error} Log: {job.log}" if error else describe_result(job))

    def refresh(self) -> None:
        if not self._display.due():
            return
        for watched in self._watched.values():
            self._update(watched)
        running = [watched for watched in self._watched.values() if watched.running]
        headline = self._headline(len(running))
        self._display.show(headline, headline, [watched.bar() for watched in running[:MOST_ROWS]])

    def _update(self, watched: _Watched) -> None:
        watched.running = _written(watched.job) not in (None, watched.written)
        if watched.running and (last := _last_metrics(watched.job)):
            watched.score = last["score"]
            if last["step"] != watched.steps:
                watched.note_pace(last["step"])
            self._advance(watched, last["step"])

    def _advance(self, watched: _Watched, steps: int) -> None:
        self._steps_done += steps - watched.steps
        self._work_done += (steps - watched.steps) * watched.step_cost
        watched.steps = steps

    def _headline(self, running: int) -> str:
        left = sum((each.job.settings.steps - each.steps) * each.step_cost for each in self._watched.values())
        done, seconds = max(0, self._work_done), time.monotonic() - self._started
        finished = self._total - len(self._watched) - self._failed
        line = f"[{done / max(1, done + left):4.0%}] {finished} of {self._total} finished, {running} running"
        if self._failed:
            line += f", {self._failed} failed"
        if done:
            # The last runs get no help from the cores that the others have left.
            wait = max([seconds * left / done, *(each.seconds_left for each in self._watched.values())])
            line += f"; {self._steps_done / seconds:,.0f} steps/s, about {format_duration(wait)} left"
        return line


def _step_cost(job: Job, gpu: bool) -> float:
    """A step's share of the time. A GPU mostly waits for the emulators, whatever the network."""
    return 1 if gpu else step_work(job.settings, job.size.macs)


def _saved_steps(job: Job) -> int:
    summary = Run(job.folder).summary if (job.folder / CONFIG).exists() else None
    return summary.steps if summary else 0


def _written(job: Job) -> int | None:
    path = job.folder / "metrics.jsonl"
    return path.stat().st_mtime_ns if path.exists() else None


def _last_metrics(job: Job) -> dict[str, Any]:
    with (job.folder / "metrics.jsonl").open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - TAIL_BYTES))
        whole_lines = file.read().split(b"\n")[:-1]
    with suppress(IndexError, ValueError):  # nothing yet, or a resumed run is cutting its log back
        return dict(json.loads(whole_lines[-1]))
    return {}
