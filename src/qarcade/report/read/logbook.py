"""One run as a report sees it: its logs as arrays, and how far it got."""

import json
import math
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from qarcade.config.counts import format_count
from qarcade.config.run_config import RunConfig
from qarcade.config.settings import OPERATIONAL_KEYS
from qarcade.errors import QarcadeError
from qarcade.learning import schedules
from qarcade.report.figure import Floats, Points
from qarcade.runs import Run
from qarcade.runs.latest_games import LatestGames

# Runs stop at a whole round of their emulators, so equal lengths differ a little.
STEP_TOLERANCE = 0.01
METRICS = ("loss", "mean_q", "max_q", "grad_norm", "reward_per_step")
DIAGNOSTICS = ("feature_rank", "features", "overestimation", "policy_churn", "max_abs_q")


@dataclass(frozen=True, eq=False)
class Logbook:
    run: Run
    config: RunConfig
    state: Literal["finished", "unfinished", "failed"]
    error: str | None
    steps: int
    seconds: float
    curves: dict[str, Points]
    """`score` (of training games), `evaluation`, and each of METRICS and DIAGNOSTICS."""
    dormant: dict[str, Points]
    protocol: str | None
    """Of the last evaluation. Earlier ones under another protocol are left out."""
    capped: int
    diverged: bool
    one_action: str | None
    """What it chose whatever it saw, if it ended by ignoring the screen."""
    extended: str | None
    """How its schedules differ from those of a run that had its length from the start."""
    tuned: dict[str, str] = field(default_factory=dict)
    """The settings whose values a study's search chose, each with that search's range and budget."""

    @property
    def network_name(self) -> str:
        return str(self.config.network.get("name", "unnamed"))

    @cached_property
    def conditions(self) -> dict[str, Any]:
        """All that shapes what the run learns, apart from its game and seed."""
        config = self.config
        settings = config.settings.model_dump(exclude=set(OPERATIONAL_KEYS))
        if config.minutes is not None:
            settings["steps"] = None
        if config.settings.init in ("own", config.settings.head_scheme):  # it follows init or the recipe
            settings["head_init"] = None
        settings |= {
            key: f"{settings[key]} ({str(part.get('fingerprint'))[-6:]})" for key, part in config.parts.items()
        }
        # Format 1 has no fingerprint of a partial's arguments, but the size may show them.
        network = json.dumps([config.network, "factory" in config.network and _body_size(config)], sort_keys=True)
        return {
            "net": network,
            "recipe": config.recipe,
            "minutes": config.minutes,
            "extended": self.extended,
            "from": config.origin and f"{config.origin.name} ({config.origin.sha256[:6]})",
            **settings,
            **self.tuned,
        }

    def compute(self, steps: Floats) -> Floats:
        """The multiply-adds of acting and learning up to each step, by the size of the network with a linear head."""
        settings = self.config.settings
        passes = (4 + settings.double) * settings.reuse  # forward, two backward, and the target's
        return self.config.macs * (steps + passes * np.maximum(0, steps - settings.warmup_steps))

    @property
    def hardware(self) -> str:
        return " then ".join(
            dict.fromkeys(
                map(self._describe, [each.hardware for each in self.config.history] or [self.config.hardware])
            )
        )

    @property
    def versions(self) -> set[tuple[str, str]]:
        return {
            *self.config.versions.items(),
            *(item for each in self.config.history for item in each.versions.items()),
        }

    def _describe(self, hardware: dict[str, str | int]) -> str:
        parts = [(key, value) for key, value in hardware.items() if key != "cpu" or "gpu" not in hardware]
        words = [f"{value} core{'s' * (value != 1)}" if key == "cores" else str(value) for key, value in parts]
        return ", ".join(filter(None, words)) or self.config.device

    def condition(self, key: str) -> Any:
        """A study may vary an operational setting too."""
        return self.conditions.get(key, getattr(self.config.settings, key, None))

    def score(self, protocol: str | None) -> float | None:
        """The last evaluation, or with no protocol the mean of the last training games."""
        return self.last("evaluation" if protocol else "score")

    def scored_at(self, protocol: str | None) -> int:
        """The step of that score. A run that was stopped has its last evaluation behind it."""
        steps = self.curves["evaluation"].steps
        return int(steps[-1]) if protocol and len(steps) else self.steps

    def last(self, name: str) -> float | None:
        values = self.curves[name].values
        return float(values[-1]) if len(values) else None


