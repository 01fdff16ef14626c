"""What the seeds support across games: interquartile means, and the chance that one arm outscores another."""

import math
from dataclasses import dataclass

from qarcade import stats
from qarcade.report.figure import Estimate
from qarcade.report.judge.arms import Arm, Group, grouped, pairs_to_compare
from qarcade.report.judge.baselines import published_for
from qarcade.report.judge.fairness import confounds, within_benchmark
from qarcade.report.judge.verdicts import MIN_SEEDS
from qarcade.scoring.published import ATARI_5_WEIGHTS, MEANS_100K, game_sets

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
    variants: dict[str, list[Arm]]
    """The arms of each label, one for each of `games`."""
    medians: list[Estimate]
    """Atari-5's estimates for all 57 games, if its five were played."""
    published_means: dict[str, float]
    """Those of Atari-100k, if this is that benchmark."""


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
    benchmark = set(games) == set(game_sets()["atari-100k"]) and all(map(within_benchmark, scored))
    return AcrossGames(
        games,
        means,
        [_improvement(*pair, group.factors, tests) for pair in pairs],
        variants,
        [_atari_5(variants[mean.label]) for mean in means] if ATARI_5_WEIGHTS.keys() <= set(games) else [],
        MEANS_100K if benchmark else {},
    )


def normalised(arms: list[Arm]) -> list[list[float]]:
    """The human-normalised scores of each game."""
    return [
        [published.human_normalised(score) for score in arm.scores]
        for arm in arms
        if (published := published_for(arm.logbooks[0].config))
    ]


def has_intervals(arms: list[Arm]) -> bool:
    return _fewest_seeds(arms) >= MIN_SEEDS


def _atari_5(arms: list[Arm]) -> Estimate:
    five = [arm for arm in arms if arm.game in ATARI_5_WEIGHTS]
    games, weights = normalised(five), [ATARI_5_WEIGHTS[arm.game] for arm in five]
    interval = stats.atari_5_interval(games, weights) if has_intervals(five) else None
    return Estimate(arms[0].label, arms[0].color, stats.atari_5(games, weights), interval)


def _fewest_seeds(arms: list[Arm]) -> int:
    return min(len(arm.scores) for arm in arms)


def _interquartile_mean(arms: list[Arm]) -> Estimate:
    games = normalised(arms)
    interval = stats.interquartile_mean_interval(games) if has_intervals(arms) else None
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
