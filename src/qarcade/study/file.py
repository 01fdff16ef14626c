"""Reading a study file, and applying the flags that narrow or replace its lists."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from qarcade.config.code import anchored, with_anchored_parts
from qarcade.config.counts import parse_count
from qarcade.config.files import TomlFile, builtin_names, find_toml, read_toml, split_scale
from qarcade.config.recipe import BUILTIN_RECIPES, Recipe, load_recipe
from qarcade.config.run_config import MAX_SEED
from qarcade.config.settings import Settings
from qarcade.emulators.games import id_notice, resolve_game
from qarcade.errors import QarcadeError, Say, unknown_name
from qarcade.networks import Network, resolve_network
from qarcade.networks.network import SIZES
from qarcade.networks.resolve import BUILTIN_NETWORKS
from qarcade.scoring.published import find_game_set
from qarcade.study.ranges import TUNING_KEYS, TuneRequest, read_tune, refuse_strays

BUILTIN_STUDIES = Path(__file__).parent / "builtin"
MAX_RUNS = 10_000
STUDY_KEYS = ("description", "expected_time", "games", "nets", "recipes", "seeds", "match", *TUNING_KEYS)

T = TypeVar("T")


@dataclass(frozen=True)
class Entrant:
    """A network in a study."""

    network: Network
    address: str
    """What `--net` takes, from any working directory."""
    spelling: str
    own_settings: dict[str, Any] = field(default_factory=dict)
    index: int = 0
    """Its place in the file's list."""


@dataclass(frozen=True)
class Study:
    file: TomlFile
    description: str
    expected_time: str
    games: list[str]
    nets: list[Entrant]
    """Empty for each recipe's own network."""
    recipes: list[Recipe]
    """Empty for the device's default recipe."""
    seeds: list[int]
    common: dict[str, Any]
    varied: dict[str, list[Any]]
    match: str | None
    """The size that the networks are to share: `parameters` or `macs`."""
    yardstick: Entrant | None
    """The file's first network, whose size that is."""
    tune: TuneRequest | None

    @property
    def name(self) -> str:
        return self.file.path.stem


def study_names() -> list[str]:
    return builtin_names(BUILTIN_STUDIES)


def load_study(name: str | Path, say: Say) -> Study:
    file = read_toml(find_toml("study", name, BUILTIN_STUDIES))
    settings = with_anchored_parts(
        {key: file.data[key] for key in file.data if key not in STUDY_KEYS}, file.path.parent
    )
    for key, value in settings.items():
        if isinstance(value, dict):
            raise file.error(f"a study has no [{key}] table, only [tune]. Write each setting on its own line.", key)
        if key not in Settings.model_fields:
            raise file.error(unknown_name("key", key, [*STUDY_KEYS, *Settings.model_fields]), key)
    refuse_strays(file)
    if "games" not in file.data:
        raise file.error('this study names no games. Add a line such as games = ["breakout"].')
    for key, value in file.data.items():
        if value == []:
            raise file.error(f"{key} is an empty list. Give it a value, or remove the line.", key)

    varied = {key: values for key, values in settings.items() if isinstance(values, list)}
    seeds, base = _read_seeds(file), file.path.parent
    lists = [_listed(file, key) for key in ("games", "nets", "recipes")]
    check_size(file, [*lists, seeds, *varied.values()])  # before any of the files that it names is read
    nets = [_read_entrant(file, *entry) for entry in enumerate(_listed(file, "nets"))]
    tune_games = _each_game(_read_each(file, "tune_games", lambda game: _read_games(game, say)))
    return Study(
        file,
        description=_read_text(file, "description"),
        expected_time=_read_text(file, "expected_time"),
        games=_each_game(_read_each(file, "games", lambda game: _read_games(game, say))),
        nets=nets,
        recipes=_read_each(file, "recipes", lambda recipe: load_recipe(recipe, base)),
        seeds=seeds,
        common={key: value for key, value in settings.items() if key not in varied},
        varied=varied,
        match=_read_match(file),
        yardstick=next(iter(nets), None),
        tune=read_tune(file, tune_games, {*settings, *(key for net in nets for key in net.own_settings)}),
    )


def choose(
    study: Study,
    games: Sequence[str],
    nets: Sequence[str | Path],
    recipes: Sequence[str | Path],
    seeds: int | None,
    say: Say,
) -> Study:
    """Put the lists that are given in place of the study's. A name from the study means its entry there."""
    if seeds is not None and not 1 <= seeds <= MAX_RUNS:
        raise QarcadeError(f"--seeds is the number of seeds, from 1 to {MAX_RUNS:,}, not {seeds}.")
    further_seeds = (seed for seed in itertools.count() if seed not in study.seeds)
    known_recipes = {name.lower(): recipe for recipe in study.recipes for name in (recipe.name, recipe.path.name)}
    return replace(
        study,
        games=_each_game([_read_games(game, say) for game in games]) or study.games,
        nets=[_chosen_entrant(study, str(net)) for net in nets] or study.nets,
        recipes=[known_recipes.get(str(name).lower()) or load_recipe(name) for name in recipes] or study.recipes,
        seeds=list(itertools.islice(itertools.chain(study.seeds, further_seeds), seeds or len(study.seeds))),
    )


