"""The learning curve of one run."""

from qarcade.config.protocols import one_action_words
from qarcade.report import words
from qarcade.report.figure import Figure, Panel, Points, Series, Style, color
from qarcade.report.judge.baselines import baselines_for
from qarcade.report.read.logbook import Logbook
from qarcade.report.sections.resample import thinned

TRAINING_SCORE = (
    "A training score is the mean of each emulator's latest games, drawn where they were played. "
    "It begins once every emulator has finished one, and ends before the run does, as the last games are unfinished."
)


def line_of(logbook: Logbook, label: str, tint: str, points: Points, style: Style = "line") -> Series:
    return Series(label, tint, points, style, logbook.compute(points.steps))


def learning_curve(logbook: Logbook) -> Figure:
    config, curves = logbook.config, logbook.curves
    series = [
        line_of(logbook, "training games", color(0), thinned(curves["score"], 500)),
        line_of(logbook, f"evaluation ({words.scoring(logbook.protocol)})", color(1), curves["evaluation"], "marked"),
    ]
    baselines = baselines_for(config, logbook.protocol)
    blind = one_action_words(logbook.one_action)
    panels = [
        Panel(
            title=f"{config.game}: {logbook.network_name}, {config.recipe}, seed {config.seed}",
            subtitle=f"{baselines}{blind}",
            axis_label="Score",
            game=config.game,
            series=[line for line in series if len(line.points.values)],
            levels=baselines.levels,
        )
    ]
    if len(curves["score"].values) < 2 and len(curves["reward_per_step"].values):
        rewards = [line_of(logbook, "training games", color(0), thinned(curves["reward_per_step"]))]
        subtitle = "The run had too few whole games for a training score"
        panels.append(Panel(title="Reward per step", subtitle=subtitle, axis_label="Reward", series=rewards))
    return Figure("Learning curve", TRAINING_SCORE, panels)
