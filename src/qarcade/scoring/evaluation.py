"""Scoring an agent under a protocol."""

import os
import statistics
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from qarcade.accelerate import Engine, Hardware, choose_hardware
from qarcade.config.code import Factory
from qarcade.config.counts import counted
from qarcade.config.protocols import ENVIRONMENT, Protocol, find_protocol, one_action_words, protocol_words
from qarcade.config.run_config import RunConfig, check_seed
from qarcade.config.settings import FRAME_SKIP, MAX_EPISODES
from qarcade.config.sizing import EMULATOR_STEP_MACS
from qarcade.emulators.atari import Atari
from qarcade.emulators.gym import EnvOrFactory, GymSource
from qarcade.emulators.records import TIME_LIMIT
from qarcade.emulators.scoreboard import Scoreboard
from qarcade.emulators.source import EXPLORATION, SCORING, SKIP, Rules, Source, independent_seeds
from qarcade.emulators.survey import difference
from qarcade.errors import QarcadeError, to_stderr
from qarcade.learning.actor import Actor
from qarcade.networks import NetworkChoice
from qarcade.runs.folder import run_or_bundled_agent
from qarcade.scoring.agent import load
from qarcade.scoring.diagnostics import the_one_action
from qarcade.scoring.published import baselines

WAVE = 128  # games played at once


@dataclass
class Evaluation:
    protocol: str
    scores: list[float] = field(default_factory=list)
    capped: int = 0
    """How many of the games were cut at the protocol's cap."""
    one_action: str | None = None
    """The action that the agent chose whatever it saw, if it ignores the screen."""

    @property
    def mean(self) -> float:
        return statistics.fmean(self.scores)

    def sentence(self, game: str) -> str:
        where = f"under the {protocol_words(self.protocol)} ({baselines(game, self.protocol)})"
        blind = one_action_words(self.one_action)
        return f"{self.mean:,.1f} over {counted(len(self.scores), 'game')} {where}{blind}"


def play_games(
    engine: Engine,
    hardware: Hardware,
    source: Source,
    protocol: Protocol,
    seeds: list[int],
    each_step: Callable[[int], None],
) -> Evaluation:
    """One game on each seed; the first N to finish would favour short ones. `each_step` hears how many are over."""
    rules, own_cap = Rules(protocol.sticky_actions, protocol.noop_max, protocol.max_frames), None
    if isinstance(source, GymSource):
        own_cap = source.own_cap if protocol.name == ENVIRONMENT else None
        rules, protocol = Rules(max_frames=FRAME_SKIP * own_cap) if own_cap else rules, protocol.in_an_environment()
    result, choices = Evaluation(protocol.name), np.zeros(len(source.actions), np.int64)
    random = np.random.default_rng([EXPLORATION, *seeds])
    at_once = 1 if source.single else WAVE
    for start in range(0, len(seeds), at_once):
        with source.open(rules, [seeds[start : start + at_once]], hardware.cores, skippable=True) as (pool,):
            actor = Actor(engine, hardware, pool.size, pool.size, protocol.noise, say=to_stderr)
            scoreboard, scores = Scoreboard(pool.size), dict[int, float]()
            pool.receive(records := actor.records())
            shown = records["frame"].copy()
            while len(scores) < pool.size:
                actor.inbox.upload()
                actor.think()
                actions = actor.choose(protocol.epsilon, random)
                actions[list(scores)] = SKIP
                # While the screen stands still, any policy repeats itself.
                moved = (records["frame"] != shown).any((1, 2)) & (actions != SKIP)
                np.add.at(choices, actor.q_values().argmax(1)[moved], 1)
                shown[:] = records["frame"]
                pool.send(actions)
                each_step(start + len(scores))
                pool.receive(records := actor.records())
                for place, game in scoreboard.add(records).items():
                    if place in scores:  # a skipped game keeps its last record
                        continue
                    scores[place] = game.score
                    ours = not isinstance(source, GymSource) or (
                        not own_cap and FRAME_SKIP * game.length >= rules.max_frames
                    )
                    result.capped += int(ours and records["outcome"][place] == TIME_LIMIT)
                    actor.attend_only([other for other in range(pool.size) if other not in scores])
            result.scores += [scores[place] for place in range(pool.size)]
    if (action := the_one_action(choices.tolist())) is not None and len(choices) > 1:
        result.one_action = source.actions[action]
    return result


def reopen_source(config: RunConfig, env: EnvOrFactory | None, remedy: str | None) -> Source:
    """The game that a run was trained on, or `env` in its place. With a `remedy`, a changed one is refused."""
    source: Source
    if env is not None:
        source = GymSource(env, config.environment if remedy else None)
        if remedy and config.environment and (change := difference(config.environment, source.description)):
            raise QarcadeError(f"{source.name} is not the environment that this run trained in: {change}. {remedy}")
    elif config.atari:
        source = Atari.under(config.game, config.settings)
    else:
        raise QarcadeError(f"This run played the Gymnasium environment {config.game}. Pass it as env= in Python.")
    if len(source.actions) != len(config.actions):
        raise QarcadeError(f"{source.name} has {len(source.actions)} actions, and the agent {len(config.actions)}.")
    return source


def evaluate(
    run: str | os.PathLike[str],
    *,
    protocol: str | None = None,
    episodes: int | None = None,
    seed: int = 0,
    best: bool = False,
    net: NetworkChoice | None = None,
    loss: str | Factory | None = None,
    env: EnvOrFactory | None = None,
    transfer: bool = False,
    mode: int | str | None = None,
    difficulty: int | str | None = None,
    device: str | None = None,
    progress: Callable[[int], None] = lambda games_over: None,
) -> Evaluation:
    """Score a run's agent on whole games, from seeds that neither training nor its evaluations used.

    `protocol` defaults to `nature`, or for an agent from a Gymnasium environment to greedy play under its own rules.
    `transfer` allows an `env` other than the one that it trained in. `mode` and `difficulty` default to the run's.
    """
    chosen = find_protocol(protocol or ("nature" if run_or_bundled_agent(run).config.atari else ENVIRONMENT))
    episodes = chosen.games if episodes is None else episodes
    if not 1 <= episodes <= MAX_EPISODES:
        raise QarcadeError(f"episodes = {episodes}: should be from 1 to {MAX_EPISODES:,}.")
    seeds = independent_seeds(episodes, SCORING, check_seed(seed))
    agent = load(run, net=net, loss=loss, best=best)
    config = agent.config.in_variant(mode, difficulty)
    source = reopen_source(config, env, None if transfer else "To score it there, pass transfer=True.")
    hardware = choose_hardware(device, agent.config.settings.model_copy(update={"threads": 0, "precision": "auto"}))
    light = agent.config.macs < EMULATOR_STEP_MACS  # more threads would only spin on the emulators' cores
    with hardware.tuned(seed, threads=1 if light else None):
        return play_games(agent.engine(hardware), hardware, source, chosen, seeds, progress)
