"""How far a run has got, for callbacks and for people."""

from dataclasses import dataclass

from qarcade.config.counts import format_count, format_duration
from qarcade.config.settings import FRAME_SKIP
from qarcade.scoring.published import baselines


@dataclass(frozen=True)
class Progress:
    """What a progress callback receives."""

    game: str
    steps: int
    updates: int
    share_done: float
    score: float | None
    """The mean of each emulator's latest training games, `games` in all. None until each has finished one."""
    games: int
    reward_per_step: float
    epsilon: float
    steps_per_second: float
    seconds: float
    seconds_left: float | None

    def pace(self) -> str:
        left = "" if self.seconds_left is None else f", {format_duration(self.seconds_left)} left"
        return (
            f"{format_count(self.steps)} steps ({format_count(self.steps * FRAME_SKIP)} frames), "
            f"{self.steps_per_second:,.0f} steps/s{left}"
        )

    def standing(self) -> str:
        if self.score is None:
            return f"{self.reward_per_step:.3g} reward a step; no score until every emulator has finished a game"
        return f"score {self.score:,.1f} over the latest {self.games} training games ({baselines(self.game)})"
