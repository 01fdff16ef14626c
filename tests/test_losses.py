"""Update rules, optimizers and schedules against numbers worked out by hand."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from torch import nn, tensor

from qarcade.config.settings import Settings
from qarcade.learning import losses, schedules
from qarcade.learning.optimizers import Optimizer
from qarcade.networks.q_network import NoisyLinear, QNetwork

SUPPORT = tensor([-1.0, 0.0, 1.0])


def test_q_learning_takes_the_maximum_and_double_q_the_online_choice():
    target_q, online_q = tensor([[1.0, 5.0, 3.0]]), tensor([[0.0, 1.0, 9.0]])
    assert losses.greedy_value(target_q, target_q).tolist() == [5]
    assert losses.greedy_value(target_q, online_q).tolist() == [3]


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
    network = QNetwork(nn.Identity(), 1, 2, Settings(dueling=True))
    network.advantage.output.weight.data, network.value.output.weight.data = tensor([[1.0], [3.0]]), tensor([[10.0]])
    assert network(tensor([[1.0]])).tolist() == [[9, 11]]


def test_noisy_layer_uses_factorised_noise(monkeypatch):
    layer = NoisyLinear(nn.Linear(4, 1))  # every deviation starts at 0.5 / sqrt(4)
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
    optimizer = Optimizer.start(rule, tensor([1.0]), adam_epsilon=1e-8, max_grad_norm=0)
    for count, gradient in enumerate([2.0, -1.0]):
        optimizer.step(tensor([gradient]), tensor(0.1), tensor(count + 1.0), optimizer.weights)
        assert optimizer.weights.item() == approx(expected[count], abs=2e-6)


@pytest.mark.parametrize(("gradient", "expected"), [([30, 40], [-6, -8]), ([3, 4], [-3, -4]), ([0, 0], [0, 0])])
def test_gradient_norm_is_clipped(gradient, expected):
    optimizer = Optimizer.start("sgd", torch.zeros(2), adam_epsilon=1, max_grad_norm=10)
    optimizer.step(tensor(gradient).float(), tensor(1.0), tensor(1.0), optimizer.weights)
    assert optimizer.weights.tolist() == approx(expected)


def test_a_long_vector_is_clipped_as_a_whole_and_updated_throughout():
    gradient, rounded = torch.ones(10**6), torch.zeros(10**6, dtype=torch.bfloat16)
    optimizer = Optimizer.start("sgd", torch.zeros(10**6), adam_epsilon=1, max_grad_norm=500)
    optimizer.step(gradient, tensor(1.0), tensor(1.0), rounded)
    assert (rounded == -0.5).all()
    assert not gradient.any()


def test_schedules():
    settings = Settings(epsilon_steps=200, learning_rate=1.0, final_rate_share=0.1, warmup_steps=100, target_every=10)
    assert [schedules.epsilon(settings, steps) for steps in (0, 100, 200, 900)] == approx([1, 0.55, 0.1, 0.1])
    assert [schedules.learning_rate(settings, share) for share in (0, 0.5, 0.75, 1)] == approx([1, 1, 0.55, 0.1])
    assert [schedules.priority_beta(settings, share) for share in (0, 0.5, 1)] == approx([0.4, 0.7, 1])
    assert [schedules.updates_due(settings, steps) for steps in (0, 103, 104, 120)] == [0, 0, 1, 5]
    assert [schedules.updates_until_sync(settings, updates) for updates in (0, 2, 3, 5)] == [3, 1, 2, 3]
