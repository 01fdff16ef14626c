"""`qarcade nets`: list the built-in networks, show one layer by layer, or several side by side."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from qarcade.cli.options import Assignments
from qarcade.errors import QarcadeError

if TYPE_CHECKING:
    from qarcade.networks.network import Network, Stage
    from qarcade.scoring.first_steps import FirstSteps

MAX_ACTIONS = 10_000
START_LEGEND = """
signal    how much a layer's outputs vary from state to state
gradient  its root mean square over the layer's weights
step      the share by which one update changes those weights"""


def nets(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NET]...", help="A built-in name, a TOML file or file.py:factory. NET@2 is twice as wide."
        ),
    ] = None,
    actions: Annotated[int, typer.Option(help="Outputs of the linear head that is counted.")] = 4,
    as_json: Annotated[bool, typer.Option("--json", help="Print only JSON.")] = False,
    draw: Annotated[Path | None, typer.Option(help="Draw the networks into a PNG, PDF or SVG file.")] = None,
    recipe: Annotated[
        str | None, typer.Option(help="Show the signal and gradient that reach each layer as this recipe starts.")
    ] = None,
    assignments: Assignments = None,
    frames: Annotated[
        Path | None, typer.Option(help="Put a raw frame beside the processed one in a PNG, PDF or SVG file.")
    ] = None,
    game: Annotated[
        str | None, typer.Option(help="The game for --recipe and --frames.", show_default="breakout")
    ] = None,
    crop: Annotated[bool, typer.Option("--crop", help="Crop that frame to the playing area.")] = False,
) -> None:
    """List the built-in networks, show one layer by layer, or several side by side."""
    from qarcade.emulators.games import resolve_game
    from qarcade.networks import resolve_network

    if not 1 <= actions <= MAX_ACTIONS:
        raise QarcadeError(f"--actions should be from 1 to {MAX_ACTIONS:,}, not {actions}.")
    if (draw or recipe) and not names:
        flag = "--draw nature.png" if draw else "--recipe laptop"
        raise QarcadeError(f"{flag.split()[0]} needs a network, as in: qarcade nets nature {flag}")
    if not frames and (crop or (game is not None and not recipe)):
        raise QarcadeError("--game and --crop choose the picture for --frames. Add --frames FILE.")
    if assignments and not recipe:
        raise QarcadeError("--set changes a recipe. Add --recipe RECIPE.")
    if draw and draw == frames:
        raise QarcadeError(f"--draw and --frames would both write {draw}. Give each its own file.")
    played = "breakout" if game is None else resolve_game(game)

    pictures = {}
    if draw or frames:
        from qarcade.networks.display.pictures import check_picture_path, save_picture

        for path in filter(None, (draw, frames)):
            check_picture_path(path)
    if frames:
        from qarcade.networks.display.frames import draw_frames

        pictures[frames] = draw_frames(played, crop)

    if names:
        with redirect_stdout(sys.stderr):  # a Python network may print
            networks = {network: _stages(network, actions) for network in map(resolve_network, names)}
            starts = {network: _start(network, recipe, assignments, played) for network in networks if recipe}
        distinct = len({network.name for network in networks}) == len(networks)
        named = {f"{each.name}{'' if distinct else f' #{n}'}": networks[each] for n, each in enumerate(networks, 1)}
        if draw:
            from qarcade.networks.display.drawing import draw_networks

            pictures[draw] = draw_networks(named)
        if as_json:
            facts = [_facts(each, stages) | _start_facts(starts.get(each)) for each, stages in networks.items()]
            typer.echo(json.dumps(facts if len(facts) > 1 else facts[0]))
        else:
            typer.echo(_beside(named) if len(networks) > 1 else _table(*next(iter(networks.items()))))
            for name, start in zip(named, starts.values(), strict=False):
                typer.echo(f"\n{name} under {recipe}, at the start, on {played}\n\n{_start_table(start)}")
            if starts:
                typer.echo(START_LEGEND)
    elif as_json or not frames:
        typer.echo(_listing(actions, as_json))
    for path, figure in pictures.items():
        save_picture(figure, path)
        typer.echo(f"Wrote {path}", err=True)


def _start(network: "Network", recipe: str, assignments: list[str] | None, game: str) -> "FirstSteps":
    from qarcade.config.recipe import load_recipe
    from qarcade.scoring.first_steps import examine_start

    return examine_start(network, load_recipe(recipe), assignments or (), game)


def _start_facts(start: "FirstSteps | None") -> dict[str, Any]:
    from pydantic_core import to_json

    if start is None:
        return {}
    return {"start": json.loads(to_json(start, inf_nan_mode="null")) | {"warnings": start.warnings}}


def _start_table(start: "FirstSteps") -> str:
    from qarcade.networks.display.layer_table import align

    lines = [("layer", "signal", "gradient", "step")]
    lines += [(each.layer, f"{each.signal:.1e}", f"{each.gradient:.1e}", f"{each.step:.1e}") for each in start.layers]
    table = align([*lines, ("Q", f"{start.q_signal:.1e}", "", "")], rules=(1, len(lines)))
    return "\n".join([table, "", *([f"Warning: {each}" for each in start.warnings] or ["No layer is starved."])])


def _beside(networks: dict[str, list["Stage"]]) -> str:
    from qarcade.networks.display.layer_table import side_by_side

    legend = "In brackets: times the first network. 32@8x8/4 is 32 filters of 8x8 at stride 4."
    return f"{side_by_side(networks)}\n\n{legend}"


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
