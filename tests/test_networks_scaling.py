"""Attention, broadcasting, scaled widths, networks side by side, and the signal at the start."""

import json

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from typer.testing import CliRunner

from qarcade import QarcadeError
from qarcade.cli import app
from qarcade.config.recipe import load_recipe
from qarcade.networks import network_names, reopen_network, resolve_network
from qarcade.networks.python.measure import measure
from qarcade.networks.toml.layered import LayeredNetwork
from qarcade.networks.toml.modules import SelfAttention
from qarcade.scoring.first_steps import examine_start

SHAPE = (4, 84, 84)
STEM = {"type": "conv", "filters": 12, "kernel": 12, "stride": 12}


def layered(*layers):
    return LayeredNetwork("mine", [STEM, *layers])


def nets(*arguments):
    result = CliRunner().invoke(app, ["nets", *arguments], catch_exceptions=False)
    return result.stdout


def test_attention_equals_pytorchs():
    torch.manual_seed(0)
    ours, theirs = SelfAttention(12, 3), nn.MultiheadAttention(12, 3, batch_first=True)
    theirs.in_proj_weight, theirs.in_proj_bias = ours.queries_keys_values.weight, ours.queries_keys_values.bias
    theirs.out_proj.load_state_dict(ours.output.state_dict())
    images = torch.randn(2, 12, 5, 3)
    tokens = images.flatten(2).transpose(1, 2)
    expected = theirs(tokens, tokens, tokens)[0].transpose(1, 2).unflatten(2, (5, 3))
    torch.testing.assert_close(ours(images), expected)


@pytest.mark.parametrize("name", ["vit", "senet", "vit@0.5", "inception@0.7", "impala@0.3"])
def test_arithmetic_counts_what_pytorch_does(name):
    network = resolve_network(name)
    measured, size = measure(network.build(SHAPE), SHAPE), network.size(SHAPE, 1)
    assert sum(stage.macs for stage in measured) == size.macs - size.features
    assert sum(stage.parameters for stage in measured) == size.parameters - size.features - 1


@pytest.mark.parametrize(
    "gate",
    [
        ["global_avg_pool"],
        ["global_max_pool", {"type": "fc", "units": 12}],
        [{"type": "conv", "filters": 1, "kernel": 1}],
        [{"type": "fc", "units": 1}],
        [{"type": "avg_pool", "kernel": [7, 1]}],
    ],
)
def test_a_product_repeats_a_gate_along_its_sides_of_one(gate):
    body = layered({"type": "product", "branches": [[], gate]}).build(SHAPE)
    images = body[0](torch.rand(7, *SHAPE))
    gates = body[1].branches[1](images)
    torch.testing.assert_close(body[1](images), images * (gates if gates.dim() == 4 else gates.view(7, -1, 1, 1)))


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        ({"type": "attention", "heads": 5}, "5 heads do not split"),
        ({"type": "product", "branches": [[], {"type": "fc", "units": 5}]}, "same number of filters"),
        ({"type": "block", "layers": ["flatten", "attention"]}, "needs an image"),
    ],
)
def test_misfits_are_named(layer, message):
    with pytest.raises(QarcadeError, match=message):
        layered(layer).stages(SHAPE)


def test_twice_the_width():
    layers = resolve_network("Nature @2").description["layers"]
    assert [layer.get("filters") or layer["units"] for layer in layers] == [64, 128, 128, 1024]
    assert resolve_network("nature@1").description == resolve_network("nature").description
    assert reopen_network(resolve_network("nature@2.0").description).name == "nature@2"


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.sampled_from(network_names()), st.floats(0.05, 4))
def test_every_builtin_scales_in_the_right_direction(name, factor):
    before, after = (resolve_network(each).size(SHAPE, 4).parameters for each in (name, f"{name}@{factor}"))
    assert after >= before if factor >= 1 else after <= before


def test_depthwise_layers_stay_depthwise_and_gates_stay_narrow():
    depthwise = {"type": "conv", "filters": 24, "kernel": 3, "groups": 12}
    gate = {"type": "product", "branches": [[], {"type": "conv", "filters": 1, "kernel": 1}]}
    stages = layered(depthwise, {"type": "group_norm", "groups": 3}, gate).scaled(1.7).stages(SHAPE)
    assert (stages[1].title, stages[1].input[0], stages[1].output[0]) == ("depthwise conv", 21, 42)
    assert stages[3].branches[1][0].output[0] == 1


@pytest.mark.parametrize("name", ["nature@0", "nature@-1", "nature@x", "nature@", "nature@nan", "nature@1e9"])
def test_a_bad_scale_is_refused(name):
    with pytest.raises(QarcadeError, match="is no scale"):
        resolve_network(name)


def test_files_scale_and_python_does_not(tmp_path):
    (tmp_path / "a@b.toml").write_text('layers = [{ type = "fc", units = 10 }]')
    (tmp_path / "mine.py").write_text("def build(shape): ...")
    assert resolve_network("a@b.toml", tmp_path).name == "a@b"
    assert resolve_network("a@b.toml@3", tmp_path).size(SHAPE, 4).features == 30
    with pytest.raises(QarcadeError, match="Only built-in and TOML"):
        resolve_network("mine.py:build@2", tmp_path)


def test_side_by_side(tmp_path):
    table = nets("nature", "vit", "senet", "--draw", str(tmp_path / "three.svg"))
    assert "1,686,180 (1.00)" in table and "911,620 (0.54)" in table
    assert "attention, 4 heads" in table and "a skip" in table
    assert (tmp_path / "three.svg").stat().st_size
    assert [each["name"] for each in json.loads(nets("nips", "nips@2", "--json"))] == ["nips", "nips@2"]


def test_the_papers_deeper_network_is_warned_of_and_hes_rule_mends_it():
    narrow, recipe = resolve_network("deeper@0.5"), load_recipe("msekni2016")
    faint = examine_start(narrow, recipe, (), "breakout")
    assert faint.q_signal < 1e-5 and "hardly depends on the screen" in faint.warnings[0]
    assert [reading.layer for reading in faint.layers] == [*(f"conv{n}" for n in range(1, 6)), "fc6", "head"]
    assert not examine_start(narrow, recipe, ["init=he", "optimizer=adam"], "breakout").warnings


def test_the_gradient_is_read_before_any_optimizer_changes_it():
    muon, sgd = (
        examine_start(resolve_network("small@0.5"), load_recipe("laptop"), overrides, "breakout")
        for overrides in ([], ["optimizer=sgd", "smoothing=0", "max_grad_norm=0.001"])
    )
    assert not muon.warnings
    assert [each.gradient for each in muon.layers] == pytest.approx([each.gradient for each in sgd.layers])


def test_a_layer_that_gets_no_gradient_is_named():
    class Detach(nn.Module):
        def forward(self, x):
            return x.detach()

    network = resolve_network(
        lambda _: nn.Sequential(nn.Conv2d(4, 4, 12, 12), Detach(), nn.Flatten(), nn.Linear(196, 8))
    )
    assert "No gradient reaches conv1." in examine_start(network, load_recipe("laptop"), (), "breakout").warnings
