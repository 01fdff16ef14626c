"""A group's result in plain words. The first sentence is the headline."""

import math

from qarcade import stats
from qarcade.config.counts import counted, format_count
from qarcade.report import words
from qarcade.report.figure import Estimate
from qarcade.report.judge.across_games import AcrossGames
from qarcade.report.judge.arms import Arm, Group, grouped
from qarcade.report.judge.fairness import confounds
from qarcade.report.judge.verdicts import Verdicts, random_bar


def answer(group: Group, verdicts: Verdicts, across: AcrossGames | None) -> list[str]:
    scored = [arm for arm in group.arms if arm.scores]
    if not scored:
        sentences = ["There is no score: the runs failed, or have no evaluation and too few whole games yet."]
    elif len(games := {arm.game for arm in scored}) > 1:
        sentences = _many_games(group, verdicts, across)
    elif len(scored) > 1:
        sentences = _many_arms(group, games.pop(), verdicts)
    else:
        sentences = _one_arm(scored[0])
    return sentences + _against_random(scored, verdicts) + _troubles(group)


def _one_arm(arm: Arm) -> list[str]:
    steps = format_count(arm.steps)
    interval = stats.mean_interval(arm.scores)
    return [
        f"{arm.label} scores {words.number(arm.mean)} on {arm.game} after {steps} steps "
        f"({words.scoring(arm.protocol)}).",
        f"For comparison: {arm.baselines}.",
        f"That is the mean of {len(arm.scores)} seeds, with a 95% interval of {words.span(interval)}."
        if interval
        else "That is one seed, so it has no interval: another seed may score quite differently.",
    ]


def _many_arms(group: Group, game: str, verdicts: Verdicts) -> list[str]:
    ranking = group.ranking(game)
    pairs = verdicts.among(ranking)
    if winner := verdicts.winner(ranking):
        rivals = ranking[1].label if len(ranking) == 2 else f"every other {group.noun} with a score"
        headline = f"{winner.label} beats {rivals} on {game}."
    elif len(pairs) == math.comb(len(ranking), 2) and all(pair.outcome == "matches" for pair in pairs):
        headline = f"{words.listing(arm.label for arm in ranking)} match on {game}."
    elif confounds(ranking, group.factors):
        headline = f"No winner can be named on {game}: the runs were not on equal terms."
    else:
        headline = f"The seeds support no single winner on {game}."
    means = words.listing(f"{words.number(arm.mean)} for {arm.label}" for arm in ranking)
    sentences = [
        headline,
        f"Mean scores ({words.scoring(group.protocol)}) are {means}. For comparison: {ranking[0].baselines}.",
    ]
    wins = grouped((pair for pair in pairs if pair.outcome == "beats"), lambda pair: pair.higher)
    for arm, won in wins.items():
        if arm is not winner:
            sentences.append(f"{arm.label} beats {words.listing(pair.lower.label for pair in won)}.")
    if matches := [f"{p.lower.label} matches {p.higher.label}" for p in pairs if p.outcome == "matches"]:
        sentences.append(f"Within a margin of {100 * verdicts.margin:g}%, {words.listing(matches)}.")
    undecided = grouped((pair for pair in pairs if pair.outcome == "undecided"), lambda pair: pair.reason)
    for reason, same in undecided.items():
        names = words.listing((f"{pair.higher.label} against {pair.lower.label}" for pair in same), 4)
        sentences.append(f"Undecided ({reason}): {'every pair' if len(same) == len(pairs) > 1 else names}.")
    return sentences


def _many_games(group: Group, verdicts: Verdicts, across: AcrossGames | None) -> list[str]:
    variants = grouped((arm for arm in group.arms if arm.scores), lambda arm: arm.label)
    sentences = []
    if len(variants) > 1:
        sentences += _ranking_across_games(group, across)
        winners = [winner for arms in group.games.values() if (winner := verdicts.winner(arms))]
        for label, arms in grouped(winners, lambda arm: arm.label).items():
            sentences.append(f"{label} is the winner on {words.listing(arm.game for arm in arms)}.")
    for label, arms in variants.items():
        sentences += _against_published(label, arms, name_games=len(variants) == 1)
    if across:
        means = words.listing(f"{_with_interval(mean)} for {mean.label}" for mean in across.means)
        sentences.append(
            f"With random play at 0 and a human at 1, the interquartile mean over {len(across.games)} games "
            f"({words.scoring(group.protocol)}) is {means}."
        )
        if published := [f"{mean:.3f} for {name}" for name, mean in across.published_means.items()]:
            sentences.append(f"The published ones are {words.listing(published)}.")
        if across.medians:
            medians = words.listing(f"{_with_interval(each)} for {each.label}" for each in across.medians)
            sentences.append(f"Atari-5 puts the median over all 57 games at {medians}.")
    if any(len(arm.scores) == 1 for arm in group.arms):
        sentences.append("Scores from one seed have no interval: another seed may score quite differently.")
    return sentences


