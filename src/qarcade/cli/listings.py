"""qarcade recipes, qarcade games"""

import json
import sys
from typing import Annotated

import typer


def recipes(
    recipe: Annotated[str | None, typer.Argument(metavar="[RECIPE]", help="A built-in name or a TOML file.")] = None,
) -> None:
    """List the recipes, or print one in full as a file that you can edit."""
    from qarcade.config.counts import format_count
    from qarcade.config.recipe import load_recipe, recipe_names
    from qarcade.config.settings import Settings

    if recipe is None:
        print(f"{'Recipe':12}{'Network':9}{'Steps':>6}")
        for each in map(load_recipe, recipe_names()):
            print(f"{each.name:12}{each.net:9}{format_count(each.settings.steps):>6}  {each.description}")
        return
    chosen = load_recipe(recipe)
    for key, value in {
        "description": chosen.description,
        "net": chosen.net_address,
        **chosen.settings.model_dump(),
    }.items():
        field = Settings.model_fields.get(key)
        assignment = f"{key} = {json.dumps(value, ensure_ascii=False)}"
        print(f"{assignment:34}  # {field.description}" if field else assignment)
    print("\n[gymnasium]  # These replace the above in an environment that is not an Atari game.")
    for key, value in chosen.beyond_atari.items():
        print(f"{key} = {json.dumps(value)}")


def games() -> None:
    """List the games, with published scores."""
    from qarcade.emulators.games import game_names
    from qarcade.scoring.published import game_sets, published_scores

    print(f"{'Game':22}{'Random':>10}{'Human':>10}{'DQN 2015':>10}")
    for game in game_names():
        known = published_scores().get(game)
        scores = (known.random, known.human, known.dqn_2015) if known else ()
        print((f"{game:22}" + "".join(f"{score:>10,g}" for score in scores if score is not None)).rstrip())
    sets = ", ".join(f"{name} ({len(members)} games)" for name, members in game_sets().items())
    print(f"\nA study also takes these sets: {sets}.", file=sys.stderr)
