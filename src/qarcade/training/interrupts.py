"""Ctrl-C, SIGTERM and a closing terminal, held back until the loop is at a point where it can save."""

import signal
import threading
from pathlib import Path
from typing import Any

from qarcade.config.machine import STOP_SIGNALS


class Interrupted(KeyboardInterrupt):
    """Training was stopped by a signal, and has been saved."""

    def __init__(self, signal_number: int, folder: Path) -> None:
        super().__init__(f"Training was interrupted and saved in {folder}.")
        self.signal_number, self.folder = signal_number, folder


class Interrupts:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._received: int | None = None
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> "Interrupts":
        if threading.current_thread() is threading.main_thread():  # no other thread may handle signals
            for number in STOP_SIGNALS:
                if (
                    number in (signal.SIGINT, signal.SIGTERM) or signal.getsignal(number) != signal.SIG_IGN
                ):  # as nohup asks
                    self._previous[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def check(self) -> None:
        if self._received is not None:
            raise Interrupted(self._received, self._folder)

    def _note(self, number: int, _frame: object) -> None:
        self._received = number
