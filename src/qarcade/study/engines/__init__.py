"""Engines decide where and when a job runs, and nothing else."""

from importlib import import_module
from importlib.util import find_spec

from qarcade.errors import QarcadeError, unknown_name
from qarcade.study.engines.engine import Engine

# Each engine's class, and the library that it needs beyond qarcade's own.
_ENGINES = {"local": ("LocalEngine", None), "ray": ("RayEngine", "ray"), "slurm": ("SlurmEngine", "submitit")}


def find_engine(name: str) -> type[Engine]:
    if (name := name.strip().lower()) not in _ENGINES:
        raise QarcadeError(unknown_name("engine", name, _ENGINES))
    class_name, library = _ENGINES[name]
    if library and not find_spec(library):
        raise QarcadeError(f"--engine {name} needs {library}. Install it with: pip install {library}")
    engine: type[Engine] = getattr(import_module(f"{__name__}.{name}"), class_name)
    return engine
