"""From run folders to a report on disk."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from qarcade.atomic import write_atomically
from qarcade.errors import QarcadeError, unknown_name
from qarcade.report.figure import AXES
from qarcade.scoring.published_curves import find_curve_source
from qarcade.terminal import Display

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
    axis: str = "steps",
    labels: Mapping[str, str] = {},
    published: Sequence[str] = (),
    quiet: bool = True,
) -> Path:
    """Write one HTML page on the runs in `folders`, and return its path.

    `out` defaults to report.html: in the folder if there is one, else in the working directory.
    `nets` are the `file.py:factory` networks of the runs, which only their clips need.
    `export` is a folder for the figures and tables. `margin` is the share within which two arms match.
    Exported curves are drawn against `axis`. `labels` replace the report's own. `published` names curves to add.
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
    if (chosen_axis := next((each for each in AXES if each == axis.lower()), None)) is None:
        raise QarcadeError(unknown_name("axis", axis, AXES))
    sources = list(dict.fromkeys(map(find_curve_source, [published] if isinstance(published, str) else published)))

    # A run draws its curve from this package, and needs neither SciPy nor Jinja.
    from qarcade.report.read.collect import collect
    from qarcade.report.render.clips import Clips, make_clips
    from qarcade.report.render.export import export as export_files
    from qarcade.report.render.page import render_page
    from qarcade.report.sections.content import compose

    collection = collect(paths)
    content = compose(collection, margin, sources)
    if labels:
        content.check_labels(labels)
        content = compose(collection, margin, sources, labels)
    try:
        page.parent.mkdir(parents=True, exist_ok=True)
        with closing(Display(quiet)) as display:
            filming = partial(display.show_share, "Filming the agents")
            videos = (
                make_clips(content.groups, [nets] if isinstance(nets, str) else nets, filming) if clips else Clips()
            )
            write_atomically(page, render_page(content, videos).encode(errors="replace"))
            if export:
                folder, axis_name = Path(export).expanduser(), labels.get(AXES[chosen_axis], "")
                drawing = partial(display.show_share, "Drawing the figures")
                export_files(content.blocks, folder, figure_format.lower(), chosen_axis, axis_name, drawing)
    except OSError as error:
        raise QarcadeError(f"Cannot write {error.filename or page}: {error.strerror}.") from None
    return page
