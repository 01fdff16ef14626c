"""All that a report says, in the order of its page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from qarcade.config.counts import counted
from qarcade.errors import QarcadeError, unknown_name
from qarcade.report import words
from qarcade.report.figure import Figure
from qarcade.report.judge import fairness
from qarcade.report.judge.across_games import across_games
from qarcade.report.judge.arms import Group, arrange
from qarcade.report.judge.verdicts import Verdicts, judge
from qarcade.report.read.collect import Collection
from qarcade.report.sections import many_games, over_training, roster, scores
from qarcade.report.sections.answer import answer
from qarcade.report.sections.labels import labels_in, relabelled
from qarcade.report.sections.preparation import preparation, tuning_blocks
from qarcade.report.table import Table
from qarcade.scoring.published_curves import CurveSource

Block = Figure | Table


@dataclass(frozen=True)
class Content:
    title: str
    description: str
    scope: str
    groups: list[Group]
    verdicts: Verdicts
    confounds: list[str]
    notes: list[str]
    troubles: Table | None
    answers: dict[str, list[str]]
    """Sentences by group."""
    sections: dict[str, list[Block]]

    @property
    def blocks(self) -> list[Block]:
        blocks = [block for section in self.sections.values() for block in section]
        return [*blocks, self.troubles] if self.troubles else blocks

    def check_labels(self, labels: Mapping[str, str]) -> None:
        names = [label for group in self.groups for label in (group.label, *(arm.label for arm in group.arms))]
        known = {part for name in names for part in name.split(", ") if part}
        known |= {arm.network_label for group in self.groups for arm in group.arms}
        every = known | {label for block in self.blocks for label in labels_in(block)}
        for old in labels.keys() - every:
            raise QarcadeError(unknown_name("label", old, every))
        columns = [set(block.columns) for block in self.blocks if isinstance(block, Table)]
        merged = any(len({labels.get(old, old) for old in olds}) < len(olds) for olds in (known, *columns))
        if merged or not all(map(str.strip, labels.values())):
            raise QarcadeError("Each --label needs text of its own, which no other arm or column has.")


def compose(
    collection: Collection, margin: float, published: Sequence[CurveSource] = (), labels: Mapping[str, str] = {}
) -> Content:
    arranged = arrange(collection, labels)
    groups = arranged.groups
    verdicts, crosswise = judge(groups, margin), judge(arranged.crosswise, margin)
    answers = {}
    sections: dict[str, list[Block | None]] = {"Results": [], "Tuning": [], "Learning": [], "Why": []}
    for group in groups:
        across = across_games(group, len(groups))
        answers[group.label] = answer(group, verdicts, across) + preparation(group, collection)
        sections["Results"] += [
            scores.score_table(group),
            *(many_games.across_games_blocks(group, across) if across else ()),
            scores.score_figure(group),
            scores.comparison_table(group, verdicts),
        ]
        sections["Tuning"] += tuning_blocks(group, collection)
        sections["Learning"] += [
            many_games.aggregate_curve(group, across) if across else None,
            *over_training.learning_figures(group, published),
        ]
        sections["Why"] += [over_training.diagnostic_table(group), *over_training.diagnostic_figures(group)]
    if arranged.crosswise:
        sections["Results"] += [
            scores.comparison_table(each, crosswise, "Settings compared") for each in arranged.crosswise
        ]
        answers["each network in turn"] = [
            f"The values of {words.listing(arranged.crosswise[0].factors)}, compared with each other.",
            *(
                f"{each.label}: {answer(each, crosswise, across_games(each, len(arranged.crosswise)))[0]}"
                for each in arranged.crosswise
            ),
        ]
    sections["Runs"] = [roster.run_table(groups), roster.settings_table(groups)]
    games = list(dict.fromkeys(game for group in groups for game in group.games))
    played = words.listing(games) if len(games) <= 3 else counted(len(games), "game")
    fallback = f"Deep Q-learning on {played}" if games else "Deep Q-learning"
    return Content(
        title=words.listing(dict.fromkeys(study.name for study in collection.studies)) or fallback,
        description=" ".join(dict.fromkeys(study.description for study in collection.studies)).strip(),
        scope=_scope(groups, played),
        groups=groups,
        verdicts=verdicts,
        confounds=[warning for group in groups for warning in fairness.confound_warnings(group)],
        notes=collection.warnings + [note for group in groups for note in fairness.lesser_differences(group)],
        troubles=roster.trouble_table(collection, arranged.copies),
        answers=answers or {"": ["No run has data yet."]},
        sections={
            name: [relabelled(block, labels) for block in blocks if block]
            for name, blocks in sections.items()
            if any(blocks)
        },
    )


def _scope(groups: list[Group], games: str) -> str:
    logbooks = [logbook for group in groups for logbook in group.logbooks]
    if not logbooks:
        return ""
    networks = dict.fromkeys(arm.network_label for group in groups for arm in group.arms)
    recipes = dict.fromkeys(logbook.config.recipe for logbook in logbooks)
    hardware = dict.fromkeys(logbook.hardware for logbook in logbooks)
    return (
        f"{counted(len(logbooks), 'run')} of {words.listing(networks, 5)} on {games}, "
        f"with the recipe{'s' * (len(recipes) > 1)} {words.listing(recipes, 4)}. "
        f"Hardware: {'; '.join(list(hardware)[:3])}{'; and more' * (len(hardware) > 3)}."
    )
