"""Scoring protocols. All play whole games, unclipped, and none presses FIRE for the agent."""

from dataclasses import dataclass

from qarcade.errors import QarcadeError, unknown_name


@dataclass(frozen=True)
class Protocol:
    name: str
    sticky_actions: float
    noop_max: int
    epsilon: float
    max_frames: int


PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol("nature", sticky_actions=0.0, noop_max=30, epsilon=0.05, max_frames=18_000),
        Protocol("mnih2013", sticky_actions=0.0, noop_max=30, epsilon=0.05, max_frames=108_000),
        Protocol("sticky", sticky_actions=0.25, noop_max=0, epsilon=0.01, max_frames=108_000),
        Protocol("msekni2016", sticky_actions=0.25, noop_max=30, epsilon=0.1, max_frames=108_000),
    )
}


def find_protocol(name: str) -> Protocol:
    if name.strip().lower() not in PROTOCOLS:
        raise QarcadeError(unknown_name("protocol", name, PROTOCOLS))
    return PROTOCOLS[name.strip().lower()]
