"""What a run folder's config.json holds."""

from numbers import Integral
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from qarcade.config.settings import Settings, make_settings
from qarcade.errors import QarcadeError

FORMAT_VERSION = 2
MAX_SEED = 2**32 - 1
NO_VARIANTS = "mode and difficulty choose among an Atari game's variants. Set up your environment yourself."


class Stretch(BaseModel):
    """One call of train or resume."""

    step: int
    """Where it began."""
    steps: int | None
    """The run's planned length then, unless the clock was to end it."""
    format_version: int = FORMAT_VERSION
    hardware: dict[str, str | int]
    versions: dict[str, str]


class Origin(BaseModel):
    """The agent whose weights a run started from."""

    name: str
    """Of its folder."""
    game: str
    steps: int
    """Of its training, with that of any agent that it started from in turn."""
    sha256: str
    """Of its file of weights."""
    fresh_head: bool


class RunConfig(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    format_version: int = FORMAT_VERSION
    game: str
    """An ALE game, or the label of a Gymnasium environment."""
    atari: bool = True
    environment: dict[str, Any] | None = None
    """How a Gymnasium environment's observations become frames, and what tells it from another."""
    recipe: str
    seed: int = Field(ge=0, le=MAX_SEED)
    minutes: float | None = Field(default=None, gt=0)
    """If set, the clock ends the run and `settings.steps` does not."""
    settings: Settings
    network: dict[str, Any]
    """The network's description: always a `name`, then its layers or the hash of its Python source."""
    parts: dict[str, dict[str, Any]] = {}
    """The name and hash of the user's own loss, optimizer or augmentation."""
    observation_shape: tuple[int, int, int]
    actions: list[str] = Field(min_length=1)
    parameters: int
    macs: int
    """Parameters and multiply-adds of the network with a plain linear head."""
    engine: Literal["rewriting", "plain"] | None = None
    device: str
    hardware: dict[str, str | int]
    versions: dict[str, str]
    """These four are of the latest stretch."""
    history: list[Stretch] = []
    origin: Origin | None = None

    @property
    def played(self) -> str:
        return self.settings.variant.of(self.game)

    def in_variant(self, mode: int | str | None, difficulty: int | str | None) -> Self:
        """None keeps the run's own."""
        chosen = {key: value for key, value in {"mode": mode, "difficulty": difficulty}.items() if value is not None}
        if chosen and not self.atari:
            raise QarcadeError(NO_VARIANTS)
        return self.model_copy(update={"settings": make_settings(self.settings.model_dump() | chosen)})


def check_seed(seed: int) -> int:
    if not isinstance(seed, Integral) or not 0 <= seed <= MAX_SEED:
        raise QarcadeError(f"seed = {seed!r}: should be a whole number from 0 to {MAX_SEED}.")
    return int(seed)
