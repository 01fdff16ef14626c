"""Published learning curves beside a report's own. Each says in its label whether it is comparable."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from qarcade.config.protocols import PROTOCOLS
from qarcade.report import words
from qarcade.report.figure import Figure, Panel, Points, Series
from qarcade.report.judge.arms import Group
from qarcade.report.read.logbook import Logbook
from qarcade.scoring.published_curves import Conditions, CurveSource

_INKS = ("#111827", "#8a6d1d", "#7f1d1d", "#1e5f74", "#5b21b6", "#6b7280")


def beside_published(figure: Figure, group: Group, sources: Sequence[CurveSource]) -> Figure:
    panels, credits = [], []
    for panel in figure.panels:
        runs = [run for arm in group.games.get(panel.game, []) for run in arm.logbooks if run.config.atari]
        added = []
        for index, source in enumerate(
            sources if runs and panel.series and panel.axis_label.startswith("Score") else ()
        ):
            if (curve := source.curve(panel.game)) is None:
                credits.append(f"{source.label} has no curve for {panel.game}.")
                continue
            unlike = {pair: None for own in _conditions(panel, runs) for pair in source.conditions.unlike(own)}
            standing = "another protocol: not comparable" if unlike else "same protocol"
            points = _as_far_as(curve, max(series.points.steps[-1] for series in panel.series))
            added.append(Series(f"{source.label} ({standing})", _INKS[index % len(_INKS)], points, "dotted"))
            here = f" These curves have {words.listing(own for _, own in unlike)}." * bool(unlike)
            credits.append(f"{source.label} is from {source.credit}: {', '.join(source.conditions.words())}.{here}")
        panels.append(replace(panel, series=[*panel.series, *added]))
    return replace(figure, panels=panels, caption=" ".join([figure.caption, *dict.fromkeys(credits)]).strip())


def _conditions(panel: Panel, runs: list[Logbook]) -> list[Conditions]:
    """Those of every curve in the panel. Evaluations are the marked ones."""
    found = []
    for run in runs:
        settings, rules = run.config.settings, PROTOCOLS.get(run.protocol or "")
        training = Conditions(
            training=True,
            sticky_actions=settings.sticky_actions,
            noop_max=settings.noop_max,
            epsilon=settings.epsilon_end,
            full_action_space=settings.full_action_space,
            max_frames=settings.max_frames,
            softmax=settings.action_temperature > 0,
        )
        if any(series.style == "line" for series in panel.series):
            found.append(training)
        if rules and any(series.style == "marked" for series in panel.series):
            scored = {key: getattr(rules, key) for key in ("sticky_actions", "noop_max", "epsilon", "max_frames")}
            found.append(replace(training, training=False, softmax=False, **scored))
        found += [training] * (not found)
    return found


def _as_far_as(curve: list[list[float]], steps: float) -> Points:
    """Up to the first point that is not before `steps`. The whole would squeeze a short run into the corner."""
    places, mean, low, high = np.array(curve, dtype=float)[:, : np.searchsorted(curve[0], steps) + 1]
    return Points.untimed(places, mean, (low, high))
