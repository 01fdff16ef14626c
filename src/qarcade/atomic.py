"""Files that are either whole or absent."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

PARTIAL = ".partial"
PATIENCE = (0.01, 0.05, 0.2, 0.5, 1, 2, 4)  # seconds


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(path.name + PARTIAL)
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        _rename(partial, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def _rename(source: Path, target: Path) -> None:
    if sys.platform == "win32":
        for pause in PATIENCE:  # Windows refuses while a reader has the file open
            with suppress(PermissionError):
                source.replace(target)
                return
            time.sleep(pause)
        source.replace(target)
        return
    source.replace(target)
    with suppress(OSError):  # a rename outlives a power cut only once its folder is synced, where folders can be
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
