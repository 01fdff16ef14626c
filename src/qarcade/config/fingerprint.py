"""Telling whether two pieces of the user's code are the same, with all of theirs that they use."""

import dis
import hashlib
import inspect
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import is_dataclass
from enum import Enum
from functools import partial
from numbers import Number
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

PYTHON = "{}.{}".format(*sys.version_info)
"""Code is read as bytecode, so fingerprints compare only within one version of Python."""

_LIBRARIES = [Path(sysconfig.get_path("stdlib")).resolve(), Path(__file__).parents[1].resolve()]
_OPERANDS = {*dis.hasname, *dis.haslocal, *dis.hasfree, *dis.hascompare, dis.opmap["BINARY_OP"]}
_DEVICE = re.compile(r"cpu|mps|cuda(:\d+)?")


def fingerprint(*things: object) -> str:
    words = "\n".join(word for thing in things for word in _Reader().words(thing))
    return f"{PYTHON}:{hashlib.sha256(words.encode(errors='replace')).hexdigest()[:16]}"


def differ(first: object, second: object) -> bool:
    """Whether two stored fingerprints are known to be of different things."""
    return all(str(each).startswith(f"{PYTHON}:") for each in (first, second)) and first != second


def is_users(thing: object) -> bool:
    """Whether a module, class or function is not from an installed library."""
    if isinstance(thing, type):
        thing = sys.modules.get(thing.__module__, ModuleType("__main__"))
    scope = thing.__globals__ if isinstance(thing, FunctionType) else getattr(thing, "__dict__", {})
    if not isinstance(file := scope.get("__file__"), str):
        return bool(scope.get("__name__", "__main__") == "__main__")  # a notebook or a prompt, unlike a built-in module
    path = Path(file).resolve()
    return not {"site-packages", "dist-packages"} & set(path.parts) and not any(map(path.is_relative_to, _LIBRARIES))


class _Reader:
    def __init__(self) -> None:
        self._seen: dict[int, object] = {}

    def words(self, thing: Any) -> Iterator[str]:
        if thing is None or isinstance(thing, Number | str | bytes | Enum):
            yield "device" if isinstance(thing, str) and _DEVICE.fullmatch(thing) else str(thing)
        elif isinstance(thing, tuple):
            yield from self._all(thing)
        elif id(thing) not in self._seen:
            self._seen[id(thing)] = thing
            yield from self._compound(thing)

    def _all(self, things: Iterable[object]) -> Iterator[str]:
        for thing in things:
            yield from self.words(thing)

    def _compound(self, thing: Any) -> Iterator[str]:
        if isinstance(thing, list | dict):
            yield from self._all(thing.items() if isinstance(thing, dict) else thing)
        elif isinstance(thing, set | frozenset):
            yield from sorted(self._all(thing))
        elif isinstance(thing, partial) and isinstance(thing.func, FunctionType) and is_users(thing.func):
            yield from self._function(thing.func, thing.keywords)
            yield from self._all(thing.args)
        elif isinstance(thing, partial):
            yield from self._all((thing.func, thing.args, sorted(thing.keywords.items())))
        elif isinstance(thing, MethodType | staticmethod | classmethod | property):
            yield from self.words(thing.fget if isinstance(thing, property) else thing.__func__)
        elif isinstance(thing, FunctionType) and is_users(function := inspect.unwrap(thing)):
            yield from self._function(function, {})
        elif isinstance(thing, type) and is_users(thing):
            members = [value for name, value in vars(thing).items() if callable(value) or not name.startswith("_")]
            yield from self._all((*thing.__bases__, *filter(_is_fixed, members)))
        elif isinstance(thing, SimpleNamespace) or is_dataclass(thing):
            yield from self.words(getattr(thing, "__dict__", None))
        elif isinstance(thing, type) or inspect.isroutine(thing):
            yield getattr(thing, "__name__", "")
        else:
            yield from self._all((type(thing), str(getattr(thing, "shape", ""))))

    def _function(self, function: FunctionType, given: dict[str, Any]) -> Iterator[str]:
        names: list[str] = []
        yield from self._code(function.__code__, names)
        parameters = inspect.signature(function).parameters.values()
        yield from self.words(
            {each.name: each.default for each in parameters if each.default is not each.empty} | given
        )
        used = [function.__globals__.get(name, sys.modules.get(name)) for name in names if not name.startswith("__")]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # not assigned yet
                used.append(cell.cell_contents)
        for module in [each for each in used if isinstance(each, ModuleType) and is_users(each)]:
            used += [vars(module).get(name) for name in names if not name.startswith("__")]
        yield from self._all(each for each in used if each is not None and _is_fixed(each))

    def _code(self, code: CodeType, names: list[str]) -> Iterator[str]:
        names += code.co_names
        for step in dis.get_instructions(code):
            if isinstance(step.argval, CodeType):
                yield from self._code(step.argval, names)
            elif step.opcode in dis.hasconst or step.opname == "LOAD_SMALL_INT":
                yield from self.words(step.argval)
            elif step.opcode in _OPERANDS or step.opname.startswith("UNARY"):
                yield f"{step.argval}" if step.arg is not None else step.opname


def _is_fixed(value: object) -> bool:
    """A list, a table or an object that code refers to may be a log that grows. What it builds is read instead."""
    constant = isinstance(value, Number | str | bytes | Enum | frozenset) or (
        isinstance(value, tuple) and all(map(_is_fixed, value))
    )
    return constant or inspect.isroutine(value) or isinstance(value, type | partial | property)
