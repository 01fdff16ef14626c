"""Scoring an agent under a protocol."""

import os
import statistics
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from qarcade.accelerate import Engine, Hardware, choose_hardware
from qarcade.config.code import Factory
from qarcade.config.protocols import Protocol, find_protocol
from qarcade.config.run_config import RunConfig, check_seed
from qarcade.config.settings import MAX_EPISODES
from qarcade.config.sizing import EMULATOR_STEP_MACS
from qarcade.emulators.atari import Atari
from qarcade.emulators.games import resolve_game
from qarcade.emulators.gym import EnvOrFactory, GymSource
from qarcade.emulators.records import TIME_LIMIT
from qarcade.emulators.scoreboard import Scoreboard
from qarcade.emulators.source import EXPLORATION, SCORING, SKIP, Rules, Source, independent_seeds
from qarcade.errors import QarcadeError, to_stderr
from qarcade.learning.actor import Actor
from qarcade.networks import NetworkChoice
from qarcade.scoring.agent import load

WAVE = 128  # games played at once


@dataclass
class Evaluation:
    protocol: str
    scores: list[float] = field(default_factory=list)
    capped: int = 0
    """How many of the games were cut at the protocol's cap."""

    @property
    def mean(self) -> float:
        return statistics.fmean(self.scores)


def play_games(
    engine: Engine,
    hardware: Hardware,
    source: Source,
    protocol: Protocol,
    seeds: list[int],
    each_step: Callable[[int], None],
) -> Evaluation:
    """One game on each seed; the first N to finish would favour short ones. `each_step` hears how many are over."""
    result = Evaluation(protocol.name)
    rules = Rules(protocol.sticky_actions, protocol.noop_max, protocol.max_frames)
    random = np.random.default_rng([EXPLORATION, *seeds])
    at_once = 1 if source.single else WAVE
    for start in range(0, len(seeds), at_once):
        with source.open(rules, [seeds[start : start + at_once]], hardware.cores, skippable=True) as (pool,):
            actor = Actor(engine, hardware, pool.size, pool.size, noise=False, say=to_stderr)
            scoreboard, scores = Scoreboard(pool.size), dict[int, float]()
            pool.receive(actor.records())
            while len(scores) < pool.size:
                actor.inbox.upload()
                actor.think()
                actions = actor.choose(protocol.epsilon, random)
                actions[list(scores)] = SKIP
                pool.send(actions)
                each_step(start + len(scores))
                pool.receive(records := actor.records())
                for place, game in scoreboard.add(records).items():
                    if place in scores:  # a skipped game keeps its last record
                        continue
                    scores[place] = game.score
                    result.capped += int(records["outcome"][place] == TIME_LIMIT)
                    actor.attend_only([other for other in range(pool.size) if other not in scores])
            result.scores += [scores[place] for place in range(pool.size)]
    return result


def reopen_source(config: RunConfig, env: EnvOrFactory | None) -> Source:
    """The game that a run was trained on, or `env` in its place."""
    source: Source
    if env is not None:
        source = GymSource(env)
    elif config.atari:
        source = Atari(resolve_game(config.game), config.settings.full_action_space, config.settings.crop)
    else:
        raise QarcadeError(f"This run played the Gymnasium environment {config.game}. Pass it as env= in Python.")
    if len(source.actions) != len(config.actions):
        raise QarcadeError(f"{source.name} has {len(source.actions)} actions, and the agent {len(config.actions)}.")
    return source


def evaluate(
    run: str | os.PathLike[str],
    *,
    protocol: str = "nature",
    episodes: int = 30,
    seed: int = 0,
    best: bool = False,
    net: NetworkChoice | None = None,
    loss: str | Factory | None = None,
    env: EnvOrFactory | None = None,
    device: str | None = None,
    progress: Callable[[int], None] = lambda games_over: None,
) -> Evaluation:
    """Score a run's agent on whole games, from seeds that neither training nor its evaluations used."""
    chosen = find_protocol(protocol)
    if not 1 <= episodes <= MAX_EPISODES:
        raise QarcadeError(f"episodes = {episodes}: should be from 1 to {MAX_EPISODES:,}.")
    seeds = independent_seeds(episodes, SCORING, check_seed(seed))
    agent = load(run, net=net, loss=loss, best=best)
    source = reopen_source(agent.config, env)
    hardware = choose_hardware(device, agent.config.settings.model_copy(update={"threads": 0, "precision": "auto"}))
    light = agent.config.macs < EMULATOR_STEP_MACS  # more threads would only spin on the emulators' cores
    with hardware.tuned(seed, threads=1 if light else None):
        return play_games(agent.engine(hardware), hardware, source, chosen, seeds, progress)
