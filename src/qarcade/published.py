"""Published scores to hold results against. data/published.toml cites their sources."""

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

# Table 5 of Msekni, Lundberg and Lenninger 2016: Breakout, one seed for each network.
MSEKNI_2016 = {"nature": 116.0, "factorize": 103.0, "inception": 54.0, "deeper": 1.8}


@dataclass(frozen=True)
class Published:
    random: float
    human: float
    dqn_2015: float | None = None
    random_2013: float | None = None
    human_2013: float | None = None
    dqn_2013: float | None = None

    def human_normalised(self, score: float) -> float:
        return (score - self.random) / (self.human - self.random)


@cache
def published_scores() -> dict[str, Published]:
    table = tomllib.loads((Path(__file__).parent / "data" / "published.toml").read_text(encoding="utf-8"))
    return {game: Published(**scores) for game, scores in table.items()}


def baselines(game: str) -> str:
    """The words that stand beside any score on `game`."""
    scores = published_scores().get(game)
    return f"random {scores.random:,g}, human {scores.human:,g}" if scores else "no published baselines"
