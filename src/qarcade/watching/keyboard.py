"""Keys as a joystick."""

from typing import Any

_DIRECTIONS = {
    "up": "UP",
    "w": "UP",
    "down": "DOWN",
    "s": "DOWN",
    "left": "LEFT",
    "a": "LEFT",
    "right": "RIGHT",
    "d": "RIGHT",
}
_CONTROLS = _DIRECTIONS | {"space": "FIRE"}


class Keyboard:
    def __init__(self) -> None:
        self._held: list[str] = []
        self._tapped: list[str] = []
        self.waiting = True
        """Until the first key, and in a pause."""
        self.restarts = 0

    def hear(self, event: Any) -> None:
        import pygame

        if event.type == pygame.WINDOWFOCUSLOST:
            self.waiting = True
        if event.type not in (pygame.KEYDOWN, pygame.KEYUP):
            return
        key = pygame.key.name(event.key)
        self._held = [held for held in self._held if held != key]
        if event.type == pygame.KEYDOWN and key in _CONTROLS:
            self._held.append(key)
            self._tapped.append(key)
            self.waiting = False
        elif event.type == pygame.KEYDOWN and key in ("p", "r"):
            self.waiting = key == "r" or not self.waiting
            self.restarts += key == "r"

    def action(self) -> str:
        """A tap between two frames counts for one. Of opposite directions, the later wins."""
        pressed, self._tapped = [_CONTROLS[key] for key in (*self._tapped, *self._held)], []
        axes = (("UP", "DOWN"), ("LEFT", "RIGHT"), ("FIRE",))
        name = "".join(next((each for each in reversed(pressed) if each in axis), "") for axis in axes)
        return name or "NOOP"
