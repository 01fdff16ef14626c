"""The published scores that stand beside a run's. An environment of the user's has none, whatever its name."""

from qarcade.config.run_config import RunConfig
from qarcade.scoring.published import Baselines, Published, baselines_under, published_scores


def published_for(config: RunConfig) -> Published | None:
    return published_scores().get(config.game) if config.atari else None


def baselines_for(config: RunConfig, protocol: str | None) -> Baselines:
    return baselines_under(config.game, protocol) if config.atari else Baselines()
