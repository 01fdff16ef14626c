"""Arguments that several commands share."""

from typing import Annotated

import typer

from qarcade.errors import to_stderr

RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="A run folder.")]
AgentArgument = Annotated[str, typer.Argument(metavar="RUN", help="A run folder, or the game of a bundled agent.")]
Device = Annotated[str | None, typer.Option(help="cpu, cuda or cuda:N. Default: a GPU if there is one.")]
NetAgain = Annotated[str | None, typer.Option("--net", help="file.py:factory, for a run with a Python network.")]
LossAgain = Annotated[str | None, typer.Option("--loss", help="file.py:name, for a run whose own loss defines Q.")]
Best = Annotated[bool, typer.Option("--best", help="Use the weights of the best periodic evaluation.")]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting; repeatable. `qarcade recipes NAME` lists them."),
]
ProtocolOption = Annotated[
    str, typer.Option(help="nature, mnih2013, sticky, msekni2016, rainbow, dqn_zoo or atari_100k.")
]


Mode = Annotated[str | None, typer.Option(metavar="N", help="ALE's variant of the game. Default: the run's.")]
Difficulty = Annotated[str | None, typer.Option(metavar="N", help="ALE's difficulty. Default: the run's.")]
Scale = Annotated[int, typer.Option(metavar="N", help="Size: the game is 160N by 210N pixels.")]


def announced_game(run: str, mode: str | None = None, difficulty: str | None = None) -> str:
    from qarcade.runs.folder import run_or_bundled_agent

    if (found := run_or_bundled_agent(run)).bundled:
        to_stderr(f"This is the {found.config.game} agent that comes with qarcade.")
    return found.config.in_variant(mode, difficulty).played
