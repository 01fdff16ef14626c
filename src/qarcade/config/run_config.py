"""What a run folder's config.json holds."""

from numbers import Integral
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from qarcade.config.settings import Settings
from qarcade.errors import QarcadeError

FORMAT_VERSION = 2
MAX_SEED = 2**32 - 1


class Stretch(BaseModel):
    """One call of train or resume."""

    step: int
    """Where it began."""
    steps: int | None
    """The run's planned length then, unless the clock was to end it."""
    format_version: int = FORMAT_VERSION
    hardware: dict[str, str | int]
    versions: dict[str, str]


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


def check_seed(seed: int) -> int:
    if not isinstance(seed, Integral) or not 0 <= seed <= MAX_SEED:
        raise QarcadeError(f"seed = {seed!r}: should be a whole number from 0 to {MAX_SEED}.")
    return int(seed)
