"""Holding a plan against the runs already in its folder. One that differs is neither reused nor overwritten."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from qarcade.config.fingerprint import differ
from qarcade.config.run_config import FORMAT_VERSION, RunConfig
from qarcade.config.settings import OPERATIONAL_KEYS
from qarcade.errors import QarcadeError
from qarcade.runs.folder import CONFIG, Run
from qarcade.runs.manifest import MANIFEST, Entry, Manifest, Tuning
from qarcade.study.file import Study
from qarcade.study.job import Job


def check_folder(root: Path) -> None:
    if not root.exists() or (root / MANIFEST).exists():
        return
    if not root.is_dir() or (root / CONFIG).exists():
        raise QarcadeError(f"{root} is a {'run' if root.is_dir() else 'file'}. Give --out a new folder.")


def reconcile(jobs: list[Job], manifest: Manifest) -> list[Job]:
    """The jobs as they will run, or an error that names the first run which contradicts its job."""
    runs = {job.name: Run(job.folder) for job in jobs if (job.folder / CONFIG).exists()}
    # The automatic number of emulators depends on the length and the device, which may change between
    # calls. An arm keeps the number that it began with, so that later seeds are like the first.
    automatic = runs.keys() - {entry.folder for entry in manifest.runs if not entry.automatic_envs}
    envs = {job.arm: runs[job.name].config.settings.envs for job in jobs if job.name in automatic}
    jobs = [_with(job, envs=envs[job.arm]) if job.automatic_envs and job.arm in envs else job for job in jobs]
    # Likewise an arm that an earlier release began keeps that release's defaults.
    older = {job.arm: run.config for job in jobs if (run := runs.get(job.name)) and _began_earlier(run.config)}
    jobs = [_with_defaults_of(older[job.arm], job) if job.arm in older else job for job in jobs]
    _refuse_changes([(job, runs[job.name]) for job in jobs if job.name in runs])
    return jobs


def reconcile_trials(jobs: list[Job]) -> list[Job]:
    """A trial keeps the emulators that it began with, and may be further on than this round."""
    runs = {job.name: Run(job.folder) for job in jobs if (job.folder / CONFIG).exists()}
    jobs = [_with(job, envs=runs[job.name].config.settings.envs) if job.name in runs else job for job in jobs]
    _refuse_changes([(_with(job, steps=sys.maxsize), runs[job.name]) for job in jobs if job.name in runs])
    return jobs


def _with(job: Job, **settings: Any) -> Job:
    return replace(job, settings=job.settings.model_copy(update=settings))


def _refuse_changes(pairs: list[tuple[Job, Run]]) -> None:
    changes = [(job, change) for job, run in pairs if (change := _change(job, run))]
    if changes:
        job, change = changes[0]
        others = f" ({len(changes) - 1} more of the runs differ too)" if len(changes) > 1 else ""
        raise QarcadeError(
            f"{job.folder} {change}{others}. Undo the change, delete the run to repeat it, or change --out."
        )


def _began_earlier(config: RunConfig) -> bool:
    return any(stretch.format_version < FORMAT_VERSION for stretch in config.history)


def _with_defaults_of(config: RunConfig, job: Job) -> Job:
    kept = config.settings.model_dump(exclude={"steps", *OPERATIONAL_KEYS, *job.chosen})
    return _with(job, **kept)


def is_finished(job: Job) -> bool:
    summary = Run(job.folder).summary if (job.folder / CONFIG).exists() else None
    return summary is not None and summary.status == "finished" and summary.steps == job.settings.steps


def _is_other_code(stored: dict[str, Any], now: dict[str, Any]) -> bool:
    hashes = ("fingerprint", "builds")
    return any(
        differ(stored.get(key), value) if key in hashes else stored.get(key) != value for key, value in now.items()
    )


def _change(job: Job, run: Run) -> str | None:
    config, summary = run.config, run.summary
    if (config.game, config.seed, config.recipe, config.minutes) != (job.game, job.seed, job.recipe_name, None):
        return "holds another run than the study's"
    if _is_other_code(config.network, job.network):
        return f"was trained with an earlier version of the network {job.net}"
    for key, stored in config.settings:
        if key not in ("steps", *OPERATIONAL_KEYS) and stored != (asked := getattr(job.settings, key)):
            return f"was trained with {key} = {stored}, and the study now has {asked}"
    for key, (address, description) in job.parts.items():
        if _is_other_code(config.parts[key], description):
            return f"was trained with an earlier version of {address}"
    if summary and summary.steps > job.settings.steps:
        return f"is already at step {summary.steps:,}, and the study now ends at {job.settings.steps:,}"
    return None


def read_manifest(root: Path) -> Manifest:
    if not (path := root / MANIFEST).exists():
        return Manifest()
    try:
        return Manifest.model_validate_json(path.read_bytes())
    except ValidationError:
        raise QarcadeError(f"{path} is damaged. Delete it, and the study writes it again.") from None


def updated_manifest(earlier: Manifest, study: Study, jobs: list[Job], root: Path, tuning: Tuning | None) -> Manifest:
    """Runs that an earlier call made stay listed, so that a study can be run a part at a time."""
    runs = [
        Entry(
            folder=job.name,
            game=job.game,
            net=job.network["name"],
            recipe=job.recipe_name,
            seed=job.seed,
            automatic_envs=job.automatic_envs,
            arm=job.arm,
        )
        for job in jobs
    ]
    planned = {job.name for job in jobs}
    kept = [
        run
        for run in earlier.runs
        if run.folder not in planned and (run.error or (root / run.folder / CONFIG).exists())
    ]
    runs += kept
    factors = [
        *(["net"] if study.nets and len({run.net for run in runs}) > 1 else []),
        *(["recipe"] if len({run.recipe for run in runs}) > 1 else []),
        *study.varied,
        *(earlier.factors if kept else []),
    ]
    return Manifest(
        name=study.name,
        description=study.description,
        factors=list(dict.fromkeys(factors)),
        runs=runs,
        match=study.match,
        tuning=tuning,
    )
