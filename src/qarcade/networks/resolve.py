"""From what a user typed, or what a run stored, to a network."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from qarcade.config.code import Code, Factory, find_code, split_address
from qarcade.config.files import builtin_names, find_toml, split_scale
from qarcade.config.fingerprint import differ
from qarcade.errors import QarcadeError
from qarcade.networks.network import Network
from qarcade.networks.toml.layered import LayeredNetwork

BUILTIN_NETWORKS = Path(__file__).parent / "builtin"
SCALES = (0.01, 100.0)


def network_names() -> list[str]:
    return builtin_names(BUILTIN_NETWORKS)


def resolve_network(net: str | Path | Factory, base: Path | None = None) -> Network:
    """A built-in name, a TOML file, "file.py:factory" or a callable. The first two may end in a scale, as in @2.

    Paths are relative to `base`.
    """
    found = _read(net, base)
    return _python(found) if isinstance(found, Code) else found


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
    given.check_against(description)
    network = _python(given)
    given.check_fingerprint(description)
    if differ(description.get("builds"), network.description["builds"]):
        raise given.changed(factory, "it builds another network")
    return network


def _factor(suffix: str) -> float:
    with suppress(ValueError):
        if SCALES[0] <= (factor := float(suffix[1:])) <= SCALES[1]:
            return factor
    raise QarcadeError(
        f"{suffix!r:.40} is no scale. End the name with @ and a number from {SCALES[0]:g} to {SCALES[1]:g}."
    )


def _python(code: Code) -> Network:
    from qarcade.networks.python.factory import PythonNetwork  # imports PyTorch

    return PythonNetwork(code)


def _read(net: str | Path | Factory, base: Path | None) -> LayeredNetwork | Code:
    """Describe a network without running any of its code."""
    if isinstance(net, str | Path) and (found := split_scale(str(net)))[1] != "":
        unscaled = _read(found[0], base)
        if isinstance(unscaled, Code):
            raise QarcadeError(
                f"Only built-in and TOML networks can be scaled. Set the widths of {found[0]} in Python."
            )
        return unscaled.scaled(_factor(found[1]))
    if callable(net) or split_address(net):
        return find_code(net, base)
    if not isinstance(net, str | Path):
        raise QarcadeError(f"net should be a name, a path or a factory, not {type(net).__name__}.")
    return LayeredNetwork.read(find_toml("network", net, BUILTIN_NETWORKS, base))
