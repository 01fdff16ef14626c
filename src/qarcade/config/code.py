"""Users' Python: a network, a loss, an optimizer or an augmentation. A run stores its name and hash, never the code."""

import ast
import hashlib
import inspect
import re
import sys
import textwrap
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any

from qarcade.config.fingerprint import differ, fingerprint
from qarcade.config.settings import PARTS, is_own
from qarcade.errors import QarcadeError, unknown_name

Factory = Callable[..., Any]

_ADDRESS = re.compile(r"(.+\.py)(?::([^:/\\]*))?", re.IGNORECASE)
_siblings: set[str] = set()  # modules that users' files imported from their own folders


def split_address(address: object) -> tuple[str, str] | None:
    """The path and the name in "file.py:name". A drive letter's colon stays in the path."""
    found = _ADDRESS.fullmatch(str(address).strip())
    return (found[1], found[2] or "") if found else None


def anchored(address: Any, base: Path | None) -> Any:
    """An address, or each in a list, that holds from any working directory. Other values pass unchanged."""
    if isinstance(address, list):
        return [anchored(each, base) for each in address]
    found = split_address(address)
    return f"{((base or Path()) / Path(found[0]).expanduser()).resolve()}:{found[1]}" if found else address


def with_anchored_parts(values: Mapping[str, Any], base: Path | None) -> dict[str, Any]:
    return {key: anchored(value, base) if key in PARTS else value for key, value in values.items()}


def find_code(given: object, base: Path | None = None) -> "Code":
    """Read and hash a callable or a file, without running any of it."""
    if callable(given):
        return Code(given)
    path, name = split_address(given) or (str(given), "")
    return FileCode((base or Path()) / Path(path).expanduser(), name)


def take_parts(values: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, "Code"]]:
    """The settings with a short name for each of the user's parts, and those parts."""
    own = {key: find_code(values[key]) for key in PARTS if is_own(values.get(key))}
    names = {key: code.label if isinstance(code, FileCode) else f"python:{code.label}" for key, code in own.items()}
    return {**values, **names}, own


def reopen_part(key: str, description: Mapping[str, Any], given: object) -> "Code":
    if given is None:
        raise QarcadeError(
            f"This run has its own {key}, {description.get('factory')!r:.80}, and opening a run executes no code. "
            f"If you trust the code, pass it again: {key}= in Python, --set {key}=FILE.py:NAME to resume"
            + (", or --loss FILE.py:NAME to play." if key == "loss" else ".")
        )
    (code := find_code(given)).check_against(description)
    code.check_fingerprint(description)
    return code


def _digest(source: str) -> str:
    return hashlib.sha256(textwrap.dedent(source).strip().encode()).hexdigest()


