"""The accelerated path computes what plain PyTorch computes."""

import dataclasses
import importlib
import math
import os
import random

import pytest
import torch
from support import hardware_for, tiny_net
from torch import nn

from qarcade.accelerate import Engine
from qarcade.accelerate.folding import fold_stacks
from qarcade.bench.own import random_replay
from qarcade.config.recipe import load_recipe
from qarcade.config.settings import ATARI_OBSERVATION, Settings
from qarcade.learning.learner import Learner
from qarcade.learning.optimizers import Optimizer
from qarcade.networks import network_names, resolve_network
from qarcade.networks.q_network import build_q_network


class Idiomatic(nn.Module):
    """As people write them: functional activations, view, BatchNorm, a layer used twice, a frozen one."""

    def __init__(self, shape):
        super().__init__()
        self.first, self.norm = nn.Conv2d(4, 8, 8, 4), nn.BatchNorm2d(8)
        self.twice, self.same = nn.Conv2d(8, 8, 3, 2), nn.Conv2d(8, 8, 3, padding="same")
        self.frozen = nn.Conv2d(8, 8, 1).requires_grad_(False)
        self.out = nn.Sequential(nn.Linear(128, 16, bias=False), nn.ReLU(inplace=True))

    def forward(self, x):
        x = torch.relu(self.norm(self.first(x)))
        x = self.frozen(self.same(self.twice(self.twice(x).relu())))
        return self.out(x.view(x.size(0), -1))


def build(net, settings):
    return build_q_network(resolve_network(net), ATARI_OBSERVATION, 4, settings)


def relative_error(actual, expected):
    actual, expected = (torch.cat([part.flatten().cpu() for part in parts]) for parts in (actual, expected))
    return ((actual - expected).norm() / expected.norm()).item()


def check_against_autograd(net, hardware, tolerance, compiled=False, motion_gain=0):
    with hardware.tuned(seed=0):
        model = build(net, Settings(dueling=True, motion_gain=motion_gain))
        stacks, weights = torch.randint(256, (3, *ATARI_OBSERVATION), dtype=torch.uint8), torch.rand(3, 4)
        engine = Engine(model, hardware, compiled)
        forward = engine.fuse(lambda encoded: (engine.outputs(encoded, training=True),))
        with torch.enable_grad():
            expected, (actual,) = model(stacks / 255), forward(engine.encode(stacks.to(hardware.device)))
        expected.backward(weights)
        engine.backward(actual, weights.to(hardware.device))

        gradients = engine.named(engine.gradient)
        assert relative_error([actual], [expected]) < tolerance
        for name, weight in model.named_parameters():
            if weight.grad is None or weight.grad.norm() < 1e-5:
                assert gradients[name].norm() < tolerance, name
            else:
                assert relative_error([gradients[name]], [weight.grad]) < 8 * tolerance, name
        assert relative_error(engine.state().values(), model.state_dict().values()) < tolerance


@pytest.mark.parametrize("net", [*network_names(), Idiomatic])
def test_outputs_and_gradients_equal_autograd(net, device):
    check_against_autograd(net, hardware_for(device), 1e-3 if device == "cpu" else 1e-2)  # cuDNN uses TF32


@pytest.mark.parametrize("net", ["nature", "resnet", Idiomatic])
def test_bf16_is_close(net, device):
    check_against_autograd(net, hardware_for(device, "bf16"), 0.06)


def without_a_stem(shape):
    return nn.Sequential(nn.MaxPool2d(4), nn.Conv2d(4, 8, 3), nn.ReLU(), nn.Flatten())


@pytest.mark.parametrize("net", ["small", "factorize", "impala", without_a_stem])
def test_frames_mixed_by_the_engine_equal_those_mixed_by_the_model(net, device):
    check_against_autograd(net, hardware_for(device), 1e-3 if device == "cpu" else 1e-2, motion_gain=8)


@pytest.mark.slow
@pytest.mark.parametrize("net", ["small", Idiomatic])
def test_compiled_gradients_equal_autograd(net, device):
    check_against_autograd(net, hardware_for(device), 1e-2, compiled=True)


@pytest.mark.parametrize("side", [1, 2, 4])
def test_folding_is_pixel_unshuffle(side):
    stacks = torch.randint(256, (3, *ATARI_OBSERVATION), dtype=torch.uint8)
    folded = fold_stacks(stacks, side)
    assert torch.equal(folded, nn.functional.pixel_unshuffle(stacks, side))
    assert folded.is_contiguous(memory_format=torch.channels_last)


def learn(net, recipe, hardware, capture=True, in_host_memory=False, **changes):
    """Three target copies' worth of updates in groups, and what the learner said."""
    base = dict(envs=4, batch_size=8, update_every=1, warmup_steps=0, target_every=10, head_units=0)
    settings, said = load_recipe(recipe).with_overrides(base | changes), []
    with hardware.tuned(seed=0):
        model, replay = build(net, settings), random_replay(settings, hardware, in_host_memory=in_host_memory)
        learner = Learner(model, replay, settings, hardware, 1 if settings.noisy else 4, False, said.append)
        if not capture:
            learner._learn = learner._update_group
        start = learner.online.weights.clone()
        learner.catch_up(34, progress=0.0, finish=True)
        learner.catch_up(38, progress=1.0, finish=True)
    return learner, learner.online.weights - start, said


