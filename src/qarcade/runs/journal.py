"""Replay on disk: the records in the order they were made, compressed in segments as the run goes."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import zstandard

from qarcade.atomic import write_atomically
from qarcade.config.settings import RECORD_BYTES
from qarcade.emulators.records import RECORD, Records, as_bytes, empty_records
from qarcade.errors import QarcadeError

SEGMENT_RECORDS = 4096

Segment = tuple[int, int]  # the first position, and the one past the last


class Journal:
    """A checkpoint names the segments that it needs; any other is deleted once that checkpoint is safe."""

    def __init__(self, folder: Path, envs: int, keep: int, segments: list[Segment]) -> None:
        self._folder, self._envs, self._keep, self._segments = folder, envs, keep, list(segments)
        self.written = segments[-1][1] if segments else 0
        length = envs * max(1, SEGMENT_RECORDS // envs)
        self._filling, self._saving = empty_records(length), empty_records(length)
        self._filled = 0
        self._thread = ThreadPoolExecutor(1)
        self._pending: Future[None] | None = None

    def append(self, records: Records) -> None:
        as_bytes(self._filling)[self._filled : self._filled + len(records)] = as_bytes(records)
        self._filled += len(records)
        self.written += len(records)
        if self._filled == len(self._filling):
            self._start_saving()

    def flush(self) -> list[Segment]:
        """Put every record on disk, and return the segments that replay still holds."""
        if self._filled:
            self._start_saving()
        self._wait()
        self._segments = [segment for segment in self._segments if segment[1] > self.written - self._keep]
        return list(self._segments)

    def prune(self) -> None:
        needed = {self._path(segment) for segment in self._segments}
        for path in set(self._folder.glob("*.zst*")) - needed:
            path.unlink()

    def read(self) -> Iterator[tuple[int, Records]]:
        """Each segment's first position and records, oldest first."""
        for segment in self._segments:
            path, size = self._path(segment), (segment[1] - segment[0]) * RECORD_BYTES
            content = bytearray(size)
            try:
                with zstandard.open(path, "rb") as file:
                    whole = file.readinto(content) == size and not file.read(1)
            except FileNotFoundError:
                raise QarcadeError(f"{path} is missing, so replay cannot be restored.") from None
            except zstandard.ZstdError:
                whole = False
            if not whole:
                raise QarcadeError(f"{path} is damaged, so replay cannot be restored.")
            records = np.frombuffer(content, RECORD)
            rounds = self._rounds(records)
            for index in range(1, len(rounds)):
                rounds[index] ^= rounds[index - 1]
            yield segment[0], records

    def close(self) -> None:
        self._thread.shutdown()

    def _start_saving(self) -> None:
        self._wait()
        segment = (self.written - self._filled, self.written)
        self._filling, self._saving = self._saving, self._filling
        self._pending = self._thread.submit(self._save, segment, self._saving[: self._filled])
        self._segments.append(segment)
        self._filled = 0

    def _wait(self) -> None:
        if self._pending:
            self._pending.result()

    def _save(self, segment: Segment, records: Records) -> None:
        # Most pixels repeat the same game's previous frame, so the differences are nearly all zero.
        rounds = self._rounds(records)
        differences = rounds.copy()
        differences[1:] ^= rounds[:-1]
        compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
        self._folder.mkdir(exist_ok=True)
        write_atomically(self._path(segment), compressor.compress(differences.data))

    def _rounds(self, records: Records) -> np.ndarray:
        return as_bytes(records).view(np.uint64).reshape(len(records) // self._envs, -1)

    def _path(self, segment: Segment) -> Path:
        return self._folder / f"{segment[0]:012}-{segment[1]:012}.zst"
