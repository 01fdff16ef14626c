"""What differs between compared runs, besides the factor under study."""

from collections.abc import Callable, Sequence

from qarcade.config.counts import format_count
from qarcade.report import words
from qarcade.report.judge.arms import Arm, Group, grouped, network_labels, varies
from qarcade.report.read.logbook import STEP_TOLERANCE, Logbook
from qarcade.scoring.published import BENCHMARK_STEPS

STEPS_COMPLETED = "steps completed"
# A recipe sets these too, but a longer run or another network is no merit of the recipe.
_NOT_THE_RECIPES = ("net", "steps", "minutes", "extended", "from")


def confounds(arms: Sequence[Arm], factors: Sequence[str]) -> list[str]:
    """The conditions that differ between or within `arms`, and are not under study."""
    logbooks = [logbook for arm in arms for logbook in arm.scored]
    by_recipe = ["recipe"] if "recipe" in factors else []
    keys = [
        key
        for key in (logbooks[0].conditions if logbooks else ())
        if key not in factors and varies(logbooks, key, [] if key in _NOT_THE_RECIPES else by_recipe)
    ]
    # Two searches may have given the seeds of one arm different values.
    keys += {
        key: None
        for arm in arms
        for run in arm.scored
        for key in run.tuned
        if key not in keys and len({getattr(other.config.settings, key) for other in arm.scored}) > 1
    }
    lengths = [key for key in ("steps", "minutes") if key in factors]
    for runs in grouped(logbooks, lambda run: tuple(map(run.condition, lengths))).values():
        reached = [run.scored_at(arms[0].protocol) for run in runs]
        # Where the length is under study, a score must be from the end of it.
        cut_short = lengths and any(run.state != "finished" for run in runs)
        if cut_short or min(reached) < (1 - STEP_TOLERANCE) * max(reached):
            return [*(key for key in keys if key != "steps"), STEPS_COMPLETED]
    return keys


def within_benchmark(arm: Arm) -> bool:
    """Whether its scores compare with those of Atari-100k."""
    alike = not any(run.config.settings.sticky_actions or run.config.origin for run in arm.logbooks)
    return arm.protocol == "atari_100k" and arm.steps <= BENCHMARK_STEPS and alike


def confound_warnings(group: Group) -> list[str]:
    networks = network_labels(group.logbooks)

    def describe(arms: list[Arm], key: str) -> str:
        if key == STEPS_COMPLETED:
            return _who_has_what(arms, "Steps completed", lambda run: format_count(run.scored_at(group.protocol)))
        if key == "net":
            return _who_has_what(arms, "Network", lambda run: networks[run.conditions["net"]])
        if key == "extended":
            return _who_has_what(
                arms, "Extended, with the step size of a shorter run at first", lambda run: run.extended or "no"
            )
        if any(key in run.tuned for arm in arms for run in arm.scored):
            return _who_has_what(
                arms,
                key,
                lambda run: f"{words.setting(getattr(run.config.settings, key))} ({run.tuned.get(key, 'not tuned')})",
            )
        own = key == "init" and any(run.condition(key) == "own" for arm in arms for run in arm.scored)
        remedy = " A Python network keeps its own first weights unless you set init." * own
        return _who_has_what(arms, key, lambda run: words.setting(run.condition(key))) + remedy

    return _for_each_game(group, lambda arms: [describe(arms, key) for key in confounds(arms, group.factors)])


def lesser_differences(group: Group) -> list[str]:
    """Differences that a reader should know of, but that withhold no verdict."""

    def notes(arms: list[Arm]) -> list[str]:
        logbooks = [logbook for arm in arms for logbook in arm.scored]
        found = []
        if len({run.hardware for run in logbooks}) > 1:
            topic = "Times are not comparable, as the hardware differs"
            found.append(_who_has_what(arms, topic, lambda run: run.hardware))
        libraries = grouped({item for run in logbooks for item in run.versions}, lambda i: i[0])
        if changed := sorted(name for name, versions in libraries.items() if len(versions) > 1):
            found.append(f"The runs used different versions of {words.listing(changed)}.")
        if logbooks and "recipe" in group.factors:
            keys = [key for key in logbooks[0].conditions if key not in (*_NOT_THE_RECIPES, "recipe")]
            if keys := [key for key in keys if varies(logbooks, key)]:
                found.append(f"These settings differ, and count as the recipe: {words.listing(keys, 50)}.")
        if group.protocol == "atari_100k" and not all(within_benchmark(arm) for arm in arms if arm.scores):
            found.append(
                "The published Atari-100k agents had 100k steps in all and no sticky actions, unlike these runs."
            )
        if group.protocol is None and any(run.protocol for run in logbooks):
            found.append("Scores are of training games, as not every run has an evaluation under one protocol.")
        return found

    return _for_each_game(group, notes)


def _for_each_game(group: Group, find: Callable[[list[Arm]], list[str]]) -> list[str]:
    """Each sentence once, with the games that it holds for unless that is all of them."""
    found = [(sentence, game) for game, arms in group.games.items() for sentence in find(arms)]
    sentences = []
    for sentence, places in grouped(found, lambda pair: pair[0]).items():
        games = words.listing(game for _, game in places) if len(places) < len(group.games) else ""
        where = ", ".join(filter(None, (group.label, games)))
        sentences.append(f"{sentence.removesuffix('.')} ({where})." if where else sentence)
    return sentences


def _who_has_what(arms: list[Arm], topic: str, value: Callable[[Logbook], str]) -> str:
    holders: dict[str, list[str]] = {}
    for arm in arms:
        for text, runs in grouped(arm.scored, value).items():
            seeds = f" seed{'s' * (len(runs) > 1)} {', '.join(str(run.config.seed) for run in runs)}"
            holders.setdefault(text, []).append(arm.label + seeds * (len(runs) < len(arm.scored)))
    parts = [f"{text} for {words.listing(names)}" for text, names in holders.items()]
    return f"{topic}: {'; '.join(parts[:8])}{'; and others' * (len(parts) > 8)}."
