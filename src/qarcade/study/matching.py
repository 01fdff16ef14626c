"""Scaling a study's networks to the size of its first."""

import math
from contextlib import suppress
from dataclasses import replace

from qarcade.config.files import split_scale
from qarcade.config.settings import ATARI_OBSERVATION
from qarcade.errors import QarcadeError
from qarcade.networks import Network, resolve_network
from qarcade.networks.network import MATCH_TOLERANCE, SIZES
from qarcade.networks.resolve import SCALES
from qarcade.networks.toml.layered import LayeredNetwork
from qarcade.study.file import Entrant, Study

ACTIONS = 4  # as `nets` counts; the same networks must serve every game
NEAR_ENOUGH = 0.01
_FACTORS = sorted({float(f"{SCALES[0] * 1.002**step:.3g}") for step in range(4610)})


def matched(study: Study) -> Study:
    if not study.match or not study.nets:
        return study
    target = _size((study.yardstick or study.nets[0]).network, study.match)
    return replace(study, nets=[_nearest(entrant, study.match, target) for entrant in study.nets])


def describe_match(study: Study) -> list[str]:
    if not study.match or not study.nets:
        return []
    first = (study.yardstick or study.nets[0]).network
    gaps = {net.network.name: _size(net.network, study.match) / _size(first, study.match) - 1 for net in study.nets}
    parts = [
        f"{name} {gap:+.1%}{' (no nearer is possible)' * (abs(gap) > MATCH_TOLERANCE)}"
        for name, gap in gaps.items()
        if name != first.name
    ]
    return [
        f"Matched to the {_size(first, study.match):,} {SIZES[study.match]} of {first.name}: {', '.join(parts)}."
    ] * bool(parts)


def _size(network: Network, kind: str) -> int:
    return int(getattr(network.size(ATARI_OBSERVATION, ACTIONS), kind))


def _nearest(entrant: Entrant, kind: str, target: int) -> Entrant:
    if entrant.network.code or abs(_size(entrant.network, kind) / target - 1) <= NEAR_ENOUGH:
        return entrant
    address = split_scale(entrant.address)[0]
    unscaled = resolve_network(address)
    assert isinstance(unscaled, LayeredNetwork)
    found: dict[float, Network] = {}
    low, high = 0, len(_FACTORS) - 1
    while low <= high:
        middle = (low + high) // 2
        too_large = _FACTORS[middle] > 1  # if nothing near it works
        for factor in _FACTORS[middle : min(middle + 16, high + 1)]:  # rounded widths may not fit each other
            with suppress(QarcadeError):
                found[factor] = unscaled.scaled(factor)
                too_large = _size(found[factor], kind) > target
                break
        low, high = (low, middle - 1) if too_large else (middle + 1, high)
    found[1.0] = unscaled
    factor = min(found, key=lambda factor: (abs(math.log(_size(found[factor], kind) / target)), abs(factor - 1)))
    return replace(entrant, network=found[factor], address=f"{address}@{factor:g}")
