"""The rewriting engine computes what the plain one computes, over whole updates on real frames."""

import importlib
import math
import os
import random
from types import SimpleNamespace

import pytest
import torch
from support import hardware_for, parts_of, played, real_replay, relative_error, tiny_net
from torch import nn

from qarcade import QarcadeError
from qarcade.accelerate import Engine, RewritingEngine
from qarcade.accelerate.engine import Slots
from qarcade.accelerate.folding import fold_stacks
from qarcade.config.recipe import load_recipe, recipe_names
from qarcade.config.settings import ATARI_OBSERVATION, Settings
from qarcade.learning.learner import Learner, group_size
from qarcade.learning.optimizers import Rule
from qarcade.learning.parts import Parts
from qarcade.networks import network_names
from qarcade.networks.toml.layered import LayeredNetwork
from qarcade.scoring.diagnostics import probe_states

SMALL = dict(envs=1, batch_size=4, update_every=1, warmup_steps=0, target_every=3)
SMALL |= dict(adam_epsilon=1.5e-4)  # a tiny one turns the rounding of a zero gradient into a whole step


def learn(
    net,
    recipe,
    hardware,
    updates=5,
    capture=True,
    in_host_memory=False,
    compiled=False,
    helper=False,
    seed=0,
    **changes,
):
    """Updates in groups of two, past a target copy. Returns the learner, the change in its weights and its words."""
    settings, said = load_recipe(recipe).with_overrides(SMALL | changes), []
    with hardware.tuned(seed, helper=helper):
        parts = Parts(net, 6, settings) if isinstance(net, LayeredNetwork) else parts_of(net, settings)
        replay = real_replay(settings, hardware, in_host_memory=in_host_memory)
        learner = Learner(parts, replay, hardware, group_size(parts, 2, hardware), compiled, said.append)
        if not capture:
            learner._learn = learner._update_group
        names = learner.online.named(learner.online.parameters)
        start = {name: tensor.clone() for name, tensor in learner.online.state().items()}
        learner.catch_up(updates, progress=0.0, finish=True)
    return learner, [learner.online.state()[name] - start[name] for name in sorted(names)], said


def hold_to_the_plain_engine(net, recipe, device, **changes):
    def change(precision, rewrite, seed):
        learner, moved, _ = learn(net, recipe, hardware_for(device, precision), rewrite=rewrite, seed=seed, **changes)
        assert type(learner.online) is (RewritingEngine if rewrite else Engine)
        return moved, learner.state()

    tolerance = 0.02 if device == "cpu" else 0.1  # cuDNN uses TF32
    # Rounding may tip a near tie in a max-pool, and the runs then part. A fault would show on every seed.
    for seed in range(3):
        (expected, expected_state), (actual, state) = (change("fp32", rewrite, seed) for rewrite in (False, True))
        if relative_error(actual, expected) < tolerance:
            break
    assert relative_error(actual, expected) < tolerance
    for group in state.keys() - {"update_counts"}:
        assert state[group].keys() == expected_state[group].keys()
        for name, tensor in expected_state[group].items():
            assert torch.allclose(state[group][name], tensor, rtol=0.05, atol=2e-3), (group, name)
    # Rounding flips ReLUs and the signs of small gradients. The rewriting engine may add little to that.
    rounding = relative_error(change("bf16", False, seed)[0], expected)
    assert relative_error(change("bf16", True, seed)[0], expected) < 1.5 * rounding + 0.06


@pytest.mark.parametrize("net", network_names())
def test_every_network(net, device):
    hold_to_the_plain_engine(net, "laptop", device)


@pytest.mark.parametrize("recipe", recipe_names())
def test_every_recipe(recipe, device):
    hold_to_the_plain_engine(load_recipe(recipe).net, recipe, device)


@pytest.mark.slow
@pytest.mark.parametrize("recipe", recipe_names())
@pytest.mark.parametrize("net", network_names())
def test_every_network_under_every_recipe(net, recipe, device):
    hold_to_the_plain_engine(net, recipe, device)


def random_network(seed):
    draw = random.Random(seed)

    def conv(**fixed):
        options = dict(filters=draw.choice([4, 8]), kernel=[draw.randint(1, 4), draw.randint(1, 4)], padding="same")
        options |= dict(bias=draw.random() < 0.8, groups=draw.choice([1, 1, 2]), dilation=draw.choice([1, 1, 2]))
        options |= dict(
            norm=draw.choice(["none", "none", "layer", "batch"]), activation=draw.choice(["none", "relu", "gelu"])
        )
        return {"type": "conv", **options, **fixed}

    def layer():
        join = draw.choice(["concat", "sum", "product"])
        return draw.choice(
            [
                conv(stride=draw.choice([1, 2])),
                conv(kernel=4, stride=2, padding=0),
                {"type": draw.choice(["max_pool", "avg_pool"]), "kernel": draw.choice([2, 3]), "padding": "same"},
                {"type": join, "branches": [[conv(filters=8)], [conv(), conv(filters=8)]]},
                {
                    "type": "block",
                    "layers": [conv(filters=4), {"type": "residual", "layers": ["relu", conv(filters=4)]}],
                },
                {"type": "group_norm", "groups": 2},
            ]
        )

    stem = conv(kernel=draw.choice([3, 4, 8]), stride=draw.choice([2, 4]), padding=draw.choice([0, 2, 4, "same"]))
    layers = [draw.choice([stem, stem, layer()]), layer(), layer(), draw.choice(["flatten", "global_avg_pool"])]
    network = LayeredNetwork("random", [*layers, {"type": "fc", "units": 16, "activation": "relu"}])
    try:
        network.stages(ATARI_OBSERVATION)
    except QarcadeError:
        return random_network(seed + 1000)
    return network


