"""`qarcade nets`: list the built-in networks, or show one layer by layer."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from qarcade.errors import QarcadeError

if TYPE_CHECKING:
    from qarcade.networks.network import Network, Stage

MAX_ACTIONS = 10_000


def nets(
    net: Annotated[
        str | None,
        typer.Argument(help="A built-in name, a TOML file or file.py:factory.", show_default=False),
    ] = None,
    actions: Annotated[int, typer.Option(help="Outputs of the linear head that is counted.")] = 4,
    as_json: Annotated[bool, typer.Option("--json", help="Print only JSON.")] = False,
    draw: Annotated[Path | None, typer.Option(help="Draw the network into a PNG, PDF or SVG file.")] = None,
    frames: Annotated[
        Path | None, typer.Option(help="Put a raw frame beside the processed one in a PNG, PDF or SVG file.")
    ] = None,
    game: Annotated[str | None, typer.Option(help="The game for --frames.", show_default="breakout")] = None,
    crop: Annotated[bool, typer.Option("--crop", help="Crop that frame to the playing area.")] = False,
) -> None:
    """List the built-in networks, or show one layer by layer."""
    from qarcade.networks import resolve_network

    if not 1 <= actions <= MAX_ACTIONS:
        raise QarcadeError(f"--actions should be from 1 to {MAX_ACTIONS:,}, not {actions}.")
    if draw and net is None:
        raise QarcadeError("--draw needs a network, as in: qarcade nets nature --draw nature.png")
    if (game is not None or crop) and not frames:
        raise QarcadeError("--game and --crop choose the picture for --frames. Add --frames FILE.")
    if draw and draw == frames:
        raise QarcadeError(f"--draw and --frames would both write {draw}. Give each its own file.")

    pictures = {}
    if draw or frames:
        from qarcade.networks.display.pictures import check_picture_path, save_picture

        for path in filter(None, (draw, frames)):
            check_picture_path(path)
    if frames:
        from qarcade.emulators.games import resolve_game
        from qarcade.networks.display.frames import draw_frames

        pictures[frames] = draw_frames(resolve_game("breakout" if game is None else game), crop)

    if net is not None:
        with redirect_stdout(sys.stderr):  # a Python network may print
            network = resolve_network(net)
            stages = _stages(network, actions)
        if draw:
            from qarcade.networks.display.drawing import draw_network

            pictures[draw] = draw_network(network.name, stages)
        typer.echo(json.dumps(_facts(network, stages)) if as_json else _table(network, stages))
    elif as_json or not frames:
        typer.echo(_listing(actions, as_json))
    for path, figure in pictures.items():
        save_picture(figure, path)
        typer.echo(f"Wrote {path}", err=True)


def _stages(network: "Network", actions: int) -> list["Stage"]:
    from qarcade.config.settings import ATARI_OBSERVATION
    from qarcade.networks.network import with_head

    return with_head(network.stages(ATARI_OBSERVATION), actions)


def _facts(network: "Network", stages: list["Stage"]) -> dict[str, Any]:
    from qarcade.networks import Size
    from qarcade.networks.display.layer_table import layers_json

    size = Size.of(stages)
    return {
        "name": network.name,
        "description": network.summary,
        "actions": stages[-1].nodes,
        "parameters": size.parameters,
        "macs": size.macs,
        "features": size.features,
        "layers": layers_json(stages),
    }


def _table(network: "Network", stages: list["Stage"]) -> str:
    from qarcade.networks.display.layer_table import layer_table

    lines = [f"{network.name}: {network.summary}" if network.summary else network.name, ""]
    lines += [layer_table(stages), ""]
    lines.append("Weights include biases. The field is the patch of screen that one node sees.")
    if any(stage.branches for stage in stages):
        lines.append("Rows marked | are inside a residual block; rows marked a, b, ... are branches.")
    return "\n".join(lines)


def _listing(actions: int, as_json: bool) -> str:
    from qarcade.networks import network_names, resolve_network
    from qarcade.networks.display.layer_table import align

    networks = [resolve_network(name) for name in network_names()]
    facts = [_facts(network, _stages(network, actions)) for network in networks]
    if as_json:
        return json.dumps(facts)
    lines = [("network", "weights", "mult-adds")]
    lines += [(fact["name"], f"{fact['parameters']:,}", f"{fact['macs']:,}") for fact in facts]
    summaries = ["", "", *(network.summary for network in networks)]
    table = zip(align(lines, rules=(1,)).splitlines(), summaries, strict=True)
    footer = f"\nWith a linear head for {actions} actions. `qarcade nets NAME` shows the layers."
    return "\n".join([*(f"{counts}  {summary}".rstrip() for counts, summary in table), footer])
