"""Side streams, for work that nothing waits on until the optimizer runs.

At small batches each kernel fills a fraction of the GPU, so an update lasts as long as its longest chain.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor

from qarcade.accelerate.helper import Task, finish, has_helper

LANES = 4

# Inputs of work in flight. The allocator would otherwise hand their memory to the main stream.
_in_flight: list[tuple[torch.cuda.Stream, tuple[Tensor, ...]]] = []
_tasks: dict[int, Task[None]] = {}  # by the address of their slot


@cache
def _lane(device: torch.device, number: int, priority: int = 0) -> torch.cuda.Stream:
    return torch.cuda.Stream(device, priority)


@contextmanager
def on_capture_stream() -> Iterator[None]:
    """Run the block in the current stream's place. The default stream cannot be captured."""
    current = torch.cuda.current_stream()
    stream = _lane(current.device, LANES, priority=-1)  # its chain goes ahead of work set aside
    stream.wait_stream(current)
    with torch.cuda.stream(stream):
        yield
    current.wait_stream(stream)


def aside(work: Callable[[], None], slot: Tensor, *inputs: Tensor) -> None:
    """Add to `slot` beside the current stream, after what is queued on it, or else on the CPU's helper."""
    if slot.is_cuda:
        same_slot = (stream for stream, held in _in_flight if held[0].data_ptr() == slot.data_ptr())
        stream = next(same_slot, _lane(slot.device, len(_in_flight) % LANES))  # two lanes would race to add to it
        stream.wait_stream(torch.cuda.current_stream())
        _in_flight.append((stream, (slot, *inputs)))
        with torch.cuda.stream(stream):
            work()
    elif has_helper():
        if earlier := _tasks.pop(slot.data_ptr(), None):
            earlier.result()
        _tasks[slot.data_ptr()] = Task(work)
    else:
        work()


def join(gradient: Tensor) -> None:
    """Wait for all that was set aside for slots of `gradient`."""
    places = range(gradient.data_ptr(), gradient.data_ptr() + gradient.nbytes)
    finish([_tasks.pop(place) for place in list(_tasks) if place in places])
    for stream in {stream for stream, _ in _in_flight}:
        torch.cuda.current_stream().wait_stream(stream)
    _in_flight.clear()
