"""The figures of what happened over training, and the table of where the diagnostics ended."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from qarcade.report import words
from qarcade.report.figure import Figure, Panel, Series, color
from qarcade.report.judge.arms import Arm, Group, grouped
from qarcade.report.read.logbook import Logbook
from qarcade.report.sections.beside import beside_published
from qarcade.report.sections.curve import TRAINING_SCORE, learning_curve, line_of
from qarcade.report.sections.resample import over_seeds
from qarcade.report.table import Row, Table
from qarcade.scoring.published_curves import CurveSource

_BANDS = "Lines are means over the same seeds throughout, and bands span the lowest to the highest."


@dataclass(frozen=True)
class Quantity:
    key: str
    title: str
    axis_label: str
    meaning: str = ""
    may_be_log: bool = False


_SCORES = (
    Quantity("score", "Training score", "Score (training games)"),
    Quantity("evaluation", "Evaluation score", "Score"),
)
_LEARNING = (
    Quantity("reward_per_step", "Reward per step", "Reward", "Unclipped, and known before any game has ended"),
    Quantity("loss", "Loss", "Loss", "On batches from replay", may_be_log=True),
    Quantity("mean_q", "Q in training", "Mean Q", "On batches from replay"),
    Quantity("max_q", "Q on held-out states", "Mean max Q", "On states that stay fixed over the run"),
)
_DIAGNOSTICS = (
    Quantity("feature_rank", "Feature rank", "Rank", "Of the last hidden layer, at 99% of its spectrum"),
    Quantity("overestimation", "Overestimation", "Max Q less return", "Predicted less obtained, in real games"),
    Quantity("policy_churn", "Policy churn", "Share of states", "Greedy actions changed since the last probe"),
    Quantity("grad_norm", "Gradient norm", "Norm", "Of the whole network's gradient", may_be_log=True),
    Quantity("max_abs_q", "Largest Q", "Max absolute Q", "Past all that the rewards allow, Q has diverged", True),
)


def learning_figures(group: Group, published: Sequence[CurveSource] = ()) -> list[Figure]:
    one_run = len(group.logbooks) == 1
    scores = [learning_curve(group.logbooks[0])] if one_run else _figures(group, "Learning curves", _SCORES)
    figures = [beside_published(figure, group, published) for figure in scores] + _figures(
        group, "Loss and Q", _LEARNING, minor=True
    )
    return [figure for figure in figures if any(panel.series for panel in figure.panels)]


def diagnostic_figures(group: Group) -> list[Figure]:
    figures = _figures(group, "Diagnostics over training", _DIAGNOSTICS, minor=True)
    if panels := [_dormant_panel(arm) for arm in group.arms if any(run.dormant for run in arm.logbooks)]:
        caption = (
            "A unit is dormant when its mean absolute activation is at most 0.025 of its layer's mean "
            "(Sokar et al. 2023). Lines are means over seeds."
        )
        shared = all(panel.legend == panels[0].legend for panel in panels)
        figures.append(Figure(group.titled("Dormant units by layer"), caption, panels, shared, len(panels) > 6))
    return figures


def _figures(group: Group, title: str, quantities: Sequence[Quantity], minor: bool = False) -> list[Figure]:
    """On one game, a figure with a panel for each quantity. On several, a figure for each quantity."""
    caption = _BANDS if any(len(arm.logbooks) > 1 for arm in group.arms) else ""
    caption += f" {TRAINING_SCORE}" * (quantities == _SCORES)
    panels = {
        quantity: [(game, panel) for game, arms in group.games.items() for panel in _panels(arms, quantity)]
        for quantity in quantities
    }
    if len(group.games) == 1:
        together = [panel for found in panels.values() for _, panel in found]
        return [Figure(group.titled(title), caption, together)] if together else []
    return [
        Figure(group.titled(quantity.title), caption, [replace(p, title=game) for game, p in found], folded=minor)
        for quantity, found in panels.items()
        if found
    ]


def _panels(arms: list[Arm], quantity: Quantity) -> list[Panel]:
    """One panel, or none without data. Evaluations get one for each protocol."""
    evaluation = quantity.key == "evaluation"
    logbooks = [logbook for arm in arms for logbook in arm.logbooks]
    panels = []
    for protocol, runs in grouped(logbooks, lambda run: run.protocol if evaluation else None).items():
        wanted = set(runs)
        series = [line for arm in arms for line in _series(arm, wanted, quantity.key)]
        # A lone final evaluation is no curve, and the scores above already show it.
        if not series or (evaluation and all(len(run.curves["evaluation"].values) < 2 for run in runs)):
            continue
        baselines = replace(arms[0], protocol=protocol or arms[0].protocol).baselines
        panels.append(
            Panel(
                title=quantity.title,
                subtitle=str(baselines) if quantity in _SCORES else quantity.meaning,
                axis_label=f"Score ({words.scoring(protocol)})" if evaluation else quantity.axis_label,
                series=series,
                levels=baselines.levels if quantity in _SCORES else {},
                may_be_log=quantity.may_be_log,
                game=arms[0].game,
            )
        )
    return panels


def _series(arm: Arm, runs: set[Logbook], key: str) -> list[Series]:
    """A run that is behind the rest is drawn apart, so that it neither bends their mean nor cuts it short."""
    own = [run for run in arm.logbooks if run in runs]
    together = [run for run in own if run.state == "finished"] or [run for run in own if run.state != "failed"]
    series = []
    if points := over_seeds([run.curves[key] for run in together]):
        series.append(line_of(together[0], arm.label, arm.color, points, "marked" if key == "evaluation" else "line"))
    for run in own:
        if run not in together and (points := over_seeds([run.curves[key]])):
            series.append(line_of(run, f"{arm.label}, {run.state} run", arm.color, points, "dashed"))
    return series


def _dormant_panel(arm: Arm) -> Panel:
    series, runs = [], [run for run in arm.logbooks if run.state == "finished"] or arm.logbooks
    for index, layer in enumerate(dict.fromkeys(layer for run in arm.logbooks for layer in run.dormant)):
        if points := over_seeds([run.dormant[layer] for run in runs if layer in run.dormant]):
            series.append(line_of(runs[0], layer, color(index), replace(points, band=None)))
    return Panel(title=arm.label, subtitle=arm.game, game=arm.game, axis_label="Share of units", series=series)


def diagnostic_table(group: Group) -> Table | None:
    rows = [_diagnostic_row(group, arm) for arm in group.arms if any(run.dormant for run in arm.logbooks)]
    if not rows:
        return None
    formats: dict[str, Any] = {
        **dict.fromkeys(("Dormant", "Policy churn"), words.share),
        **dict.fromkeys(("Feature rank", "Features"), "{:,.0f}".format),
        **dict.fromkeys(("Overestimation", "Gradient norm", "Largest Q"), "{:.3g}".format),
        **dict.fromkeys(("Runs", "Diverged"), str),
    }
    note = (
        "Means over all runs, failed ones included, of each run's last measurement. These are symptoms, "
        "not causes. Q-values and losses are not comparable between different kinds of loss."
    )
    return Table(group.titled("Diagnostics at the end"), rows, formats, [note], len(rows) > 12).without_empty_columns()


def _diagnostic_row(group: Group, arm: Arm) -> Row:
    def mean_last(key: str) -> float | None:
        values = [value for run in arm.logbooks if (value := run.last(key)) is not None]
        return fmean(values) if values else None

    ends = [(layer, p.values[-1]) for run in arm.logbooks for layer, p in run.dormant.items() if len(p.values)]
    dormant = {layer: fmean(end for _, end in same) for layer, same in grouped(ends, lambda e: e[0]).items()}
    return {
        "Game": arm.game,
        group.noun.capitalize(): arm.label,
        "Runs": len(arm.logbooks),
        "Diverged": sum(run.diverged for run in arm.logbooks),
        "Most dormant layer": max(dormant, key=dormant.__getitem__, default=None),
        "Dormant": max(dormant.values(), default=None),
        "Features": mean_last("features"),
        **{quantity.title: mean_last(quantity.key) for quantity in _DIAGNOSTICS},
    }
