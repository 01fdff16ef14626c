"""study.json, which tells a report what is under study, which runs to expect and why any failed."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from qarcade.errors import QarcadeError
from qarcade.runs.folder import CONFIG
from qarcade.study.file import Study
from qarcade.study.job import Job

MANIFEST = "study.json"


class Entry(BaseModel):
    folder: str
    game: str
    net: str
    recipe: str
    seed: int
    error: str | None = None
    automatic_envs: bool = True


class Manifest(BaseModel):
    name: str = ""
    description: str = ""
    factors: list[str] = []
    runs: list[Entry] = []

    def write(self, root: Path) -> None:
        from qarcade.runs.storage import write_atomically  # imports PyTorch

        write_atomically(root / MANIFEST, self.model_dump_json(indent=2).encode())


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
