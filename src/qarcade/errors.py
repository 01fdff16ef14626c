"""The one error that users see, and help in wording it."""

import sys
from collections.abc import Callable, Iterable
from difflib import get_close_matches

Say = Callable[[str], None]  # tells the user something that is not an error


class QarcadeError(Exception):
    """A problem that the user can fix. Its message is one line, naming the cause and the remedy."""


def to_stderr(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def unknown_name(kind: str, name: str, known: Iterable[str]) -> str:
    """Say that `name` is no known `kind`, with the nearest match or else the choices."""
    choices = sorted(known)
    shown = name[:80]
    if nearest := get_close_matches(shown.lower(), choices, n=1):
        return f"Unknown {kind} {shown!r}. Did you mean {nearest[0]!r}?"
    listing = ", ".join(choices[:20]) + (", ..." if len(choices) > 20 else "")
    return f"Unknown {kind} {shown!r}. Choose from: {listing}."
