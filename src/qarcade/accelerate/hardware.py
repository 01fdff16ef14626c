"""Choosing a device and how to use it, and restoring PyTorch's global settings afterwards."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import torch

from qarcade.accelerate.cards import MappedHostMemory, find_device, runs_triton
from qarcade.accelerate.heap import retained_heap
from qarcade.accelerate.helper import helping
from qarcade.config import machine
from qarcade.config.settings import Settings
from qarcade.config.sizing import Division, divide_cores, fit_settings, most_samples_at_once
from qarcade.errors import QarcadeError


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    bf16: bool
    cores: int

    @property
    def gpu(self) -> bool:
        return self.device.type == "cuda"

    @property
    def triton(self) -> bool:
        return runs_triton(self.device)

    @property
    def queues_work(self) -> bool:
        """Whether a call returns before its work is done."""
        return self.gpu

    def suited_to(self, body: torch.nn.Module) -> "Hardware":
        """Without bf16 where it is unsound: oneDNN gets the weight gradients of some dilated convolutions wrong."""
        dilations = (getattr(layer, "dilation", 1) for layer in body.modules() if hasattr(layer, "groups"))
        return replace(self, bf16=False) if not self.gpu and any(np.max(each) > 1 for each in dilations) else self

    def fit(self, settings: Settings, timed: bool) -> Settings:
        return fit_settings(settings, self.gpu, timed)

    def divide(self, settings: Settings, macs: int, tasks: bool) -> Division:
        return divide_cores(settings, macs, self.gpu, self.bf16, self.cores, tasks)

    @property
    def samples_at_once(self) -> int:
        return most_samples_at_once(self.gpu)

    @property
    def rough_speed(self) -> int:
        """Steps per second, for choices that must not depend on a clock."""
        return 25_000 if self.gpu else 2_500

    def free_gpu_memory(self) -> int:
        cached = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        return torch.cuda.mem_get_info(self.device)[0] + cached

    def allocate(self, shape: tuple[int, int], in_host_memory: bool = False) -> torch.Tensor:
        """Uninitialised bytes that the device can address. A CPU only takes the pages as they are written."""
        if not self.gpu:
            return torch.from_numpy(np.empty(shape, np.uint8))  # unlike PyTorch, NumPy asks for huge pages
        if in_host_memory:
            return torch.as_tensor(MappedHostMemory(shape), device=self.device)
        return torch.empty(shape, dtype=torch.uint8, device=self.device)

    def describe(self) -> dict[str, str | int]:
        gpu = {"gpu": torch.cuda.get_device_name(self.device)} if self.gpu else {}
        precision = "bf16" if self.bf16 else "fp32"
        return {**gpu, "cpu": machine.processor_name(), "cores": self.cores, "precision": precision}

    def __str__(self) -> str:
        facts = self.describe()
        return f"{facts.get('gpu', facts['cpu'])}, {self.cores} core{'s' * (self.cores > 1)}, {facts['precision']}"

    def synchronize(self) -> None:
        if self.gpu:
            torch.cuda.synchronize(self.device)

    @contextmanager
    def own_randomness(self, seed: int | None = None) -> Iterator[None]:
        """Whatever draws from PyTorch's generators in here leaves them as they were."""
        with torch.random.fork_rng([self.device.index] if self.gpu else [], device_type="cuda"):
            if seed is not None:
                torch.default_generator.manual_seed(seed)
                if self.gpu:
                    torch.cuda.default_generators[self.device.index].manual_seed(seed)
            yield

    def random_state(self) -> torch.Tensor:
        return torch.cuda.get_rng_state(self.device) if self.gpu else torch.get_rng_state()

    def set_random_state(self, state: torch.Tensor) -> None:
        if self.gpu:
            torch.cuda.set_rng_state(state, self.device)
        else:
            torch.set_rng_state(state)

    @contextmanager
    def tuned(self, seed: int, threads: int | None = None, helper: bool = False) -> Iterator[None]:
        """PyTorch's global settings, as a run needs them."""
        with ExitStack() as stack:
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(threads or (1 if self.gpu else self.cores))
            stack.enter_context(default_fp32())
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.no_grad())
            if self.gpu:
                stack.enter_context(torch.cuda.device(self.device))
                stack.callback(setattr, torch.backends.cudnn, "benchmark", torch.backends.cudnn.benchmark)
                torch.backends.cudnn.benchmark = True
            else:
                stack.enter_context(retained_heap())
            if helper:
                stack.enter_context(helping())
            stack.enter_context(self.own_randomness(seed))
            try:
                yield
            except torch.OutOfMemoryError as error:
                raise QarcadeError(
                    f"{self.device} ran out of memory. Lower batch_size or replay_size, or use a smaller network."
                ) from error


@contextmanager
def default_fp32() -> Iterator[None]:
    with ExitStack() as stack:
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        yield


def choose_hardware(device: str | None, settings: Settings) -> Hardware:
    found = find_device(device)
    bf16 = _has_bf16_instructions(found) if settings.precision == "auto" else settings.precision == "bf16"
    cores = machine.usable_cores()
    return Hardware(found, bf16, min(settings.threads or cores, cores))


def _has_bf16_instructions(device: torch.device) -> bool:
    """Emulated bf16 is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return cpu_has_bf16()


@cache
def cpu_has_bf16() -> bool:
    return torch.cpu._is_avx512_bf16_supported() and bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
