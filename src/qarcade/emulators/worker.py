"""A process that steps shards of games for `atari.py`, until its input closes.

In: a shard's number and its actions, as int64. Out: that shard's records.
"""

import json
import os
import signal
import sys
from contextlib import suppress

import numpy as np

from qarcade.config.machine import STOP_SIGNALS
from qarcade.config.settings import Variant
from qarcade.emulators.ale import AleGames
from qarcade.emulators.source import Rules


def serve() -> None:
    # Ctrl-C and a scheduler's SIGTERM reach every process, and the trainer needs its games while it saves.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever ALE prints must not land among the records

    order = json.loads(requests.readline())
    if order["beside_the_trainer"] and sys.platform != "win32":
        os.nice(10)  # everything waits on the trainer, so it goes first
    if order["core"] is not None:
        os.sched_setaffinity(0, [order["core"]])
    rules, variant = Rules(**order["rules"]), Variant(*order["variant"])
    shards = [
        AleGames(order["game"], order["full_action_space"], order["crop"], rules, seeds, variant)
        for seeds in order["shards"]
    ]
    for shard in shards:
        replies.write(shard.records.tobytes())
    replies.flush()
    while header := requests.read(8):
        shard = shards[int.from_bytes(header, sys.byteorder)]
        shard.step(np.frombuffer(requests.read(8 * len(shard.records)), np.int64).copy())
        replies.write(shard.records.tobytes())
        replies.flush()


if __name__ == "__main__":
    with suppress(BrokenPipeError):  # the trainer is gone
        serve()
    os._exit(0)  # skips flushing into a pipe that may be closed
