"""Atari games, spread over one worker process per core.

ALE loads emulators one at a time under the GIL, 0.07 s each, so only processes start
hundreds of them quickly. Each worker holds a shard of every pool, and so has the next pool's games
to step while the trainer chooses actions for this one.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from io import BufferedReader
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from qarcade.config.settings import STANDARD, Settings, Variant
from qarcade.emulators.games import resolve_game
from qarcade.emulators.records import Records, as_bytes
from qarcade.emulators.single import load_game
from qarcade.emulators.source import SKIP, Pool, Rules
from qarcade.errors import QarcadeError

MAX_WORKERS = 64


@dataclass(frozen=True)
class Atari:
    name: str
    full_action_space: bool = False
    crop: bool = False
    variant: Variant = STANDARD
    single = False

    @classmethod
    def under(cls, game: str, settings: Settings) -> "Atari":
        return cls(resolve_game(game), settings.full_action_space, settings.crop, settings.variant)

    @cached_property
    def actions(self) -> list[str]:
        return [action.name for action in load_game(self.name, self.full_action_space, variant=self.variant)[1]]

    @contextmanager
    def open(
        self, rules: Rules, seeds: Sequence[Sequence[int]], cores: int, skippable: bool = False, pinned: bool = False
    ) -> Iterator[list[Pool]]:
        with ExitStack() as stack:
            count = min(cores, MAX_WORKERS, len(seeds[0]))
            workers = [stack.enter_context(_Worker()) for _ in range(count)]
            pools = [_ShardedPool(workers, pool_seeds, skippable) for pool_seeds in seeds]
            for number, worker in enumerate(workers):
                worker.start(
                    game=self.name,
                    full_action_space=self.full_action_space,
                    crop=self.crop,
                    variant=self.variant,
                    rules=asdict(rules),
                    beside_the_trainer=len(seeds) > 1 and not pinned,
                    core=sorted(os.sched_getaffinity(0))[number] if pinned else None,
                )
            yield list(pools)


class _Worker:
    def __init__(self) -> None:
        self.shards: list[list[int]] = []
        environment = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "qarcade.emulators.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | environment,
            process_group=0 if os.name == "posix" else None,  # out of reach of the terminal's Ctrl-C
        )
        assert self._process.stdin
        self._requests, self._replies = self._process.stdin, cast(BufferedReader, self._process.stdout)
        _widen(self._replies)

    def __enter__(self) -> "_Worker":
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()
        self._replies.close()
        with suppress(OSError):
            self._requests.close()

    def start(self, **order: Any) -> None:
        self.write(json.dumps(order | {"shards": self.shards}).encode() + b"\n")

    def write(self, message: bytes) -> None:
        try:
            self._requests.write(message)
            self._requests.flush()
        except OSError:
            raise self._died() from None

    def read_into(self, buffer: NDArray[np.uint8]) -> None:
        if self._replies.readinto(buffer.data) < buffer.nbytes:
            raise self._died()

    def _died(self) -> QarcadeError:
        return QarcadeError(f"An emulator process ended with status {self._process.wait()}.")


def _widen(pipe: BufferedReader) -> None:
    """Make room for both pools' replies, so that a worker never waits for the trainer to read."""
    if sys.platform == "linux":
        import fcntl

        with suppress(PermissionError):  # past the user's allowance of pipe memory
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 2**19)


class _ShardedPool:
    def __init__(self, workers: list[_Worker], seeds: Sequence[int], skippable: bool) -> None:
        self.size = len(seeds)
        self._shards: list[tuple[_Worker, bytes, slice]] = []
        parts = self.size if skippable else len(workers)
        for part in range(parts):
            worker = workers[part % len(workers)]
            games = slice(part * self.size // parts, (part + 1) * self.size // parts)
            self._shards.append((worker, len(worker.shards).to_bytes(8, sys.byteorder), games))
            worker.shards.append(list(seeds[games]))
        self._awaited = self._shards

    def send(self, actions: NDArray[np.int64]) -> None:
        self._awaited = [shard for shard in self._shards if actions[shard[2].start] != SKIP]
        for worker, header, games in self._awaited:
            worker.write(header + actions[games].tobytes())

    def receive(self, records: Records) -> None:
        buffer = as_bytes(records)
        for worker, _, games in self._awaited:
            worker.read_into(buffer[games])
