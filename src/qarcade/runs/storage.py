"""Files of tensors that say when they are damaged."""

import zlib
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from qarcade.atomic import write_atomically
from qarcade.errors import QarcadeError


def cpu_copies(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {
        name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in tensors.items()
    }


def save_tensors(path: Path, tensors: Mapping[str, Tensor], note: str) -> None:
    copies = cpu_copies(tensors)
    write_atomically(path, safetensors.torch.save(copies, {"note": note, "crc32": _checksum(copies, note)}))


def load_tensors(path: Path) -> tuple[dict[str, Tensor], str]:
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise QarcadeError(f"{path} is damaged: {error}.") from None
    note = metadata.get("note", "")
    if metadata.get("crc32") != _checksum(tensors, note):
        raise QarcadeError(f"{path} is damaged: its checksum does not match.")
    return tensors, note


def _checksum(tensors: Mapping[str, Tensor], note: str) -> str:
    checksum = zlib.crc32(note.encode())
    for name in sorted(tensors):
        content = tensors[name].reshape(-1).view(torch.uint8).numpy()
        checksum = zlib.crc32(content.data, zlib.crc32(name.encode(), checksum))
    return str(checksum)
