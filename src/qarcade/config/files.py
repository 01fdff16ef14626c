"""Reading the TOML files that users write: networks, recipes and studies."""

import re
import tomllib
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qarcade.config.lines import find_line, longest_dotted_key, normal_key
from qarcade.errors import QarcadeError, unknown_name

MAX_FILE_BYTES = 256_000
MAX_NESTING = 40


@dataclass(frozen=True)
class TomlFile:
    """A parsed file. Keys are lower case, with underscores for hyphens."""

    path: Path
    text: str
    data: dict[str, Any]

    def error(self, message: str, *address: str | int | None) -> QarcadeError:
        """An error naming this file, and the line of the value at `address` if there is one."""
        line = find_line(self.text, self.data, tuple(part for part in address if part is not None))
        return QarcadeError(f"{self.path}, line {line}: {message}" if line else f"{self.path}: {message}")


def builtin_names(folder: Path) -> list[str]:
    return sorted(path.stem for path in folder.glob("*.toml"))


def find_toml(kind: str, name: str | Path, builtins: Path, base: Path | None = None) -> Path:
    """The file for a built-in name, in any letter case, or for a path relative to `base`."""
    names = builtin_names(builtins)
    if isinstance(name, str) and name.strip().lower() in names:
        return builtins / f"{name.strip().lower()}.toml"
    path = (base or Path()) / Path(name).expanduser()
    if path.is_file():
        return path
    if path.suffix or len(Path(name).parts) > 1:
        raise QarcadeError(f"There is no {kind} file at {path}.")
    raise QarcadeError(unknown_name(kind, str(name), names))


def split_scale(net: str) -> tuple[str, str]:
    """A network's name or path, and its ending such as @2, which may be empty."""
    found = re.fullmatch(r"(.+?) *(@[^@/\\:]*)", net.strip())
    return (found[1], found[2]) if found and not Path(net).is_file() and ".toml" not in found[2].lower() else (net, "")


def read_toml(path: Path) -> TomlFile:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise QarcadeError(f"{path} is larger than the limit of {MAX_FILE_BYTES // 1000} kB.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        if longest_dotted_key(text) > MAX_NESTING:  # the parser's time and memory grow with its square
            raise RecursionError
        return TomlFile(path, text, _with_normal_keys(tomllib.loads(text), depth=0))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise QarcadeError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None
    except RecursionError:
        raise QarcadeError(f"{path} is nested deeper than the limit of {MAX_NESTING} levels.") from None
    except ValueError as error:
        raise QarcadeError(f"{path} is not valid TOML: {error}.{_pasted(text, str(error))}") from None


def _pasted(text: str, problem: str) -> str:
    """What a web page, a chat or a word processor left on the line that the parser stopped at."""
    found = re.search(r"at line (\d+)", problem)
    line = text.split("\n")[int(found[1]) - 1] if found else ""
    if line.lstrip().startswith(("```", "~~~")):
        return " That is a Markdown code fence. Remove it, and its partner."
    odd = next(
        (character for character in line.partition("#")[0] if not (character.isascii() or character.isalpha())), ""
    )
    return (
        odd
        and f" That line has a {unicodedata.name(odd, 'strange character').lower()}. Type the plain character instead."
    )


def _with_normal_keys(value: Any, depth: int) -> Any:
    if depth > MAX_NESTING:
        raise RecursionError
    if isinstance(value, list):
        return [_with_normal_keys(item, depth + 1) for item in value]
    if not isinstance(value, Mapping):
        return value
    table = {}
    for key, item in value.items():
        if normal_key(key) in table:
            raise ValueError(f"{key!r} is set twice")
        table[normal_key(key)] = _with_normal_keys(item, depth + 1)
    return table
