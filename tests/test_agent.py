"""A loaded agent in other people's code, and under the protocols."""

import json
import pickle
import shutil

import ale_py
import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation
from support import Corridor, hardware_for

import qarcade
from qarcade import QarcadeError
from qarcade.accelerate import Engine
from qarcade.config.protocols import PROTOCOLS, Protocol
from qarcade.emulators.atari import Atari
from qarcade.emulators.gym import GymSource
from qarcade.runs.folder import BUNDLED_AGENTS, run_or_bundled_agent
from qarcade.scoring.evaluation import play_games

gymnasium.register_envs(ale_py)


@pytest.fixture(scope="module")
def agent():
    return qarcade.load("breakout")


def wrapped_breakout(max_frames):
    env = gymnasium.make(
        "ALE/Breakout-v5", frameskip=1, repeat_action_probability=0, max_num_frames_per_episode=max_frames
    )
    return FrameStackObservation(AtariPreprocessing(env), 4)


def play(env, policy, seed, epsilon=0.05):
    random, (observation, _), score, over = np.random.default_rng(seed), env.reset(seed=seed), 0.0, False
    while not over:
        action = policy(observation)
        observation, reward, ended, cut, _ = env.step(random.integers(4) if random.random() < epsilon else action)
        score, over = score + reward, ended or cut
    return score


@pytest.mark.parametrize("game", ["beam_rider", "breakout", "enduro", "pong", "qbert", "seaquest", "space_invaders"])
def test_a_bundled_agent_beats_random_play(game):
    network, source = qarcade.load(game).network, Atari(game)
    trained, random = (
        scores_of(network, Protocol("brief", 0.0, 30, epsilon, max_frames=2400), [0, 1, 2], source=source)
        for epsilon in (0.01, 1.0)
    )
    assert trained.mean > max(random.scores)


def test_the_bundled_agents_are_small(agent):
    assert sum(path.stat().st_size for path in agent.run.path.iterdir()) < 4e6
    assert sum(path.stat().st_size for path in BUNDLED_AGENTS.glob("*/*")) < 10e6


def test_a_bundled_agent_is_found_by_any_spelling_but_not_for_a_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, game in {"Space Invaders": "space_invaders", "Q*bert": "qbert", "BeamRider": "beam_rider"}.items():
        assert run_or_bundled_agent(name).path == BUNDLED_AGENTS / game
    for name in ("pong-v2", "../pong", "./pong", "pong2"):
        with pytest.raises(QarcadeError, match="it has no config"):
            qarcade.load(name)
    with pytest.raises(QarcadeError, match="agents for beam_rider, breakout, enduro, pong"):
        qarcade.load("Alien")


def test_an_agents_network_is_a_plain_module(agent):
    stacks = np.random.default_rng(0).integers(256, size=(3, 4, 84, 84), dtype=np.uint8)
    q = agent.network(torch.tensor(stacks) / 255)
    assert q.requires_grad
    assert agent.q_values(stacks) == pytest.approx(q.detach().numpy(), abs=1e-4)
    assert agent.act(stacks).tolist() == [agent.act(stack) for stack in stacks] == q.argmax(1).tolist()
    assert type(agent.act(stacks[0])) is int


@pytest.mark.parametrize("stack", [np.zeros((4, 84, 84)), np.zeros((84, 84, 4), np.uint8), np.zeros(3, np.uint8)])
def test_a_wrong_stack_is_refused(agent, stack):
    with pytest.raises(QarcadeError, match="uint8 stacks"):
        agent.act(stack)


def test_it_plays_from_gymnasium_stacks_and_from_raw_screens(agent):
    raw = gymnasium.make("ALE/Breakout-v5", repeat_action_probability=0, max_num_frames_per_episode=3000)
    agent.reset()
    # Random play scores under 2 in a whole game.
    assert play(raw, agent.act_on_screen, seed=0) > 10
    assert play(wrapped_breakout(3000), agent.act, seed=0) > 10


@pytest.mark.slow
def test_it_scores_in_gymnasium_what_eval_reports(agent):
    ours = np.array(qarcade.evaluate("breakout", episodes=30).scores)
    theirs = np.array([play(wrapped_breakout(18_000), agent.act, seed) for seed in range(30)])
    print(f"qarcade {ours.mean():.1f} (sd {ours.std():.1f}), Gymnasium {theirs.mean():.1f} (sd {theirs.std():.1f})")
    assert abs(ours.mean() - theirs.mean()) < 3 * np.sqrt((ours.var(ddof=1) + theirs.var(ddof=1)) / 30)


def test_protocols_are_the_published_ones():
    assert {name: tuple(vars(protocol).values())[1:5] for name, protocol in PROTOCOLS.items()} == {
        "nature": (0, 30, 0.05, 18_000),
        "mnih2013": (0, 30, 0.05, 108_000),
        "sticky": (0.25, 0, 0.01, 108_000),
        "msekni2016": (0.25, 30, 0.1, 108_000),
        "rainbow": (0, 30, 0, 108_000),
        "dqn_zoo": (0, 30, 0.001, 108_000),
        "atari_100k": (0, 30, 0.001, 108_000),
        "environment": (0, 0, 0, 18_000),
    }


def scores_of(network, protocol, seeds, device="cpu", source=None):
    hardware = hardware_for(device)
    with hardware.tuned(seed=0):
        return play_games(
            Engine(network, hardware), hardware, source or Atari("breakout"), protocol, seeds, lambda _: None
        )


def test_an_agent_that_never_fires_is_capped(device):
    network = qarcade.load("breakout").network
    network.advantage.output.bias.data.view(4, -1)[0, -1] += 1000  # NOOP, whichever kind of head
    network.advantage.output.bias.data.view(4, -1)[1:, 0] += 500
    result = scores_of(network, Protocol("greedy", 0, 30, epsilon=0, max_frames=400), [1, 2], device)
    assert (result.scores, result.capped) == ([0, 0], 2)


def test_each_seed_counts_once_however_long_the_others_last(agent):
    class AsLongAsItsSeed(Corridor):
        def reset(self, *, seed=None, options=None):
            self.left = seed or 1
            return super().reset(seed=seed)

        def step(self, action):
            self.left -= 1
            return self.picture(0), 2.0, self.left == 0, False, {}

    result = scores_of(agent.network, PROTOCOLS["nature"], [9, 1, 4], source=GymSource(AsLongAsItsSeed))
    assert (result.scores, result.capped) == ([18, 2, 8], 0)


class Bomb:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return type(self.path).touch, (self.path,)


def test_opening_a_strangers_run_executes_nothing(agent, tmp_path, monkeypatch):
    folder, evidence = shutil.copytree(agent.run.path, tmp_path / "run"), tmp_path / "evidence"
    monkeypatch.chdir(folder)
    (folder / "latest.safetensors").write_bytes(pickle.dumps(Bomb(evidence)))
    with pytest.raises(QarcadeError, match="damaged"):
        qarcade.load(folder)

    (folder / "mine.py").write_text(f"open({str(evidence)!r}, 'w')")
    config = json.loads((folder / "config.json").read_text())
    config["network"] = {"name": "mine", "factory": "mine.py:build", "sha256": None}
    (folder / "config.json").write_text(json.dumps(config))
    for opener in (qarcade.load, qarcade.evaluate, qarcade.resume):
        with pytest.raises(QarcadeError, match="--net"):
            opener(folder)
    assert not evidence.exists()
