import os

import gymnasium
import numpy as np
import psutil
import pytest
from ale_py.vector_env import AtariVectorEnv
from support import Corridor

from qarcade import QarcadeError
from qarcade.emulators.ale import AleGames
from qarcade.emulators.atari import Atari
from qarcade.emulators.games import game_names
from qarcade.emulators.gym import GymSource
from qarcade.emulators.records import GAME_OVER, LIFE_LOST, TIME_LIMIT, empty_records
from qarcade.emulators.scoreboard import Scoreboard
from qarcade.emulators.screens import Lens, to_frame
from qarcade.emulators.source import TRAINING, Rules, independent_seeds

NOOP, FIRE = np.array([0]), np.array([1])


def test_lost_lives_are_marked_and_the_game_goes_on():
    games, outcomes = AleGames("breakout", False, False, Rules(), [1]), []
    while GAME_OVER not in outcomes:
        games.step(FIRE)
        outcomes.append(games.records["outcome"][0])
        assert games.records["age"][0] == (0 if outcomes[-1] == GAME_OVER else len(outcomes))
    assert [outcome for outcome in outcomes if outcome] == [LIFE_LOST] * 4 + [GAME_OVER]


def test_scores_are_whole_games_unclipped():
    games, board, rewards = AleGames("space_invaders", False, False, Rules(), [1]), Scoreboard(1), []
    while True:
        games.step(FIRE)
        rewards.append(games.records["reward"][0])
        if ended := board.add(games.records):
            break
    assert max(rewards) > 1
    assert (ended[0].score, ended[0].length) == (sum(rewards), len(rewards))


def test_nothing_presses_fire_and_the_cap_counts_frames():
    games, outcomes = AleGames("breakout", False, False, Rules(noop_max=0, max_frames=1000), [1]), []
    for _ in range(250):
        games.step(NOOP)
        outcomes.append(games.records["outcome"][0])
    assert outcomes == [0] * 249 + [TIME_LIMIT]


@pytest.mark.parametrize(
    ("game", "crop", "sticky", "max_frames", "outcomes"),
    [
        ("breakout", False, 0.25, 108_000, {0, 1, 2}),
        ("ms_pacman", True, 0.0, 1200, {-1, 0, 1}),  # its ghosts flicker over a coloured floor
        ("pong", False, 0.0, 600, {-1, 0}),
    ],
)
def test_games_play_as_in_ales_vector_environment(game, crop, sticky, max_frames, outcomes):
    ours = AleGames(game, False, crop, Rules(sticky, 0, max_frames), [3, 4])
    options = dict(autoreset_mode="SameStep", stack_num=1, noop_max=0, reward_clipping=False, use_fire_reset=False)
    options |= dict(repeat_action_probability=sticky, max_num_frames_per_episode=max_frames, num_threads=1)
    theirs = AtariVectorEnv(game, 2, img_height=110 if crop else 84, **options)
    lives, random, seen = theirs.reset(seed=np.array([3, 4]))[1]["lives"], np.random.default_rng(0), set()
    for _ in range(400):
        ours.step(actions := random.integers(4, size=2))
        frames, rewards, over, cut, info = theirs.step(actions)
        expected, lives = np.select([over, cut, info["lives"] < lives], [2, -1, 1]), info["lives"]
        assert (ours.records["reward"].tolist(), ours.records["outcome"].tolist()) == (
            rewards.tolist(),
            expected.tolist(),
        )
        assert np.abs(frames[:, 0, 18 * crop :][:, :84].astype(int) - ours.records["frame"]).max() <= 1
        seen |= set(expected.tolist())
    assert seen == outcomes


def test_action_sets():
    assert Atari("breakout").actions == ["NOOP", "FIRE", "RIGHT", "LEFT"]
    assert len(Atari("breakout", full_action_space=True).actions) == 18


def test_neighbouring_seeds_share_no_emulators():
    assert not set(independent_seeds(256, TRAINING, 0)) & set(independent_seeds(256, TRAINING, 1))


def test_games_do_not_depend_on_the_number_of_workers():
    def play(cores):
        random, history = np.random.default_rng(0), []
        with Atari("breakout").open(Rules(sticky_actions=0.25), [[1, 2], [3, 4]], cores) as pools:
            for pool in pools * 60:
                pool.receive(records := empty_records(2))
                pool.send(random.integers(4, size=2))
                history.append(records.tobytes())
        return history

    assert play(cores=1) == play(cores=2)


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs Linux")
def test_pinned_workers_keep_their_threads_to_a_core_each():
    allowed, earlier = sorted(os.sched_getaffinity(0)), set(psutil.Process().children())
    with Atari("breakout").open(Rules(), [[1, 2]], len(allowed), pinned=True) as (pool,):
        pool.receive(empty_records(2))
        workers = set(psutil.Process().children()) - earlier
        used = [{core for thread in each.threads() for core in os.sched_getaffinity(thread.id)} for each in workers]
    assert sorted(used, key=min) == [{core} for core in allowed[:2]]
    assert sorted(os.sched_getaffinity(0)) == allowed


@pytest.mark.slow
@pytest.mark.parametrize("game", game_names())
def test_every_listed_game_plays(game):
    source = Atari(game)
    with source.open(Rules(), [[1]], cores=1) as (pool,):
        for action in range(len(source.actions)):
            pool.receive(records := empty_records(1))
            pool.send(np.array([action]))
    assert records["age"][0] == len(source.actions) - 1


@pytest.mark.parametrize("shape", [(210, 160), (210, 160, 3), (3, 50, 60), (84, 84, 1), (64, 64, 4)])
def test_pictures_of_any_layout_become_frames(shape):
    frame = to_frame(Lens().grey(np.full(shape, 200, np.uint8)))
    assert frame.shape == (84, 84)
    assert (frame == 200).all()


def test_float_pictures_are_scaled_by_their_bounds():
    space = gymnasium.spaces.Box(0.0, 1.0, (84, 84))
    env = gymnasium.wrappers.TransformObservation(Corridor(), lambda picture: picture / np.float32(255), space)
    with GymSource(env).open(Rules(), [[1]], cores=1) as (pool,):
        pool.receive(records := empty_records(1))
    assert (records["frame"][0] == Corridor.picture(0)).all()


@pytest.mark.parametrize(("name", "cause"), [("CartPole-v1", "not a picture"), ("Pendulum-v1", "discrete actions")])
def test_unsuitable_environments_are_refused(name, cause):
    with pytest.raises(QarcadeError, match=cause):
        GymSource(gymnasium.make(name))
