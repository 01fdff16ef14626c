"""Two networks, environments or runs count as one only if they are the same."""

import importlib
from functools import partial

import pytest
import torch
from support import Corridor, tiny_net, tiny_run, weights_of
from synthetic_runs import write_run, write_seeds
from torch import nn

import qarcade
from qarcade import QarcadeError
from qarcade.config.settings import Settings
from qarcade.networks import reopen_network, resolve_network
from qarcade.networks.q_network import Stream
from qarcade.report.read.collect import collect
from qarcade.report.sections.content import compose

AGAIN = dict(net=tiny_net, env=Corridor, quiet=True)


def read(folder):
    return compose(collect([folder]), 0.1)


def arms(folder):
    return [(arm.game, arm.label, len(arm.scores)) for group in read(folder).groups for arm in group.arms]


def sloped(shape, slope=0.1, gain=1):
    net = tiny_net(shape).append(nn.LeakyReLU(slope))
    net[0].weight.data.mul_(gain)
    return net


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (partial(sloped, slope=0.1), partial(sloped, slope=0.2)),
        (partial(sloped, gain=1), partial(sloped, gain=2)),
        (lambda shape: sloped(shape, 0.1), lambda shape: sloped(shape, 0.2)),
    ],
)
def test_networks_that_differ_in_an_argument_are_neither_pooled_nor_swapped(tmp_path, first, second):
    runs = [
        tiny_run(tmp_path / str(index), net=net, steps=80, seed=index // 2)
        for index, net in enumerate([first, second, first])
    ]
    assert sorted(seeds for *_, seeds in arms(tmp_path)) == [1, 2]
    with pytest.raises(QarcadeError, match="not the code"):
        qarcade.load(runs[0], net=second)


def test_another_spelling_of_the_same_network_reopens_a_run():
    for spelling in (lambda shape: sloped(shape, slope=0.1), partial(sloped, slope=0.1), sloped):
        for trained in (lambda shape: sloped(shape), sloped):
            assert reopen_network(resolve_network(trained).description, spelling).code


@pytest.mark.parametrize(
    "use",
    [
        "from helper import squash",
        "import helper\nsquash = lambda x: helper.squash(x)",
    ],
)
def test_an_edit_to_an_imported_file_is_noticed(tmp_path, use):
    body = "class Net(nn.Module):\n    def __init__(self, shape): super().__init__()\n"
    body += "    def forward(self, x): return squash(x.flatten(1))"
    (tmp_path / "net.py").write_text(f"from torch import nn\n{use}\n{body}")
    (tmp_path / "helper.py").write_text("def squash(x): return x + 2")
    importlib.invalidate_caches()
    description = resolve_network(net := f"{tmp_path / 'net.py'}:Net").description
    (tmp_path / "helper.py").write_text("# a comment changes nothing\ndef squash(x): return x + 2")
    reopen_network(description, net)
    (tmp_path / "helper.py").write_text("def squash(x): return x * 2")
    with pytest.raises(QarcadeError, match="not the code"):
        reopen_network(description, net)


class Hidden(Corridor):
    def __init__(self, **options):
        super().__init__(options["worth"])


@pytest.mark.parametrize("make", [Corridor, lambda prize: Hidden(worth=prize)])
def test_two_configurations_of_an_environment_are_two_games(tmp_path, make):
    run, _ = (tiny_run(tmp_path / str(prize), partial(make, prize), steps=80) for prize in (1, 2))
    assert [game[-2:] for game, *_ in arms(tmp_path)] == ["#1", "#2"]
    for reopen in (partial(qarcade.resume, steps=100), qarcade.evaluate):
        with pytest.raises(QarcadeError, match="not the environment"):
            reopen(run, net=tiny_net, env=partial(make, 2))
    assert qarcade.evaluate(run, net=tiny_net, env=partial(make, 2), transfer=True).scores


def test_first_weights_are_recorded_as_they_are_and_redrawn_on_request(tmp_path):
    brief = dict(game="breakout", steps=80, learning_rate=0, final_eval=True, eval_episodes=1)
    own, drawn = (
        tiny_run(tmp_path / "a/own", net=tiny_net, **brief),
        tiny_run(tmp_path / "b", net=tiny_net, init="he", **brief),
    )
    tiny_run(tmp_path / "a/toml", **brief)
    assert (own.config.settings.init, drawn.config.settings.init) == ("own", "he")
    assert (weights_of(drawn)["body.0.weight"].std() / weights_of(own)["body.0.weight"].std()).item() == pytest.approx(
        2.45, rel=0.1
    )
    assert [warning.split(".")[0] for warning in read(tmp_path / "a").confounds] == [
        "init: own for tiny_net; he for small"
    ]


def test_a_run_stopped_in_its_last_evaluation_is_not_beaten(tmp_path):
    write_seeds(tmp_path / "a", [100, 102, 98, 101, 99], net="a")
    write_seeds(tmp_path / "b", [100, 102, 98, 101, 99], net="b")
    for run in (tmp_path / "b").iterdir():
        (run / "evals.jsonl").write_text((run / "evals.jsonl").read_text().splitlines(keepends=True)[0])
        (run / "summary.json").write_text((run / "summary.json").read_text().replace("finished", "interrupted"))
    content = read(tmp_path)
    assert [pair.outcome for pair in content.verdicts.comparisons] == ["undecided"]
    assert content.confounds == ["Steps completed: 1M for a; 500k for b."]


def test_an_extended_run_goes_on_as_a_longer_one_and_is_told_from_it(tmp_path):
    short, whole = tiny_run(tmp_path / "a", steps=500), tiny_run(tmp_path / "b", steps=3000, seed=1)
    extended = qarcade.resume(short, steps=3000, threads=2, **AGAIN)
    rates = [[line["learning_rate"] for line in run.log("metrics")[-3:]] for run in (extended, whole)]
    assert rates[0] == rates[1] == pytest.approx([2e-3, 1.4e-3, 2e-4])
    assert [(each.step, each.steps) for each in extended.config.history] == [(0, 500), (500, 3000)]
    assert extended.config.hardware == extended.config.history[-1].hardware
    assert "from 500 steps" in read(tmp_path).confounds[0]


def test_linked_runs_and_runs_without_games_are_reported(tmp_path):
    (write_run(tmp_path / "here" / "a", net="a").path / "episodes.jsonl").unlink()
    write_run(tmp_path / "elsewhere" / "b", net="b")
    (tmp_path / "here" / "link").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere" / "loop").symlink_to(tmp_path / "here")
    (tmp_path / "here" / "config.json").write_text('{"another": "program"}')
    assert arms(tmp_path / "here") == [("breakout", "a", 1), ("breakout", "b", 1)]
    assert read(tmp_path / "here").troubles is None


def test_of_many_arms_only_the_leaders_pairs_are_judged(tmp_path):
    for index in range(14):
        write_run(tmp_path / str(index), net=f"net{index}", score=10 + index)
    assert [pair.higher.label for pair in read(tmp_path).verdicts.comparisons] == ["net13"] * 13


@pytest.mark.parametrize(("gain", "share"), [("auto", 0.1), (1, 1.0)])
def test_the_output_layer_starts_at_its_gain(gain, share):
    torch.manual_seed(0)
    weight = Stream(2000, 4, Settings(init="he", output_gain=gain)).output.weight
    assert weight.std().item() == pytest.approx(share * (2 / 2000) ** 0.5, rel=0.05)
