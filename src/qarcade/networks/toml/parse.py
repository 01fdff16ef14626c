"""From the lists and tables of a file to checked layers, and back."""

from typing import Any

from pydantic import ValidationError

from qarcade.config.lines import Address
from qarcade.errors import unknown_name
from qarcade.networks.toml.layers import LAYER_TYPES, MAX_DEPTH, MAX_LAYERS, Block, Layer, Parallel, match_name

EXAMPLE = '{ type = "conv", filters = 32, kernel = 8, stride = 4, activation = "relu" }'
SYNONYMS = {"linear": "fc", "dense": "fc", "conv2d": "conv", "convolution": "conv", "add": "sum"}
SYNONYMS |= {"self_attention": "attention", "positional_embedding": "position_embedding", "multiply": "product"}


class LayerError(Exception):
    """A mistake at an address. The network that holds the layers adds the file and the line."""

    def __init__(self, address: Address, problem: str, kind: str = "", key: str | None = None) -> None:
        place = ", ".join(
            f"{'branch' if parent == 'branches' else 'layer'} {part + 1}"
            for parent, part in zip((None, *address), address, strict=False)
            if isinstance(part, int)
        )
        place += f" ({kind})" if kind else ""
        super().__init__(f"{place}: {problem}" if place else problem)
        self.address = (*address, key) if key else address


def parse_layers(entries: object) -> list[Layer]:
    if not entries:
        raise LayerError(("layers",), f"there are no layers. List them, as in layers = [{EXAMPLE}].")
    return _parse_list(entries, ("layers",), depth=0)


def dump_layers(layers: list[Layer]) -> list[dict[str, Any]]:
    """JSON with every default written out, so that a stored network outlives a change of defaults."""
    return [layer.model_dump(mode="json", serialize_as_any=True) for layer in layers]


def _parse_list(entries: object, address: Address, depth: int) -> list[Layer]:
    if depth > MAX_DEPTH:
        raise LayerError(address, f"blocks are nested deeper than the limit of {MAX_DEPTH}. Flatten some.")
    if not isinstance(entries, list):
        raise LayerError(address, f"layers should be a list in square brackets, as in [{EXAMPLE}].")
    layers, count = [], 0
    for index, entry in enumerate(entries):
        layer = _parse_layer(entry, (*address, index), depth)
        layers.append(layer)
        count += _count(layer)
        if count > MAX_LAYERS:
            problem = f"this passes the limit of {MAX_LAYERS:,} layers, counting repeats. Use fewer."
            raise LayerError((*address, index), problem, layer.type)
    return layers


def _count(layer: Layer) -> int:
    inside = 0
    if isinstance(layer, Block):
        inside = sum(map(_count, layer.layers))
    elif isinstance(layer, Parallel):
        inside = sum(max(1, sum(map(_count, branch))) for branch in layer.branches)
    return layer.repeat * (1 + inside)


def _parse_layer(entry: object, address: Address, depth: int) -> Layer:
    options = {"type": entry} if isinstance(entry, str) else entry
    if not isinstance(options, dict) or "type" not in options:
        raise LayerError(address, f'a layer is a name such as "relu", or a table with a type: {EXAMPLE}.')
    name = str(options["type"])
    try:
        kind = match_name("layer type", SYNONYMS.get(name.lower(), name), list(LAYER_TYPES))
    except ValueError as error:
        raise LayerError(address, str(error), key="type") from None

    model = LAYER_TYPES[kind]
    for key in options:
        if key not in model.model_fields:
            raise LayerError(address, unknown_name("option", key, model.model_fields), kind, key)
    options = options | {"type": kind}
    if "layers" in options:
        if not options["layers"]:
            raise LayerError(address, "it holds no layers. Add some, or remove it.", kind)
        options["layers"] = _parse_list(options["layers"], (*address, "layers"), depth + 1)
    if "branches" in options:
        if not isinstance(options["branches"], list) or len(options["branches"]) < 2:
            raise LayerError(address, "branches should be a list of two or more lists of layers.", kind)
        options["branches"] = [
            # A branch of one layer needs no brackets.
            _parse_list(branch if isinstance(branch, list) else [branch], (*address, "branches", i), depth + 1)
            for i, branch in enumerate(options["branches"])
        ]
    try:
        return model.model_validate(options)
    except ValidationError as error:
        problem = error.errors()[0]
        key = str(problem["loc"][0])
        if problem["type"] == "missing":
            raise LayerError(address, f'{key} is missing: {{ type = "{kind}", {key} = ... }}.', kind) from None
        reason = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
        if not reason.startswith("Unknown"):
            reason = f"{key} = {options[key]!r:.60}: {reason}."
        raise LayerError(address, reason, kind, key) from None