def test_target_gets_batch_norm_statistics_and_acting_leaves_them_alone(device):
    learner, _, _ = learn(Idiomatic, "mnih2015", hardware_for(device), target_every=19)
    online, target = learner.online, learner.target
    statistics = online.state()["body.norm.running_mean"].clone()
    assert statistics.abs().sum() > 0
    assert torch.equal(target.state()["body.norm.running_mean"], statistics)

    stacks = torch.randint(256, (4, *ATARI_OBSERVATION), dtype=torch.uint8, device=device)
    with torch.no_grad():
        assert torch.allclose(online.q_values(stacks)[:1], online.q_values(stacks[:1]), atol=1e-3)
    assert torch.equal(online.state()["body.norm.running_mean"], statistics)


def test_the_player_follows_an_average_of_the_online_weights(device):
    learner, _, _ = learn(tiny_net, "mnih2015", hardware_for(device), average_steps=1)
    before = learner.player.weights.clone()
    with hardware_for(device).tuned(seed=0):
        learner.catch_up(39, progress=1.0, finish=True)
    kept = math.exp(-1)
    assert not torch.equal(learner.player.weights, learner.online.weights)
    assert torch.allclose(learner.player.weights, kept * before + (1 - kept) * learner.online.weights, atol=1e-7)


@pytest.mark.gpu
@pytest.mark.parametrize("recipe", ["mnih2015", "mnih2013", "msekni2016", "fast", "rainbow"])
def test_captured_updates_equal_eager_ones_past_target_copies(recipe):
    hardware = hardware_for("cuda")
    captured, change, said = learn(tiny_net, recipe, hardware)
    _, eager_change, _ = learn(tiny_net, recipe, hardware, capture=False)
    assert any(captured._learn._graphs.values())
    assert not said
    assert relative_error([change], [eager_change]) < 0.02


@pytest.mark.gpu
def test_replay_in_host_memory_learns_the_same():
    hardware = hardware_for("cuda")
    _, on_device, _ = learn(tiny_net, "mnih2015", hardware)
    _, on_host, _ = learn(tiny_net, "mnih2015", hardware, in_host_memory=True)
    assert relative_error([on_host], [on_device]) < 0.02


class Quirk(nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.factor = factor

    def forward(self, x):
        return x * self.factor(x)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "factor",
    [lambda x: float(x.max().item() > -1), lambda x: random.random(), lambda x: torch.ones(1).to(x.device)],
    ids=["waits", "python-random", "uploads"],
)
def test_network_that_cannot_be_captured_runs_eagerly_and_says_so(factor):
    learner, change, said = learn(lambda shape: tiny_net(shape).append(Quirk(factor)), "fast", hardware_for("cuda"))
    assert learner.updates == 38
    assert change.isfinite().all()
    assert change.abs().sum() > 0
    assert len(said) == 1
    assert "runs eagerly" in said[0]


@pytest.fixture
def kernels(device):
    if device == "cpu" and not os.environ.get("TRITON_INTERPRET"):
        pytest.skip("on a CPU this needs Triton, and TRITON_INTERPRET=1")
    return importlib.import_module("qarcade.accelerate.kernels")


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize("channels", [5, 64])
def test_bias_kernel_equals_its_twin(relu, channels, kernels, device):
    images = torch.randn(3, 9, 7, channels, device=device).permute(0, 3, 1, 2)
    bias = torch.randn(channels, device=device)
    twin = images + bias[:, None, None]
    assert torch.equal(kernels.add_bias(images, bias, relu), twin.relu() if relu else twin)


@pytest.mark.parametrize("rule", ["adam", "rmsprop_deepmind", "rmsprop_tensorflow", "sgd"])
@pytest.mark.parametrize("max_grad_norm", [0, 10])
def test_optimizer_kernel_equals_its_twin(rule, max_grad_norm, kernels, device):
    torch.manual_seed(0)
    start = torch.randn(5000, device=device)
    kernel = Optimizer.start(rule, start.clone(), 1e-4, max_grad_norm)
    twin = dataclasses.replace(kernel, weights=start.clone(), first=kernel.first.clone(), second=kernel.second.clone())
    rate, rounded = torch.tensor(0.01, device=device), start.bfloat16()
    for count in torch.arange(1.0, 6, device=device):
        gradient = torch.randn_like(start)
        twin.step(gradient.clone(), rate, count, twin.weights)
        kernels.optimizer_step(kernel, gradient, rate, count, rounded)
        assert not gradient.any()
    assert relative_error([kernel.weights - start], [twin.weights - start]) < 1e-3
    assert torch.allclose(rounded.float(), kernel.weights, rtol=2**-7)
