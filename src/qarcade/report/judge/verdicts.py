"""What the seeds support on one game: which arm beats or matches which, and which beat random play."""

import math
from dataclasses import dataclass
from typing import Literal

from qarcade import stats
from qarcade.report import words
from qarcade.report.judge.arms import Arm, Group, pairs_to_compare
from qarcade.report.judge.baselines import published_for
from qarcade.report.judge.fairness import confounds

MIN_SEEDS = 3
RANDOM_CLEARANCE = 0.1

Outcome = Literal["beats", "matches", "undecided"]


@dataclass(frozen=True)
class Comparison:
    higher: Arm
    lower: Arm
    interval: stats.Interval | None
    p_value: float | None
    """Adjusted for all the comparisons in the report."""
    outcome: Outcome
    reason: str
    """Why it is undecided."""


@dataclass(frozen=True)
class Verdicts:
    margin: float
    comparisons: list[Comparison]
    above_random: list[Arm]

    def among(self, arms: list[Arm]) -> list[Comparison]:
        wanted = set(arms)
        return [comparison for comparison in self.comparisons if comparison.higher in wanted]

    def winner(self, arms: list[Arm]) -> Arm | None:
        """The arm that beats each of the others that have a score."""
        ranked = [arm for arm in arms if arm.scores]
        victors = [pair.higher for pair in self.among(arms) if pair.outcome == "beats"]
        return next((arm for arm in victors if victors.count(arm) == len(ranked) - 1), None)


def judge(groups: list[Group], margin: float) -> Verdicts:
    pairs = [
        (group, higher, lower, stats.difference(higher.scores, lower.scores))
        for group in groups
        for game in group.games
        for higher, lower in pairs_to_compare(group.ranking(game))
    ]
    # The leader was picked from all the arms, so the pairs that are left out count as tests too.
    unseen = sum(math.comb(len(group.ranking(game)), 2) for group in groups for game in group.games) - len(pairs)
    adjusted = stats.holm([difference.p_value if difference else 1.0 for *_, difference in pairs], unseen)
    comparisons = []
    for (group, higher, lower, difference), p_value in zip(pairs, adjusted, strict=True):
        interval = difference.interval if difference else None
        outcome, reason = _outcome(higher, lower, interval, p_value, margin)
        # Leaving out its failed runs flatters an arm, which can only weaken a verdict against it.
        flattered = [higher] if outcome == "beats" else [higher, lower]
        if keys := confounds([higher, lower], group.factors):
            outcome, reason = "undecided", f"confounded by {words.listing(keys, 4)}"
        elif outcome != "undecided" and (failing := [arm.label for arm in flattered if arm.failed]):
            outcome, reason = "undecided", f"runs of {words.listing(failing)} failed"
        comparisons.append(Comparison(higher, lower, interval, p_value if interval else None, outcome, reason))
    return Verdicts(margin, comparisons, _above_random([arm for group in groups for arm in group.arms]))


def _outcome(
    higher: Arm, lower: Arm, interval: stats.Interval | None, p_value: float, margin: float
) -> tuple[Outcome, str]:
    counts = len(higher.scores), len(lower.scores)
    if interval is None or min(counts) < MIN_SEEDS:
        return "undecided", "too few seeds"
    if max(-interval.low, interval.high) <= margin * abs(higher.mean):
        return "matches", ""
    # Welch's test trusts a bell curve that a few seeds cannot show, so the exact test must agree.
    if p_value <= stats.ALPHA and stats.rank_p_value(higher.scores, lower.scores) <= stats.ALPHA:
        return "beats", ""
    no_overlap = range(counts[0]), range(-counts[1], 0)
    if stats.rank_p_value(*no_overlap) > stats.ALPHA:
        return "undecided", "too few seeds"
    return "undecided", "the seeds vary too much"


def random_bar(arm: Arm) -> float | None:
    """The score to pass. A published random score is an estimate, which an untrained agent can edge past."""
    published = published_for(arm.logbooks[0].config)
    if published is None:
        return None
    highest = max(score for score in (published.random, published.random_2013) if score is not None)
    return highest + RANDOM_CLEARANCE * abs(highest)


def _above_random(arms: list[Arm]) -> list[Arm]:
    levels = {arm: random_bar(arm) for arm in arms if len(arm.scores) >= MIN_SEEDS and not arm.one_actions}
    tested = {arm: level for arm, level in levels.items() if level is not None}
    adjusted = stats.holm([stats.p_value_above(arm.scores, level) for arm, level in tested.items()])
    return [
        arm
        for (arm, level), p_value in zip(tested.items(), adjusted, strict=True)
        if p_value <= stats.ALPHA
        and min(arm.scores) > level
        and len({logbook.config.seed for logbook in arm.scored}) == len(arm.scores)
    ]
