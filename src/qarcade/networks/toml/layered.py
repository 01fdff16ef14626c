"""Networks written as layers, in a TOML file or in a run's stored description."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Self

from qarcade.config.files import TomlFile, read_toml
from qarcade.config.settings import ATARI_OBSERVATION
from qarcade.errors import QarcadeError, unknown_name
from qarcade.networks.network import Network, Shape, Stage
from qarcade.networks.toml.parse import LayerError, dump_layers, parse_layers
from qarcade.networks.toml.shapes import plan
from qarcade.networks.toml.widths import scaled_layers

if TYPE_CHECKING:
    from torch import nn

FILE_KEYS = ("description", "layers")


class LayeredNetwork(Network):
    def __init__(self, name: str, entries: object, file: TomlFile | None = None) -> None:
        self.name = name
        self._file = file
        with self._naming_the_place():
            self._layers = parse_layers(entries)
        self.description = {"name": name, "layers": dump_layers(self._layers)}

    @classmethod
    def read(cls, path: Path) -> Self:
        file = read_toml(path)
        for key in file.data:
            if key not in FILE_KEYS:
                raise file.error(unknown_name("key", key, FILE_KEYS), key)
        summary = file.data.get("description", "")
        if not isinstance(summary, str):
            raise file.error("description should be text in quotes.", "description")
        network = cls(path.stem, file.data.get("layers"), file)
        network.summary = summary
        return network

    def scaled(self, factor: float) -> LayeredNetwork:
        if factor == 1:
            return self
        name = f"{self.name}@{factor:g}"
        try:
            layers = parse_layers(dump_layers(scaled_layers(self._layers, self.stages(ATARI_OBSERVATION), factor)))
            plan(layers, ATARI_OBSERVATION)
        except LayerError as error:
            raise QarcadeError(f"{name} does not work. Try another factor. With its widths rounded, {error}") from None
        network = LayeredNetwork(name, dump_layers(layers))
        network.summary = f"{self.summary}{', at' if self.summary else 'At'} {factor:g} times the width"
        return network

    def stages(self, observation_shape: Shape) -> list[Stage]:
        with self._naming_the_place():
            return plan(self._layers, observation_shape)

    def build(self, observation_shape: Shape) -> nn.Module:
        from qarcade.networks.toml.modules import build_sequence

        return build_sequence(self.stages(observation_shape))

    @contextmanager
    def _naming_the_place(self) -> Iterator[None]:
        try:
            yield
        except LayerError as error:
            if self._file:
                raise self._file.error(str(error), *error.address) from None
            raise QarcadeError(f"The run's stored network {self.name!r:.80}: {error}") from None
