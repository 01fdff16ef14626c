"""TensorBoard events."""

import time
from collections.abc import Mapping
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter


class Events:
    def __init__(self, folder: Path, resumed_step: int) -> None:
        self._writer = RecordWriter((folder / f"events.out.tfevents.{time.time_ns()}").open("wb", buffering=0))
        self._write(file_version="brain.Event:2")
        # Makes TensorBoard drop whatever an earlier attempt logged past the checkpoint.
        self._write(step=resumed_step + 1, session_log=SessionLog(status=SessionLog.START))

    def add(self, step: int, scalars: Mapping[str, float]) -> None:
        values = [Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
        self._write(step=step, summary=Summary(value=values))

    def close(self) -> None:
        self._writer.close()

    def _write(self, **fields: object) -> None:
        self._writer.write(Event(wall_time=time.time(), **fields).SerializeToString())
