"""One run as a report sees it: its logs as arrays, and how far it got."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from qarcade.config.run_config import RunConfig
from qarcade.config.settings import OPERATIONAL_KEYS
from qarcade.errors import QarcadeError
from qarcade.report.figure import Floats, Points
from qarcade.runs import Run
from qarcade.runs.folder import RECENT_GAMES

# Runs stop at a whole round of their emulators, so equal lengths differ a little.
STEP_TOLERANCE = 0.01
METRICS = ("loss", "mean_q", "max_q", "grad_norm")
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
    """`games`, `score` (their running mean), `evaluation`, and each of METRICS and DIAGNOSTICS."""
    dormant: dict[str, Points]
    protocol: str | None
    """Of the last evaluation. Earlier ones under another protocol are left out."""
    capped: int
    diverged: bool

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
        settings |= {key: f"{settings[key]} ({str(part.get('sha256'))[:6]})" for key, part in config.parts.items()}
        network = json.dumps(config.network, sort_keys=True)
        return {"net": network, "recipe": config.recipe, "minutes": config.minutes, **settings}

    @property
    def hardware(self) -> str:
        hardware = self.config.hardware
        parts = [(key, value) for key, value in hardware.items() if key != "cpu" or "gpu" not in hardware]
        words = [f"{value} core{'s' * (value != 1)}" if key == "cores" else str(value) for key, value in parts]
        return ", ".join(filter(None, words)) or self.config.device

    def condition(self, key: str) -> Any:
        """A study may vary an operational setting too."""
        return self.conditions.get(key, getattr(self.config.settings, key, None))

    def score(self, protocol: str | None) -> float | None:
        """The last evaluation, or with no protocol the mean of the last training games."""
        return self.last("evaluation" if protocol else "score")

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
    games = _points(episodes, _column(episodes, "score"))
    # Diagnostics carry no time, so it is read off the logs that do.
    clock = sorted({(0.0, 0.0)} | {(line["step"], line["seconds"]) for line in metrics + episodes[-1:] + evals})
    clock_steps, clock_seconds = np.array(clock, dtype=float).T
    probe_seconds = np.interp(_column(probes, "step"), clock_steps, clock_seconds)
    probes = [line | {"seconds": seconds} for line, seconds in zip(probes, probe_seconds, strict=True)]

    evals = [line for line in evals if line["scores"]]
    evals = [line for line in evals if line["protocol"] == evals[-1]["protocol"]]
    curves = {
        "games": games,
        "score": Points(games.steps, games.seconds, running_mean(games.values, RECENT_GAMES)),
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
        config=config,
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
    )


def running_mean(values: Floats, window: int) -> Floats:
    """The mean of each value and those before it, `window` in all or as many as there are."""
    totals = np.concatenate([[0.0], np.cumsum(values)])
    ends = np.arange(1, len(totals))
    starts = np.maximum(ends - window, 0)
    return np.asarray((totals[ends] - totals[starts]) / (ends - starts), dtype=np.float64)


def _column(lines: list[dict[str, Any]], key: str) -> Floats:
    return np.array([line.get(key) for line in lines], dtype=float).reshape(len(lines))


def _points(lines: list[dict[str, Any]], values: Floats) -> Points:
    steps, seconds = _column(lines, "step"), _column(lines, "seconds")
    known = np.isfinite(values) & np.isfinite(steps) & np.isfinite(seconds)
    return Points(steps[known], seconds[known], values[known])