def _ranking_across_games(group: Group, across: AcrossGames | None) -> list[str]:
    if across is None:
        return [f"The {group.noun}s share too few games with published scores to be ranked across games."]
    wins = grouped((pair for pair in across.improvements if pair.supported), lambda pair: pair.higher)
    sentences = [
        f"Across {len(across.games)} games, {label} beats {words.listing(pair.lower for pair in won)}."
        for label, won in wins.items()
    ]
    if len(wins.get(across.means[0].label, [])) == len(across.means) - 1:
        return sentences
    if any(confounds(arms, group.factors) for arms in group.games.values()):
        return ["No winner can be named across games: the runs were not on equal terms.", *sentences]
    return ["The seeds support no single winner across games.", *sentences]


def _against_published(label: str, arms: list[Arm], name_games: bool) -> list[str]:
    dqn = {arm.game: arm.mean > arm.baselines.dqn for arm in arms if arm.baselines.dqn is not None}
    human = [arm.mean > arm.baselines.human for arm in arms if arm.baselines.human is not None]
    rival = arms[0].baselines.dqn_label if arms[0].baselines.others else "DQN"
    if not dqn:
        return [f"{label} has scores on {counted(len(arms), 'game')}, and no published DQN to compare."]
    sentences = [
        f"{label} scores above the published {rival} on {sum(dqn.values())} of {counted(len(dqn), 'game')}, "
        f"and above a human on {sum(human)} of {len(human)} ({words.scoring(arms[0].protocol)})."
    ]
    if name_games and any(dqn.values()) and (behind := [game for game, ahead in dqn.items() if not ahead]):
        sentences.append(f"It does not pass {rival} on {words.listing(behind)}.")
    return sentences


def _with_interval(estimate: Estimate) -> str:
    interval = f" ({words.span(stats.Interval(*estimate.interval))})" if estimate.interval else ""
    return words.number(estimate.centre) + interval


def _against_random(arms: list[Arm], verdicts: Verdicts) -> list[str]:
    def standing(arm: Arm) -> str:
        if (bar := random_bar(arm)) is None or arm.one_actions:
            return ""
        if arm in verdicts.above_random:
            return "Clearly better than random play"
        if min(arm.scores) > bar:
            return "Above random play so far, though it takes more seeds to be sure"
        return "Not shown to be better than random play"

    games = len({arm.game for arm in arms})
    one_game = games == 1

    def where(same: list[Arm]) -> str:
        return "every game" if len(same) == games else words.listing(arm.game for arm in same)

    sentences = []
    for claim, members in grouped(arms, standing).items():
        names = [
            label if one_game else f"{label} on {where(same)}"
            for label, same in grouped(members, lambda arm: arm.label).items()
        ]
        if claim and len(arms) == 1:
            sentences.append(f"{claim}.")
        elif claim:
            sentences.append(f"{claim}: {words.listing(names) if one_game else '; '.join(names)}.")
    return sentences


def _troubles(group: Group) -> list[str]:
    sentences = []
    for label, arms in grouped(group.arms, lambda arm: arm.label).items():
        logbooks = [logbook for arm in arms for logbook in arm.logbooks]
        runs = counted(len(logbooks), "run")
        if failed := sum(len(arm.failed) for arm in arms):
            sentences.append(f"{label} failed in {failed} of {runs}. Its score leaves failed runs out.")
        if actions := [action for arm in arms for action in arm.one_actions]:
            choice = words.listing(dict.fromkeys(actions))
            sentences.append(f"{label} ignores the screen in {len(actions)} of {runs}: it always chooses {choice}.")
        if diverged := sum(logbook.diverged for logbook in logbooks):
            sentences.append(f"The Q-values of {label} diverged in {diverged} of {runs}.")
    return sentences
