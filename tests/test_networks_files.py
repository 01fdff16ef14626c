"""Network files as people write them, well or badly."""

import pytest

from qarcade import QarcadeError
from qarcade.networks import reopen_network, resolve_network

ATARI = (4, 84, 84)
CONV = '{ type = "conv", filters = 8, kernel = 8, stride = 4 }'

# Each follows CONV, whose output is 20x20x8, on line 4 of the file.
BAD_LAYERS = [
    ('"rleu"', "Did you mean 'relu'?"),
    ('{ type = "cnov", filters = 8, kernel = 3 }', "Did you mean 'conv'?"),
    ("{ type = 3 }", "Unknown layer type '3'"),
    ("{ filters = 8, kernel = 3 }", "a table with a type"),
    ('["relu"]', "a layer is a name"),
    ('"conv"', "filters is missing"),
    ('{ type = "max_pool" }', "kernel is missing"),
    ('{ type = "conv", filters = 8, kernel_size = 3 }', "Did you mean 'kernel'?"),
    ('{ type = "conv", filters = 0, kernel = 3 }', "filters = 0: should be greater"),
    ('{ type = "conv", filters = true, kernel = 3 }', "filters = True"),
    ('{ type = "conv", filters = 8.5, kernel = 3 }', "filters = 8.5"),
    ('{ type = "conv", filters = 8, kernel = "3x3" }', "or [height, width]"),
    ('{ type = "conv", filters = 8, kernel = [3, 3, 3] }', "or [height, width]"),
    ('{ type = "conv", filters = 8, kernel = 3, stride = 0 }', "stride = 0"),
    ('{ type = "conv", filters = 8, kernel = 3, padding = -1 }', "padding = -1"),
    ('{ type = "conv", filters = 8, kernel = 3, padding = "full" }', 'should be "same"'),
    ('{ type = "conv", filters = 8, kernel = 3, activation = "gleu" }', "Did you mean 'gelu'?"),
    ('{ type = "conv", filters = 8, kernel = 3, norm = "layers" }', "Did you mean 'layer'?"),
    ('{ type = "conv", filters = 8, kernel = 3, bias = "no" }', "bias = 'no'"),
    ('{ type = "conv", filters = 9, kernel = 3, groups = 2 }', "divisor of both 8 and 9"),
    ('{ type = "conv", filters = 8, kernel = [3, 21] }', "3x21 window does not fit its 20x20x8 input"),
    ('{ type = "conv", filters = 8, kernel = 9, repeat = 3 }', "repeat 3): its 9x9 window"),
    ('{ type = "max_pool", kernel = 2, padding = 2 }', "half its kernel"),
    ('{ type = "group_norm", groups = 3 }', "divisor of 8"),
    ('{ type = "dropout", rate = 1 }', "rate = 1"),
    ('{ type = "dropout", rate = nan }', "rate = nan"),
    ('{ type = "relu", repeat = 0 }', "repeat = 0"),
    ('{ type = "relu", layers = ["relu"] }', "Unknown option 'layers'"),
    ('{ type = "fc", units = 1000000 }', "3,201,002,056 parameters, past the limit"),
    ('{ type = "fc", units = 99999999999999999999 }', "less than or equal to 1000000"),
    ('{ type = "conv", filters = 1000, kernel = 1, padding = 1000 }', "activations, past the limit"),
    (f'{{ type = "block", layers = ["flatten", {CONV}] }}', "layer 2, layer 2 (conv): it needs an image"),
    ('{ type = "residual", layers = [] }', "holds no layers"),
    ('{ type = "residual", layers = "relu" }', "should be a list"),
    (f'{{ type = "residual", layers = [{CONV}] }}', "turn 20x20x8 into 4x4x8"),
    ('{ type = "sum", branches = [["relu"]] }', "two or more"),
    ('{ type = "sum", branches = [[], ["relu", "rleu"]] }', "layer 2, branch 2, layer 2: Unknown"),
    (f'{{ type = "concat", branches = [[], {CONV}] }}', "20x20x8 and 4x4x8"),
    ('{ type = "concat", branches = [[], "flatten"] }', "20x20x8 and 3200"),
    ('{ type = "product", branches = [[], { type = "conv", filters = 4, kernel = 1 }] }', "same number"),
    ('{ type = "block", repeat = 999, layers = [{ type = "relu", repeat = 999 }] }', "limit of 2,000 layers"),
    ('{ type = "block", layers = [' * 9 + '"relu"' + "] }" * 9, "limit of 8"),
]

