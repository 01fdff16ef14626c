"""From what a user typed, or what a run stored, to a network."""

import re
from pathlib import Path
from typing import Any

from qarcade.config.files import builtin_names, find_toml
from qarcade.errors import QarcadeError
from qarcade.networks.network import Network
from qarcade.networks.python.factory import CallableNetwork, Factory, FileNetwork
from qarcade.networks.toml.layered import LayeredNetwork

BUILTIN_NETWORKS = Path(__file__).parent / "builtin"
_PYTHON_FILE = re.compile(r"(.+\.py)(?::([^:/\\]*))?", re.IGNORECASE)


def network_names() -> list[str]:
    return builtin_names(BUILTIN_NETWORKS)


def split_factory(net: str | Path) -> tuple[str, str] | None:
    """The path and the function in "file.py:factory". A drive letter's colon stays in the path."""
    found = _PYTHON_FILE.fullmatch(str(net).strip())
    return (found[1], found[2] or "") if found else None


def resolve_network(net: str | Path | Factory, base: Path | None = None) -> Network:
    """A built-in name, a TOML file, "file.py:factory" or a callable. Paths are relative to `base`."""
    network = _read(net, base)
    if isinstance(network, FileNetwork):
        network.load()
    return network


def reopen_network(description: dict[str, Any], net: str | Path | Factory | None = None) -> Network:
    """The network of a run. Python code runs only if `net` names it and it is what the run trained."""
    name = description.get("name")
    if not isinstance(name, str) or ("layers" not in description and "factory" not in description):
        raise QarcadeError("The run's config.json does not describe its network. Restore it from a copy.")
    given = None if net is None else _read(net, None)

    if "layers" in description:
        stored = LayeredNetwork(name, description["layers"])
        # One Python `net` may be offered to many runs, so only other layers are a contradiction.
        if isinstance(given, LayeredNetwork) and given.description["layers"] != stored.description["layers"]:
            raise QarcadeError(f"This run trained {name!r:.80}, whose layers it stores. Leave out --net.")
        return stored

    factory = str(description["factory"])
    if given is None or isinstance(given, LayeredNetwork):
        raise QarcadeError(
            f"This run trained the Python network {factory!r:.80}, and opening a run executes no code. "
            "If you trust the code, pass --net FILE.py:FACTORY (net= in Python)."
        )
    digest = description.get("sha256")
    renamed = given.factory_name != factory.rpartition(":")[2]
    if digest is not None and given.digests and (renamed or str(digest) not in given.digests):
        raise QarcadeError(
            f"{given.description['factory']} is not the code that this run trained ({factory!r:.80}): "
            f"its {'name' if renamed else 'SHA-256'} differs. Pass --net with the code as it was then."
        )
    if isinstance(given, FileNetwork):
        given.load()
    return given


def _read(net: str | Path | Factory, base: Path | None) -> LayeredNetwork | FileNetwork | CallableNetwork:
    """Describe a network without running any of its code."""
    if callable(net):
        return CallableNetwork(net)
    if not isinstance(net, str | Path):
        raise QarcadeError(f"net should be a name, a path or a factory, not {type(net).__name__}.")
    if parts := split_factory(net):
        return FileNetwork((base or Path()) / Path(parts[0]).expanduser(), parts[1])
    return LayeredNetwork.read(find_toml("network", net, BUILTIN_NETWORKS, base))
