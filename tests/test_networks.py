"""Built-in networks and the layer format: counts, shapes and what the modules compute."""

import json
import math
import random
import subprocess
import sys

import pytest
import torch
from torch import nn

from qarcade import QarcadeError
from qarcade.networks import network_names, reopen_network, resolve_network
from qarcade.networks.initialise import initialise
from qarcade.networks.toml.modules import SelfAttention

ATARI = (4, 84, 84)


def from_layers(*layers):
    return reopen_network({"name": "test", "layers": list(layers)})


def conv(filters, kernel, **options):
    return {"type": "conv", "filters": filters, "kernel": kernel, **options}


def measure(module, shape):
    """Features, parameters and multiply-adds, as PyTorch runs the module."""
    macs = []
    for part in module.modules():
        if isinstance(part, nn.Conv2d | nn.Linear):
            part.register_forward_hook(lambda m, _, out: macs.append(m.weight[0].numel() * out[0].numel()))
        elif isinstance(part, SelfAttention):  # scores, and the mixing of values
            part.register_forward_hook(lambda _, __, out: macs.append(2 * out[0].numel() * out[0, 0].numel()))
    features = module(torch.rand(2, *shape).contiguous(memory_format=torch.channels_last))
    return features, sum(parameter.numel() for parameter in module.parameters()), sum(macs)


def assert_counts_match_torch(network, shape):
    module, size = network.build(shape), network.size(shape, actions=3)
    features, parameters, macs = measure(module, shape)
    assert features.shape == (2, size.features)
    assert features.isfinite().all()
    assert size.parameters == parameters + 3 * (size.features + 1)
    assert size.macs == macs + 3 * size.features
    return module, features


@pytest.mark.parametrize(
    ("name", "sides", "parameters", "macs"),
    [
        ("nature", [20, 9, 7], 1_686_180, 9_345_024),
        ("deeper", [41, 39, 37, 17, 15], 7_465_700, 55_216_128),
        ("factorize", [41, 20, 9, 7], 1_689_284, 13_197_312),
        ("inception", [20, 9, 9, 7], 1_699_460, 10_412_928),
        ("nips", [20, 9], 677_172, 2_966_528),
    ],
)
def test_published_counts(name, sides, parameters, macs):
    network = resolve_network(name)
    size = network.size(ATARI, 4)
    assert (size.parameters, size.macs) == (parameters, macs)
    assert [s.output[1] for s in network.stages(ATARI) if s.kind in ("conv", "concat")] == sides
    assert network.size(ATARI, 18).parameters == parameters + 14 * (size.features + 1)


@pytest.mark.parametrize("name", network_names())
def test_builtin_contract(name):
    network, shape = resolve_network(name.upper()), (3, 44, 52)
    assert (network.name, network.code) == (name, None)
    assert network.summary
    module, features = assert_counts_match_torch(network, shape)
    features.square().sum().backward()
    assert all(parameter.grad.abs().sum() > 0 for parameter in module.parameters())

    reopened = reopen_network(json.loads(json.dumps(network.description)))
    assert reopened.description == network.description
    assert repr(reopened.build(shape)) == repr(module)
    for sequence in module.modules():
        if isinstance(sequence, nn.Sequential):
            assert not any(isinstance(p, nn.Sequential) or getattr(p, "inplace", False) for p in sequence)


def random_layer(rng, depth=0):
    def pair(low, high):
        return rng.choice([rng.randint(low, high), [rng.randint(low, high), rng.randint(low, high)]])

    def window():
        return {
            "kernel": pair(1, 4),
            "stride": pair(1, 3),
            "padding": rng.choice(["same", "same", pair(0, 2)]),
        }

    def several():
        return [random_layer(rng, depth + 1) for _ in range(rng.randint(1, 2))]

    extras = {"bias": rng.random() < 0.7, "norm": rng.choice(["none", "layer", "batch"]), "activation": "elu"}
    choices = [
        lambda: conv(rng.choice([2, 4]), dilation=pair(1, 2), groups=rng.randint(1, 2), **window(), **extras),
        lambda: conv(4, pair(1, 4), padding="same", repeat=rng.randint(1, 2)),
        lambda: {"type": rng.choice(["max_pool", "avg_pool"]), **window()},
        lambda: {"type": "fc", "units": 4, **extras},
        lambda: rng.choice(["global_avg_pool", "global_max_pool", "flatten", "layer_norm", "silu"]),
        lambda: rng.choice([{"type": "dropout", "rate": 0.1}, {"type": "group_norm", "groups": 2}]),
        lambda: {"type": rng.choice(["residual", "block"]), "layers": several(), "repeat": rng.randint(1, 2)},
        lambda: {"type": rng.choice(["concat", "sum", "product"]), "branches": [several(), several()]},
    ]
    return rng.choice(choices if depth < 2 else choices[:6])()