@pytest.mark.parametrize("seed", range(12))
def test_random_networks(seed, device):
    hold_to_the_plain_engine(random_network(seed), ["laptop", "msekni2016", "fast"][seed % 3], device)


def as_people_write_it(shape):
    rectify = nn.ReLU(inplace=True)
    eye = nn.Sequential(nn.Conv2d(4, 8, 8, 4), rectify, nn.Conv2d(8, 8, 3, padding="same"), nn.BatchNorm2d(8), rectify)
    return nn.Sequential(eye, nn.Flatten(2), nn.Linear(400, 5), rectify, nn.Flatten(), nn.LazyLinear(16, bias=False))


def changes_its_input(shape):
    return nn.Sequential(nn.LeakyReLU(0.5, inplace=True), *tiny_net(shape))


@pytest.mark.parametrize("net", [as_people_write_it, changes_its_input])
@pytest.mark.parametrize("changes", [{}, dict(munchausen=0, double=True, weight_decay=0.1), dict(random_shift=4)])
def test_sequences_of_standard_layers(net, changes, device):
    hold_to_the_plain_engine(net, "laptop", device, **changes)


@pytest.mark.parametrize("recipe", ["laptop", "mnih2015", "mnih2013", "drq"])
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_helper_thread_changes_nothing(recipe, precision):
    alone, helped, again = (
        learn("inception", recipe, hardware_for("cpu", precision), helper=helper)[1] for helper in (False, True, True)
    )
    assert relative_error(helped, again) == 0
    assert relative_error(helped, alone) < (0.01 if precision == "fp32" else 0.1)


def test_targets_are_found_beside_the_prediction_only_where_they_cannot_race_with_it():
    def splits(net, **changes):
        return parts_of(net, Settings(**changes)).splits_into_tasks

    assert splits(as_people_write_it) and splits(tiny_net, double=True)
    assert not (splits(as_people_write_it, double=True) or splits(as_people_write_it, target_every=0))
    assert not (splits(tiny_net, noisy=True) or splits(tiny_net, rewrite=False))


@pytest.mark.parametrize("motion_gain", [0, 8])
def test_the_input_is_centred_on_the_mean_frame_of_the_warm_up(motion_gain):
    learner, _, _ = learn(tiny_net, "laptop", hardware_for(), updates=1, motion_gain=motion_gain, rewrite=False)
    frames = torch.from_numpy(played("space_invaders")["frame"].copy()).float()
    seen = learner.player.network.view(frames[None, 500:504] / 255)[0]
    assert torch.allclose(seen[-1], 3 * (frames[503] - frames.mean(0).round()) / 255, atol=1e-5)
    first = 8 * (frames[501] - frames[500]) if motion_gain else 3 * (frames[500] - frames.mean(0).round())
    assert torch.allclose(seen[0], first / 255, atol=1e-5)
    hold_to_the_plain_engine(tiny_net, "laptop", "cpu", motion_gain=motion_gain)


def test_a_dilated_convolution_gets_its_true_gradient():
    layers = [
        dict(type="conv", filters=8, kernel=2, stride=2),
        dict(type="conv", filters=8, kernel=3, dilation=2, groups=2),
    ]
    hold_to_the_plain_engine(LayeredNetwork("dilated", layers), "laptop", "cpu")


def first_gradient(engine_type, precision, passes=1):
    hardware, stacks = hardware_for("cpu", precision), probe_states(played("pong"))[100::7]
    with hardware.tuned(seed=0):
        engine = engine_type(parts_of("small", Settings(motion_gain=8)).model(), hardware)
        with torch.enable_grad():
            q = torch.cat([engine.q_values(part) for part in stacks.chunk(passes)])
        engine.backward(q, torch.randn(q.shape))
    return engine.named({name: weights.grad for name, weights in engine.parameters.items()})


def test_two_passes_before_one_backward_add_their_gradients():
    expected = first_gradient(Engine, "fp32")
    for name, gradient in first_gradient(RewritingEngine, "fp32", passes=2).items():
        assert relative_error([gradient], [expected[name]]) < 1e-3, name


@pytest.mark.parametrize("engine_type", [Engine, RewritingEngine])
def test_the_background_cancels_in_bf16(engine_type):
    exact, rounded = (first_gradient(*how)["body.0.weight"] for how in [(Engine, "fp32"), (engine_type, "bf16")])
    assert relative_error([rounded[:, :3]], [exact[:, :3]]) < 0.12


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16, torch.float32])
@pytest.mark.parametrize("side", [1, 2, 4])
def test_folding_is_pixel_unshuffle(side, dtype):
    stacks = torch.randint(256, (3, *ATARI_OBSERVATION), dtype=dtype)
    folded = fold_stacks(stacks, side)
    assert torch.equal(folded, nn.functional.pixel_unshuffle(stacks, side))
    assert folded.is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("rewrite", [False, True])
