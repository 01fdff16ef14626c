"""Sorting runs into arms, whose seeds are pooled, and arms into groups, whose arms are compared."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from statistics import fmean
from typing import Any, TypeVar

from qarcade.report import words
from qarcade.report.figure import color
from qarcade.report.judge.baselines import baselines_for
from qarcade.report.read.collect import Collection
from qarcade.report.read.logbook import Logbook
from qarcade.scoring.published import Baselines

MOST_ARMS_PAIRED = 12

Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class Arm:
    """The seeds of one variant on one game."""

    label: str
    network_label: str
    color: str
    game: str
    protocol: str | None
    """None when the scores are those of training games."""
    logbooks: list[Logbook]

    @property
    def failed(self) -> list[Logbook]:
        return [logbook for logbook in self.logbooks if logbook.state == "failed"]

    @cached_property
    def scored(self) -> dict[Logbook, float]:
        runs = [run for run in self.logbooks if run.state != "failed" and self.protocol in (None, run.protocol)]
        scores = {logbook: logbook.score(self.protocol) for logbook in runs}
        return {logbook: score for logbook, score in scores.items() if score is not None}

    @property
    def scores(self) -> list[float]:
        return list(self.scored.values())

    @cached_property
    def mean(self) -> float:
        return fmean(self.scores)

    @property
    def steps(self) -> int:
        """Mean training behind the scores."""
        return round(fmean(logbook.scored_at(self.protocol) for logbook in self.scored or self.logbooks))

    @property
    def one_actions(self) -> list[str]:
        """For each seed that ignores the screen, what it always chooses."""
        return [logbook.one_action for logbook in self.scored if logbook.one_action]

    @property
    def baselines(self) -> Baselines:
        return baselines_for(self.logbooks[0].config, self.protocol)


@dataclass(frozen=True, eq=False)
class Group:
    """Arms that are compared with each other, such as the networks under one recipe."""

    label: str
    protocol: str | None
    factors: list[str]
    """What the arms are meant to differ in."""
    games: dict[str, list[Arm]]

    @property
    def arms(self) -> list[Arm]:
        return [arm for arms in self.games.values() for arm in arms]

    @property
    def logbooks(self) -> list[Logbook]:
        return [logbook for arm in self.arms for logbook in arm.logbooks]

    @property
    def noun(self) -> str:
        return {(): "network", ("net",): "network", ("recipe",): "recipe"}.get(tuple(self.factors), "arm")

    def titled(self, title: str) -> str:
        return f"{title}: {self.label}" if self.label else title

    def ranking(self, game: str) -> list[Arm]:
        return sorted((arm for arm in self.games[game] if arm.scores), key=lambda arm: -arm.mean)


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


@dataclass(frozen=True)
class Arrangement:
    groups: list[Group]
    """Networks are compared within each recipe or setting, and settings within each recipe."""
    crosswise: list[Group]
    """Where networks are compared, the values of the settings are too, within each network."""
    copies: list[Logbook]
    """Left out, as other runs have their seed and settings."""


def arrange(collection: Collection, names: Mapping[str, str] = {}) -> Arrangement:
    """`names` replace the labels of networks and arms."""
    factors = _factors(collection)
    twins = grouped(
        collection.logbooks,
        lambda run: (run.config.game, run.config.seed, *run.conditions.values(), *_values(run, factors)),
    )
    logbooks = [max(same, key=lambda run: (run.state == "finished", run.steps)) for same in twins.values()]
    settings = [key for key in dict.fromkeys(factors) if key not in ("net", "recipe")]
    networks = network_labels(logbooks)
    colors: dict[str, str] = {}
    controlled = any(logbook.config.settings.learning_rate == 0 for logbook in logbooks)

    def label(logbook: Logbook, keys: Sequence[str]) -> str:
        return ", ".join(names.get(level := _level(logbook, key, networks, controlled), level) for key in keys)

    def groups_comparing(compared: list[str]) -> Iterator[Group]:
        context = [key for key in dict.fromkeys(factors) if key not in compared]
        for members in grouped(logbooks, lambda run: _values(run, context)).values():
            protocol = _common_protocol(members)
            arms = []
            for seeds in grouped(members, lambda run: (run.config.game, *_values(run, compared))).values():
                seeds.sort(key=lambda run: run.config.seed)
                name, network = label(seeds[0], compared or ["net"]), networks[seeds[0].conditions["net"]]
                tint = colors.setdefault(name, color(len(colors)))
                arms.append(Arm(name, network, tint, seeds[0].config.game, protocol, seeds))
            yield Group(label(members[0], context), protocol, compared, grouped(arms, lambda arm: arm.game))

    groups = list(groups_comparing(["net"] if "net" in factors else settings or factors))
    crosswise = list(groups_comparing(settings)) if "net" in factors and settings else []
    counted = set(logbooks)
    return Arrangement(
        groups,
        [group for group in crosswise if len(group.arms) > len(group.games)],
        [logbook for logbook in collection.logbooks if logbook not in counted],
    )


def pairs_to_compare(ranking: Sequence[Item]) -> list[tuple[Item, Item]]:
    """Every pair of a few. Of many, whose pairs nobody could read, the leader with each of the rest."""
    if len(ranking) <= MOST_ARMS_PAIRED:
        return list(combinations(ranking, 2))
    return [(ranking[0], other) for other in ranking[1:]]


def network_labels(logbooks: Iterable[Logbook]) -> dict[str, str]:
    """A label for each network description. Different networks with one name are numbered."""
    labels = {}
    for name, namesakes in grouped(logbooks, lambda run: run.network_name).items():
        descriptions = dict.fromkeys(run.conditions["net"] for run in namesakes)
        for number, description in enumerate(descriptions, start=1):
            labels[description] = f"{name} #{number}" if len(descriptions) > 1 else name
    return labels


def varies(logbooks: Iterable[Logbook], key: str, within: Sequence[str] = ()) -> bool:
    """Whether `key` differs between two runs of a game that agree on all of `within`."""
    alike = grouped(logbooks, lambda run: (run.config.game, *_values(run, within)))
    return any(len({run.condition(key) for run in runs}) > 1 for runs in alike.values())


def _values(logbook: Logbook, keys: Sequence[str]) -> tuple[Any, ...]:
    return tuple(logbook.condition(key) for key in keys)


def _factors(collection: Collection) -> list[str]:
    logbooks = collection.logbooks
    if collection.studies:
        declared = dict.fromkeys(key for study in collection.studies for key in study.factors)
        factors = [key for key in declared if varies(logbooks, key)]
        return ["net", *factors] if varies(logbooks, "net", within=factors) else factors
    if varies(logbooks, "net"):
        return ["net", "recipe"] if varies(logbooks, "recipe", within=["net"]) else ["net"]
    if varies(logbooks, "recipe"):
        return ["recipe"]
    return [key for key in logbooks[0].conditions if key != "extended" and varies(logbooks, key)] if logbooks else []


def _level(logbook: Logbook, key: str, networks: dict[str, str], controlled: bool) -> str:
    value = logbook.condition(key)
    if key == "net":
        return networks[value]
    if key == "recipe":
        return f"recipe {value}"
    level = f"{key} = {words.setting(value)}"
    if key == "learning_rate" and controlled:
        return f"{'trained' if value else 'untrained'} ({level})"
    return level


def _common_protocol(logbooks: list[Logbook]) -> str | None:
    started = [run for run in logbooks if run.protocol or run.last("score") is not None]
    finished = [run for run in started if run.state == "finished"]  # the others have yet to be evaluated
    protocols = {run.protocol for run in finished or started if run.state != "failed"}
    return protocols.pop() if len(protocols) == 1 else None
