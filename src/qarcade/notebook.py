"""A learning curve that grows in a notebook's cell."""

import time
from io import BytesIO

from qarcade.report.figure import Figure, Panel, Points, Series, color
from qarcade.report.render.static import draw_figure
from qarcade.scoring.published import baselines_under
from qarcade.training.progress import Progress

LEAST_SECONDS = 2.0
TIME_SHARE = 0.02  # of training's, that drawing may take


class LiveCurve:
    """Pass one as `progress` to `train` or `resume`."""

    def __init__(self) -> None:
        from IPython.display import display

        self._cell = display("Starting...", display_id=True)
        self._scores: dict[int, float] = {}
        self._due = 0.0

    def __call__(self, progress: Progress) -> None:
        from IPython.display import Image

        if progress.score is not None:
            self._scores[progress.steps] = progress.score
        if (started := time.monotonic()) < self._due and progress.share_done < 1:
            return
        points = Points.untimed([*self._scores], [*self._scores.values()])
        panel = Panel(
            title=f"{progress.game}: {progress.pace()}",
            subtitle=progress.standing(),
            axis_label="Score (training games)",
            series=[Series("training games", color(0), points)] if self._scores else [],
            levels=baselines_under(progress.game, None).levels,
        )
        draw_figure(Figure("", "", [panel])).savefig(picture := BytesIO(), format="png", dpi=90)
        if self._cell:  # there is none outside a notebook
            self._cell.update(Image(picture.getvalue()))
        self._due = time.monotonic() + max(LEAST_SECONDS, (time.monotonic() - started) / TIME_SHARE)
