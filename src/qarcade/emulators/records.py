"""The record: one step of one game, in the same bytes from the emulator to the GPU and the disk.

A record holds a frame and how the game arrived at it: the action taken on the previous frame, the reward
for it and the outcome. When a game ends, the frame is already the next game's first, of age 0. Only
a Gymnasium game that is cut keeps its last frame; the next game's first then follows in a record that is no step.
"""

import numpy as np
from numpy.typing import NDArray

from qarcade.config.settings import FRAME_SIDE, RECORD_BYTES

FRAME_BYTES = FRAME_SIDE * FRAME_SIDE

RECORD = np.dtype(
    [
        ("frame", np.uint8, (FRAME_SIDE, FRAME_SIDE)),
        ("action", "<f4"),
        ("reward", "<f4"),  # unclipped
        ("outcome", "<f4"),
        ("age", "<f4"),  # steps from the game's first frame to this one
    ]
)

# Ordered so that "ends the return" is one comparison.
TIME_LIMIT, GOES_ON, LIFE_LOST, GAME_OVER = -1, 0, 1, 2
EXPLORED = 0.5  # added to an action that multi-step returns are to end before

Records = NDArray[np.void]


def empty_records(count: int) -> Records:
    return np.zeros(count, RECORD)


def as_bytes(records: Records) -> NDArray[np.uint8]:
    """A view shaped (count, RECORD_BYTES)."""
    return records.view(np.uint8).reshape(len(records), RECORD_BYTES)


def game_ended(records: Records) -> NDArray[np.bool_]:
    ended: NDArray[np.bool_] = (records["outcome"] == GAME_OVER) | (records["outcome"] == TIME_LIMIT)
    return ended


def are_steps(records: Records) -> NDArray[np.bool_]:
    """Which records an action led to."""
    steps: NDArray[np.bool_] = (records["age"] > 0) | (records["outcome"] != GOES_ON)
    return steps


def terminal_outcome(life_ends_return: bool) -> int:
    """The lowest outcome that ends a return."""
    return LIFE_LOST if life_ends_return else GAME_OVER
