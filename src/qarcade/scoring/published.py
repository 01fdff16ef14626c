"""Published scores to hold results against. data/published.toml cites their sources."""

import re
import tomllib
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

DATA = Path(__file__).parents[1] / "data"

# Table 5 of Msekni, Lundberg and Lenninger 2016: Breakout, one seed for each network.
MSEKNI_2016 = {"nature": 116.0, "factorize": 103.0, "inception": 54.0, "deeper": 1.8}

SOURCE_2013 = "Random, human and DQN are from Table 1 of Mnih et al. 2013 (DQN after 10M steps)."
SOURCE_2015 = (
    "Random and human are as tabulated in DQN Zoo. DQN is from Mnih et al. 2015, after 50M steps, "
    "under the nature protocol."
)
SOURCE_100K = (
    "Random and human are as tabulated in DQN Zoo. The others had 100k steps: DER is from van Hasselt et al. 2019, "
    "DrQ(ε) and SPR from Agarwal et al. 2021, and SR-SPR and BBF from Schwarzer et al. 2023."
)

BENCHMARK_STEPS = 100_000
# The agents of `at_100k`, with their published interquartile means.
MEANS_100K = {"DER": 0.183, "DrQ(ε)": 0.280, "SPR": 0.337, "SR-SPR": 0.631, "BBF": 1.045}
# Aitchison et al. 2023.
ATARI_5_WEIGHTS = {
    "battle_zone": 0.3820,
    "double_dunk": 0.0679,
    "name_this_game": 0.3108,
    "phoenix": 0.1241,
    "qbert": 0.0805,
}


@dataclass(frozen=True)
class Baselines:
    random: float | None = None
    human: float | None = None
    dqn: float | None = None
    dqn_label: str = "DQN 2015"
    source: str = "There are no published scores."
    others: tuple[tuple[str, float], ...] = ()
    """Further agents, for tables."""

    @property
    def levels(self) -> dict[str, float]:
        named = {"random": self.random, "human": self.human, self.dqn_label: self.dqn}
        return {label: score for label, score in named.items() if score is not None}

    @property
    def agents(self) -> dict[str, float]:
        return ({} if self.dqn is None else {self.dqn_label: self.dqn}) | dict(self.others)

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
    at_100k: list[float] | None = None

    def human_normalised(self, score: float) -> float:
        return (score - self.random) / (self.human - self.random)


@cache
def published_scores() -> dict[str, Published]:
    table = tomllib.loads((DATA / "published.toml").read_text(encoding="utf-8"))
    return {game: Published(**scores) for game, scores in table.items()}


def game_sets() -> dict[str, list[str]]:
    scores = published_scores()
    return {
        "atari-5": list(ATARI_5_WEIGHTS),
        "atari-100k": [game for game in scores if scores[game].at_100k],
        "atari-57": list(scores),
        "mnih2013": [game for game in scores if scores[game].dqn_2013],
    }


def find_game_set(spelling: str) -> list[str] | None:
    letters = re.sub(r"[\W_]", "", spelling.lower())
    return next((games for name, games in game_sets().items() if name.replace("-", "") == letters), None)


def baselines_under(game: str, protocol: str | None) -> Baselines:
    scores = published_scores().get(game)
    if scores is None:
        return Baselines()
    if protocol == "mnih2013" and scores.dqn_2013 is not None:
        return Baselines(scores.random_2013, scores.human_2013, scores.dqn_2013, "DQN 2013", SOURCE_2013)
    if protocol == "atari_100k" and scores.at_100k:
        agents = dict(zip(MEANS_100K, scores.at_100k, strict=True))
        return Baselines(scores.random, scores.human, agents.pop("DrQ(ε)"), "DrQ(ε)", SOURCE_100K, (*agents.items(),))
    return Baselines(scores.random, scores.human, scores.dqn_2015, "DQN 2015", SOURCE_2015)


def baselines(game: str, protocol: str | None = None) -> str:
    """The words that stand beside any score on `game`."""
    return str(replace(baselines_under(game, protocol), dqn=None))
