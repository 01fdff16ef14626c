"""The `qarcade` command. Each subcommand imports what it needs when it runs, so that --help is instant."""

import io
import sys
from typing import Annotated

import typer

from qarcade import __version__
from qarcade.cli import bench, listings, nets, report, scoring, study, training, watch
from qarcade.errors import QarcadeError, to_stderr

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

app.command()(training.train)
app.command()(training.resume)
app.command("eval")(scoring.evaluate)
app.command()(watch.watch)
app.command()(watch.play)
app.command()(scoring.export)
app.command()(nets.nets)
app.command()(listings.recipes)
app.command()(listings.games)
app.command()(study.study)
app.command()(report.report)
app.command()(bench.bench)


@app.callback(invoke_without_command=True)
def overview(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Deep Q-learning from Atari screens, and a lab for comparing network architectures."""
    if version or context.invoked_subcommand is None:
        print(f"qarcade {__version__}" if version else context.get_help())
        raise typer.Exit


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # users' names, on a terminal that cannot show them
    try:
        status = app(prog_name="qarcade", standalone_mode=False)
    except (QarcadeError, OSError, typer.TyperException) as error:
        usage = isinstance(error, typer.TyperException)
        message = error.format_message() if isinstance(error, typer.TyperException) else str(error)
        to_stderr("Error: " + " ".join(message.splitlines()))
        status = 2 if usage else 1
    sys.exit(status)
