"""qarcade train, qarcade resume"""

import shlex
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

import qarcade
from qarcade.cli.options import Assignments, Device, NetAgain, RunArgument
from qarcade.errors import to_stderr, to_stdout

if TYPE_CHECKING:
    from qarcade.runs import Run


def train(
    game: Annotated[str, typer.Argument(metavar="GAME", help="An Atari game. `qarcade games` lists them.")],
    net: Annotated[
        str | None,
        typer.Option(help="A built-in network, a TOML file or file.py:factory. Default: the recipe's."),
    ] = None,
    recipe: Annotated[
        str | None,
        typer.Option(help="A built-in recipe or a TOML file. Default: laptop, or on a GPU fast or frugal."),
    ] = None,
    steps: Annotated[str | None, typer.Option(metavar="N", help="Length, such as 2M. Default: the recipe's.")] = None,
    minutes: Annotated[float | None, typer.Option(help="Train for this long instead.")] = None,
    seed: Annotated[int, typer.Option(help="Seed of the weights, the emulators and exploration.")] = 0,
    device: Device = None,
    out: Annotated[str | None, typer.Option(metavar="RUN", help="A new folder. Default: one under runs/.")] = None,
    start_from: Annotated[
        str | None, typer.Option("--from", metavar="RUN", help="Start from a run's or a bundled agent's weights.")
    ] = None,
    assignments: Assignments = None,
) -> None:
    """Train an agent on an Atari game."""
    start = partial(qarcade.train, game, recipe=recipe, steps=steps, minutes=minutes, seed=seed, device=device, out=out)
    _run_and_report(partial(start, start_from=start_from), net, assignments or [])


def resume(
    run: RunArgument,
    steps: Annotated[str | None, typer.Option(metavar="N", help="A new total, to extend the run.")] = None,
    net: NetAgain = None,
    device: Device = None,
    assignments: Assignments = None,
) -> None:
    """Continue a run from its last checkpoint."""
    _run_and_report(partial(qarcade.resume, run, steps=steps, device=device), net, assignments or [])


def _run_and_report(work: Callable[..., "Run"], net: str | None, assignments: list[str]) -> None:
    from qarcade.config.counts import format_count, format_duration
    from qarcade.runs.folder import LEARNING_CURVE, Run
    from qarcade.scoring.evaluation import Evaluation
    from qarcade.scoring.published import baselines
    from qarcade.training import Interrupted

    def command(name: str, run: Run) -> str:
        net_again = ["--net", net] if net and "factory" in run.config.network else []
        own = [pair for pair in assignments if name == "resume" and pair.partition("=")[0] in run.config.parts]
        return shlex.join(["qarcade", name, str(run), *net_again, *(f"--set={pair}" for pair in own)])

    try:
        run = work(net=net, set=assignments, started=qarcade.IMPORTED_AT)
    except Interrupted as stop:
        to_stderr(f"Interrupted and saved. Continue with: {command('resume', Run(stop.folder))}")
        raise typer.Exit(128 + stop.signal_number) from None

    summary = run.summary
    assert summary
    speed = f", {summary.steps_per_second:,.0f} steps/s" if summary.steps_per_second else ""
    to_stdout(f"Finished {format_count(summary.steps)} steps in {format_duration(summary.seconds)}{speed}.")
    if not summary.updates:
        to_stdout("Time ran out during warm-up, so the network is untrained.")
    if summary.protocol:
        last = run.log("evals")[-1]
        result = Evaluation(last["protocol"], last["scores"], one_action=last.get("one_action"))
        to_stdout(f"Score: {result.sentence(run.config.played)}.")
    elif summary.score is not None:
        to_stdout(f"Training score, with no evaluation: {summary.score:,.1f} ({baselines(run.config.played)}).")
    to_stdout(f"Learning curve: {run.path / LEARNING_CURVE}\nNext:")
    for line in (command("eval", run), command("watch", run), command("report", run)):
        to_stdout(f"  {line}")
    to_stdout(f"  {command('resume', run)} --steps {2 * summary.steps}")
