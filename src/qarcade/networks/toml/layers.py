"""The kinds of layer that a network file may hold, and their options."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictBool, model_validator

from qarcade.config.lines import normal_key
from qarcade.errors import unknown_name

MAX_LAYERS = 2000  # after repeats
MAX_DEPTH = 8  # blocks within blocks
MAX_WIDTH = 1_000_000  # filters or units
MAX_WINDOW = 1024  # kernels, strides, padding and dilation

# Each activation's class in torch.nn.
ACTIVATIONS = {
    "relu": "ReLU",
    "leaky_relu": "LeakyReLU",
    "elu": "ELU",
    "selu": "SELU",
    "gelu": "GELU",
    "silu": "SiLU",
    "mish": "Mish",
    "tanh": "Tanh",
    "sigmoid": "Sigmoid",
}


def match_name(kind: str, name: object, known: list[str]) -> str:
    """Find a name however it is cased or joined: MaxPool, max-pool and max_pool are one."""
    by_letters = {choice.replace("_", ""): choice for choice in known}
    letters = normal_key(str(name)).replace("_", "").replace(" ", "")
    if letters not in by_letters:
        raise ValueError(unknown_name(kind, str(name), known))
    return by_letters[letters]


def _pair(value: Any, least: int = 1, otherwise: str = "") -> tuple[int, int]:
    sides = value if isinstance(value, list | tuple) else (value, value)
    if len(sides) != 2 or not all(type(side) is int and least <= side <= MAX_WINDOW for side in sides):
        raise ValueError(f"should be {otherwise}a whole number from {least} to {MAX_WINDOW}, or [height, width]")
    return sides[0], sides[1]


def _padding(value: Any) -> str | tuple[int, int]:
    if isinstance(value, str) and normal_key(value) in ("same", "valid"):
        return "same" if normal_key(value) == "same" else (0, 0)
    return _pair(value, least=0, otherwise='"same", ')


Width = Annotated[int, Field(strict=True, ge=1, le=MAX_WIDTH)]
Pair = Annotated[tuple[int, int], BeforeValidator(_pair)]
Padding = Annotated[str | tuple[int, int], BeforeValidator(_padding)]
NormName = Annotated[str, BeforeValidator(lambda name: match_name("norm", name, ["none", "layer", "batch"]))]
ActivationName = Annotated[str, BeforeValidator(lambda name: match_name("activation", name, ["none", *ACTIVATIONS]))]


class Layer(BaseModel):
    """A layer with no options of its own, and the base of all others."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    type: str
    repeat: int = Field(default=1, strict=True, ge=1, le=MAX_LAYERS)


class Weighted(Layer):
    bias: StrictBool = True
    norm: NormName = "none"
    activation: ActivationName = "none"


class Conv(Weighted):
    filters: Width
    kernel: Pair
    stride: Pair = (1, 1)
    padding: Padding = (0, 0)
    dilation: Pair = (1, 1)
    groups: Width = 1


class FullyConnected(Weighted):
    units: Width


class Pooling(Layer):
    kernel: Pair
    stride: Pair
    padding: Padding = (0, 0)

    @model_validator(mode="before")
    @classmethod
    def _stride_defaults_to_kernel(cls, options: dict[str, Any]) -> dict[str, Any]:
        return {"stride": options.get("kernel")} | options


class GroupNorm(Layer):
    groups: Width


class Attention(Layer):
    """Each position of an image attends to all of them."""

    heads: Width = 1


class Dropout(Layer):
    rate: float = Field(strict=True, ge=0, lt=1)


class Block(Layer):
    """Layers in a row. A residual block adds its input to their output."""

    layers: list[Layer]


class Parallel(Layer):
    """Branches that share an input. An empty branch passes it on unchanged."""

    branches: list[list[Layer]]


LAYER_TYPES: dict[str, type[Layer]] = {
    "conv": Conv,
    "fc": FullyConnected,
    **dict.fromkeys(["max_pool", "avg_pool"], Pooling),
    **dict.fromkeys(["block", "residual"], Block),
    **dict.fromkeys(["concat", "sum", "product"], Parallel),
    "attention": Attention,
    "dropout": Dropout,
    "group_norm": GroupNorm,
    **dict.fromkeys(["layer_norm", "batch_norm", "global_avg_pool", "global_max_pool", "flatten"], Layer),
    "position_embedding": Layer,
    **dict.fromkeys(ACTIVATIONS, Layer),
}
