"""The cores and memory that this process may really use, inside a container or a Slurm job too."""

import math
import os
import platform
import signal
from pathlib import Path

import psutil

_CGROUPS = Path("/sys/fs/cgroup")
SHARED_CORES = "QARCADE_SHARED_CORES"  # set for a run whose study gives the same cores to others
STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for group in _control_groups("cpu"):
        quota = _numbers(group / "cpu.max") or _numbers(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        if len(quota) == 2:
            cores = min(cores, math.ceil(quota[0] / quota[1]))
    return cores


def can_pin(cores: int) -> bool:
    """Whether `cores` are all that this process may run on, and enough that one can be spared for a trainer.

    Under a quota, or with a share of the cores, several runs would pin their workers to the same few.
    """
    return (
        SHARED_CORES not in os.environ
        and hasattr(os, "sched_getaffinity")
        and 8 <= cores == len(os.sched_getaffinity(0))
    )


def usable_memory() -> int:
    """Bytes that this process may still allocate."""
    process = psutil.Process()
    limits = [psutil.virtual_memory().available]
    for group in _control_groups("memory"):
        for limit in _numbers(group / "memory.max", group / "memory.limit_in_bytes"):
            limits.append(limit - process.memory_info().rss)
    if hasattr(psutil, "RLIMIT_AS") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        limits.append(limit - process.memory_info().vms)
    return max(0, min(limits))


def processor_name() -> str:
    listing = Path("/proc/cpuinfo")
    for line in listing.read_text().splitlines() if listing.exists() else []:
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def _control_groups(controller: str) -> list[Path]:
    """This process's Linux control groups and their ancestors: a limit on any of them binds."""
    membership = Path("/proc/self/cgroup")
    groups = []
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(name.lstrip("/"))
            groups += [_CGROUPS / controllers / part for part in (own, *own.parents)]
    return groups


def _numbers(*files: Path) -> list[int]:
    """The numbers in those files that exist. "max" and -1 mean no limit, and are left out."""
    return [int(word) for file in files if file.exists() for word in file.read_text().split() if word.isdigit()]
