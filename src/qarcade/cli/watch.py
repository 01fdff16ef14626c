"""qarcade watch"""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from qarcade.cli.options import AgentArgument, Best, LossAgain, NetAgain, ProtocolOption, announced_game
from qarcade.errors import to_stderr


def watch(
    run: AgentArgument,
    video: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="An .mp4 or .gif to write. Default: a window, if there is a display."),
    ] = None,
    saliency: Annotated[bool, typer.Option("--saliency", help="Show where the agent looks.")] = False,
    seconds: Annotated[float | None, typer.Option(help="Show this much game time. Default: the whole game.")] = None,
    start: Annotated[float, typer.Option(help="Seconds of game time to skip first.")] = 0.0,
    protocol: ProtocolOption = "nature",
    seed: Annotated[int, typer.Option(help="Seed of the game.")] = 0,
    best: Best = False,
    net: NetAgain = None,
    loss: LossAgain = None,
) -> None:
    """Watch an agent play one game, with its Q-values, in a window or a video."""
    from rich.console import Console

    from qarcade.scoring.published import baselines

    game = announced_game(run)

    from qarcade import watching

    headless = video is None and not watching.has_display()
    if headless:
        video = watching.default_video(run)
    play = partial(watching.record, run, video) if video else partial(watching.show, run)
    with Console(stderr=True).status("Starting") as status:
        result = play(
            protocol=protocol,
            start=start,
            seconds=seconds,
            saliency=saliency,
            seed=seed,
            best=best,
            net=net,
            loss=loss,
            progress=lambda played, score: status.update(f"Played {played:,.0f} s, score {score:,.0f}"),
        )

    extent = {
        "game over": "in a whole game of",
        "capped": "in a game cut at the cap of",
        "stopped": "in a game's first",
    }[result.ending]
    print(
        f"{game}: {result.score:,.0f} {extent} {result.seconds:,.1f} s "
        f"under the {result.protocol} protocol ({baselines(game, result.protocol)})"
    )
    if headless:
        to_stderr("There is no display for a window, so the game was recorded.")
    if video:
        print(f"Wrote {video}")
