"""qarcade eval, qarcade export"""

import json
import statistics
from pathlib import Path
from typing import Annotated

import typer

from qarcade.cli.options import (
    AgentArgument,
    Best,
    Device,
    Difficulty,
    LossAgain,
    Mode,
    NetAgain,
    ProtocolOption,
    announced_game,
)


def evaluate(
    run: AgentArgument,
    protocol: ProtocolOption = "nature",
    episodes: Annotated[
        int | None, typer.Option(help="Whole games to play. Default: 30, or 100 under atari_100k.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Seed of the games.")] = 0,
    mode: Mode = None,
    difficulty: Difficulty = None,
    best: Best = False,
    net: NetAgain = None,
    loss: LossAgain = None,
    device: Device = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Score an agent under a named protocol."""
    from rich.console import Console
    from rich.progress import Progress

    from qarcade.config.protocols import PROTOCOLS, find_protocol
    from qarcade.scoring.published import baselines_under, published_scores

    game = announced_game(run, mode, difficulty)

    from qarcade.scoring import evaluation

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Playing", total=episodes or find_protocol(protocol).games)
        result = evaluation.evaluate(
            run,
            protocol=protocol,
            episodes=episodes,
            seed=seed,
            mode=mode,
            difficulty=difficulty,
            best=best,
            net=net,
            loss=loss,
            device=device,
            progress=lambda games_over: bar.update(task, completed=games_over),
        )

    if as_json:
        beside = baselines_under(game, result.protocol)
        references = {"random": beside.random, "human": beside.human}
        print(json.dumps({"game": game, "mean": result.mean, **vars(result), **references}))
        return
    scores = result.scores
    print(f"{game}: {result.sentence(game)}")
    if len(scores) > 1:
        error = statistics.stdev(scores) / len(scores) ** 0.5
        spread = f"median {statistics.median(scores):,g}, range {min(scores):,g} to {max(scores):,g}"
        print(f"Standard error {error:,.1f}, {spread}.")
    published = published_scores().get(game)
    if published and (dqn := {"nature": published.dqn_2015, "mnih2013": published.dqn_2013}.get(result.protocol)):
        print(f"DeepMind's DQN scored {dqn:,g} under this protocol.")
    if (beside := baselines_under(game, result.protocol)).others:
        print(f"After 100k steps: {', '.join(f'{name} {score:,g}' for name, score in beside.agents.items())}.")
    if result.capped:
        print(f"{result.capped} of the games reached the cap of {PROTOCOLS[result.protocol].max_frames:,} frames.")


def export(
    run: AgentArgument,
    onnx: Annotated[Path, typer.Option(metavar="FILE", help="From uint8 stacks (N, 4, 84, 84) to Q-values.")],
    best: Best = False,
    net: NetAgain = None,
    loss: LossAgain = None,
) -> None:
    """Write an agent as one file that runs without qarcade."""
    announced_game(run)

    from qarcade.scoring.onnx_file import export_onnx

    export_onnx(run, onnx, best=best, net=net, loss=loss)
    print(f"Wrote {onnx}")