BAD_FILES = [
    (b"", "there are no layers"),
    (b"layers = []", "there are no layers"),
    (b'layers = "relu"', "should be a list"),
    (b"layers = [3]", "a layer is a name"),
    (b'\nlayer = ["relu"]', "line 2: Unknown key 'layer'. Did you mean 'layers'?"),
    (b'description = 3\nlayers = ["relu"]', "line 1: description should be text"),
    (b"layers = [relu]", "not valid TOML"),
    (b'# caf\xe9\nlayers = ["relu"]', "not UTF-8"),
    (b"layers = " + b"[" * 5000 + b"]" * 5000, "nested deeper"),
    (b"#" * 300_000, "larger than the limit"),
    (b'[[layers]]\ntype = "fc"\nunits = 8\n[[layers]]\ntype = "fc"\nunits = 0\n', "line 6: layer 2 (fc)"),
]


def refusal(path):
    with pytest.raises(QarcadeError) as caught:
        resolve_network(path).size(ATARI, 4)
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(("layer", "expected"), BAD_LAYERS, ids=range(len(BAD_LAYERS)))
def test_bad_layer(tmp_path, layer, expected):
    path = tmp_path / "net.toml"
    path.write_text(f'description = "type = 1"  # type = "conv"\nlayers = [\n{CONV},\n{layer},\n"relu",\n]\n')
    message = refusal(path)
    assert message.startswith(f"{path}, line 4: layer 2")
    assert expected in message


@pytest.mark.parametrize(("content", "expected"), BAD_FILES, ids=range(len(BAD_FILES)))
def test_bad_file(tmp_path, content, expected):
    path = tmp_path / "net.toml"
    path.write_bytes(content)
    message = refusal(path)
    assert message.startswith(str(path))
    assert expected in message


@pytest.mark.parametrize(
    ("net", "expected"),
    [
        ("natrue", "Did you mean 'nature'?"),
        ("none.toml", "no network file"),
        ("", "Choose from"),
        (3, "not int"),
    ],
)
def test_bad_name(net, expected):
    assert expected in refusal(net)


@pytest.mark.parametrize(
    "description",
    [
        {},
        {"name": "x"},
        {"name": "x", "layers": None},
        {"name": "x", "layers": [{"type": "Module"}]},
        {"name": "x", "layers": [{"type": "relu", "repeat": 10**9}]},
        {"name": "x", "layers": [{"type": "fc", "units": None}]},
    ],
)
def test_stored_layers_are_checked_again(description):
    with pytest.raises(QarcadeError, match="The run's"):
        reopen_network(description)


def test_stored_layers_refuse_another_network():
    description = resolve_network("nips").description
    assert reopen_network(description, "nips").description == description
    with pytest.raises(QarcadeError, match="Leave out --net"):
        reopen_network(description, "nature")


def test_other_spellings_give_the_same_network(tmp_path):
    text = """
        [[Layers]]
        Type = "Conv2d"
        FILTERS = 16
        Kernel = [8, 8]
        stride = 4
        padding = "Valid"
        activation = "ReLU"
        [[Layers]]
        type = "CONV"
        filters = 32
        kernel = 4
        stride = 2
        activation = "RELU"
        [[Layers]]
        type = "Dense"
        units = 256
        activation = "relu"
    """
    (tmp_path / "mon réseau.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    network = resolve_network("mon réseau.toml", base=tmp_path)
    assert network.description == resolve_network("nips").description | {"name": "mon réseau"}
