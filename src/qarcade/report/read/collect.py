"""Finding the runs of a report, and keeping account of those that cannot be read."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from qarcade.config.counts import format_count
from qarcade.errors import QarcadeError
from qarcade.report.read.logbook import Logbook, read_logbook
from qarcade.runs import Run, find_runs
from qarcade.runs.folder import CONFIG, find_files
from qarcade.runs.manifest import MANIFEST, TRIALS, Entry, Manifest, Search, Tuning


@dataclass(frozen=True)
class Unread:
    """A run that gives no data."""

    path: Path
    state: Literal["waiting", "failed", "damaged"]
    reason: str
    listed: Entry | None


@dataclass
class Collection:
    root: Path
    """The report names folders from here, so that it gives away no more of the disk."""
    logbooks: list[Logbook] = field(default_factory=list)
    unread: list[Unread] = field(default_factory=list)
    studies: list[Manifest] = field(default_factory=list)
    searches: dict[Path, tuple[Tuning, Search]] = field(default_factory=dict)
    """By the folder of each run that a tuned study lists."""
    warnings: list[str] = field(default_factory=list)

    def shorten(self, text: object) -> str:
        return str(text).removeprefix(f"{self.root}{os.sep}")


def collect(folders: Sequence[Path]) -> Collection:
    if not folders:
        raise QarcadeError("A report needs at least one run or study folder.")
    for folder in folders:
        if not folder.is_dir():
            raise QarcadeError(f"There is no folder at {folder}.")
    folders = [folder.resolve() for folder in folders]
    collection = Collection(Path(os.path.commonpath([folder.parent for folder in folders])))
    places: dict[Path, Entry | None] = {}
    for folder in dict.fromkeys(folders):
        found = _listed_runs(folder, collection)
        trials = [path.with_name(TRIALS) for path in find_files(folder, MANIFEST)]
        runs = [run.path for run in find_runs(folder) if not any(map(run.path.is_relative_to, trials))]
        found |= {path: None for path in runs if path not in found}
        if not found:
            raise QarcadeError(f"There are no runs in {folder}. Give the --out folder of train or study.")
        places |= {path: listed or places.get(path) for path, listed in found.items()}
    # A run that is reached by several links counts once, under the name by which a study lists it.
    for path, listed in {
        path.resolve(): (path, listed) for path, listed in sorted(places.items(), key=lambda each: bool(each[1]))
    }.values():
        error = listed.error if listed else None
        if not (path / CONFIG).is_file():
            collection.unread.append(Unread(path, "failed" if error else "waiting", error or "", listed))
            continue
        try:
            collection.logbooks.append(_with_tuning(read_logbook(Run(path), error), collection))
        except (QarcadeError, OSError) as problem:
            collection.unread.append(Unread(path, "damaged", collection.shorten(problem), listed))
    collection.logbooks = _tell_environments_apart(collection.logbooks)
    return collection


def _with_tuning(logbook: Logbook, collection: Collection) -> Logbook:
    tuning, search = collection.searches.get(logbook.run.path, (None, Search()))
    if not tuning or not search.best or logbook.config.settings.model_dump(include={*tuning.ranges}) != search.best:
        return logbook
    budget = f"in {tuning.trials} trials and {format_count(tuning.budget)} steps"
    return replace(
        logbook,
        tuned={key: f"tuned from {each.low:g} to {each.high:g} {budget}" for key, each in tuning.ranges.items()},
    )


def _tell_environments_apart(logbooks: list[Logbook]) -> list[Logbook]:
    """Two configurations of one environment are two games."""
    kinds: dict[str, dict[str, int]] = {}
    keys = [json.dumps(run.config.environment, sort_keys=True) for run in logbooks]
    for run, key in zip(logbooks, keys, strict=True):
        numbers = kinds.setdefault(run.config.game, {})
        numbers.setdefault(key, len(numbers) + 1)
    return [
        replace(run, config=run.config.model_copy(update={"game": f"{game} #{kinds[game][key]}"}))
        if len(kinds[game := run.config.game]) > 1
        else run
        for run, key in zip(logbooks, keys, strict=True)
    ]


def _listed_runs(folder: Path, collection: Collection) -> dict[Path, Entry | None]:
    listed: dict[Path, Entry | None] = {}
    for path in find_files(folder, MANIFEST):
        try:
            study = Manifest.model_validate_json(path.read_bytes())
        except ValidationError:
            name = collection.shorten(path)
            collection.warnings.append(f"{name} is damaged, so what is under study is inferred from the runs.")
            continue
        collection.studies.append(study)
        listed |= (own := {Path(os.path.normpath(path.parent / run.folder)): run for run in study.runs})
        if tuning := study.tuning:
            searched = {folder: run.arm for folder, run in own.items() if run.arm in tuning.searches}
            collection.searches |= {folder: (tuning, tuning.searches[arm]) for folder, arm in searched.items()}
    return listed
