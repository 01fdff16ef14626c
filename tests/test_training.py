"""The real loop, end to end."""

import json
import random
import signal
import weakref

import gymnasium
import numpy as np
import pytest
import torch
from support import Corridor, same_tensors, tiny_net, tiny_run, weights_of
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import qarcade
from qarcade.config.recipe import load_recipe, recipe_names
from qarcade.learning.actor import Actor, epsilon_greedy
from qarcade.learning.learner import Learner
from qarcade.runs.checkpoint import Checkpoint
from qarcade.training.loop import Trainer

FIRST, SECOND = Corridor.picture(0), Corridor.picture(1)
ROOMS = np.array([[FIRST] * 4, [FIRST] * 3 + [SECOND]])
EXPLORING = dict(epsilon_start=1, epsilon_end=1, steps=1200, update_every=2, batch_size=16, envs=8, precision="fp32")


@pytest.mark.parametrize(
    ("recipe", "changes"),
    [(name, {}) for name in recipe_names()] + [("mnih2015", {"double": True}), ("laptop", {"loss": "histogram"})],
)
def test_every_recipe_learns_known_q_values(tmp_path, device, recipe, changes):
    settings = load_recipe(recipe).settings
    # One-step returns: longer ones are biased by the random play that explores both rooms here.
    quick = dict(
        n_step=1,
        clip_rewards=True,
        learning_rate=1e-3 if recipe == "poster2014" else 3e-3,
        final_rate_share=0.05,
        head_units=min(settings.head_units, 16),
    )
    quick |= dict(
        target_every=settings.target_every and min(max(settings.target_every, 2), 40),
        value_min=-2,
        value_max=2,
        atoms=21,
    )
    run = tiny_run(tmp_path, recipe=recipe, device=device, **EXPLORING | quick | changes)
    q = qarcade.load(run, net=tiny_net).q_values(ROOMS)
    # The prize of 5 is clipped to 1. Munchausen lowers each worse action by alpha times its gap, at most alpha.
    worse = -settings.munchausen
    assert q.flatten().tolist() == pytest.approx([worse, settings.discount, 1, worse], abs=0.08)
    assert {game["score"] for game in run.log("episodes")} == {0, 5}


@pytest.mark.slow
def test_compiled_training_learns_known_q_values(tmp_path, device):
    """On a GPU it is captured too, with side streams."""
    run = tiny_run(tmp_path, recipe="fast", device=device, compile=True, learning_rate=3e-3, munchausen=0, **EXPLORING)
    q = qarcade.load(run, net=tiny_net).q_values(ROOMS)
    assert q.flatten().tolist() == pytest.approx([0, 4.95, 5, 0], abs=0.3)


def test_a_time_limit_is_not_a_terminal(tmp_path):
    class Endless(Corridor):
        def step(self, action):
            return FIRST, 1.0, False, False, {}

    def limited():
        return gymnasium.wrappers.TimeLimit(Endless(), 3)

    run = tiny_run(tmp_path, limited, munchausen=0, discount=0.5, learning_rate=3e-3, **EXPLORING)
    assert qarcade.load(run, net=tiny_net).q_values(ROOMS[0]).tolist() == pytest.approx([2, 2], abs=0.05)


@pytest.mark.parametrize("envs", [1, 8, 64])
def test_counts_do_not_depend_on_the_number_of_emulators(tmp_path, device, envs):
    run = tiny_run(tmp_path, recipe="mnih2015", envs=envs, steps=650, warmup_steps=100, target_every=100, device=device)
    assert (run.summary.steps, run.summary.updates, run.summary.target_syncs) == (650, 137, 5)
    ends = [game["step"] for game in run.log("episodes")]
    assert ends == sorted(set(ends))
    assert 650 - envs <= sum(game["length"] for game in run.log("episodes")) <= 650


def test_one_emulator_is_strictly_sequential(tmp_path, monkeypatch):
    history = []

    class Recorded(Corridor):
        def step(self, action):
            history.append("step")
            return super().step(action)

    original = Learner._advance
    monkeypatch.setattr(Learner, "_advance", lambda *args: (history.append(args[1]), original(*args)))
    tiny_run(tmp_path, Recorded, recipe="mnih2015", envs=1, steps=20, warmup_steps=8)
    assert history[-16:-1] == (["step"] * 4 + [1]) * 3  # the last action is never used


def test_a_seed_repeats_whatever_is_observed(tmp_path):
    def meddle(progress):
        torch.rand(1)

    settings = dict(game="breakout", sticky_actions=0.25, epsilon_steps=100, noisy=True, seed=3)
    plain = tiny_run(tmp_path / "plain", **settings)
    observed = dict(eval_every=200, eval_episodes=1, diagnostics=True, checkpoint_seconds=0.1, progress=meddle)
    watched = tiny_run(tmp_path / "watched", eval_protocol="msekni2016", **settings, **observed)
    other = tiny_run(tmp_path / "other", **settings | {"seed": 4})
    assert [line["step"] for line in watched.log("evals")] == [200, 256]
    assert same_tensors(weights_of(plain), weights_of(watched))
    assert not same_tensors(weights_of(plain), weights_of(other))


def test_time_left_is_not_guessed_from_the_warm_up(tmp_path):
    reports = []
    tiny_run(tmp_path / "run", progress=reports.append)
    assert (reports[0].updates, reports[0].seconds_left) == (0, None)
    assert reports[-1].seconds_left == 0


