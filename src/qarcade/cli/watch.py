"""qarcade watch, qarcade play"""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from qarcade.cli.options import (
    AgentArgument,
    Best,
    Difficulty,
    LossAgain,
    Mode,
    NetAgain,
    ProtocolOption,
    Scale,
    announced_game,
)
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
    scale: Scale = 2,
    smooth: Annotated[bool, typer.Option("--smooth", help="Show 60 frames a second, or 30 in a GIF, not 15.")] = False,
    panel: Annotated[bool, typer.Option(help="Show the score and the Q-values beside the game.")] = True,
    stages: Annotated[
        bool, typer.Option("--stages", help="Show it untrained, early and at the end, side by side.")
    ] = False,
    protocol: ProtocolOption = "nature",
    seed: Annotated[int, typer.Option(help="Seed of the game.")] = 0,
    mode: Mode = None,
    difficulty: Difficulty = None,
    best: Best = False,
    net: NetAgain = None,
    loss: LossAgain = None,
) -> None:
    """Watch an agent play one game, with its Q-values, in a window or a video."""
    from rich.console import Console

    from qarcade.scoring.published import baselines

    game = announced_game(run, mode, difficulty)

    from qarcade import watching

    headless = video is None and not watching.has_display()
    if headless:
        video = watching.default_video(run)
    start_watching = partial(watching.record, run, video) if video else partial(watching.show, run)
    with Console(stderr=True).status("Starting") as status:
        result = start_watching(
            protocol=protocol,
            start=start,
            seconds=seconds,
            saliency=saliency,
            scale=scale,
            smooth=smooth,
            panel=panel,
            stages=stages,
            seed=seed,
            mode=mode,
            difficulty=difficulty,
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


def play(
    game: Annotated[str, typer.Argument(metavar="GAME", help="An Atari game, or a run folder.")],
    agent: Annotated[str | None, typer.Option(metavar="RUN", help="Your rival. Default: any bundled agent.")] = None,
    scale: Scale = 3,
    protocol: ProtocolOption = "nature",
    seed: Annotated[int, typer.Option(help="Seed of the first game.")] = 0,
    mode: Mode = None,
    difficulty: Difficulty = None,
    best: Best = False,
    net: NetAgain = None,
    loss: LossAgain = None,
) -> None:
    """Play with the keyboard, beside an agent that plays the same seed."""
    from qarcade.scoring.published import baselines
    from qarcade.watching import play_beside

    match = play_beside(
        game,
        agent=agent,
        scale=scale,
        protocol=protocol,
        seed=seed,
        mode=mode,
        difficulty=difficulty,
        best=best,
        net=net,
        loss=loss,
    )
    rival = "" if match.agent is None else f" and the agent {match.agent:,.0f}"
    print(f"{match.game}: you scored {match.person:,.0f} in {match.seconds:,.0f} s{rival} ({baselines(match.game)}).")
    if match.agent is None and match.seconds:
        to_stderr("No agent for this game comes with qarcade. Train one, and pass --agent RUN.")
