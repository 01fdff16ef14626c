"""Finding a GPU that works with this PyTorch, and what it can do. Each ability is tried, not assumed."""

import ctypes
import re
import shutil
import sys
import weakref
from functools import cache

import torch

from qarcade.errors import QarcadeError

_PORTABLE_AND_MAPPED = 3  # cudaHostRegister's flags
_INSTALL = "Install a build of PyTorch that supports it, from pytorch.org"


def find_device(name: str | None) -> torch.device:
    spelling = str(name or "auto").strip().lower().replace("gpu", "cuda")
    if spelling == "auto":
        spelling = "cuda" if torch.cuda.is_available() and not _card_trouble(0) else "cpu"
    if spelling == "cpu":
        return torch.device("cpu")
    if not (found := re.fullmatch(r"cuda(?::(\d+))?", spelling)):
        raise QarcadeError(f"Unknown device {name!r}. Choose from: auto, cpu, cuda, cuda:0, cuda:1, ...")
    index, present = int(found[1] or 0), torch.cuda.device_count()
    if index >= present:
        remedy = _unseen_card() or "Use --device cpu."
        raise QarcadeError(f"There is no GPU {name!r}: PyTorch sees {present} CUDA devices. {remedy}")
    if trouble := _card_trouble(index):
        raise QarcadeError(trouble)
    return torch.device("cuda", index)


def has_gpu(name: str | None) -> bool:
    return find_device(name).type == "cuda"


def advice(name: str | None) -> str | None:
    """What would make runs on this machine faster."""
    if (device := find_device(name)).type == "cuda":
        return _triton_trouble(device)
    if str(name or "auto").strip().lower() != "auto":
        return None
    return _card_trouble(0) if torch.cuda.is_available() else _unseen_card()


def runs_triton(device: torch.device) -> bool:
    return device.type == "cuda" and _triton_trouble(device) is None


def _unseen_card() -> str | None:
    if torch.version.cuda is None and shutil.which("nvidia-smi"):
        return f"This machine has an NVIDIA driver, but this PyTorch was built without CUDA. {_INSTALL}."
    return None


def _first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {next(iter(str(error).splitlines()), '')}"[:200]


@cache
def _card_trouble(index: int) -> str | None:
    try:
        (torch.ones(1, device=f"cuda:{index}") + 1).item()
    except RuntimeError as error:
        older = f" {_INSTALL}: the V100, P100 and GTX 10xx need the one for CUDA 12.6." * ("kernel image" in str(error))
        return f"PyTorch cannot run on the GPU cuda:{index} ({_first_line(error)}).{older}"
    return None


@cache
def _triton_trouble(device: torch.device) -> str | None:
    try:
        from qarcade.accelerate import kernels

        with torch.cuda.device(device):
            kernels.add_bias(torch.zeros(1, 1, 1, 1, device=device), torch.ones(1, device=device), relu=True).item()
    except Exception as error:  # an import, a C compiler, a header or the card itself may be what is missing
        return (
            f"Triton cannot run here ({_first_line(error)}), so PyTorch's slower kernels are used. It needs a "
            "recent card, gcc and Python's headers (python3-dev); on Windows, WSL2."
        )
    return None


class MappedHostMemory:
    """Host memory that kernels reach over the bus, so a small card runs the same graphs as a large one."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self._bytes = torch.empty(shape, dtype=torch.uint8)
        address, runtime, mapped = self._bytes.data_ptr(), torch.cuda.cudart(), ctypes.c_uint64()
        refusal = QarcadeError("The driver refused to lock host memory for replay. Set a smaller replay_size.")
        if runtime.cudaHostRegister(address, self._bytes.nbytes, _PORTABLE_AND_MAPPED) != runtime.cudaError.success:
            raise refusal
        weakref.finalize(self, runtime.cudaHostUnregister, address)
        # On Windows and WSL2 the card sees it at another address. PyTorch has no binding that asks for that.
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        if driver.cuMemHostGetDevicePointer_v2(ctypes.byref(mapped), ctypes.c_void_p(address), 0):
            raise refusal
        self.__cuda_array_interface__ = {"shape": shape, "typestr": "|u1", "data": (mapped.value, False), "version": 2}
