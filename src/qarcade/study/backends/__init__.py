"""Backends decide where and when a job runs, and nothing else."""

from importlib import import_module
from importlib.util import find_spec

from qarcade.errors import QarcadeError, unknown_name
from qarcade.study.backends.backend import Backend

# Each backend's class, and the library that it needs beyond qarcade's own.
_BACKENDS = {"local": ("LocalBackend", None), "ray": ("RayBackend", "ray"), "slurm": ("SlurmBackend", "submitit")}


def find_backend(name: str) -> type[Backend]:
    if (name := name.strip().lower()) not in _BACKENDS:
        raise QarcadeError(unknown_name("engine", name, _BACKENDS))
    class_name, library = _BACKENDS[name]
    if library and not find_spec(library):
        raise QarcadeError(f"--engine {name} needs {library}. Install it with: pip install {library}")
    backend: type[Backend] = getattr(import_module(f"{__name__}.{name}"), class_name)
    return backend
