"""Under default settings, a Gymnasium environment is learned as it is, or refused with the cause."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from support import Corridor, tiny_net, tiny_run

import qarcade
from qarcade import QarcadeError
from qarcade.config.protocols import PROTOCOLS
from qarcade.config.recipe import load_recipe
from qarcade.config.settings import Settings
from qarcade.emulators.gym import GymSource
from qarcade.emulators.screens import to_frame
from qarcade.emulators.single import ColourGame
from qarcade.learning.objectives import Histogram
from qarcade.training.loop import Trainer

LEARNING = dict(steps=1600, batch_size=32, envs=4, epsilon_steps=800, final_eval=True)


class Fork(Corridor):
    """Stay for a sure reward, or pay a toll to walk on to a prize or a crash."""

    def __init__(self, sure, toll, prize, crash, cut=False):
        self.sure, self.toll, self.prize, self.crash, self.cut = sure, toll, prize, crash, cut

    def step(self, action):
        if self.room == 0:
            self.room = action
            return self.picture(1), self.toll if action else self.sure, not action, False, {}
        return self.picture(1) // 2, self.prize if action else self.crash, not self.cut, self.cut, {}


@pytest.mark.parametrize("recipe", ["laptop", "fast"])
@pytest.mark.parametrize(
    ("rewards", "best"),
    [
        ((1, -0.1, 10, -1000), 9.9),
        ((1e-4, 0, 5e-4, 0), 5e-4),
        ((3e5, 0, 1e6, 0), 1e6),
        ((-2, -5, 1, -5), -2),
        ((0.2, 0, 1, 0, True), 1),
    ],
    ids=["a crash beside the prize", "tiny", "huge", "costs", "a prize at the time limit"],
)
def test_the_best_policy_is_learned_whatever_the_rewards(tmp_path, recipe, rewards, best):
    run = tiny_run(tmp_path, lambda: Fork(*rewards), recipe=recipe, **LEARNING)
    assert run.summary.score == pytest.approx(best)
    assert run.summary.steps == 1600


def test_a_return_ends_before_exploration_and_is_whole_otherwise(tmp_path, monkeypatch):
    class Endless(Corridor):
        def step(self, action):
            return self.picture(0), 1.0, False, False, {}

    trainers, original = [], Trainer.run
    monkeypatch.setattr(Trainer, "run", lambda self: (trainers.append(self), original(self)))
    options = dict(envs=1, steps=400, epsilon_steps=100, epsilon_end=0.3, learning_rate=0, centre_gain=0, discount=1)
    agent = qarcade.load(tiny_run(tmp_path, Endless, **options), net=tiny_net)
    batch = trainers[0].keeper.replay.transitions(torch.arange(390))
    greedy = (batch.actions == agent.act_on_screen(Corridor.picture(0))).tolist()
    assert batch.returns[:90].tolist() == [1] * 90
    assert batch.returns[100:380].tolist() == [
        1 + [*greedy[at + 1 : at + 5], False].index(False) for at in range(100, 380)
    ]


def test_values_far_past_ten_are_learned_and_saved_in_their_own_unit(tmp_path):
    class Endless(Corridor):
        def step(self, action):
            return self.picture(0), 7.0, False, False, {}

    run = tiny_run(
        tmp_path,
        Endless,
        discount=0.97,
        n_step=5,
        target_every=8,
        munchausen=0,
        epsilon_steps=0,
        steps=3000,
        diagnostics=True,
    )
    agent = qarcade.load(run, net=tiny_net)
    assert agent.q_values(agent.observe(Corridor.picture(0))).max() == pytest.approx(7 / 0.03, rel=0.1)
    assert not run.log("diagnostics")[-1]["diverged"]


@pytest.mark.parametrize("clip", [True, False])
@pytest.mark.parametrize("value", [-100, -3, 0, 0.02, 1, 83])
def test_the_wide_support_keeps_the_mean_of_any_value(value, clip):
    objective = Histogram(Settings(value_min="auto", value_max="auto", clip_rewards=clip), 1, 1)
    logits = torch.zeros(1, 51, requires_grad=True)
    target = 1 / 51 - torch.autograd.grad(objective.distance(logits, torch.tensor([value])), logits)[0]
    assert objective.q_values(target.clamp(min=0).mul(target > 1e-7).log()[None]).item() == pytest.approx(
        value, rel=0.01, abs=2e-3
    )


def test_what_the_user_sets_outweighs_the_defaults_for_environments(tmp_path):
    (tmp_path / "mine.toml").write_text('based_on = "laptop"\nn_step = 3')
    settings, _ = load_recipe(tmp_path / "mine.toml").settle({"clip_rewards": True}, python=False, atari=False)
    assert (settings.n_step, settings.clip_rewards, settings.life_ends_return) == (3, True, False)
    on_atari, _ = load_recipe("rainbow").settle({}, python=False)
    assert (on_atari.clip_rewards, on_atari.given_support) == (True, (-10, 10))


class Signs(gymnasium.Env):
    """Name the sign that is shown, ten times. Chance scores 5."""

    def __init__(self, signs, high=255, first=0):
        self.signs, self.first = signs, first
        self.observation_space, self.action_space = (
            Box(0, high, signs[0].shape, signs[0].dtype),
            Discrete(2, start=first),
        )

    def show(self):
        self.sign = int(self.np_random.integers(2))
        return self.signs[self.sign]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.turn = 0
        return self.show(), {}

    def step(self, action):
        reward, self.turn = float(action - self.first == self.sign), self.turn + 1
        return self.show(), reward, self.turn == 10, False, {}


HALVES = np.array([Corridor.picture(0)[::4, ::4], Corridor.picture(1)[::4, ::4]]) // 255


@pytest.mark.parametrize(
    "make",
    [
        lambda: Signs(HALVES, high=1, first=5),
        lambda: Signs(HALVES.astype(np.float32), high=1),
        lambda: gymnasium.wrappers.FrameStackObservation(Signs(255 * HALVES), 3),
        lambda: gymnasium.wrappers.FrameStackObservation(Signs(255 * HALVES), 8),
    ],
    ids=["bits and a first action", "floats", "stack of 3", "stack of 8"],
)
def test_a_loaded_agent_plays_in_the_users_loop_as_it_was_scored(tmp_path, make):
    run = tiny_run(tmp_path, make, discount=0.5, **LEARNING)
    agent, env, total = qarcade.load(run, net=tiny_net), make(), 0
    observation, _ = env.reset(seed=0)
    for _ in range(10):
        observation, reward, *_ = env.step(agent.act_on_screen(observation))
        total += reward
    assert total == run.summary.score == 10


def coloured(first, second):
    return np.where(HALVES[..., None], first, second).astype(np.uint8)


class FourValues(Corridor):
    def step(self, action):
        return self.picture(0), 0.0, True, {}


class NoInfo(Corridor):
    def reset(self, seed=None):
        return self.picture(0)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Signs(coloured((8, 1, 0), (9, 0, 0))), "lie from 0 to 9"),
        (lambda: Signs(0.45 * HALVES), "lie from 0 to 0.45"),
        (lambda: Signs(255 * HALVES, high=1), "says 0 to 1"),
        (lambda: Signs(coloured((255, 0, 0), (0, 130, 0))), "not as greys"),
        (lambda: Signs(np.stack([HALVES, *[0 * HALVES] * 3], 1), high=1), "separate planes"),
        (lambda: Signs(np.pad(255 * HALVES[:, ::11, :1], ((0, 0), (0, 998), (0, 999)))), "too small to show"),
        (FourValues, "older Gym interface"),
        (NoInfo, "older Gym interface"),
    ],
)
def test_what_would_be_misread_is_refused_before_any_work(tmp_path, make, cause):
    with pytest.raises(QarcadeError, match=cause):
        tiny_run(tmp_path / "run", make)
    assert not (tmp_path / "run").exists()


def test_a_stack_on_the_last_axis_is_seen_for_what_it_is():
    def stacked():
        env = gymnasium.wrappers.FrameStackObservation(Signs(255 * HALVES), 3)
        return gymnasium.wrappers.TransformObservation(
            env, lambda stack: np.moveaxis(stack, 0, -1), Box(0, 255, (21, 21, 3), np.uint8)
        )

    assert GymSource(stacked).description["lens"]["stack_axis"] == -1
    assert GymSource(lambda: Signs(coloured(255, 0).repeat(3, -1))).description["lens"]["stack_axis"] is None


def test_one_object_is_played_as_one_game(tmp_path):
    only = Signs(255 * HALVES)
    run = tiny_run(tmp_path / "run", lambda: only, envs=0, steps=1200, learning_rate=0)
    assert {game["length"] for game in run.log("episodes")} == {10}
    with pytest.raises(QarcadeError, match="makes a new one"):
        tiny_run(tmp_path / "other", lambda: only)


def test_a_cropping_agent_takes_gymnasiums_stacks_and_pairs_of_screens(tmp_path):
    agent = qarcade.load(tiny_run(tmp_path, "ms_pacman", recipe="poster2014", steps=80))
    game = ColourGame("ms_pacman", False, PROTOCOLS["nature"], seed=1)
    earlier = np.roll(game.colour, 3, axis=2)[..., ::-1]
    greys = [np.rint(screen @ [0.2989, 0.587, 0.114]) for screen in (game.colour, earlier)]
    assert (
        np.abs(agent.observe(game.colour, earlier)[-1].astype(int) - to_frame(np.maximum(*greys), crop=True)).max() <= 1
    )

    seen = []
    agent.network.body.register_forward_pre_hook(lambda _, inputs: seen.append(255 * inputs[0][0, -1].numpy()))
    agent.act(np.stack([to_frame(game.grey)] * 4))
    agent.reset()
    agent.act(agent.observe(game.grey))
    assert np.abs(seen[1] - to_frame(game.grey, crop=True)).max() < 0.01
    assert np.abs(seen[0] - seen[1]).mean() < np.abs(to_frame(game.grey) - seen[1]).mean() / 3