class Code:
    """A callable that the caller has already imported. Only its own definition is hashed, not its script."""

    def __init__(self, factory: Factory) -> None:
        self.factory = named = factory
        while isinstance(named, partial):
            named = named.func
        self.name = self.short_name = self.label = getattr(named, "__name__", type(named).__name__).strip("<>")
        self._path, self._sha256 = None, None
        self._digests = set[str]()  # of the definition and of its file, so that either reopens a run
        # A lambda's source is the whole statement around it. Code typed at a prompt has none.
        if self.name != "lambda":
            with suppress(OSError, TypeError):
                self._sha256 = _digest(inspect.getsource(factory))
                self._digests = {self._sha256, _digest("".join(inspect.findsource(factory)[0]))}
                self._path = Path(inspect.getfile(factory))

    @cached_property
    def description(self) -> dict[str, Any]:
        """This runs a file's code."""
        return {
            "name": self.name,
            "factory": self.label,
            "sha256": self._sha256,
            "fingerprint": fingerprint(self.factory),
        }

    @property
    def address(self) -> str:
        return f"{self._path}:{self.short_name}"

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.factory(*arguments, **keywords)

    def check_against(self, description: Mapping[str, Any]) -> None:
        """Refuse code that is not what a run stored. Nothing of it has run yet."""
        label, digest = str(description.get("factory")), description.get("sha256")
        renamed = self.short_name != label.rpartition(":")[2]
        if digest is not None and self._digests and (renamed or str(digest) not in self._digests):
            raise self.changed(label, f"its {'name' if renamed else 'SHA-256'} differs")

    def check_fingerprint(self, description: Mapping[str, Any]) -> None:
        """Lambdas are spelt in many ways, so only what they build can be held against a run."""
        label = str(description.get("factory"))
        comparable = self.short_name == label.rpartition(":")[2] != "lambda"
        if comparable and differ(description.get("fingerprint"), self.description["fingerprint"]):
            raise self.changed(label, "its arguments, or code or values that it uses, differ")

    def changed(self, label: str, difference: str) -> QarcadeError:
        return QarcadeError(
            f"{self.label} is not the code that this run trained ({label!r:.80}): {difference}. Pass it as it was then."
        )

    @contextmanager
    def running(self, doing: str, others: Sequence["Code"] = ()) -> Iterator[None]:
        """Turn whatever the user's code raises into one line, with the last place in it or in `others`."""
        try:
            yield
        except QarcadeError as error:
            raise QarcadeError(f"{self.label}: {str(error).removeprefix(f'{self.label}: ')}") from error.__cause__
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            labels = {code._path: code.label for code in (*others, self)}
            places = [
                f"{labels[path]}, line {frame.lineno}" for frame in frames if (path := Path(frame.filename)) in labels
            ]
            place = places[-1] if places else self.label
            cause = " ".join(f"{type(error).__name__}: {error}".split())
            raise QarcadeError(f"{place}: {doing} raised {cause:.400}") from error


class FileCode(Code):
    """A name in a file, which is run only when `factory` is first needed."""

    _path: Path

    def __init__(self, path: Path, name: str) -> None:
        if not path.is_file():
            raise QarcadeError(f"There is no Python file at {path}.")
        if not name.isidentifier():
            raise QarcadeError(f"Name the function or class in the file, as in {path}:build.")
        self._path, self.short_name, self.name, self.label = (
            path.resolve(),
            name,
            f"{path.stem}.{name}",
            f"{path.name}:{name}",
        )
        try:
            source = decode_source(path.read_bytes())
            self._tree = ast.parse(source, self._path)
        except (OSError, SyntaxError, ValueError) as error:
            raise QarcadeError(f"{path} cannot be read as Python: {error}.") from None
        self._sha256 = _digest(source)
        self._digests = {self._sha256}
        for node in self._tree.body:
            if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == name:
                first = min(part.lineno for part in (node, *node.decorator_list))
                self._digests.add(_digest("\n".join(source.split("\n")[first - 1 : node.end_lineno])))

    @cached_property
    def factory(self) -> Factory:  # type: ignore[override]
        """Run the very text that was hashed."""
        while _siblings:  # another folder's file may have had a sibling of the same name
            sys.modules.pop(_siblings.pop(), None)
        module = ModuleType(f"qarcade_user_{_digest(f'{self._path}{self._sha256}')[:16]}")
        module.__file__ = str(self._path)
        sys.modules[module.__name__] = module  # dataclasses and torch.compile look it up
        with self.running("importing the file"), self._beside_siblings():
            exec(compile(self._tree, self._path, "exec", dont_inherit=True), vars(module))
            factories: dict[str, Factory] = {name: value for name, value in vars(module).items() if callable(value)}
            if self.short_name not in factories:
                raise QarcadeError(unknown_name("function or class", self.short_name, factories))
        return factories[self.short_name]

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        factory = self.factory
        with self._beside_siblings():
            return factory(*arguments, **keywords)

    @contextmanager
    def _beside_siblings(self) -> Iterator[None]:
        folder, before = self._path.parent, set(sys.modules)
        sys.path.insert(0, str(folder))
        # Bytecode is told from its source by the second and the size, so a quick edit could go unseen.
        wrote_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        try:
            yield
        finally:
            sys.path.remove(str(folder))
            sys.dont_write_bytecode = wrote_bytecode
            for name in set(sys.modules) - before:
                top = name.partition(".")[0]
                origin = Path(getattr(sys.modules[name], "__dict__", {}).get("__file__") or "")
                if origin == folder / f"{top}.py" or origin.is_relative_to(folder / top):
                    _siblings.add(name)
