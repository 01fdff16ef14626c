"""Update rules, optimizers and schedules against numbers worked out by hand."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from support import hardware_for, q_network
from torch import nn, tensor

from qarcade.accelerate.engine import Engine, Slots
from qarcade.config.settings import Settings
from qarcade.learning import losses, schedules
from qarcade.learning.augmentations import random_shift, vary_intensity
from qarcade.learning.objectives import OBJECTIVES, Networks
from qarcade.learning.optimizers import BuiltinOptimizer, Rule
from qarcade.learning.replay import Batch
from qarcade.networks.q_network import NoisyLinear, Prediction

SUPPORT = tensor([-1.0, 0.0, 1.0])


def targets_of(settings, target_outputs, online_outputs=None):
    """For a reward of 1 and a discount of a half."""
    objective = OBJECTIVES[settings.loss](settings, 1, 2)

    def giving(outputs):
        return lambda states: Prediction(None, outputs, objective.q_values(outputs))

    batch = Batch(None, None, None, tensor([1.0]), tensor([0.5]), None, None)
    return objective.targets(batch, Networks(giving(online_outputs), giving(target_outputs), None)).tolist()


def test_q_learning_takes_the_maximum_and_double_q_the_online_choice():
    target_q, online_q = tensor([[1.0, 5.0, 3.0]]), tensor([[0.0, 1.0, 9.0]])
    assert targets_of(Settings(), target_q) == [3.5]
    assert targets_of(Settings(double=True), target_q, online_q) == [2.5]


@pytest.mark.parametrize("loss", ["quantile", "implicit_quantile"])
def test_quantile_targets_follow_the_action_of_the_highest_mean(loss):
    assert targets_of(Settings(loss=loss, atoms=2), (tensor([[[-8.0, 9.0], [2.0, 4.0]]]), None)) == [[2, 3]]


def test_quantile_loss():
    # At level 1/4 the errors are 0.5 and 3, both above: (0.125 + 2.5) / 4 / 2.
    # At 3/4 they are -0.5 and 2: (0.125 / 4 + 1.5 * 3 / 4) / 2.
    quantiles = tensor([[0.0, 1.0]], requires_grad=True)
    levels = OBJECTIVES["quantile"](Settings(atoms=2), 1, 1).levels
    loss = losses.quantile_huber(quantiles, levels, tensor([[0.5, 3.0]]))
    assert loss.tolist() == [0.328125 + 0.578125]
    assert torch.autograd.grad(loss, quantiles)[0].tolist() == [[-0.1875, -0.3125]]


def test_implicit_quantiles_multiply_the_features_by_cosines_of_the_level():
    network = q_network(nn.Identity(), 1, 1, Settings(loss="implicit_quantile", atoms=2))
    embedding = network.objective.embedding
    embedding.weight.data, embedding.bias.data = torch.eye(1, 64), tensor([0.25])  # cos(pi * level) + 1/4
    network.advantage.output.weight.data.fill_(1)
    quantiles, levels = network.predict(tensor([[2.0]]), noise=False).outputs
    assert (quantiles.flatten().tolist(), levels.tolist()) == (approx([2**0.5 + 0.5, 0]), [[0.25, 0.75]])
    quantiles, levels = network.predict(tensor([[2.0], [2.0]]), noise=True).outputs
    assert len(levels.unique()) == 4
    assert torch.allclose(quantiles[:, 0], 2 * (torch.cos(math.pi * levels) + 0.25).relu())


def test_a_shift_moves_a_whole_stack_and_repeats_its_edges():
    torch.manual_seed(0)
    shifted = random_shift(torch.arange(18).view(1, 2, 3, 3).expand(200, -1, -1, -1), most=1)
    assert (shifted[:, 1] == shifted[:, 0] + 9).all()
    pictures = shifted[:, 0].flatten(1).unique(dim=0).tolist()
    assert len(pictures) == 9
    assert pictures[::8] == [[0, 0, 1, 0, 0, 1, 3, 3, 4], [4, 5, 5, 7, 8, 8, 7, 8, 8]]


def test_intensity_noise_is_one_factor_for_a_stack_cut_at_two_deviations(monkeypatch):
    monkeypatch.setattr(torch, "randn", lambda *shape, **_: tensor([1.0, -5.0]).view(shape))
    assert vary_intensity(torch.ones(2, 2, 1, 1), 0.05).flatten().tolist() == approx([1.05, 1.05, 0.9, 0.9])


def test_huber_clips_the_gradient_and_squared_does_not():
    prediction, target = tensor([0.5, 3.0, -2.0], requires_grad=True), torch.zeros(3)
    for loss, values, slopes in [
        (losses.huber, [0.125, 2.5, 1.5], [0.5, 1, -1]),
        (losses.squared, [0.25, 9, 4], [1, 6, -4]),
    ]:
        result = loss(prediction, target)
        assert result.tolist() == values
        assert torch.autograd.grad(result.sum(), prediction)[0].tolist() == slopes


def test_munchausen_terms():
    q = tensor([[0.0, 0.5 * math.log(3)]])  # at temperature 0.5 the policy is (1/4, 3/4)
    assert losses.soft_value(q, 0.5).item() == approx(0.693147)
    assert losses.munchausen_bonus(q, tensor([0]), 0.9, 0.5).item() == approx(-0.623832)
    assert losses.munchausen_bonus(q, tensor([1]), 0.9, 0.5).item() == approx(-0.129457, abs=1e-6)
    assert losses.munchausen_bonus(tensor([[0.0, 50.0]]), tensor([0]), 0.9, 0.03).item() == approx(-0.9)


def test_categorical_projection():
    probs = tensor([[0.2, 0.3, 0.5]] * 3)
    projected = losses.categorical_target(probs, tensor([0.5, 0.25, 5.0]), tensor([0.5, 0.0, 1.0]), SUPPORT)
    assert projected.flatten().tolist() == approx([0, 0.35, 0.65, 0, 0.75, 0.25, 0, 0, 1])
    logits = tensor([[0.25, 0.25, 0.5]]).log()
    assert losses.cross_entropy(logits, projected[:1]).item() == approx(0.35 * math.log(4) + 0.65 * math.log(2))


def test_histogram_target():
    # A normal of deviation 0.75 has 0.49501 within 0.5 of its mean, and 0.95450 within 1.5.
    assert losses.histogram_target(tensor([0.0]), SUPPORT)[0].tolist() == approx([0.24070, 0.51861, 0.24070], abs=1e-4)


@given(st.floats(-8, 8))
def test_histogram_target_keeps_the_mean(value):
    support = torch.linspace(-10, 10, 51)
    assert (losses.histogram_target(tensor([value]), support) @ support).item() == approx(value, abs=1e-3)


def test_dueling_head_centres_the_advantages():
    network = q_network(nn.Identity(), 1, 2, Settings(dueling=True))
    network.advantage.output.weight.data, network.value.output.weight.data = tensor([[1.0], [3.0]]), tensor([[10.0]])
    assert network(tensor([[1.0]])).tolist() == [[9, 11]]


def test_noisy_layer_uses_factorised_noise(monkeypatch):
    layer = NoisyLinear(nn.Linear(4, 1), 0.5)  # every deviation starts at 0.5 / sqrt(4)
    layer.mean.weight.data.fill_(1)
    layer.mean.bias.data.zero_()
    monkeypatch.setattr(torch, "randn", lambda *_, **__: tensor([4.0, -9.0, 1.0, 0.0, -4.0]))
    inputs = tensor([[1.0, 2.0, 3.0, 4.0]])
    assert layer(inputs, noise=False).item() == 10
    assert layer(inputs, noise=True).item() == approx(10 + 0.25 * -2 * (2 - 6 + 3 + 0 + 1))
    assert layer(2 * inputs, noise=True).item() == approx(20.5)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        # a = 0.1, v = 0.2; then a = 0.045, v = 0.24
        ("rmsprop_deepmind", [1 - 0.2 / math.sqrt(0.2), 1 - 0.2 / math.sqrt(0.2) + 0.1 / math.sqrt(0.247975)]),
        # v = 1.3, m = 0.174741; then v = 1.27, m = 0.166004 - 0.088388
        ("rmsprop_tensorflow", [0.825259, 0.747643]),
        # corrected moments 2 and 4; then 0.421053 and 2.499250
        ("adam", [0.9, 0.873366]),
        ("sgd", [0.8, 0.9]),
    ],
)
def test_optimizers(rule, expected):
    weight = nn.Parameter(tensor([1.0]))
    settings = Settings(optimizer=rule, adam_epsilon=1e-8)
    network = q_network(nn.ParameterList([weight]), 1, 1, settings)
    optimizer = BuiltinOptimizer(Engine(network, hardware_for()), settings)
    for gradient, after in zip([2.0, -1.0], expected, strict=True):
        weight.grad = tensor([gradient])
        with torch.no_grad():
            optimizer.step(tensor(0.1), clip=None)
        assert weight.item() == approx(after, abs=2e-6)


def test_weight_decay_and_clipping():
    slots = Slots(tensor([2.0]), tensor([30.0]), None, None)
    Rule("sgd", 0, weight_decay=0.5)(slots, tensor(0.1), tensor(1.0), clip=tensor(0.2))
    assert slots.weights.item() == approx(2 * 0.95 - 0.6)


def test_several_updates_a_step():
    settings = Settings(update_every=1, updates_per_step=3, warmup_steps=10, target_every=2)
    assert [schedules.updates_due(settings, steps) for steps in (10, 11, 14)] == [0, 3, 12]
    assert [schedules.target_syncs(settings, updates) for updates in (5, 6, 12)] == [0, 1, 2]
    assert [schedules.updates_until_sync(settings, updates) for updates in (0, 5, 6)] == [6, 1, 6]


def test_schedules():
    settings = Settings(epsilon_steps=200, learning_rate=1.0, final_rate_share=0.1, warmup_steps=100, target_every=10)
    assert [schedules.epsilon(settings, steps) for steps in (0, 100, 200, 900)] == approx([1, 0.55, 0.1, 0.1])
    assert [schedules.learning_rate(settings, share) for share in (0, 0.5, 0.75, 1)] == approx([1, 1, 0.55, 0.1])
    assert [schedules.priority_beta(settings, share) for share in (0, 0.5, 1)] == approx([0.4, 0.7, 1])
    assert [schedules.updates_due(settings, steps) for steps in (0, 103, 104, 120)] == [0, 0, 1, 5]
    assert [schedules.updates_until_sync(settings, updates) for updates in (0, 2, 3, 5)] == [3, 1, 2, 3]