def check_size(file: TomlFile, lists: Sequence[Sequence[object]]) -> None:
    runs = 1
    for values in lists:
        if (runs := runs * max(1, len(values))) > MAX_RUNS:
            raise file.error(f"this study has more than the limit of {MAX_RUNS:,} runs. Split it.")


def find_entrant(spelling: str, base: Path | None) -> Entrant:
    network = resolve_network(spelling, base)
    if network.code:
        address = anchored(spelling, base)
    else:
        name, scale = split_scale(spelling)
        address = _address(find_toml("network", name, BUILTIN_NETWORKS, base), BUILTIN_NETWORKS) + scale
    return Entrant(network, address, spelling)


def recipe_address(recipe: Recipe) -> str:
    return _address(recipe.path, BUILTIN_RECIPES)


def _address(path: Path, builtins: Path) -> str:
    """Built-ins go by name, since another machine may have qarcade in another place."""
    return path.stem if path.parent == builtins else str(path.absolute())


def _listed(file: TomlFile, key: str) -> list[Any]:
    value = file.data.get(key, [])
    return value if isinstance(value, list) else [value]


@contextmanager
def _reading(file: TomlFile, key: str, index: int, entry: object) -> Iterator[None]:
    if not isinstance(entry, str) or not entry.strip() or not entry.isprintable():
        raise file.error(f"{key} should hold names in quotes, not {entry!r:.80}.", key)
    try:
        yield
    except (QarcadeError, OSError) as error:
        raise file.error(str(error), key, index) from None


def _read_each(file: TomlFile, key: str, read: Callable[[str], T]) -> list[T]:
    values = []
    for index, entry in enumerate(_listed(file, key)):
        with _reading(file, key, index, entry):
            values.append(read(entry))
    return values


def _each_game(lists: list[list[str]]) -> list[str]:
    """Sets may overlap. A game that is named twice by itself stays so, and is refused later."""
    games = [game for named in lists for game in named]
    return list(dict.fromkeys(games)) if len(games) > len(lists) else games


def _read_match(file: TomlFile) -> str | None:
    if "match" not in file.data:
        return None
    if (size := _read_text(file, "match").strip().lower()) not in SIZES:
        raise file.error(unknown_name("size to match", size, SIZES), "match")
    return size


def _read_games(spelling: str, say: Say) -> list[str]:
    if members := find_game_set(spelling):
        return members
    game = resolve_game(spelling)
    if notice := id_notice(spelling):
        say(notice)
    return [game]


def _read_entrant(file: TomlFile, index: int, entry: object) -> Entrant:
    own: dict[str, Any] = dict(entry) if isinstance(entry, dict) else {"net": entry}
    if "net" not in own:
        raise file.error('a table in nets names its network, as in { net = "nature", n_step = 3 }.', "nets")
    spelling = own.pop("net")
    with _reading(file, "nets", index, spelling):
        for key in own:
            if key not in Settings.model_fields:
                raise QarcadeError(unknown_name("setting", key, Settings.model_fields))
            if isinstance(file.data.get(key), list):
                raise QarcadeError(f"the study varies {key}, so {spelling} cannot have its own.")
        return replace(
            find_entrant(spelling, file.path.parent),
            own_settings=with_anchored_parts(own, file.path.parent),
            index=index,
        )


def _chosen_entrant(study: Study, spelling: str) -> Entrant:
    for entrant in study.nets:
        if spelling.lower() in (entrant.spelling.lower(), entrant.network.name.lower()):
            return entrant
    found = find_entrant(spelling, None)
    with suppress(StopIteration):  # the same file by another path keeps its own settings
        return next(each for each in study.nets if each.network.description == found.network.description)
    return found


def _read_text(file: TomlFile, key: str) -> str:
    if not isinstance(text := file.data.get(key, ""), str):
        raise file.error(f"{key} should be text in quotes.", key)
    return text


def _read_seeds(file: TomlFile) -> list[int]:
    seeds = file.data.get("seeds", 1)
    with suppress(ValueError):
        if (count := parse_count(seeds)) >= 1:
            return list(range(min(count, MAX_RUNS + 1)))
    if not isinstance(seeds, list) or not all(type(seed) is int and 0 <= seed <= MAX_SEED for seed in seeds):
        raise file.error(
            f"seeds should be a count, such as 5, or a list of whole numbers from 0 to {MAX_SEED}.", "seeds"
        )
    if len(set(seeds)) < len(seeds):
        raise file.error("seeds lists one seed twice.", "seeds")
    return seeds
