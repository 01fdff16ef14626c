"""A run's time: how far along it is, and where the seconds go."""

import time
from collections import deque
from collections.abc import Callable
from functools import wraps
from typing import Any

from qarcade.config.run_config import RunConfig
from qarcade.runs.checkpoint import Counters

SPEED_WINDOW = 20  # readings

Method = Callable[..., None]


def timed(phase: str) -> Callable[[Method], Method]:
    """Book a method's time under `phase`, on its owner's `clock`."""

    def decorate(method: Method) -> Method:
        @wraps(method)
        def booked(owner: Any, *arguments: Any, **keywords: Any) -> None:
            method(owner, *arguments, **keywords)
            owner.clock.lap(phase)

        return booked

    return decorate


class Clock:
    """Keeps the time fields of `counters` up to date. `started` is on the monotonic clock."""

    def __init__(self, config: RunConfig, counters: Counters, started: float) -> None:
        self._config, self._counters = config, counters
        self._origin = started - counters.seconds
        self._lap_started: float | None = None
        self._earliest_timed = config.settings.warmup_steps + config.settings.update_every
        self._readings: deque[tuple[float, int]] = deque(maxlen=SPEED_WINDOW)

    def seconds(self) -> float:
        return round(time.monotonic() - self._origin, 3)

    def lap(self, phase: str) -> None:
        """Book the time since the last lap under `phase`. The first lap starts the clock."""
        counters, now = self._counters, time.monotonic()
        if self._lap_started is None:
            self._readings.append((now, counters.steps))
        elapsed, self._lap_started = now - (self._lap_started or now), now
        counters.playing_seconds += elapsed
        if counters.timed_steps:
            counters.seconds_by_phase[phase] = counters.seconds_by_phase.get(phase, 0.0) + elapsed

    def count(self, steps: int) -> None:
        counters = self._counters
        counters.timed_steps += steps * (counters.steps >= self._earliest_timed)
        counters.steps += steps

    def share_done(self) -> float:
        """This drives the decays, so an extended run goes on as a run of its new length would."""
        if self._config.minutes:
            return min(1.0, self._counters.playing_seconds / (60 * self._config.minutes))
        return self._counters.steps / self._config.settings.steps

    def steps_left(self) -> float:
        return float("inf") if self._config.minutes else self._config.settings.steps - self._counters.steps

    def steps_per_second(self) -> float | None:
        """After warm-up, without evaluations."""
        seconds = sum(spent for phase, spent in self._counters.seconds_by_phase.items() if phase != "evaluation")
        return self._counters.timed_steps / seconds if seconds else None

    def recent_speed(self) -> float:
        self._readings.append((time.monotonic(), self._counters.steps))
        (then, steps_then), (now, steps) = self._readings[0], self._readings[-1]
        return (steps - steps_then) / (now - then) if now > then else 0.0

    def seconds_left(self, speed: float) -> float | None:
        if self._config.minutes:
            return 60 * self._config.minutes * (1 - self.share_done())
        # Warm-up makes no updates, so its speed says little about the rest.
        return self.steps_left() / speed if speed and self._counters.timed_steps else None
