"""What the seeds support across games: interquartile means, and the chance that one arm outscores another."""

import math
from dataclasses import dataclass

from qarcade import stats
from qarcade.report.figure import Estimate
from qarcade.report.judge.arms import Arm, Group, grouped, pairs_to_compare
from qarcade.report.judge.baselines import published_for
from qarcade.report.judge.fairness import confounds
from qarcade.report.judge.verdicts import MIN_SEEDS

MIN_SEEDS_TO_RANK = 5


@dataclass(frozen=True)
class Improvement:
    higher: str
    lower: str
    estimate: Estimate
    supported: bool


@dataclass(frozen=True)
class AcrossGames:
    games: list[str]
    """Those with a published human score, on which every arm has a score."""
    means: list[Estimate]
    """Interquartile means of human-normalised scores, highest first."""
    improvements: list[Improvement]


def across_games(group: Group, groups_in_report: int = 1) -> AcrossGames | None:
    scored = [arm for arm in group.arms if arm.scores and published_for(arm.logbooks[0].config)]
    labels = {arm.label for arm in scored}
    games = [game for game, arms in grouped(scored, lambda arm: arm.game).items() if len(arms) == len(labels)]
    if len(games) < 2:
        return None
    variants = grouped((arm for arm in scored if arm.game in games), lambda arm: arm.label)
    means = sorted(map(_interquartile_mean, variants.values()), key=lambda mean: -mean.centre)
    pairs = pairs_to_compare([variants[mean.label] for mean in means])
    tests = math.comb(len(means), 2) * groups_in_report
    return AcrossGames(games, means, [_improvement(*pair, group.factors, tests) for pair in pairs])


def _fewest_seeds(arms: list[Arm]) -> int:
    return min(len(arm.scores) for arm in arms)


def _interquartile_mean(arms: list[Arm]) -> Estimate:
    games = [
        [published.human_normalised(score) for score in arm.scores]
        for arm in arms
        if (published := published_for(arm.logbooks[0].config))
    ]
    interval = stats.interquartile_mean_interval(games) if _fewest_seeds(arms) >= MIN_SEEDS else None
    return Estimate(arms[0].label, arms[0].color, stats.interquartile_mean(games), interval)


def _improvement(higher: list[Arm], lower: list[Arm], factors: list[str], tests: int) -> Improvement:
    first, second = [arm.scores for arm in higher], [arm.scores for arm in lower]
    seeds = _fewest_seeds(higher + lower)
    estimate = Estimate(
        f"{higher[0].label} over {lower[0].label}",
        higher[0].color,
        stats.probability_of_improvement(first, second),
        stats.improvement_interval(first, second) if seeds >= MIN_SEEDS else None,
    )
    supported = (
        seeds >= MIN_SEEDS_TO_RANK
        and not any(arm.failed for arm in higher)
        and not any(confounds(pair, factors) for pair in zip(higher, lower, strict=True))
        and stats.improvement_interval(first, second, stats.ALPHA / tests).low > 0.5
    )
    return Improvement(higher[0].label, lower[0].label, estimate, supported)
