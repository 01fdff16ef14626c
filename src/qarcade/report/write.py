"""From run folders to a report on disk."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from qarcade.atomic import write_atomically
from qarcade.errors import QarcadeError, unknown_name

DEFAULT_MARGIN = 0.1
FIGURE_FORMATS = ("pdf", "png")

AnyPath = str | os.PathLike[str]


def write_report(
    folders: AnyPath | Iterable[AnyPath],
    out: AnyPath | None = None,
    *,
    clips: bool = True,
    nets: Sequence[str] = (),
    export: AnyPath | None = None,
    figure_format: str = "pdf",
    margin: float = DEFAULT_MARGIN,
) -> Path:
    """Write one HTML page on the runs in `folders`, and return its path.

    `out` defaults to report.html: in the folder if there is one, else in the working directory.
    `nets` are the `file.py:factory` networks of the runs, which only their clips need.
    `export` is a folder for the figures and tables. `margin` is the share within which two arms match.
    """
    given = [folders] if isinstance(folders, str | os.PathLike) else folders
    paths = [Path(folder).expanduser() for folder in given]
    page = Path(out).expanduser() if out else (paths[0] if len(paths) == 1 else Path()) / "report.html"
    if page.suffix.lower() not in (".html", ".htm") or page.is_dir():
        raise QarcadeError(f"--out names the page to write, such as report.html, not {page}.")
    if figure_format.lower() not in FIGURE_FORMATS:
        raise QarcadeError(unknown_name("figure format", figure_format, FIGURE_FORMATS))
    if not 0 < margin < 1:
        raise QarcadeError(f"--margin is a share between 0 and 1, such as 0.1 for 10%, not {margin:g}.")

    # A run draws its curve from this package, and needs neither SciPy nor Jinja.
    from qarcade.report.read.collect import collect
    from qarcade.report.render.clips import Clips, make_clips
    from qarcade.report.render.export import export as export_files
    from qarcade.report.render.page import render_page
    from qarcade.report.sections.content import compose

    content = compose(collect(paths), margin)
    try:
        page.parent.mkdir(parents=True, exist_ok=True)
        videos = make_clips(content.groups, [nets] if isinstance(nets, str) else nets) if clips else Clips()
        write_atomically(page, render_page(content, videos).encode(errors="replace"))
        if export:
            export_files(content.blocks, Path(export).expanduser(), figure_format.lower())
    except OSError as error:
        raise QarcadeError(f"Cannot write {error.filename or page}: {error.strerror}.") from None
    return page
