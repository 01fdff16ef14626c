"""The reward that counts as 1, for environments whose rewards may be of any size."""

from collections.abc import Mapping

SPAN = 10_000
"""The most units in one reward, under a support that reaches any value."""


def wanted_unit(sizes: Mapping[int, int], largest: float, wide: bool) -> float:
    """`sizes` counts rewards by their binary exponent.

    A `wide` objective is as precise for large values as for small, so the unit is that of the smaller rewards, which
    must outweigh any entropy bonus. Others need errors of about 1 at most.
    """
    if not wide:
        return largest
    left = sum(sizes.values()) / 20
    for exponent in sorted(sizes):
        if (left := left - sizes[exponent]) <= 0:
            break
    return max(2.0 ** (exponent - 1), largest / SPAN)


def next_unit(unit: float, wanted: float) -> float:
    """What the network has learned is in the old unit, so it changes only when it is far off."""
    return unit if unit / 3 < wanted < unit * 1.5 else wanted
