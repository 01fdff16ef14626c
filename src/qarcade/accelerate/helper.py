"""A second CPU thread for whole tasks: targets, weight gradients and pieces of the optimizer's step.

PyTorch's own threads meet at every small operator and spin while they wait, so two gain little, and collapse beside
any other program. These two meet a few times an update, and sleep.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Generic, TypeVar

import torch

Result = TypeVar("Result")

_own = threading.local()  # runs in different threads share nothing


@contextmanager
def helping() -> Iterator[None]:
    with ThreadPoolExecutor(1, initializer=torch.set_grad_enabled, initargs=(False,)) as _own.helper:
        try:
            yield
        finally:
            del _own.helper


def has_helper() -> bool:
    return hasattr(_own, "helper")


class Task(Generic[Result]):
    """Work without gradients or random draws, whose result is the same whichever thread does it."""

    def __init__(self, work: Callable[[], Result]) -> None:
        self._work = work
        self._future = _own.helper.submit(work) if has_helper() else None

    def result(self) -> Result:
        """Call it once. If the helper has not got to the work, this thread does it."""
        if self._future is None or self._future.cancel():
            with torch.no_grad():
                return self._work()
        done: Result = self._future.result()
        return done


def finish(tasks: list[Task[None]]) -> None:
    """The helper takes them from the front, and this thread from the back."""
    while tasks:
        tasks.pop().result()
