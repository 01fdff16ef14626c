"""qarcade study"""

import shlex
import signal
from typing import Annotated

import typer

from qarcade.cli.options import Assignments
from qarcade.errors import to_stderr, to_stdout

# Spelled out, as importing the studies would slow every --help.
BUILTIN = "architectures, atari-100k, msekni2016, poster2014, seven-games, why-deeper"


def study(
    name: Annotated[str, typer.Argument(metavar="STUDY", help=f"A TOML file, or one of: {BUILTIN}.")],
    out: Annotated[str, typer.Option(metavar="DIR", help="The study's folder. Give it again to continue.")],
    engine: Annotated[str, typer.Option(metavar="local|ray|slurm", help="Where the runs go.")] = "local",
    steps: Annotated[str | None, typer.Option(metavar="N", help="Length of each run, such as 2M.")] = None,
    seeds: Annotated[int | None, typer.Option(metavar="N", help="Number of seeds.")] = None,
    nets: Annotated[
        list[str] | None, typer.Option("--net", metavar="NET", help="Only this network; repeatable.")
    ] = None,
    games: Annotated[
        list[str] | None, typer.Option("--game", metavar="GAME", help="Only this game, or set of games; repeatable.")
    ] = None,
    recipes: Annotated[
        list[str] | None, typer.Option("--recipe", metavar="RECIPE", help="Only this recipe; repeatable.")
    ] = None,
    assignments: Assignments = None,
    device: Annotated[
        str | None,
        typer.Option(help="cpu, cuda (all GPUs) or cuda:N. Default: any GPUs here; on a cluster, cpu."),
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(metavar="N", help="Runs at a time. Default: one a core, or three a GPU.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the plan, and write nothing.")] = False,
) -> None:
    """Train networks x games x seeds, or what is left of them."""
    from qarcade.study import run_study

    try:
        result = run_study(
            name,
            out,
            engine=engine,
            steps=steps,
            seeds=seeds,
            games=games or (),
            nets=nets or (),
            recipes=recipes or (),
            set=assignments or (),
            device=device,
            jobs=jobs,
            dry_run=dry_run,
        )
    except KeyboardInterrupt as stop:
        to_stderr("Interrupted and saved. Run the same command to continue.")
        raise typer.Exit(128 + getattr(stop, "signal_number", signal.SIGINT)) from None
    if dry_run:
        print(result.plan)
        return
    failed = f" {len(result.errors)} failed; the same command tries them again." if result.errors else ""
    if result.errors.keys() - set(result.runs):
        to_stdout(f"Tuning is not finished.{failed}")
        raise typer.Exit(1)
    to_stdout(f"{len(result.runs) - len(result.errors)} of {len(result.runs)} runs are finished.{failed}")
    to_stdout(f"Next:\n  {shlex.join(['qarcade', 'report', out])}")
    if result.errors:
        raise typer.Exit(1)
