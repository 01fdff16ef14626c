"""Timing a function on any device."""

import statistics
import time
from collections.abc import Callable

from qarcade.accelerate import Hardware

WARM_UP_CALLS = 3  # eager, capture, replay
WINDOWS = 5


def seconds_per_call(function: Callable[[], object], hardware: Hardware, seconds: float) -> float:
    """The median over several windows, each ended by waiting for the device."""
    for _ in range(WARM_UP_CALLS):
        function()
    means = []
    for _ in range(WINDOWS):
        hardware.synchronize()
        started, calls = time.perf_counter(), 0
        while not calls or time.perf_counter() - started < seconds / WINDOWS:
            function()
            calls += 1
        hardware.synchronize()
        means.append((time.perf_counter() - started) / calls)
    return statistics.median(means)
