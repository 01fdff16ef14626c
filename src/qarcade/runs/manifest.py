"""study.json, which tells a report what is under study, which runs to expect and why any failed."""

from pathlib import Path

from pydantic import BaseModel

from qarcade.atomic import write_atomically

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
        write_atomically(root / MANIFEST, self.model_dump_json(indent=2).encode())
