"""`qarcade report`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from qarcade.errors import QarcadeError


def report(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Runs, studies, or folders that hold them.")],
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="Default: report.html, in DIR if there is one, else here."),
    ] = None,
    clips: Annotated[bool, typer.Option(help="Embed a short video of each network's agent.")] = True,
    net: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE.py:factory", help="A run's Python network, for its clip. Repeatable."),
    ] = None,
    export: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write the figures, and tables as CSV and LaTeX.")
    ] = None,
    figure_format: Annotated[
        str, typer.Option("--format", metavar="pdf|png", help="Format of exported figures.")
    ] = "pdf",
    margin: Annotated[float, typer.Option(help="Two arms match within this share of the higher score.")] = 0.1,
    axis: Annotated[
        str, typer.Option(metavar="steps|time|compute", help="What exported curves are drawn against.")
    ] = "steps",
    label: Annotated[
        list[str] | None,
        typer.Option(metavar="OLD=NEW", help="Rename a network, an arm, a game, an axis or a column. Repeatable."),
    ] = None,
    published: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Draw a published curve, such as dqn or rainbow. Repeatable."),
    ] = None,
) -> None:
    """Write one HTML page on a run or a study: the answer, scores, curves and diagnostics."""
    from qarcade.report import write_report

    page = write_report(
        folders,
        out,
        clips=clips,
        nets=net or (),
        export=export,
        figure_format=figure_format,
        margin=margin,
        axis=axis,
        labels=dict(map(_split_label, label or ())),
        published=published or (),
        quiet=False,
    )
    typer.echo(f"Wrote {page}" + (f", and its figures and tables in {export}" if export else ""))


def _split_label(pair: str) -> tuple[str, str]:
    """At the first = that has no space round it, since an arm may be called "n_step = 3"."""
    parts = re.split(r"(?<! )=|=(?! )", pair, maxsplit=1) if re.search(r"(?<! )=|=(?! )", pair) else pair.rsplit("=", 1)
    if len(parts) < 2:
        raise QarcadeError(f'--label takes OLD=NEW, such as "nature=Nature DQN", not {pair!r:.80}.')
    return parts[0].strip(), parts[1].strip()
