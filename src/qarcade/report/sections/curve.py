"""The learning curve of one run."""

from qarcade.report.figure import Figure, Panel, Series, color
from qarcade.report.judge.baselines import baselines_for
from qarcade.report.read.logbook import Logbook
from qarcade.report.sections.resample import thinned
from qarcade.runs.folder import RECENT_GAMES

MAX_GAMES_SHOWN = 2000


def learning_curve(logbook: Logbook) -> Figure:
    config, curves = logbook.config, logbook.curves
    series = [
        Series("training games", color(5), thinned(curves["games"], MAX_GAMES_SHOWN), "cloud"),
        Series(f"mean of the last {RECENT_GAMES}", color(0), thinned(curves["score"], 500)),
        Series(f"evaluation ({logbook.protocol} protocol)", color(1), curves["evaluation"], "marked"),
    ]
    baselines = baselines_for(config, logbook.protocol)
    panel = Panel(
        title=f"{config.game}: {logbook.network_name}, {config.recipe}, seed {config.seed}",
        subtitle=str(baselines),
        axis_label="Score",
        series=[line for line in series if len(line.points.values)],
        levels=baselines.levels,
    )
    caption = "Training games are played with exploration, so they tend to score below evaluations."
    return Figure("Learning curve", caption, [panel])
