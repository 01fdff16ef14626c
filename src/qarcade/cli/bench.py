"""qarcade bench"""

from typing import Annotated

import typer

from qarcade.cli.options import Device
from qarcade.errors import QarcadeError, unknown_name

PARTS = ("emulators", "updates", "recipes", "peer", "score")


def bench(
    only: Annotated[list[str] | None, typer.Option(help=f"{', '.join(PARTS)}; repeatable. Default: all.")] = None,
    net: Annotated[list[str] | None, typer.Option(help="Networks to time; repeatable. Default: the built-in.")] = None,
    recipe: Annotated[
        list[str] | None, typer.Option(help="Recipes to time; repeatable. Default: the built-in.")
    ] = None,
    game: Annotated[str, typer.Option(help="The game to play.")] = "breakout",
    seconds: Annotated[float, typer.Option(help="Length of each timed run.")] = 10.0,
    minutes: Annotated[float, typer.Option(help="Training time for the score.")] = 1.0,
    precision: Annotated[str, typer.Option(help="auto, bf16 or fp32.")] = "auto",
    compiled: Annotated[bool, typer.Option("--compile", help="Time updates with torch.compile.")] = False,
    device: Device = None,
) -> None:
    """Measure this machine: emulators, updates, recipes, a timed score, and Stable-Baselines3 beside them."""
    from qarcade.config.recipe import load_recipe, recipe_names
    from qarcade.emulators.games import resolve_game
    from qarcade.networks import network_names, resolve_network

    parts = only or PARTS
    for part in set(parts) - set(PARTS):
        raise QarcadeError(unknown_name("part", part, PARTS))
    if not 1 <= seconds <= 3600:
        raise QarcadeError(f"seconds = {seconds}: should be from 1 to 3600.")
    if not 0 < minutes <= 1440:
        raise QarcadeError(f"minutes = {minutes}: should be above 0, and at most 1440.")
    networks = [resolve_network(name) for name in net or network_names()]
    recipes = recipe or recipe_names()
    for name in recipes:
        load_recipe(name)

    from qarcade.bench.suite import Suite

    suite = Suite(resolve_game(game), device, precision, seconds, lambda line: print(line, flush=True))
    if "emulators" in parts:
        suite.emulators()
    if "updates" in parts:
        suite.updates(networks, compiled)
    if "recipes" in parts:
        suite.recipes(recipes)
    if "peer" in parts:
        suite.peer()
    if "score" in parts:
        suite.score(minutes)