def test_the_run_folder_is_complete(tmp_path):
    reports = []
    run = tiny_run(tmp_path / "é run", eval_every=128, diagnostics=True, progress=reports.append)
    assert json.loads((run.path / "config.json").read_text())["format_version"] == 2
    assert run.summary.status == "finished"
    assert run.log("episodes")[0].keys() == {"step", "seconds", "score", "length", "emulator", "since"}
    assert {"loss", "mean_q", "max_q", "reward_per_step", "epsilon", "steps_per_second"} <= run.log("metrics")[
        -1
    ].keys()
    assert run.log("diagnostics")[-1]["feature_rank"] <= 2  # there are two states
    assert (run.path / "learning-curve.png").read_bytes().startswith(b"\x89PNG")
    assert (reports[-1].steps, reports[-1].share_done) == (256, 1)
    assert EventAccumulator(str(run.path)).Reload().Scalars("metrics/loss")[-1].step == 256
    best = max(run.log("evals"), key=lambda line: line["mean"])
    assert qarcade.load(run, net=tiny_net, best=True).steps == best["step"]


def test_the_averaged_weights_are_the_ones_published(tmp_path):
    run = tiny_run(tmp_path, average_steps=1000)
    tensors = Checkpoint.load(run.path / "checkpoint.safetensors").tensors
    assert same_tensors(weights_of(run), tensors["average"])
    assert not same_tensors(weights_of(run), tensors["online"])


def test_the_newest_weights_play_until_rewards_turn_up(tmp_path):
    run = tiny_run(tmp_path, lambda: Corridor(prize=0), average_steps=1000)
    assert same_tensors(weights_of(run), Checkpoint.load(run.path / "checkpoint.safetensors").tensors["online"])


def test_every_second_game_draws_its_actions_from_the_softmax():
    values = torch.tensor([0.1, 0, -0.1, -5])
    q = np.tile(values.numpy(), (100_000, 1))
    actions = epsilon_greedy(q, 0.2, np.random.default_rng(0), temperature=0.1)
    for drawn, chances in ((actions[::2], torch.eye(4)[0]), (actions[1::2], (values / 0.1).softmax(0))):
        assert np.bincount(drawn) / len(drawn) == pytest.approx(0.8 * chances.numpy() + 0.2 / 4, abs=0.01)
    assert (q == values.numpy()).all()


@pytest.mark.parametrize("prize", [0, 1, 1000])
def test_the_temperature_waits_for_rewards_and_is_in_their_unit(tmp_path, monkeypatch, prize):
    temperatures, original = [], Actor.choose
    monkeypatch.setattr(Actor, "choose", lambda *given: (temperatures.append(given[3]), original(*given))[1])
    run = tiny_run(tmp_path, lambda: Corridor(prize), action_temperature=0.5, final_eval=False)
    unit = weights_of(run)["unit"].item()
    assert (unit > 100) == (prize > 100)
    assert (temperatures[0], temperatures[-1]) == (0, 0.5 * unit * (prize > 0))


def test_minutes_end_a_run_and_drive_its_decay(tmp_path):
    run = tiny_run(tmp_path, steps=None, minutes=0.005, replay_size=1000, learning_rate=1e-3, final_rate_share=0.1)
    assert run.summary.status == "finished"
    assert run.log("metrics")[-1]["learning_rate"] == pytest.approx(1e-4)


def test_global_settings_are_left_as_found(tmp_path, device):
    def snapshot():
        return (
            torch.get_num_threads(),
            torch.is_grad_enabled(),
            torch.get_default_dtype(),
            torch.backends.cudnn.benchmark,
            torch.get_rng_state().tolist(),
            random.getstate(),
            np.random.get_state()[1].tolist(),
            signal.getsignal(signal.SIGINT),
            signal.getsignal(signal.SIGTERM),
        )

    before = snapshot()
    run = tiny_run(tmp_path, threads=2, device=device, steps=80)
    qarcade.evaluate(run, net=tiny_net, env=Corridor, episodes=2, device=device)
    assert snapshot() == before


def test_a_finished_run_frees_its_replay(tmp_path, monkeypatch):
    replays, original = [], Trainer.run
    monkeypatch.setattr(Trainer, "run", lambda self: (replays.append(weakref.ref(self.keeper.replay)), original(self)))
    tiny_run(tmp_path, steps=80)
    assert replays[0]() is None


def test_a_single_environment_object_trains_and_stays_open(tmp_path):
    env = Corridor()
    env.close = lambda: pytest.fail("the caller's environment was closed")
    assert tiny_run(tmp_path / "run", env, envs=0).config.settings.envs == 1
    with pytest.raises(qarcade.QarcadeError, match="Pass a function"):
        tiny_run(tmp_path / "other", env, envs=4)


def test_a_factory_keeps_its_own_weights(tmp_path):
    def constant(shape):
        body = tiny_net(shape)
        torch.nn.init.constant_(body[0].weight, 0.125)
        return body

    assert (weights_of(tiny_run(tmp_path, net=constant, learning_rate=0))["body.0.weight"] == 0.125).all()


def test_replay_holds_what_the_games_gave(tmp_path, monkeypatch):
    trainers, original = [], Trainer.run
    monkeypatch.setattr(Trainer, "run", lambda self: (trainers.append(self), original(self)))
    tiny_run(tmp_path, n_step=1, envs=4)
    batch = trainers[0].keeper.replay.transitions(torch.arange(256))
    in_second_room = batch.states[:, -1, -1, 0] > 0
    assert torch.equal(batch.returns > 0, in_second_room & (batch.actions == 0))
    assert torch.equal(batch.discounts > 0, ~in_second_room & (batch.actions == 1))