def test_target_gets_batch_norm_statistics_and_acting_leaves_them_alone(device, rewrite):
    learner, _, _ = learn(as_people_write_it, "mnih2015", hardware_for(device), updates=6, rewrite=rewrite)
    online, name = learner.online, "body.0.3.running_mean"
    statistics = online.state()[name].clone()
    assert statistics.abs().sum() > 0
    assert torch.equal(learner.target.state()[name], statistics)

    stacks = torch.randint(256, (4, *ATARI_OBSERVATION), dtype=torch.uint8, device=device)
    with torch.no_grad():
        assert torch.allclose(online.q_values(stacks)[:1], online.q_values(stacks[:1]), atol=1e-3)
    assert torch.equal(online.state()[name], statistics)


@pytest.mark.parametrize("rewrite", [False, True])
def test_the_player_follows_an_average_of_the_online_weights(device, rewrite):
    learner, _, _ = learn(tiny_net, "mnih2015", hardware_for(device), updates=38, average_steps=1, rewrite=rewrite)
    before = learner.player.state()["body.3.weight"].clone()
    with hardware_for(device).tuned(seed=0):
        learner.catch_up(39, progress=1.0, finish=True)
    player, online = (engine.state()["body.3.weight"] for engine in (learner.player, learner.online))
    assert not torch.equal(player, online)
    assert torch.allclose(player, online.lerp(before, math.exp(-1)), atol=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["laptop", "rainbow"])
@pytest.mark.parametrize("rewrite", [False, True])
def test_compiled_updates_equal_eager_ones(recipe, rewrite, device):
    """On a GPU this is compilation, capture and side streams together, as in any long run."""
    torch.compiler.reset()
    options = dict(updates=12, noisy=False, rewrite=rewrite)
    _, change, said = learn("small", recipe, hardware_for(device), compiled=True, **options)
    _, eager_change, _ = learn("small", recipe, hardware_for(device), capture=False, **options)
    assert not said
    assert relative_error(change, eager_change) < 0.1


@pytest.mark.gpu
@pytest.mark.parametrize("recipe", recipe_names())
def test_captured_updates_equal_eager_ones_past_target_copies(recipe):
    captured, change, said = learn(tiny_net, recipe, hardware_for("cuda"), updates=38)
    _, eager_change, _ = learn(tiny_net, recipe, hardware_for("cuda"), updates=38, capture=False)
    assert any(captured._learn._graphs.values())
    assert not said
    assert relative_error(change, eager_change) < 0.02


@pytest.mark.gpu
def test_replay_in_host_memory_learns_the_same():
    _, on_device, _ = learn(tiny_net, "mnih2015", hardware_for("cuda"))
    _, on_host, _ = learn(tiny_net, "mnih2015", hardware_for("cuda"), in_host_memory=True)
    assert relative_error(on_host, on_device) < 0.02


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


@pytest.mark.parametrize("name", ["adam", "rmsprop_deepmind", "rmsprop_tensorflow", "sgd"])
@pytest.mark.parametrize("clip", [None, 0.2])
def test_optimizer_kernel_equals_its_twin(name, clip, kernels, device):
    torch.manual_seed(0)
    start, rule = torch.randn(5000, device=device), Rule(name, 1e-4, weight_decay=0.1)
    kernel, twin = (Slots(start.clone(), *torch.zeros(3, 5000, device=device)) for _ in range(2))
    rate, rounded, clip = (
        torch.tensor(0.01, device=device),
        start.bfloat16(),
        clip and torch.tensor(clip, device=device),
    )
    for count in torch.arange(1.0, 6, device=device):
        kernel.gradient.copy_(twin.gradient.normal_())
        rule(twin, rate, count, clip)
        kernels.optimizer_step(rule, kernel, rate, count, clip, rounded)
        assert not kernel.gradient.any()
    assert relative_error([kernel.weights - start], [twin.weights - start]) < 1e-3
    assert torch.allclose(rounded.float(), kernel.weights, rtol=2**-7)


def test_a_rule_that_the_kernel_lacks_is_run_as_it_is_written(monkeypatch):
    class Halving(Rule):
        def halving(self, slots, rate, count):
            slots.weights.mul_(0.5)

    monkeypatch.setattr("qarcade.accelerate.Hardware.triton", True)
    monkeypatch.setattr("qarcade.accelerate.kernels", SimpleNamespace(RULES=["sgd"]), raising=False)
    engine = RewritingEngine(parts_of(tiny_net, Settings()).model(), hardware_for())
    (weights,) = engine.parameters.values()
    expected = weights / 2
    engine.update(
        Halving("halving", 0), Slots(weights, weights.grad, weights.grad, weights.grad), torch.ones(()), None, None
    )
    assert torch.equal(weights, expected)
