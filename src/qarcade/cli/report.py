"""`qarcade report`."""

from pathlib import Path
from typing import Annotated

import typer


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
) -> None:
    """Write one HTML page on a run or a study: the answer, scores, curves and diagnostics."""
    from qarcade.report import write_report

    page = write_report(
        folders, out, clips=clips, nets=net or (), export=export, figure_format=figure_format, margin=margin
    )
    typer.echo(f"Wrote {page}" + (f", and its figures and tables in {export}" if export else ""))
