"""The user's own loss, optimizer and augmentation."""

import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from support import Corridor, same_tensors, tiny_net, tiny_run, weights_of

import qarcade
from qarcade import QarcadeError
from qarcade.learning.objectives import Histogram, Objective
from qarcade.report import write_report
from qarcade.runs.checkpoint import Checkpoint
from qarcade.study import run_study

PAGE = (Path(__file__).parents[1] / "docs" / "extending.md").read_text(encoding="utf-8")
AGAIN = dict(net=tiny_net, env=Corridor, quiet=True)
STACK = np.zeros((4, 84, 84), np.uint8)
MINE = """
import torch
from qarcade.learning.objectives import Objective

class Absolute(Objective):
    def distance(self, outputs, targets):
        return (outputs - targets).abs()

def momentum(weights, lr):
    return torch.optim.SGD(weights, lr, momentum=0.9)

def dim(states):
    return states / 2
"""


def test_the_examples_run_as_printed(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    (tmp_path / "page.py").write_text("\n".join(blocks))
    subprocess.run([sys.executable, "page.py"], cwd=tmp_path, check=True)
    runs = [qarcade.Run(folder) for folder in (tmp_path / "runs").iterdir()]
    assert sorted(key for run in runs for key in run.config.parts) == ["augmentation", "loss", "loss", "optimizer"]
    assert all(run.summary.updates for run in runs)


def test_parts_that_repeat_the_built_in_ones_give_the_same_run(tmp_path):
    class Same(Histogram):
        pass

    plain = dict(rewrite=False, precision="fp32", weight_decay=0.1, max_grad_norm=0.1, epsilon_end=1)
    own = dict(
        loss=Same, optimizer=partial(torch.optim.AdamW, eps=1e-3, betas=(0.9, 0.99)), augmentation=lambda states: states
    )
    builtin, mine = (
        tiny_run(tmp_path / "a", adam_epsilon=1e-3, envs=1, **plain),
        tiny_run(tmp_path / "b", envs=1, **plain, **own),
    )
    torch.testing.assert_close(weights_of(mine), weights_of(builtin), atol=1e-4, rtol=1e-3)


def test_the_state_of_an_own_optimizer_survives_a_resume(tmp_path):
    def steps_taken():
        saved = Checkpoint.load(tmp_path / "checkpoint.safetensors").tensors["optimizer"]
        return {tensor.item() for tensor in saved.values() if not tensor.dim()}

    run = tiny_run(tmp_path, optimizer=torch.optim.AdamW)
    assert steps_taken() == {48}
    with pytest.raises(QarcadeError, match="its own optimizer"):
        qarcade.resume(run, steps=300, **AGAIN)
    with pytest.raises(QarcadeError, match="not the code"):
        qarcade.resume(run, steps=300, optimizer=torch.optim.SGD, **AGAIN)
    qarcade.resume(run, steps=300, optimizer=torch.optim.AdamW, **AGAIN)
    assert steps_taken() == {59}


class Auxiliary(Histogram):
    def __init__(self, settings, features, actions):
        super().__init__(settings, features, actions)
        self.guess = torch.nn.Linear(features, 1)

    def loss(self, prediction, targets, batch, networks):
        twice = networks.online(batch.next_states).features + networks.target(batch.states).features
        return super().loss(prediction, targets, batch, networks) + (self.guess(twice)[:, 0] - batch.returns) ** 2


def test_an_auxiliary_layer_is_trained_and_the_agent_plays_without_it(tmp_path):
    run, untrained = tiny_run(tmp_path / "a", loss=Auxiliary), tiny_run(tmp_path / "b", loss=Auxiliary, learning_rate=0)
    assert not torch.equal(*(weights_of(each)["objective.guess.weight"] for each in (run, untrained)))
    alone, whole = (qarcade.load(run, net=tiny_net, loss=loss).q_values(STACK) for loss in (None, Auxiliary))
    assert alone.tolist() == whole.tolist()


def test_a_loss_that_defines_q_is_needed_to_play(tmp_path):
    class Pessimist(Objective):
        outputs = 2

        def q_values(self, outputs):
            return outputs.amin(2)

        def distance(self, outputs, targets):
            return (outputs - targets[:, None]).square().mean(1)

    run = tiny_run(tmp_path, loss=Pessimist)
    with pytest.raises(QarcadeError, match="executes no code"):
        qarcade.load(run, net=tiny_net)
    assert len(qarcade.evaluate(run, net=tiny_net, loss=Pessimist, env=Corridor, episodes=2).scores) == 2


class Reduces(Objective):
    def distance(self, outputs, targets):
        return (outputs - targets).square().mean()


class Fails(Objective):
    def distance(self, outputs, targets):
        return outputs.no_such_method()


@pytest.mark.parametrize(
    ("part", "cause"),
    [
        (dict(loss=Reduces), "one number for each sample"),
        (dict(loss=Fails), r"Fails, line \d+: a first update raised AttributeError"),
        (dict(loss=lambda *_: None), "subclass of"),
        (dict(loss="absent.py:Mine"), "no Python file"),
        (dict(loss="hubber"), "should be 'huber'"),
        (dict(optimizer=lambda weights: None), "unexpected keyword argument 'lr'"),
        (dict(augmentation=lambda states: states[..., 1:]), "returns what it is given"),
        (dict(updates_per_step=2), "needs update_every=1"),
    ],
)
def test_a_part_that_cannot_work_is_refused_before_any_work(tmp_path, part, cause):
    with pytest.raises(QarcadeError, match=cause):
        tiny_run(tmp_path / "run", **part)
    assert not (tmp_path / "run").exists()


def test_an_augmentation_changes_what_is_learned_under_the_rewriting_engine(tmp_path):
    run = tiny_run(tmp_path / "a", augmentation=lambda states: 1 - states, update_every=1, updates_per_step=2, steps=80)
    assert (run.config.engine, run.summary.updates) == ("rewriting", 32)
    other = tiny_run(tmp_path / "b", augmentation=lambda states: states, update_every=1, updates_per_step=2, steps=80)
    assert not same_tensors(weights_of(run), weights_of(other))


def test_a_study_compares_own_parts_and_notices_an_edit(tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    (tmp_path / "recipe.toml").write_text('based_on = "laptop"\noptimizer = "mine.py:momentum"')
    lines = ['games = ["breakout"]', 'recipes = ["recipe.toml"]', 'loss = ["huber", "mine.py:Absolute"]', "steps = 200"]
    lines += [
        'augmentation = "mine.py:dim"',
        "warmup_steps = 100",
        "batch_size = 8",
        "final_eval = false",
        "diagnostics = false",
    ]
    (study := tmp_path / "study.toml").write_text("\n".join(lines))
    for steps in (200, 300):
        result = run_study(study, tmp_path / "out", steps=steps, device="cpu", jobs=1, quiet=True)
        assert not result.errors
    assert [qarcade.Run(run).config.settings.loss for run in result.runs] == ["huber", "mine.py:Absolute"]
    page = write_report(tmp_path / "out", clips=False).read_text(encoding="utf-8")
    assert "loss = mine.py:Absolute" in page
    assert "Not a fair comparison" not in page

    (tmp_path / "mine.py").write_text(MINE.replace("/ 2", "/ 3"))
    with pytest.raises(QarcadeError, match="earlier version"):
        run_study(study, tmp_path / "out", steps=400, device="cpu", quiet=True)
