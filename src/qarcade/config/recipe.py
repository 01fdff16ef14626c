"""Recipes: named sets of settings with a default network, built in or read from a user's file."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qarcade.config.code import Code, anchored, split_address, take_parts, with_anchored_parts
from qarcade.config.files import builtin_names, find_toml, read_toml, split_scale
from qarcade.config.lines import normal_key
from qarcade.config.settings import SettingError, Settings, make_settings
from qarcade.errors import QarcadeError, Say

BUILTIN_RECIPES = Path(__file__).parent / "recipes"
MAX_CHAIN = 10
FEW_CORES = 2  # beside a GPU, their emulators are the limit

# Only Atari games have rewards whose sign is enough.
_GYMNASIUM = {"clip_rewards": False, "value_min": "auto", "value_max": "auto"}

Overrides = Mapping[str, Any] | Iterable[str]


@dataclass(frozen=True)
class Recipe:
    name: str
    description: str
    net: str
    net_base: Path | None
    """The folder that `net` is relative to, if it is a path."""
    settings: Settings
    path: Path
    gymnasium: dict[str, Any]
    """Its settings for environments that are not Atari games."""
    chosen: frozenset[str]
    """The keys that a file of the user's sets. No default gives way in them."""

    @property
    def net_address(self) -> str:
        """What names `net` from any folder."""
        if split_address(self.net):
            return str(anchored(self.net, self.net_base))
        name, scale = split_scale(self.net)
        path = (self.net_base or Path()) / Path(name).expanduser()
        return f"{path.resolve()}{scale}" if path.is_file() else self.net

    @property
    def beyond_atari(self) -> dict[str, Any]:
        return {key: value for key, value in _GYMNASIUM.items() if key not in self.chosen} | self.gymnasium

    def with_overrides(self, overrides: Overrides) -> Settings:
        return make_settings(self.settings.model_dump() | parse_overrides(overrides))

    def settle(
        self, overrides: Mapping[str, Any], python: bool, atari: bool = True
    ) -> tuple[Settings, dict[str, Code]]:
        """The settings as they truly apply to such a network and game, and the user's own parts."""
        chosen, values = self.chosen | overrides.keys(), self.settings.model_dump()
        if not atari:
            values |= self.beyond_atari
        values, own = take_parts(values | dict(overrides))
        settings = make_settings(values)
        changes: dict[str, Any] = {"init": "own"} if python and "init" not in chosen else {}
        if settings.head_init == "auto":
            changes["head_init"] = self.settings.init if settings.init == "own" else settings.init
        if "replay_size" in chosen and "replay_floor" not in chosen:
            changes["replay_floor"] = 0
        return settings.model_copy(update=changes), own


def recipe_names() -> list[str]:
    return builtin_names(BUILTIN_RECIPES)


def default_recipe(gpu: bool, cores: int, say: Say) -> Recipe:
    name, machine = ("fast", "GPU") if gpu else ("laptop", "CPU")
    if gpu and cores <= FEW_CORES:
        name, machine = "frugal", "GPU with few cores"
    recipe = load_recipe(name)
    say(f"No recipe given: taking {recipe.name}, the default on a {machine}.")
    return recipe


def load_recipe(name: str | Path, base: Path | None = None, _depth: int = 0) -> Recipe:
    file = read_toml(find_toml("recipe", name, BUILTIN_RECIPES, base))
    if not file.data:
        raise file.error('this recipe is empty. Start it with a line such as based_on = "laptop".')
    values = with_anchored_parts(file.data, file.path.parent)
    text = {key: values.pop(key) for key in ("based_on", "description", "net") if key in values}
    for key, value in text.items():
        if not isinstance(value, str):
            raise file.error(f"{key} should be text in quotes.", key)

    if not isinstance(gymnasium := values.pop("gymnasium", {}), dict):
        raise file.error("gymnasium should be a [gymnasium] table of settings.", "gymnasium")
    chosen = frozenset(() if file.path.parent == BUILTIN_RECIPES else values)

    net, net_base = "nature", None
    if "based_on" in text:
        if _depth == MAX_CHAIN:
            raise file.error(f"based_on loops, or chains more than {MAX_CHAIN} recipes.", "based_on")
        try:
            parent_path = find_toml("recipe", text["based_on"], BUILTIN_RECIPES, file.path.parent)
        except QarcadeError as error:
            raise file.error(str(error), "based_on") from None
        parent = load_recipe(parent_path, _depth=_depth + 1)
        gymnasium = {key: value for key, value in parent.gymnasium.items() if key not in chosen} | gymnasium
        chosen |= parent.chosen
        values = parent.settings.model_dump() | values
        net, net_base = parent.net, parent.net_base
    if "net" in text:
        net, net_base = text["net"], file.path.parent
    try:
        settings = make_settings(values)
    except SettingError as error:
        raise file.error(str(error), error.key) from None
    try:
        gymnasium = make_settings(values | gymnasium).model_dump(include=set(gymnasium))
    except SettingError as error:
        if error.key:  # two settings that only clash there may yet be overridden
            raise file.error(str(error), "gymnasium", error.key) from None
    return Recipe(file.path.stem, text.get("description", ""), net, net_base, settings, file.path, gymnasium, chosen)


def parse_overrides(overrides: Overrides) -> dict[str, Any]:
    """Normalise a mapping, or KEY=VALUE strings as `--set` takes them."""
    if isinstance(overrides, Mapping):
        return {normal_key(key): value for key, value in overrides.items()}
    parsed = {}
    for assignment in [overrides] if isinstance(overrides, str) else overrides:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise QarcadeError(f"--set takes KEY=VALUE, such as batch_size=64, not {assignment!r}.")
        parsed[normal_key(key)] = value.strip()
    return parsed
