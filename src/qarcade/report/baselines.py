"""The published scores that stand beside a score of ours."""

from dataclasses import dataclass

from qarcade.config.run_config import RunConfig
from qarcade.published import Published, published_scores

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


def published_for(config: RunConfig) -> Published | None:
    return published_scores().get(config.game) if config.atari else None


def baselines_for(config: RunConfig, protocol: str | None) -> Baselines:
    scores = published_for(config)
    if scores is None:
        return Baselines()
    if protocol == "mnih2013" and scores.dqn_2013 is not None:
        return Baselines(scores.random_2013, scores.human_2013, scores.dqn_2013, "DQN 2013", SOURCE_2013)
    return Baselines(scores.random, scores.human, scores.dqn_2015, "DQN 2015", SOURCE_2015)
