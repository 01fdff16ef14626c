"""A person and an agent, each at the same game from the same seed."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from qarcade.config.code import Factory
from qarcade.config.protocols import find_protocol
from qarcade.config.run_config import MAX_SEED, check_seed
from qarcade.config.settings import make_settings
from qarcade.emulators.games import resolve_game
from qarcade.emulators.single import FRAMES_PER_SECOND, Picture
from qarcade.errors import QarcadeError
from qarcade.networks import NetworkChoice
from qarcade.runs.folder import BUNDLED_AGENTS, CONFIG, Run
from qarcade.scoring.agent import load
from qarcade.watching.keyboard import Keyboard
from qarcade.watching.panes import Pane, paint_panes
from qarcade.watching.seat import Seat, processor, start_game, watchable
from qarcade.watching.sheet import check_scale
from qarcade.watching.window import has_display, show_pictures

KEYS = "Arrows move, space fires, P pauses, R starts a new game, Esc quits"


@dataclass
class Match:
    """The last game, as it stood when the window closed."""

    game: str
    person: float = 0.0
    agent: float | None = None
    seconds: float = 0.0


def play_beside(
    game: str | os.PathLike[str],
    *,
    agent: str | os.PathLike[str] | None = None,
    protocol: str = "nature",
    scale: int = 3,
    seed: int = 0,
    mode: int | str | None = None,
    difficulty: int | str | None = None,
    best: bool = False,
    net: NetworkChoice | None = None,
    loss: str | Factory | None = None,
) -> Match:
    """Open a window in which the keyboard plays `game`, beside `agent` or else any bundled one. `game` may be a run."""
    if agent is None and (Path(game).expanduser() / CONFIG).is_file():
        agent, game = game, Run(game).config.game
    name, rules = resolve_game(str(game)), find_protocol(protocol)
    check_scale(scale)
    check_seed(seed)
    agent = agent or (BUNDLED_AGENTS / name if (BUNDLED_AGENTS / name).is_dir() else None)
    config = watchable(agent, mode, difficulty) if agent else None
    if config and config.game != name:
        raise QarcadeError(f"{agent} plays {config.game}, not {name}.")
    variant = {
        "mode": "default" if mode is None else mode,
        "difficulty": "default" if difficulty is None else difficulty,
    }
    settings = config.settings if config else make_settings(variant)
    if not has_display():
        raise QarcadeError("Playing needs a display and a keyboard. Without one, `qarcade watch` records the agent.")
    rival = load(agent, net=net, loss=loss, best=best) if agent else None
    hardware, keyboard, result = processor(), Keyboard(), Match(settings.variant.of(name))

    def one_game(number: int) -> Iterator[Picture]:
        own_seed = (seed + number) % (MAX_SEED + 1)
        own = start_game(name, settings, rules, own_seed)
        seat = Seat(rival, config, rules, own_seed, hardware, frames_each=1) if rival and config else None
        while keyboard.restarts == number:
            panes = [Pane("You", own.colour, own.score, own.ended)]
            panes += [seat.pane("The agent", advance=not keyboard.waiting)] if seat else []
            action = keyboard.action()
            if not (keyboard.waiting or own.ended):
                own.press(action)
            if own.frames:  # a new game that nobody began is no result
                result.person, result.seconds = own.score, own.frames / FRAMES_PER_SECOND
                result.agent = seat.game.score if seat else None
            yield paint_panes(panes, _footer(panes, keyboard.waiting), scale)

    def pictures() -> Iterator[Picture]:
        while True:
            yield from one_game(keyboard.restarts)

    with hardware.tuned(seed):
        show_pictures(f"qarcade: {result.game}", pictures(), FRAMES_PER_SECOND, keyboard.hear)
    return result


def _footer(panes: list[Pane], waiting: bool) -> str:
    if not all(pane.ended for pane in panes):
        return f"Press a key. {KEYS}" if waiting else KEYS
    gap = panes[0].score - panes[-1].score
    verdict = "Game over" if len(panes) == 1 else "You win" if gap > 0 else "The agent wins" if gap < 0 else "A draw"
    return f"{verdict}. R starts a new game, Esc quits"
