"""The one error that users see, and help in wording it."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from typing import TextIO

Say = Callable[[str], None]  # tells the user something that is not an error
NOT_FINITE = "The loss or the weights stopped being finite"  # a study tells a bad trial from a broken one by it


class QarcadeError(Exception):
    """A problem that the user can fix. Its message is one line, naming the cause and the remedy."""


def to_stderr(message: str) -> None:
    with surviving_the_loss_of(sys.stderr):
        print(message, file=sys.stderr, flush=True)


def to_stdout(message: str) -> None:
    with surviving_the_loss_of(sys.stdout):
        print(message, flush=True)


@contextmanager
def surviving_the_loss_of(stream: TextIO) -> Iterator[None]:
    """Once a pipe or a terminal is closed, all that is written to it goes nowhere, and the work goes on."""
    try:
        yield
    except OSError:
        with open(os.devnull, "w") as nowhere, suppress(OSError):  # noqa: PTH123
            os.dup2(nowhere.fileno(), stream.fileno())


def unknown_name(kind: str, name: str, known: Iterable[str]) -> str:
    """Say that `name` is no known `kind`, with the nearest match or else the choices."""
    choices = sorted(known)
    shown = name[:80]
    if nearest := get_close_matches(shown.lower(), choices, n=1, cutoff=0.7):
        return f"Unknown {kind} {shown!r}. Did you mean {nearest[0]!r}?"
    listing = ", ".join(choices[:30]) + (", ..." if len(choices) > 30 else "")
    return f"Unknown {kind} {shown!r}. Choose from: {listing}."
