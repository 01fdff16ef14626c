"""All that a report says, in the order of its page."""

from dataclasses import dataclass

from qarcade.report import fairness, progress, roster, scores, words
from qarcade.report.across_games import across_games
from qarcade.report.answer import answer
from qarcade.report.arms import Group, arrange
from qarcade.report.collect import Collection
from qarcade.report.figure import Figure
from qarcade.report.table import Table
from qarcade.report.verdicts import Verdicts, judge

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


def compose(collection: Collection, margin: float) -> Content:
    groups, copies = arrange(collection)
    verdicts = judge(groups, margin)
    answers = {}
    sections: dict[str, list[Block | None]] = {"Results": [], "Learning": [], "Why": []}
    for group in groups:
        across = across_games(group, len(groups))
        answers[group.label] = answer(group, verdicts, across)
        sections["Results"] += [
            scores.score_table(group),
            *(scores.across_games_blocks(group, across) if across else ()),
            scores.score_figure(group),
            scores.comparison_table(group, verdicts),
        ]
        sections["Learning"] += progress.learning_figures(group)
        sections["Why"] += [progress.diagnostic_table(group), *progress.diagnostic_figures(group)]
    sections["Runs"] = [roster.run_table(groups), roster.settings_table(groups)]
    games = list(dict.fromkeys(game for group in groups for game in group.games))
    played = words.listing(games) if len(games) <= 3 else words.counted(len(games), "game")
    fallback = f"Deep Q-learning on {played}" if games else "Deep Q-learning"
    return Content(
        title=words.listing(dict.fromkeys(study.name for study in collection.studies)) or fallback,
        description=" ".join(dict.fromkeys(study.description for study in collection.studies)).strip(),
        scope=_scope(groups, played),
        groups=groups,
        verdicts=verdicts,
        confounds=[warning for group in groups for warning in fairness.confound_warnings(group)],
        notes=collection.warnings + [note for group in groups for note in fairness.lesser_differences(group)],
        troubles=roster.trouble_table(collection, copies),
        answers=answers or {"": ["No run has data yet."]},
        sections={name: list(filter(None, blocks)) for name, blocks in sections.items() if any(blocks)},
    )


def _scope(groups: list[Group], games: str) -> str:
    records = [record for group in groups for record in group.records]
    if not records:
        return ""
    networks = dict.fromkeys(arm.network_label for group in groups for arm in group.arms)
    recipes = dict.fromkeys(record.config.recipe for record in records)
    hardware = dict.fromkeys(record.hardware for record in records)
    return (
        f"{words.counted(len(records), 'run')} of {words.listing(networks, 5)} on {games}, "
        f"with the recipe{'s' * (len(recipes) > 1)} {words.listing(recipes, 4)}. "
        f"Hardware: {'; '.join(list(hardware)[:3])}{'; and more' * (len(hardware) > 3)}."
    )
