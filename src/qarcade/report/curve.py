"""The learning curve of one run."""

from pathlib import Path

from qarcade.report.baselines import baselines_for
from qarcade.report.figure import Figure, Panel, Series, color
from qarcade.report.record import Record, read_record
from qarcade.report.resample import thinned
from qarcade.report.static import save_figure
from qarcade.runs import Run
from qarcade.runs.folder import RECENT_GAMES

MAX_GAMES_SHOWN = 2000


def save_learning_curve(run: Run, path: Path) -> None:
    """Draw the run's training games and evaluations to `path`, in the format that its suffix names."""
    save_figure(learning_curve(read_record(run)), path)


def learning_curve(record: Record) -> Figure:
    config, curves = record.config, record.curves
    series = [
        Series("training games", color(5), thinned(curves["games"], MAX_GAMES_SHOWN), "cloud"),
        Series(f"mean of the last {RECENT_GAMES}", color(0), thinned(curves["score"], 500)),
        Series(f"evaluation ({record.protocol} protocol)", color(1), curves["evaluation"], "marked"),
    ]
    baselines = baselines_for(config, record.protocol)
    panel = Panel(
        title=f"{config.game}: {record.network_name}, {config.recipe}, seed {config.seed}",
        subtitle=str(baselines),
        axis_label="Score",
        series=[line for line in series if len(line.points.values)],
        levels=baselines.levels,
    )
    caption = "Training games are played with exploration, so they tend to score below evaluations."
    return Figure("Learning curve", caption, [panel])
