"""Showing pictures in a window, at the speed of the game."""

import os
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any

from qarcade.emulators.single import Picture
from qarcade.errors import QarcadeError

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")


def has_display() -> bool:
    """Whether a window would be seen, or SDL_VIDEODRIVER asks for one regardless."""
    if os.environ.get("SDL_VIDEODRIVER"):
        return True
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        return False
    import pygame

    try:
        pygame.display.init()
        return pygame.display.get_driver() not in ("offscreen", "dummy")  # SDL's answers to a dead DISPLAY
    except pygame.error:
        return False
    finally:
        pygame.display.quit()


def show_pictures(
    title: str, pictures: Iterable[Picture], rate: int, hear: Callable[[Any], None] | None = None
) -> None:
    """Return when the pictures run out, or on Escape, q or the close button. `hear` gets the other events."""
    import pygame

    with ExitStack() as stack:
        try:
            pygame.display.init()
        except pygame.error as error:
            raise QarcadeError(f"Cannot open a window: {error}.") from None
        stack.callback(pygame.display.quit)
        pygame.display.set_caption(title)
        due = time.monotonic()
        for picture in pictures:
            image = pygame.image.frombuffer(picture.tobytes(), picture.shape[1::-1], "RGB")
            window = pygame.display.get_surface() or pygame.display.set_mode(image.get_size(), pygame.RESIZABLE)
            place = image.get_rect().fit(window.get_rect())
            window.fill("black")
            window.blit(
                image if place.size == image.get_size() else pygame.transform.smoothscale(image, place.size), place
            )
            time.sleep(max(due - time.monotonic(), 0))
            pygame.display.flip()
            due = max(due + 1 / rate, time.monotonic())  # no rush to catch up after a stall
            for event in pygame.event.get():
                pressed = event.key if event.type == pygame.KEYDOWN else None
                if event.type == pygame.QUIT or pressed in (pygame.K_ESCAPE, pygame.K_q):
                    return
                if hear:
                    hear(event)
