"""Scoring protocols. All play whole games, unclipped, and none presses FIRE for the agent."""

from dataclasses import dataclass, replace
from typing import Literal

from qarcade.config.lines import normal_key
from qarcade.errors import QarcadeError, unknown_name

ProtocolName = Literal["nature", "mnih2013", "sticky", "msekni2016", "rainbow", "dqn_zoo", "atari_100k", "environment"]
ENVIRONMENT = "environment"


@dataclass(frozen=True)
class Protocol:
    name: str
    sticky_actions: float
    noop_max: int
    epsilon: float
    max_frames: int
    noise: bool = False
    """Whether noisy layers keep their noise."""
    games: int = 30
    """How many to play, unless the user says."""

    def in_an_environment(self) -> "Protocol":
        """A Gymnasium environment has its own rules, so its score must not pass for one under these."""
        return replace(self, name=f"{ENVIRONMENT}, epsilon {self.epsilon:g}" if self.epsilon else ENVIRONMENT)


PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol("nature", sticky_actions=0.0, noop_max=30, epsilon=0.05, max_frames=18_000),
        Protocol("mnih2013", sticky_actions=0.0, noop_max=30, epsilon=0.05, max_frames=108_000),
        Protocol("sticky", sticky_actions=0.25, noop_max=0, epsilon=0.01, max_frames=108_000),
        Protocol("msekni2016", sticky_actions=0.25, noop_max=30, epsilon=0.1, max_frames=108_000),
        Protocol("rainbow", sticky_actions=0.0, noop_max=30, epsilon=0.0, max_frames=108_000, noise=True),
        Protocol("dqn_zoo", sticky_actions=0.0, noop_max=30, epsilon=0.001, max_frames=108_000),
        Protocol("atari_100k", sticky_actions=0.0, noop_max=30, epsilon=0.001, max_frames=108_000, games=100),
        Protocol(ENVIRONMENT, sticky_actions=0.0, noop_max=0, epsilon=0.0, max_frames=18_000),
    )
}


def find_protocol(name: str) -> Protocol:
    if normal_key(name) not in PROTOCOLS:
        raise QarcadeError(unknown_name("protocol", name, PROTOCOLS))
    return PROTOCOLS[normal_key(name)]


def protocol_words(name: str) -> str:
    """What follows "under the"."""
    return name.replace(ENVIRONMENT, "environment's own rules") if name.startswith(ENVIRONMENT) else f"{name} protocol"


def one_action_words(action: str | None) -> str:
    """What follows the score of an agent that ignores the screen."""
    return f". It ignores the screen, and always chooses {action}" if action else ""
