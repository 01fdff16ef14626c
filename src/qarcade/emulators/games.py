"""The games that ALE can run, and the ways people spell them."""

import re
from collections.abc import Iterable
from functools import cache

from qarcade.errors import QarcadeError, unknown_name

# ALE lists these two-player ROMs, but loading one exits the process.
_UNSUPPORTED = ("combat", "joust", "maze_craze", "warlords")
_GYM_ID = re.compile(r"(?:ale[_-]?py:)?(?:ale/)?(.*?)((?:-ram)?(?:noframeskip|deterministic)?(?:-v\d+)?)")


@cache
def game_names() -> list[str]:
    from ale_py import roms

    return sorted(set(roms.get_all_rom_ids()) - set(_UNSUPPORTED))


def resolve_game(spelling: str) -> str:
    """ALE's name for `Breakout`, `ALE/Breakout-v5`, `Space Invaders`, `Q*bert` and the like."""
    name = _split_id(spelling)[0]
    if game := game_of_plain_name(name):
        return game
    if game := _spelled(name, _UNSUPPORTED):
        raise QarcadeError(f"ALE cannot run {game} with one player. See `qarcade games`.")
    raise QarcadeError(unknown_name("game", name, game_names()))


def game_of_plain_name(name: str) -> str | None:
    """For a name that may as well be a folder's, where `pong-v2` is no Gymnasium id."""
    return _spelled(name, game_names())


def id_notice(spelling: str) -> str | None:
    """A warning for a Gymnasium id, whose suffix implies emulator settings that are not taken."""
    if not _split_id(spelling)[1]:
        return None
    return (
        f"{spelling} names the game only: sticky actions, frame skip and observations "
        "come from the recipe, not from the id."
    )


def _split_id(spelling: str) -> tuple[str, str]:
    found = _GYM_ID.fullmatch(" ".join(spelling[:200].lower().split()))
    assert found  # the pattern matches any single line
    return found[1], found[2]


def _spelled(name: str, games: Iterable[str]) -> str | None:
    letters = _letters(name.lower())
    return next((game for game in games if _letters(game) == letters), None)


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.replace("'s", ""))
