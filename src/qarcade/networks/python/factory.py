"""Networks written in Python: a factory takes the observation shape and returns a module."""

from __future__ import annotations

import ast
import hashlib
import inspect
import sys
import textwrap
import traceback
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from qarcade.errors import QarcadeError, unknown_name
from qarcade.networks.network import Network, Shape, Stage

if TYPE_CHECKING:
    from torch import nn

Factory = Callable[..., Any]

# Modules that network files imported from their own folders.
_siblings: set[str] = set()


def _digest(source: str) -> str:
    return hashlib.sha256(textwrap.dedent(source).strip().encode()).hexdigest()


class PythonNetwork(Network):
    python = True
    factory_name: str
    digests: set[str]
    """Hashes of the factory and of its file, so that a run reopens with either a path or a callable."""
    _path: Path | None

    @contextmanager
    def _running(self, doing: str) -> Iterator[None]:
        """Turn whatever the user's code raises into one line."""
        label = self.description["factory"]
        try:
            yield
        except QarcadeError as error:
            raise QarcadeError(f"{label}: {error}") from None
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if Path(frame.filename) == self._path]
            place = f"{label}, line {lines[-1]}" if lines else label
            cause = " ".join(f"{type(error).__name__}: {error}".split())
            raise QarcadeError(f"{place}: {doing} raised {cause:.400}") from error

    @abstractmethod
    def _make(self, observation_shape: Shape) -> object:
        """Call the factory."""

    def build(self, observation_shape: Shape) -> nn.Module:
        return self._probe(observation_shape)[0]

    def stages(self, observation_shape: Shape) -> list[Stage]:
        import torch

        with torch.random.fork_rng(devices=[]):
            return self._probe(observation_shape)[1]

    def _probe(self, observation_shape: Shape) -> tuple[nn.Module, list[Stage]]:
        from torch import nn

        from qarcade.networks.python.measure import probe

        shape = tuple(observation_shape)
        with self._running(f"calling the factory with the observation shape {shape}"):
            module = self._make(shape)
            if not isinstance(module, nn.Module):
                raise QarcadeError(f"the factory returned {type(module).__name__}. Return a torch.nn.Module.")
        with self._running(f"running the network on observations of shape {shape}"):
            return module, probe(module, shape)


class CallableNetwork(PythonNetwork):
    """A factory that the caller has already imported. Only its own definition is hashed, not its script."""

    def __init__(self, factory: Factory) -> None:
        if hasattr(factory, "state_dict") and not isinstance(factory, type):
            raise QarcadeError("net takes a factory, not a module. Pass net=lambda shape: MyNetwork(shape).")
        self._factory = factory
        named = factory.func if isinstance(factory, partial) else factory
        self.factory_name = getattr(named, "__name__", type(named).__name__).strip("<>")
        self.name = self.factory_name
        self._path, self.digests, digest = None, set(), None
        # A lambda's source is the whole statement around it, which differs when the run is reopened.
        if self.factory_name != "lambda":
            try:
                digest = _digest(inspect.getsource(factory))
                self.digests = {digest, _digest("".join(inspect.findsource(factory)[0]))}
                self._path = Path(inspect.getfile(factory))
            except (OSError, TypeError):
                pass  # typed at a prompt, or not a function or class
        self.description = {"name": self.name, "factory": self.factory_name, "sha256": digest}

    def _make(self, observation_shape: Shape) -> object:
        return self._factory(observation_shape)


class FileNetwork(PythonNetwork):
    """A factory in a file, which is read and hashed here, and run only by `load`."""

    _path: Path

    def __init__(self, path: Path, factory_name: str) -> None:
        if not path.is_file():
            raise QarcadeError(f"There is no network file at {path}.")
        if not factory_name.isidentifier():
            raise QarcadeError(f"Name the function that builds the network, as in {path}:build.")
        self._path = path.resolve()
        self.factory_name = factory_name
        self.name = f"{path.stem}.{factory_name}"
        try:
            source = decode_source(path.read_bytes())
            self._tree = ast.parse(source, self._path)
        except (OSError, SyntaxError, ValueError) as error:
            raise QarcadeError(f"{path} cannot be read as Python: {error}.") from None
        self.description = {
            "name": self.name,
            "factory": f"{path.name}:{factory_name}",
            "sha256": _digest(source),
        }
        self.digests = {_digest(source)}
        for node in self._tree.body:
            if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == factory_name:
                first = min(part.lineno for part in (node, *node.decorator_list))
                self.digests.add(_digest("\n".join(source.split("\n")[first - 1 : node.end_lineno])))

    def load(self) -> None:
        """Run the very text that was hashed."""
        # Another folder's file may have had a sibling of the same name.
        while _siblings:
            sys.modules.pop(_siblings.pop(), None)
        module = ModuleType(f"qarcade_network_{_digest(str(self._path) + self.description['sha256'])[:16]}")
        module.__file__ = str(self._path)
        sys.modules[module.__name__] = module  # dataclasses and torch.compile look it up
        with self._running("importing the file"), self._beside_siblings():
            exec(compile(self._tree, self._path, "exec", dont_inherit=True), vars(module))
            factories = {name: value for name, value in vars(module).items() if callable(value)}
            if self.factory_name not in factories:
                raise QarcadeError(unknown_name("factory", self.factory_name, factories))
        self._factory = factories[self.factory_name]

    def _make(self, observation_shape: Shape) -> object:
        with self._beside_siblings():
            return self._factory(observation_shape)

    @contextmanager
    def _beside_siblings(self) -> Iterator[None]:
        folder, before = self._path.parent, set(sys.modules)
        sys.path.insert(0, str(folder))
        try:
            yield
        finally:
            sys.path.remove(str(folder))
            for name in set(sys.modules) - before:
                top = name.partition(".")[0]
                origin = Path(getattr(sys.modules[name], "__dict__", {}).get("__file__") or "")
                if origin == folder / f"{top}.py" or origin.is_relative_to(folder / top):
                    _siblings.add(name)
