"""Networks, written as layers in TOML or as a Python factory. Importing this does not import PyTorch."""

from qarcade.networks.network import Network, Size
from qarcade.networks.resolve import network_names, reopen_network, resolve_network

__all__ = ["Network", "Size", "network_names", "reopen_network", "resolve_network"]
