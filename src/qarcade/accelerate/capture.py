"""CUDA graphs round plain functions, and buffers that the host and the device share."""

import gc
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from numpy.typing import NDArray

from qarcade.accelerate.streams import on_capture_stream
from qarcade.errors import Say


class Captured:
    """Runs a function that works in place on fixed tensors; on a GPU, as one graph per set of arguments.

    The first call with given arguments runs eagerly. It is real work, and doubles as the warm-up that
    capture needs, so there is no state to put back. The second call captures; later ones replay.
    """

    def __init__(self, function: Callable[..., None], capture: bool, say: Say) -> None:
        self._function, self._capture, self._say = function, capture, say
        self._graphs: dict[tuple[int, ...], torch.cuda.CUDAGraph | None] = {}

    def __call__(self, *arguments: int) -> None:
        if self._capture and arguments in self._graphs and self._graphs[arguments] is None:
            self._graphs[arguments] = self._record(arguments)
        if graph := self._graphs.setdefault(arguments, None):
            graph.replay()
        elif self._capture:
            with on_capture_stream():
                self._function(*arguments)
        else:
            self._function(*arguments)

    def _record(self, arguments: tuple[int, ...]) -> torch.cuda.CUDAGraph | None:
        graph = torch.cuda.CUDAGraph()
        # Not torch.cuda.graph: it empties the allocator's cache, and fails to restore the stream on error.
        with on_capture_stream(), _nothing_to_spoil_a_capture():
            graph.capture_begin(capture_error_mode="thread_local")
            try:
                self._function(*arguments)
            except torch.OutOfMemoryError:
                raise
            except RuntimeError as error:
                self._capture = False
                self._say(f"This network cannot be captured, so it runs eagerly: {str(error).splitlines()[0]}")
            finally:
                graph.capture_end()
        return graph if self._capture else None


@contextmanager
def _nothing_to_spoil_a_capture() -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore", category=UserWarning))
        # A wait for the GPU then raises in Python, before CUDA sees it.
        stack.callback(torch.cuda.set_sync_debug_mode, torch.cuda.get_sync_debug_mode())
        torch.cuda.set_sync_debug_mode("error")
        if gc.isenabled():  # a collection could free an older graph
            gc.disable()
            stack.callback(gc.enable)
        yield


class Mirror:
    """A host array and its twin on the device, copied without waiting. On a CPU they are one."""

    def __init__(self, shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> None:
        gpu = device.type == "cuda"
        self.host = torch.zeros(shape, dtype=dtype, pin_memory=gpu)
        self.device = self.host.to(device)
        self._copied = torch.cuda.Event() if gpu else None

    def upload(self) -> None:
        self._copy(self.device, self.host)

    def download(self) -> None:
        self._copy(self.host, self.device)

    def array(self) -> NDArray[np.generic]:
        """The host side, once the last copy is done. Work queued after that copy is not waited for."""
        if self._copied:
            self._copied.synchronize()
        return self.host.numpy()

    def _copy(self, destination: torch.Tensor, source: torch.Tensor) -> None:
        if self._copied:
            destination.copy_(source, non_blocking=True)
            self._copied.record()
