"""The figures and the table of results across games."""

import numpy as np

from qarcade import stats
from qarcade.report import words
from qarcade.report.figure import Figure, Panel, Points, Series
from qarcade.report.judge.across_games import MIN_SEEDS_TO_RANK, AcrossGames, has_intervals, normalised
from qarcade.report.judge.arms import Arm, Group
from qarcade.report.judge.baselines import published_for
from qarcade.report.judge.verdicts import MIN_SEEDS
from qarcade.report.sections.resample import aligned
from qarcade.report.sections.scores import FORMATS
from qarcade.report.table import Table

_LEVELS = {"random": 0.0, "human": 1.0}


def across_games_blocks(group: Group, across: AcrossGames) -> list[Figure | Table]:
    scoring = words.scoring(group.protocol)
    panels = [
        Panel(
            title="Interquartile mean",
            axis_label=f"Human-normalised score ({scoring})",
            estimates=across.means,
            levels=_LEVELS
            | {name: across.published_means[name] for name in ("DrQ(ε)", "SR-SPR") if across.published_means},
        ),
        Panel(
            title="Atari-5 estimate of the 57-game median",
            axis_label=f"Human-normalised score ({scoring})",
            estimates=across.medians,
            levels=_LEVELS,
        ),
        Panel(
            title="Probability of improvement",
            axis_label=f"Chance of the higher score ({scoring})",
            estimates=[pair.estimate for pair in across.improvements],
            levels={"even": 0.5},
        ),
    ]
    caption = (
        f"Over {words.listing(across.games, 60)}, normalised by DQN Zoo's random and human scores. "
        f"Intervals come from resampling seeds within each game, and need {MIN_SEEDS} seeds. "
        f"With fewer than {MIN_SEEDS_TO_RANK} they are too narrow, and no winner is named on them."
    )
    if across.medians:
        caption += (
            " The Atari-5 estimate (Aitchison et al. 2023) is good to about a tenth, which its interval leaves out."
        )
    rows = [
        {
            "Statistic": panel.title,
            "Of": estimate.label,
            "Protocol": group.protocol or "training games",
            "Estimate": estimate.centre,
            "95% interval": estimate.interval,
        }
        for panel in panels
        for estimate in panel.estimates
    ]
    rows += [
        {**rows[0], "Of": f"{name}, as published", "Estimate": mean, "95% interval": None}
        for name, mean in across.published_means.items()
    ]
    return [
        Figure(group.titled("Across games"), caption, [panel for panel in panels if panel.estimates]),
        _profiles(group, across),
        Table(group.titled("Across games, in numbers"), rows, FORMATS, [caption], True).without_empty_columns(),
    ]


def _profiles(group: Group, across: AcrossGames) -> Figure:
    scores = [score for arms in across.variants.values() for game in normalised(arms) for score in game]
    thresholds = np.linspace(min(0, *scores) - 0.01, min(max(scores) + 0.01, 8), 160)
    series = []
    for label, arms in across.variants.items():
        games = normalised(arms)
        band = stats.performance_profile_band(games, thresholds) if has_intervals(arms) else None
        points = Points.untimed(thresholds, stats.performance_profile(games, thresholds), band)
        series.append(Series(label, arms[0].color, points))
    against = f"Human-normalised score ({words.scoring(group.protocol)})"
    panel = Panel(title="Performance profiles", axis_label="Share of runs above it", series=series, against=against)
    caption = (
        f"The share of runs on {len(across.games)} games that pass each score. A curve that lies wholly above another "
        f"is better by any measure. Bands are 95% intervals, and need {MIN_SEEDS} seeds."
    )
    return Figure(group.titled("Performance profiles"), caption, [panel])


def aggregate_curve(group: Group, across: AcrossGames) -> Figure | None:
    scorings = {"score": None, "evaluation": group.protocol} if group.protocol else {"score": None}
    panels = [
        Panel(
            title=words.scoring(protocol).capitalize(),
            axis_label=f"Interquartile mean ({words.scoring(protocol)})",
            series=series,
            levels=_LEVELS,
        )
        for key, protocol in scorings.items()
        if (series := list(filter(None, (_aggregate(arms, key) for arms in across.variants.values()))))
    ]
    caption = (
        f"The interquartile mean of the human-normalised scores of all runs on {len(across.games)} games, "
        "over the steps at which every run has a score. Without eval_every, short runs of long games have few."
    )
    return Figure(group.titled("Learning across games"), caption, panels) if panels else None


def _aggregate(arms: list[Arm], key: str) -> Series | None:
    runs = [run for arm in arms for run in arm.scored]
    found = aligned([run.curves[key] for run in runs]) if all(len(run.curves[key].values) for run in runs) else None
    if found is None or len(found[0]) < 2:
        return None
    steps, seconds, values = found
    random, human = np.array([(each.random, each.human) for run in runs if (each := published_for(run.config))]).T
    means = stats.interquartile_means((values - random[:, None]) / (human - random)[:, None])
    return Series(arms[0].label, arms[0].color, Points(steps, seconds, means), compute=runs[0].compute(steps))
