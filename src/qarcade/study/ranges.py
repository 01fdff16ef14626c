"""Reading what a study file asks to have tuned."""

import math
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from qarcade.config.counts import parse_count
from qarcade.config.files import TomlFile
from qarcade.config.settings import OPERATIONAL_KEYS, Settings
from qarcade.errors import unknown_name
from qarcade.runs.manifest import Range

TUNING_KEYS = ("tune", "tune_trials", "tune_steps", "tune_games")
DEFAULT_TRIALS, MAX_TRIALS = 8, 200
EXAMPLE = "tune = { learning_rate = [1e-4, 3e-3] }"
_NOT_OF_LEARNING = {"steps", "envs", "eval_every", "eval_episodes", *OPERATIONAL_KEYS}


@dataclass(frozen=True)
class TuneRequest:
    ranges: dict[str, Range]
    trials: int
    steps: int | None
    games: list[str]
    """These two default to the study's."""


def refuse_strays(file: TomlFile) -> None:
    """Whatever follows a [tune] line belongs to that table."""
    for key in table if isinstance(table := file.data.get("tune"), dict) else ():
        if key in ("games", "nets", "recipes", "seeds", "match", *TUNING_KEYS):
            raise file.error(f"{key} is under [tune], which takes only ranges. Move it above that line.", "tune", key)


def read_tune(file: TomlFile, games: list[str], fixed: Collection[str]) -> TuneRequest | None:
    """`fixed` are the settings that the file gives a value."""
    if "tune" not in file.data:
        for key in file.data.keys() & set(TUNING_KEYS):
            raise file.error(f"{key} needs something to tune, as in {EXAMPLE}.", key)
        return None
    if not isinstance(table := file.data["tune"], dict) or not table:
        raise file.error(f"tune gives a range for each setting, as in {EXAMPLE}.", "tune")
    for key in table.keys() & fixed:
        raise file.error(f"{key} is both tuned and set. Remove one.", "tune", key)
    ranges = {key: _read_range(file, key, ends) for key, ends in table.items()}
    trials = _read_count(file, "tune_trials", 2, MAX_TRIALS) or DEFAULT_TRIALS
    return TuneRequest(ranges, trials, _read_count(file, "tune_steps", 3, 10**12), games)


def _read_range(file: TomlFile, key: str, ends: Any) -> Range:
    if key not in Settings.model_fields:
        raise file.error(unknown_name("setting", key, Settings.model_fields), "tune", key)
    kind = Settings.model_fields[key].annotation
    if kind not in (int, float) or key in _NOT_OF_LEARNING:
        raise file.error(f"{key} cannot be tuned. Set it, or list its values, outside tune.", "tune", key)
    with suppress(ValueError, TypeError, OverflowError):
        if isinstance(ends, list) and not any(isinstance(end, bool) for end in ends):
            low, high = sorted(map(parse_count if kind is int else float, ends))
            if math.isfinite(low + high) and low < high:
                return Range(low=low, high=high, whole=kind is int)
    numbers = "whole numbers" if kind is int else "numbers"
    raise file.error(f"the range of {key} should be two different {numbers}, as in {EXAMPLE}.", "tune", key)


def _read_count(file: TomlFile, key: str, least: int, most: int) -> int | None:
    if key not in file.data:
        return None
    with suppress(ValueError):
        if least <= (count := parse_count(file.data[key])) <= most:
            return count
    raise file.error(f"{key} should be a whole number from {least} to {most:,}.", key)
