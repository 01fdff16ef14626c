"""Published scores to hold results against. data/published.toml cites their sources."""

import tomllib
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

# Table 5 of Msekni, Lundberg and Lenninger 2016: Breakout, one seed for each network.
MSEKNI_2016 = {"nature": 116.0, "factorize": 103.0, "inception": 54.0, "deeper": 1.8}

SOURCE_2013 = "Random, human and DQN are from Table 1 of Mnih et al. 2013 (DQN after 10M steps)."
SOURCE_2015 = (
    "Random and human are as tabulated in DQN Zoo. DQN is from Mnih et al. 2015, after 50M steps, "
    "under the nature protocol."
)


@dataclass(frozen=True)
class Baselines:
    random: float | None = None
    human: float | None = None
    dqn: float | None = None
    dqn_label: str = "DQN 2015"
    source: str = "There are no published scores."

    @property
    def levels(self) -> dict[str, float]:
        named = {"random": self.random, "human": self.human, self.dqn_label: self.dqn}
        return {label: score for label, score in named.items() if score is not None}

    def __str__(self) -> str:
        words = ", ".join(f"{label} {score:,g}" for label, score in self.levels.items())
        return words or "no published baselines"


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
    table = tomllib.loads((Path(__file__).parents[1] / "data" / "published.toml").read_text(encoding="utf-8"))
    return {game: Published(**scores) for game, scores in table.items()}


def baselines_under(game: str, protocol: str | None) -> Baselines:
    scores = published_scores().get(game)
    if scores is None:
        return Baselines()
    if protocol == "mnih2013" and scores.dqn_2013 is not None:
        return Baselines(scores.random_2013, scores.human_2013, scores.dqn_2013, "DQN 2013", SOURCE_2013)
    return Baselines(scores.random, scores.human, scores.dqn_2015, "DQN 2015", SOURCE_2015)


def baselines(game: str, protocol: str | None = None) -> str:
    """The words that stand beside any score on `game`."""
    return str(replace(baselines_under(game, protocol), dqn=None))
