"""What a study did to put its networks on equal terms: matching their sizes, and tuning each."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from qarcade.config.counts import counted, format_count
from qarcade.networks.network import MATCH_TOLERANCE, SIZES
from qarcade.report import words
from qarcade.report.figure import Figure, Panel, Points, Series
from qarcade.report.judge.arms import Arm, Group, grouped
from qarcade.report.read.collect import Collection
from qarcade.report.table import Row, Table
from qarcade.runs.manifest import Search, Trial, Tuning
from qarcade.scoring.published import baselines_under


class _Tuned(NamedTuple):
    arm: Arm
    tuning: Tuning
    search: Search

    @property
    def best(self) -> dict[str, Any]:
        return self.search.best or {}


def _tuned(group: Group, collection: Collection) -> Iterator[_Tuned]:
    for arms in grouped(group.arms, lambda arm: arm.label).values():
        for run in (run for arm in arms for run in arm.logbooks if run.tuned):
            yield _Tuned(arms[0], *collection.searches[run.run.path])
            break


def preparation(group: Group, collection: Collection) -> list[str]:
    """A sentence on each, for the answer."""
    sentences = []
    for kind in dict.fromkeys(study.match for study in collection.studies if study.match in SIZES):
        sizes = {arm.label: getattr(arm.logbooks[0].config, str(kind)) for arm in next(iter(group.games.values()))}
        (first, size), *others = sizes.items()
        if others and "net" in group.factors:
            gaps = {label: other / size - 1 for label, other in others}
            far = [f"{label} is {gap:+.0%} off" for label, gap in gaps.items() if abs(gap) > MATCH_TOLERANCE]
            near = words.listing(far) or f"the rest are within {max(map(abs, gaps.values())):.1%}"
            sentences.append(f"Matched by {SIZES[str(kind)]}: {first} has {format_count(size)}, and {near}.")
    tuned = list(_tuned(group, collection))
    sentences += dict.fromkeys(
        f"Each {group.noun} has its own {words.listing(each.tuning.ranges)}, from {each.tuning.trials} trials and "
        f"{format_count(each.tuning.budget)} steps on other seeds."
        for each in tuned
    )
    edges = [(key, side, each.arm.label) for each in tuned for key in each.best if (side := _edge(each, key))]
    for (key, side), same in grouped(edges, lambda edge: edge[:2]).items():
        sentences.append(
            f"The best {key} of {words.listing(edge[2] for edge in same)} lies at the {side} edge of its range, "
            "so a better one may lie beyond."
        )
    if too_early := [each for each in tuned if _cut_before_learning(each)]:
        sentences.append(
            f"Most trials of {words.listing(each.arm.label for each in too_early)} were no better than random play "
            f"when compared, after {format_count(too_early[0].tuning.early_steps)} steps, so the search may have "
            "chosen by chance. Raise tune_steps, in a new folder."
        )
    return sentences


def _cut_before_learning(tuned: _Tuned) -> bool:
    first, *others = tuned.tuning.games
    random = 0.0 if others else baselines_under(first, None).random
    scores = [_first_score(trial) for trial in _finite(tuned.search)]
    return random is not None and 2 * sum(score <= random for score in scores) > len(scores)


def _edge(tuned: _Tuned, key: str) -> str | None:
    return tuned.tuning.ranges[key].edge(tuned.best[key])


def tuning_blocks(group: Group, collection: Collection) -> list[Figure | Table]:
    if not (tuned := list(_tuned(group, collection))):
        return []
    tuning, noun = tuned[0].tuning, group.noun.capitalize()
    keys = list(dict.fromkeys(key for each in tuned for key in each.best))
    score = "Score" if len(tuning.games) == 1 else "Mean human-normalised score"
    early = f"{score} after {format_count(tuning.early_steps)} steps"
    chosen: list[Row] = [
        {
            noun: each.arm.label,
            "Setting": key,
            "Range": f"{each.tuning.ranges[key].low:g} to {each.tuning.ranges[key].high:g}",
            "Chosen": value,
            "At the edge": _edge(each, key) or "no",
            "Worst trial": min(map(_first_score, _finite(each.search)), default=None),
            "Best trial": max(map(_first_score, _finite(each.search)), default=None),
            "Diverged": sum(None in trial.scores for trial in each.search.trials) or None,
        }
        for each in tuned
        for key, value in each.best.items()
    ]
    trials: list[Row] = [
        {noun: each.arm.label, "Trial": number, "Seed": trial.seed}
        | {key: trial.values.get(key) for key in keys}
        | dict(zip(("Early score", "Full score"), [*trial.scores, None], strict=False))
        | {"Outcome": _outcome(trial, each)}
        for each in tuned
        for number, trial in enumerate(each.search.trials, start=1)
    ]
    formats: dict[str, Any] = dict.fromkeys(("Chosen", *keys), words.setting) | dict.fromkeys(
        ("Trial", "Seed", "Diverged"), str
    )
    formats |= dict.fromkeys(("Worst trial", "Best trial", "Early score", "Full score"), words.number)
    budget = (
        f"Each {group.noun} had {counted(tuning.trials, 'trial')} of {format_count(tuning.early_steps)} steps on "
        f"{words.listing(tuning.games)}, and the best {tuning.finalists} went on to {format_count(tuning.steps)}: "
        f"{format_count(tuning.budget)} steps in all. A trial is one seed, which no run that counts has."
    )
    panels = [
        Panel(
            title=key,
            axis_label=early,
            against=key,
            against_log=tuning.ranges[key].log,
            series=[_sensitivity(each, key) for each in tuned if key in each.best],
        )
        for key in tuning.ranges
    ]
    caption = "Each point is one trial on one seed, so small differences are noise. Diverged trials are left out."
    caption += " The other tuned settings vary between them too." * (len(keys) > 1)
    return [
        Table(
            group.titled("Tuned values"), chosen, formats, [budget, f"Worst and best trial: {early.lower()}."]
        ).without_empty_columns(),
        Figure(group.titled("Sensitivity"), caption, panels),
        Table(group.titled("Trials"), trials, formats, [budget], folded=True).without_empty_columns(),
    ]


def _finite(search: Search) -> list[Trial]:
    return [trial for trial in search.trials if trial.scores and trial.scores[0] is not None]


def _first_score(trial: Trial) -> float:
    return trial.scores[0] or 0.0


def _outcome(trial: Trial, tuned: _Tuned) -> str:
    if None in trial.scores:
        return "diverged"
    return "stopped early" if len(trial.scores) < 2 else "chosen" if trial.values == tuned.best else "finished"


def _sensitivity(tuned: _Tuned, key: str) -> Series:
    places, scores = np.array(sorted((trial.values[key], _first_score(trial)) for trial in _finite(tuned.search))).T
    return Series(tuned.arm.label, tuned.arm.color, Points.untimed(places, scores), "marked")
