"""Compact replay against a naive buffer that keeps whole transitions."""

from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import hardware_for

from qarcade.config.recipe import load_recipe
from qarcade.config.settings import RECORD_BYTES, Settings
from qarcade.config.sizing import replay_capacity
from qarcade.emulators.records import GAME_OVER, GOES_ON, LIFE_LOST, TIME_LIMIT, as_bytes, empty_records
from qarcade.learning.replay import Replay
from qarcade.learning.replay.noise import random_replay
from qarcade.learning.replay.priorities import Priorities

RESUMED = "resumed"
EVENTS = st.tuples(
    st.integers(0, 17), st.integers(-3, 3), st.sampled_from([GOES_ON] * 5 + [LIFE_LOST, GAME_OVER, TIME_LIMIT, RESUMED])
)


def naive_transitions(events, envs, config):
    """Position -> (stack, action, return, discount, next stack), or None where the outcome is unknown.

    A frame's pixels are its position, so a stack is a list of positions.
    """
    stacks = {position: [position] * 4 for position in range(envs)}
    for position, (_, _, outcome) in enumerate(events, envs):
        continues = outcome in (GOES_ON, LIFE_LOST)
        stacks[position] = [*stacks[position - envs][1:], position] if continues else [position] * 4
    transitions = {}
    for start in range(len(events) + envs - config.n_step * envs):
        total, discount, end = 0.0, 1.0, start
        for _ in range(config.n_step):
            _, reward, outcome = events[end]
            if outcome in (TIME_LIMIT, RESUMED):
                break
            total += discount * (np.sign(reward) if config.clip_rewards else reward)
            discount, end = discount * config.discount, end + envs
            if outcome == GAME_OVER or (outcome == LIFE_LOST and config.life_ends_return):
                discount = 0.0
                break
        transitions[start] = (stacks[start], events[start][0], total, discount, stacks[end]) if end > start else None
    return transitions


def fill(replay, events, envs):
    """Store the records one emulator at a time, as pools that take turns do."""
    records = empty_records(envs + len(events))
    records["frame"] = np.arange(len(records))[:, None, None]
    for position, (action, reward, outcome) in enumerate(events, envs):
        age = records["age"][position - envs] + 1 if outcome in (GOES_ON, LIFE_LOST) else 0
        if outcome != RESUMED:
            records[position] = (records["frame"][position], action, reward, outcome, age)
    for record in torch.from_numpy(as_bytes(records)).split(1):
        replay.store(record)


@settings(max_examples=60)
@given(
    events=st.lists(EVENTS, min_size=20, max_size=80),
    envs=st.integers(1, 3),
    spare_rounds=st.integers(1, 20),
    n_step=st.integers(1, 5),
    switches=st.tuples(st.booleans(), st.booleans(), st.booleans()),
)
def test_samples_equal_those_of_a_naive_buffer(events, envs, spare_rounds, n_step, switches):
    life, clip, prioritized = switches
    config = Settings(
        envs=envs,
        n_step=n_step,
        discount=0.9,
        life_ends_return=life,
        clip_rewards=clip,
        priority_exponent=prioritized / 2,
    )
    capacity, written = envs * (4 + n_step + spare_rounds), envs + len(events)
    replay = Replay(config, torch.full((capacity, RECORD_BYTES), 255, dtype=torch.uint8))
    fill(replay, events, envs)
    expected = naive_transitions(events, envs, config)

    torch.manual_seed(0)
    batch = replay.sample(800, beta=torch.ones(()))
    starts = batch.states[:, -1, 0, 0].tolist()
    assert {start for start in expected if start >= written - capacity + 3 * envs} <= set(starts)
    for start, row in {start: row for row, start in enumerate(starts)}.items():
        assert batch.weights[row] == (expected[start] is not None)
        if expected[start]:
            stack, action, total, discount, next_stack = expected[start]
            assert batch.states[row, :, -1, -1].tolist() == stack
            assert batch.next_states[row, :, -1, -1].tolist() == next_stack
            assert batch.actions[row] == action
            assert [batch.returns[row], batch.discounts[row]] == pytest.approx([total, discount], abs=1e-5)


def test_a_step_takes_one_frame_and_replay_is_no_longer_than_the_run():
    assert RECORD_BYTES == empty_records(1).nbytes <= 7200
    recipe = load_recipe("mnih2015")
    assert replay_capacity(recipe.with_overrides({"envs": 8})) == 1_000_000
    assert replay_capacity(recipe.with_overrides({"envs": 8, "steps": 800})) == 808  # with the first frames


def test_priorities_set_the_chances_and_the_weights():
    torch.manual_seed(0)
    priorities = Priorities(10, torch.device("cpu"))
    priorities.update(torch.tensor([0, 5, 9]), torch.tensor([1.0, 3.0, 4.0]))
    slots, weights = priorities.sample(8000, beta=torch.tensor(0.5))
    assert Counter(slots.tolist()) == pytest.approx({0: 1000, 5: 3000, 9: 4000}, rel=0.1)
    assert dict(zip(slots.tolist(), weights.tolist(), strict=True)) == pytest.approx({0: 1, 5: 3**-0.5, 9: 0.5})
    priorities.admit(torch.tensor([2]), torch.tensor([True]))
    assert priorities.values[2] == 4


@given(st.lists(st.floats(width=32), min_size=1, max_size=30))
def test_extreme_priorities_still_give_stored_steps(values):
    priorities = Priorities(50, torch.device("cpu"))
    priorities.update(torch.arange(len(values)) + 10, torch.tensor(values))
    slots, weights = priorities.sample(200, beta=torch.ones(()))
    assert 10 <= slots.min() <= slots.max() < 10 + len(values)
    assert ((weights > 0) & (weights <= 1)).all()


@pytest.mark.parametrize("rounds", [40, 200])
def test_recency_favours_new_steps_and_samples_only_valid_ones(rounds):
    settings = Settings(envs=4, n_step=3, recency=2)
    replay = random_replay(settings, hardware_for(), rounds=100)
    replay.ring.written.fill_(4 * rounds)
    torch.manual_seed(0)
    positions = torch.cat([replay.sample(1000, torch.ones(())).positions for _ in range(8)])
    newest, oldest = 4 * rounds - 13, max(0, 4 * rounds - 388)
    assert (positions.min(), positions.max()) == (oldest, newest)
    assert (newest - positions < (newest - oldest + 1) / 8).float().mean() == pytest.approx(0.5, abs=0.03)
