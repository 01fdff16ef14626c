"""Networks, written as layers in TOML or as a Python factory. Importing this does not import PyTorch."""

from pathlib import Path

from qarcade.config.code import Factory
from qarcade.networks.network import Network, Size
from qarcade.networks.resolve import network_names, reopen_network, resolve_network

NetworkChoice = str | Path | Factory

__all__ = ["Network", "NetworkChoice", "Size", "network_names", "reopen_network", "resolve_network"]