def test_random_networks_are_refused_or_match_torch():
    rng, accepted = random.Random(0), 0
    for _ in range(500):
        network = from_layers(*[random_layer(rng) for _ in range(rng.randint(1, 3))])
        shape = (4, rng.randint(3, 14), rng.randint(3, 14))
        try:
            network.stages(shape)
        except QarcadeError:
            continue
        assert_counts_match_torch(network, shape)
        accepted += 1
    assert accepted > 200


@pytest.mark.parametrize("kind", ["max_pool", "avg_pool"])
def test_same_padding_gives_the_size_over_the_stride(kind):
    for side in range(1, 9):
        for kernel in range(1, 6):
            for stride in range(1, 5):
                network = from_layers({"type": kind, "kernel": kernel, "stride": stride, "padding": "same"})
                features = network.build((1, side, side))(-torch.ones(1, 1, side, side))
                assert features.shape[1] == math.ceil(side / stride) ** 2
                assert kind == "avg_pool" or (features == -1).all()


@pytest.mark.parametrize(
    ("layer", "expected"),
    [
        ({"type": "residual", "layers": ["relu"]}, [-2, 6]),
        ({"type": "sum", "branches": ["relu", "relu", []]}, [-2, 9]),
        ({"type": "product", "branches": ["relu", []]}, [0, 9]),
        ({"type": "concat", "branches": ["relu", []]}, [0, 3, -2, 3]),
        ("layer_norm", [-1, 1]),
    ],
)
def test_values(layer, expected):
    features = from_layers(layer).build((2, 1, 1))(torch.tensor([-2.0, 3.0]).view(1, 2, 1, 1))
    assert features[0].tolist() == pytest.approx(expected, abs=1e-4)


def test_flatten_copies_nothing_in_channels_last():
    images = torch.rand(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    features = from_layers("flatten").build((3, 4, 5))(images)
    assert features.data_ptr() == images.data_ptr()
    assert torch.equal(features[0, :3], images[0, :, 0, 0])


def test_receptive_fields():
    fields = [stage.field for stage in resolve_network("nature").stages(ATARI) if stage.macs]
    assert fields == [(8, 8), (20, 20), (36, 36), (84, 84)]
    dilated = from_layers(conv(2, [1, 3], stride=[1, 2]), conv(2, 3, dilation=2))
    assert dilated.stages(ATARI)[1].field == (5, 11)


@pytest.mark.parametrize(
    ("scheme", "deviation"),
    [
        ("he", (2 / 400) ** 0.5),
        ("normal", 0.02),
        ("glorot", (2 / 2000) ** 0.5),
        ("fan_in", (1 / 1200) ** 0.5),
    ],
)
def test_initialise(scheme, deviation):
    torch.manual_seed(0)
    module = nn.Sequential(nn.Conv2d(16, 64, 5), nn.Linear(400, 1600), nn.LayerNorm(8))
    initialise(module, scheme)
    for layer in module[:2]:
        assert layer.weight.std().item() == pytest.approx(deviation, rel=0.03)
        assert layer.bias.abs().max().item() == pytest.approx(0.05 if scheme == "fan_in" else 0, rel=0.1)
    assert (module[2].weight == 1).all()


def test_the_table_needs_no_torch():
    code = "import sys; from qarcade.cli.nets import nets; nets(['hadamax']); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