def read_logbook(run: Run, error: str | None = None) -> Logbook:
    """`error` is a failure that the run's study saw, and that its own folder may not know of."""
    try:
        return _read_logbook(run, error)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as problem:
        raise QarcadeError(f"{run} is damaged: a log has an unexpected line ({problem!r:.80}).") from None


def _read_logbook(run: Run, error: str | None) -> Logbook:
    config, summary = run.config, run.summary
    episodes, metrics = run.log("episodes"), run.log("metrics")
    evals, probes = run.log("evals"), run.log("diagnostics")
    # Diagnostics carry no time, so it is read off the logs that do.
    clock = sorted({(0.0, 0.0)} | {(line["step"], line["seconds"]) for line in metrics + episodes[-1:] + evals})
    clock_steps, clock_seconds = np.array(clock, dtype=float).T
    probe_seconds = np.interp(_column(probes, "step"), clock_steps, clock_seconds)
    probes = [line | {"seconds": seconds} for line, seconds in zip(probes, probe_seconds, strict=True)]

    evals = [line for line in evals if line["scores"]]
    evals = [line for line in evals if line["protocol"] == evals[-1]["protocol"]]
    latest = LatestGames(config.settings.envs or 1)
    renewals = [(latest.step, latest.score) for game in episodes if latest.add(game)]
    played_at, scores = np.array(renewals, dtype=float).reshape(-1, 2).T
    played_at = np.maximum.accumulate(played_at)
    curves = {
        "score": Points(played_at, np.interp(played_at, clock_steps, clock_seconds), scores),
        "evaluation": _points(evals, np.array([np.mean(line["scores"]) for line in evals], dtype=float)),
        **{name: _points(metrics, _column(metrics, name)) for name in METRICS},
        **{name: _points(probes, _column(probes, name)) for name in DIAGNOSTICS},
    }
    shares = [line.get("dormant") or {} for line in probes]
    layers = dict.fromkeys(layer for share in shares for layer in share)

    finished = summary is not None and summary.status == "finished"
    error = None if finished else (summary.error if summary else None) or error
    return Logbook(
        run=run,
        config=config.model_copy(update={"game": config.played}),  # a variant is a game of its own
        state="finished" if finished else "failed" if error else "unfinished",
        error=error,
        # The logs of a live or killed run are ahead of its last checkpoint.
        steps=max(summary.steps if summary else 0, int(clock_steps[-1])),
        seconds=max(summary.seconds if summary else 0.0, float(clock_seconds[-1])),
        curves=curves,
        dormant={layer: _points(probes, _column(shares, layer)) for layer in layers},
        protocol=str(evals[-1]["protocol"]) if evals else None,
        capped=int(evals[-1].get("capped", 0)) if evals else 0,
        diverged=any(line.get("diverged") for line in probes),
        one_action=next((line.get("one_action") for line in evals[-1:] or probes[-1:]), None),
        extended=_extension(config, metrics),
    )


def _body_size(config: RunConfig) -> int | None:
    return None if "builds" in config.network else config.parameters


def _extension(config: RunConfig, metrics: list[dict[str, Any]]) -> str | None:
    settings = config.settings
    ends = [
        f"from {format_count(before.steps)} steps" if before.steps else "from a timed run"
        for before, after in pairwise(config.history)
        if before.steps != after.steps
        and (settings.priority_exponent or (settings.final_rate_share < 1 and 2 * after.step > (before.steps or 0)))
    ]
    if ends or config.minutes or all(stretch.format_version > 1 for stretch in config.history):
        return ", ".join(ends) or None
    # Format 1 kept no history, but its step sizes show an extension.
    rates = [(line["learning_rate"], line["step"] / settings.steps) for line in metrics if "learning_rate" in line]
    off = any(not math.isclose(rate, schedules.learning_rate(settings, share), rel_tol=0.05) for rate, share in rates)
    return "from a shorter run" if off else None


def _column(lines: list[dict[str, Any]], key: str) -> Floats:
    return np.array([line.get(key) for line in lines], dtype=float).reshape(len(lines))


def _points(lines: list[dict[str, Any]], values: Floats) -> Points:
    steps, seconds = _column(lines, "step"), _column(lines, "seconds")
    known = np.isfinite(values) & np.isfinite(steps) & np.isfinite(seconds)
    return Points(steps[known], seconds[known], values[known])
