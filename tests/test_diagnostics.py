"""Each diagnostic, on a network built to have the fault."""

import pytest
import torch
from support import hardware_for, q_network
from torch import nn

from qarcade.config.settings import Settings
from qarcade.emulators.atari import Atari
from qarcade.emulators.records import GAME_OVER, GOES_ON, LIFE_LOST, TIME_LIMIT, empty_records
from qarcade.scoring.diagnostics import (
    Examiner,
    Overestimation,
    feature_rank,
    probe_records,
    probe_states,
    take_overestimation,
)


@pytest.fixture
def examiner():
    with hardware_for().tuned(seed=0):
        body = nn.Sequential(nn.Conv2d(4, 8, 12, 12), nn.ReLU(), nn.Flatten(), nn.Linear(392, 16), nn.ReLU())
        for layer in (body[0], body[3]):
            layer.bias.fill_(2)
        body[3].weight -= body[3].weight.mean(1, keepdim=True)
        states = torch.randint(256, (200, 4, 84, 84), dtype=torch.uint8)
        yield Examiner(q_network(body, 16, 2, Settings()), states)


def test_dormant_units(examiner):
    assert examiner.examine()["dormant"] == {"conv1": 0, "fc2": 0}
    examiner.model.body[0].bias[:2] = examiner.model.body[3].bias[:8] = -100
    assert examiner.examine()["dormant"] == {"conv1": 0.25, "fc2": 0.5}


def test_collapsed_features(examiner):
    last = examiner.model.body[3]
    assert examiner.examine()["feature_rank"] > 8
    last.weight[:] = last.weight[0].clone()
    assert examiner.examine()["feature_rank"] == 1


def test_feature_rank_counts_singular_values():
    assert feature_rank(torch.eye(5, 4) * torch.tensor([90, 8, 1.5, 0.5])) == 3
    assert feature_rank(torch.zeros(5, 4)) == 0
    assert feature_rank(torch.eye(4)) is None


def test_policy_churn(examiner):
    assert examiner.examine()["policy_churn"] is None
    assert examiner.examine()["policy_churn"] == 0
    examiner.model.advantage.output.weight.neg_()
    assert examiner.examine()["policy_churn"] == 1


def test_overestimation_uses_the_clipping_discount_and_life_rule_of_training():
    tracker, record = Overestimation(1, Settings(discount=0.5, life_ends_return=True)), empty_records(1)
    # Returns of 1.25, 0.5 and 1; then an episode that is cut; then a return of 0. Q is always 3.
    for reward, outcome in [(7, GOES_ON), (0, GOES_ON), (4, LIFE_LOST), (1, TIME_LIMIT), (0, GAME_OVER)]:
        tracker.predicted(torch.tensor([[3.0, 0.0]]).numpy())
        record["reward"], record["outcome"], record["age"] = reward, outcome, 1
        tracker.observed(record)
    assert take_overestimation([tracker]) == 3 - 2.75 / 4
    assert take_overestimation([tracker]) is None


def test_probe_states_are_fixed_and_varied():
    states = probe_states(probe_records(Atari("breakout")))
    assert torch.equal(states, probe_states(probe_records(Atari("breakout"))))
    assert len(states.flatten(1).sum(1).unique()) > 200
