"""Finding the line of a value in a TOML file, which tomllib does not keep."""

import re
from collections.abc import Iterator

Address = tuple[str | int, ...]
"""The keys and indices that lead to a value, such as ("layers", 2, "branches", 0, 1)."""

_STRING = r""""{3}[\s\S]*?"{3}|'{3}[\s\S]*?'{3}|"(?:\\.|[^"\\\n])*"|'[^'\n]*'"""
_TOKEN = re.compile(
    rf"(?m)\#.*|(?P<header>^[ \t]*\[+[ \t]*(?=[a-zA-Z]))?(?P<word>{_STRING}|[\w-]+)(?P<equals>[ \t]*=)?"
)


def normal_key(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def longest_dotted_key(text: str) -> int:
    """The most parts in one key, as in a.b.c."""
    bare = re.sub(rf"\#.*|{_STRING}", "_", text)
    return 1 + max(chain.count(".") for chain in re.split(r"[\n=,\[\]{}]", bare))


def find_line(text: str, data: object, address: Address) -> int | None:
    """The line of the first key or string at `address`, or else of the nearest thing around it.

    The n-th use of a word in the parsed data is its n-th use in the text.
    """
    words = list(_words(data, ()))
    while address and not any(at[: len(address)] == address for at, _ in words):
        address = address[:-1]
    if not address:
        return None
    found, word = next((at, word) for at, word in words if at[: len(address)] == address)
    uses = [at for at, other in words if other == word]
    offsets = [
        token.start("word")
        for token in _TOKEN.finditer(text)
        if token["word"] and (normal_key(token["word"].strip("\"'")), bool(token["equals"] or token["header"])) == word
    ]
    if len(offsets) != len(uses):  # spelt with escapes, or as a repeated [[table]] header
        return None
    return text.count("\n", 0, offsets[uses.index(found)]) + 1


def _words(value: object, address: Address) -> Iterator[tuple[Address, tuple[str, bool]]]:
    """Every key and string in order, with its address and whether it is a key."""
    if isinstance(value, str):
        yield address, (normal_key(value), False)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _words(item, (*address, index))
    elif isinstance(value, dict):
        for key, item in value.items():
            yield (*address, key), (key, True)
            yield from _words(item, (*address, key))
