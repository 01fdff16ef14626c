"""study.json, which tells a report what is under study, which runs to expect and why any failed."""

import math
from pathlib import Path

from pydantic import BaseModel

from qarcade.atomic import write_atomically

MANIFEST = "study.json"
TRIALS = "tuning"  # the folder, beside it, of the runs of its searches
EDGE = 0.1  # of a range

Values = dict[str, int | float]


class Range(BaseModel):
    low: int | float
    high: int | float
    whole: bool = False

    @property
    def log(self) -> bool:
        return 0 < 10 * self.low <= self.high * (1 + 1e-9)

    def value(self, share: float) -> int | float:
        """The one that lies `share` of the way from low to high."""
        low, high = self.low, self.high
        return self.rounded(low * (high / low) ** share if self.log else low + share * (high - low))

    def rounded(self, value: float) -> int | float:
        """To a thousandth of the range or so, which can be typed again."""
        digits = 2 - math.floor(math.log10(value if self.log else self.high - self.low))
        return min(max(round(value) if self.whole else round(value, digits), self.low), self.high)

    def edge(self, value: float) -> str | None:
        return "lower" if value <= self.value(EDGE) else "upper" if value >= self.value(1 - EDGE) else None


class Trial(BaseModel):
    values: Values
    seed: int
    scores: list[float | None] = []
    """After the first part of the run, and at its end if it went on. None where it diverged."""


class Search(BaseModel):
    """Of one arm."""

    trials: list[Trial] = []
    best: Values | None = None


class Tuning(BaseModel):
    """Every arm gets the budget that the first one got."""

    ranges: dict[str, Range]
    trials: int
    steps: int
    games: list[str]
    searches: dict[str, Search] = {}

    @property
    def early_steps(self) -> int:
        return self.steps // 3

    @property
    def finalists(self) -> int:
        return math.ceil(self.trials / 3)

    @property
    def budget(self) -> int:
        """Steps for each arm."""
        return len(self.games) * (self.trials * self.early_steps + self.finalists * (self.steps - self.early_steps))


class Entry(BaseModel):
    folder: str
    game: str
    net: str
    recipe: str
    seed: int
    error: str | None = None
    automatic_envs: bool = True
    arm: str = ""


class Manifest(BaseModel):
    name: str = ""
    description: str = ""
    factors: list[str] = []
    runs: list[Entry] = []
    match: str | None = None
    """`parameters` or `macs`, if the networks were scaled to one size."""
    tuning: Tuning | None = None

    def write(self, root: Path) -> None:
        write_atomically(root / MANIFEST, self.model_dump_json(indent=2).encode())
