"""Keeping a study's manifest current from one call to the next."""

from pathlib import Path

from pydantic import ValidationError

from qarcade.errors import QarcadeError
from qarcade.runs.folder import CONFIG
from qarcade.runs.manifest import MANIFEST, Entry, Manifest
from qarcade.study.file import Study
from qarcade.study.job import Job


def read_manifest(root: Path) -> Manifest:
    if not (path := root / MANIFEST).exists():
        return Manifest()
    try:
        return Manifest.model_validate_json(path.read_bytes())
    except ValidationError:
        raise QarcadeError(f"{path} is damaged. Delete it, and the study writes it again.") from None


def updated_manifest(earlier: Manifest, study: Study, jobs: list[Job], root: Path) -> Manifest:
    """Runs that an earlier call made stay listed, so that a study can be run a part at a time."""
    runs = [
        Entry(
            folder=job.name,
            game=job.game,
            net=job.network["name"],
            recipe=job.recipe_name,
            seed=job.seed,
            automatic_envs=job.automatic_envs,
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
    return Manifest(name=study.name, description=study.description, factors=list(dict.fromkeys(factors)), runs=runs)
