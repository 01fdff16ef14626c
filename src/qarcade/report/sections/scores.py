"""The tables and figures of final scores."""

from statistics import fmean
from typing import Any

from qarcade import stats
from qarcade.config.counts import counted, format_count, format_duration
from qarcade.report import words
from qarcade.report.figure import Estimate, Figure, Panel
from qarcade.report.judge.arms import MOST_ARMS_PAIRED, Arm, Group, grouped
from qarcade.report.judge.verdicts import Verdicts
from qarcade.report.table import Row, Table
from qarcade.scoring.published import MEANS_100K, MSEKNI_2016

PAPER = "Paper 2016"
_PAPER_NOTE = (
    f"{PAPER} is Table 5 of Msekni, Lundberg and Lenninger: one seed each, most likely training games. "
    "It ran Gym's Breakout-v0 of 2016, which differs from this emulator setup: sticky actions, "
    "a random skip of 2 to 4 frames, no maximum over frames, and 6 actions."
)
FORMATS: dict[str, Any] = {
    **dict.fromkeys(("Score", "Difference", "Estimate"), words.number),
    **dict.fromkeys(("Steps", "Parameters", "Multiply-adds"), format_count),
    **dict.fromkeys(("Random", "Human", "DQN", *MEANS_100K, PAPER), "{:,g}".format),
    **dict.fromkeys(("Seeds", "Failed"), str),
    "95% interval": words.span,
    "Training time": format_duration,
    "Adjusted p": lambda p: "< 0.001" if p < 0.001 else f"{p:.3f}",
}


def score_table(group: Group) -> Table:
    arms = [
        arm
        for game, entrants in group.games.items()
        for arm in dict.fromkeys(group.ranking(game) + entrants)  # those without a score come last
    ]
    rows = [_score_row(group, arm) for arm in arms]
    basis = "its last evaluation" if group.protocol else "the mean of each emulator's latest training games"
    notes = [f"A run's score is {basis}. Score, steps and time are means over the seeds that have a score."]
    sources = grouped(group.games, lambda game: group.games[game][0].baselines.source)
    notes += [f"{words.listing(games)}: {note}" if len(sources) > 1 else note for note, games in sources.items()]
    if any(row[PAPER] is not None for row in rows):
        notes.append(_PAPER_NOTE)
    if group.protocol and (capped := sum(logbook.capped for arm in arms for logbook in arm.scored)):
        notes.append(f"The protocol's frame cap cut {counted(capped, 'evaluation game')} short.")
    return Table(group.titled("Scores"), rows, FORMATS, notes).without_empty_columns()


def _score_row(group: Group, arm: Arm) -> Row:
    logbooks = list(arm.scored) or arm.logbooks
    config, baselines = logbooks[0].config, arm.baselines
    like_the_paper = config.atari and arm.game == "breakout" and config.settings.learning_rate > 0
    return {
        "Game": arm.game,
        group.noun.capitalize(): arm.label,
        "Seeds": len(arm.scores),
        "Failed": len(arm.failed) or None,
        "Steps": arm.steps,
        "Protocol": group.protocol or "training games",
        "Score": arm.mean if arm.scores else None,
        "95% interval": stats.mean_interval(arm.scores),
        "Random": baselines.random,
        "Human": baselines.human,
        "DQN": None if baselines.others else baselines.dqn,
        **dict.fromkeys(MEANS_100K) | (baselines.agents if baselines.others else {}),
        PAPER: MSEKNI_2016.get(arm.network_label) if like_the_paper else None,
        "Parameters": config.parameters,
        "Multiply-adds": config.macs,
        "Training time": fmean(logbook.seconds for logbook in logbooks),
    }


def score_figure(group: Group) -> Figure | None:
    rankings = {game: group.ranking(game) for game in group.games}
    panels = [
        Panel(
            title=game,
            game=game,
            subtitle=str(ranking[0].baselines),
            axis_label=f"Score ({words.scoring(group.protocol)})",
            estimates=[Estimate(a.label, a.color, a.mean, stats.mean_interval(a.scores), a.scores) for a in ranking],
            levels=ranking[0].baselines.levels,
        )
        for game, ranking in rankings.items()
        if sum(len(arm.scores) for arm in ranking) > 1
    ]
    caption = "Diamonds are means, lines are their 95% intervals, and dots are single seeds."
    return Figure(group.titled("Scores by seed"), caption, panels, folded=len(panels) > 2) if panels else None


def comparison_table(group: Group, verdicts: Verdicts, title: str = "Comparisons") -> Table | None:
    rows = [
        {
            "Game": pair.higher.game,
            "Higher mean": pair.higher.label,
            "Lower mean": pair.lower.label,
            "Protocol": group.protocol or "training games",
            "Difference": pair.higher.mean - pair.lower.mean,
            "95% interval": pair.interval,
            "Adjusted p": pair.p_value,
            "Verdict": f"{pair.outcome}: {pair.reason}" if pair.reason else pair.outcome,
        }
        for pair in verdicts.among(group.arms)
    ]
    if not rows:
        return None
    note = (
        "Beats: Welch's test passes at 5% after Holm's adjustment for all such pairs in this report, and an exact "
        "rank test agrees, which three seeds a side cannot achieve. Matches: the interval lies within "
        f"{100 * verdicts.margin:g}% of the higher mean. Each interval stands alone, and is not adjusted."
    )
    if any(len(arms) > MOST_ARMS_PAIRED for arms in group.games.values()):
        note += f" Of more than {MOST_ARMS_PAIRED} arms, only the leader's pairs are judged, adjusted as if all were."
    return Table(group.titled(title), rows, FORMATS, [note], len(rows) > 10).without_empty_columns()
