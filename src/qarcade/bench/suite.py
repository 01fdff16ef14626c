"""The parts of `qarcade bench`, each printed as it is measured."""

from collections.abc import Sequence
from importlib.metadata import version
from importlib.util import find_spec
from typing import cast

import torch

from qarcade.accelerate import Engine, choose_hardware
from qarcade.bench import own
from qarcade.bench.plain import plain_update
from qarcade.bench.timing import seconds_per_call
from qarcade.config.protocols import PROTOCOLS
from qarcade.config.recipe import load_recipe
from qarcade.emulators.atari import Atari
from qarcade.emulators.source import SCORING, independent_seeds
from qarcade.errors import Say
from qarcade.networks import Network
from qarcade.scoring.evaluation import play_games

CLASSIC = "mnih2015"
GAMES = 30


class Suite:
    def __init__(self, game: str, device: str | None, precision: str, seconds: float, say: Say) -> None:
        self._source, self._seconds, self._say = Atari(game), seconds, say
        self._classic = load_recipe(CLASSIC).with_overrides({"precision": precision})
        self._hardware = choose_hardware(device, self._classic)
        self._ceiling: float | None = None
        self._speeds: dict[str, float] = {}
        say(f"{game} on {self._hardware}, PyTorch {torch.__version__}")

    def emulators(self) -> None:
        envs = self._hardware.fit(self._classic, timed=False).envs
        self._ceiling = own.emulator_ceiling(self._source, self._hardware, envs, self._seconds)
        self._say(f"\nEmulators alone ({envs}, random play): {self._ceiling:,.0f} steps/s")

    def updates(self, networks: Sequence[Network], compiled: bool) -> None:
        hardware, actions = self._hardware, len(self._source.actions)
        plain = "compile + graph" if hardware.gpu else "eager fp32"
        self._say(f"\nOne update at batch 32, in microseconds. qarcade's includes sampling; plain is {plain}.")
        self._say(f"{'Network':14}{'qarcade':>10}{'plain':>10}{'ratio':>7}")
        for network in networks:
            torch.compiler.reset()  # or the compiler's limit on variants of one function is reached
            ours = own.update_time(network, self._classic, actions, hardware, compiled, self._seconds / 4)
            with hardware.tuned(seed=0):
                update = plain_update(network, self._classic, actions, hardware)
                theirs = seconds_per_call(update, hardware, self._seconds / 4)
            self._say(f"{network.name:14}{ours * 1e6:10,.0f}{theirs * 1e6:10,.0f}{theirs / ours:7.1f}")

    def recipes(self, names: Sequence[str]) -> None:
        self._say(f"\n{'Recipe':14}{'steps/s':>10}{'ceiling':>9}  Where the loop's time goes")
        for name in names:
            summary = own.recipe_speed(name, self._source.name, self._hardware, self._classic.precision, self._seconds)
            if not summary.steps_per_second:
                self._say(f"{name:14}Not measured: the time ran out during warm-up. Raise --seconds.")
                continue
            speed = self._speeds[name] = summary.steps_per_second
            phases = sorted(summary.seconds_by_phase.items(), key=lambda item: -item[1])
            total = sum(summary.seconds_by_phase.values())
            shares = ", ".join(f"{phase} {spent / total:.0%}" for phase, spent in phases if spent >= total / 100)
            of_ceiling = f"{speed / self._ceiling:.0%}" if self._ceiling else ""
            self._say(f"{name:14}{speed:10,.0f}{of_ceiling:>9}  {shares}")
        if self._hardware.gpu:
            self._say("On a GPU, waiting for queued updates shows as acting.")

    def peer(self) -> None:
        if not self._has_peer():
            return
        from qarcade.bench.peer import peer_speed

        if CLASSIC not in self._speeds:
            self.recipes([CLASSIC])
        if CLASSIC not in self._speeds:
            return
        self._say(f"\nStable-Baselines3 {version('stable-baselines3')} at the settings of {CLASSIC}")
        hardware, speeds = self._hardware, []
        layouts = (
            [(1, False), (4, True), (16, True), (32, True)]
            if hardware.gpu
            else [(1, False), (4, False), (16, False), (4, True)]
        )
        for envs, processes in layouts:
            with hardware.tuned(seed=0):
                speeds.append(
                    peer_speed(self._source.name, self._classic, hardware, envs, processes, self._seconds / 2)
                )
            where = "their own processes" if processes else "one process"
            self._say(f"{envs:3} emulators in {where:20}{speeds[-1]:8,.0f} steps/s")
        self._say(f"qarcade runs {self._speeds[CLASSIC] / max(speeds):.1f} times as fast as the best of these.")

    def score(self, minutes: float) -> None:
        hardware, game = self._hardware, self._source.name
        self._say(f"\nAfter {minutes:g} min of training with seed 0: {GAMES} games under the nature protocol")
        summary = own.timed_run(game, hardware, 60 * minutes, precision=self._classic.precision, eval_episodes=GAMES)
        self._say(f"{'qarcade, its default recipe':30}{summary.score or 0:8,.1f} after {summary.steps:,} steps")
        if self._has_peer():
            from qarcade.bench.peer import PeerPolicy

            with hardware.tuned(seed=0):
                policy, seeds = PeerPolicy(game, hardware, 60 * minutes), independent_seeds(GAMES, SCORING, 0)
                result = play_games(
                    cast(Engine, policy), hardware, self._source, PROTOCOLS["nature"], seeds, lambda _: None
                )
            self._say(f"{'Stable-Baselines3, PPO':30}{result.mean:8,.1f} after {policy.steps:,} steps")

    def _has_peer(self) -> bool:
        if not (found := find_spec("stable_baselines3") is not None):
            self._say('\nTo compare with Stable-Baselines3, install the extra: pip install ".[bench]"')
        return found
