"""Starting from another agent, variants of a game, snapshots and ONNX."""

import json
import shutil

import onnxruntime
import pytest
import torch
from support import Corridor, played, same_tensors, tiny_net, tiny_run, weights_of

import qarcade
from qarcade import QarcadeError
from qarcade.config.settings import STANDARD, Variant
from qarcade.emulators.single import SingleGame
from qarcade.emulators.source import Rules
from qarcade.report.read.collect import collect
from qarcade.report.sections.content import compose
from qarcade.scoring.diagnostics import probe_states

BRIEF = dict(steps=128, envs=2, threads=1, device="cpu", diagnostics=False, final_eval=False, quiet=True)


@pytest.fixture(scope="module")
def donor(tmp_path_factory):
    return tiny_run(tmp_path_factory.mktemp("reuse") / "donor", "breakout", net="small@0.25", motion_gain=5, n_step=2)


def part(run, prefix):
    return {name: weights for name, weights in weights_of(run).items() if name.startswith(prefix)}


def test_on_its_own_game_a_run_begins_as_the_same_agent(donor, tmp_path):
    run = qarcade.train("breakout", start_from=donor, out=tmp_path, learning_rate=0, **BRIEF)
    assert same_tensors(weights_of(run), weights_of(donor))
    settings, origin = run.config.settings, run.config.origin
    assert (run.config.network["name"], settings.n_step, settings.epsilon_start) == ("small@0.25", 2, 0.1)
    assert (origin.name, origin.game, origin.steps, origin.fresh_head) == ("donor", "breakout", 256, False)
    assert str(donor.path.parent) not in (tmp_path / "config.json").read_text()


def test_on_another_game_it_keeps_the_body_and_the_view(donor, tmp_path):
    run = tiny_run(tmp_path, "pong", start_from=donor, learning_rate=0)
    assert same_tensors(part(run, "body"), part(donor, "body"))
    assert not same_tensors(part(run, "value"), part(donor, "value"))
    assert not same_tensors(part(run, "background"), part(donor, "background"))
    assert (run.config.settings.motion_gain, run.config.settings.epsilon_start) == (5, 1)
    assert run.config.origin.fresh_head


def test_it_learns_on_resumes_and_is_never_pooled_with_a_fresh_run(donor, tmp_path):
    run = qarcade.train(
        "breakout",
        start_from=donor,
        out=tmp_path / "a",
        seed=1,
        **BRIEF | dict(final_eval=True, eval_episodes=1, eval_protocol="nature"),
    )
    assert not same_tensors(part(run, "body"), part(donor, "body"))
    assert qarcade.resume(run, steps=160, quiet=True, final_eval=False).config.origin == run.config.origin
    assert len(compose(collect([run.path, donor.path]), 0.1).groups[0].arms) == 2


def test_a_bundled_agent_and_bad_starts(donor, tmp_path):
    run = qarcade.train("breakout", start_from="breakout", out=tmp_path / "a", warmup_steps=64, batch_size=8, **BRIEF)
    assert run.config.origin.steps == qarcade.load("breakout").steps
    with pytest.raises(QarcadeError, match="Leave out --net"):
        qarcade.train("breakout", start_from=donor, net="nips", out=tmp_path / "b", **BRIEF)
    with pytest.raises(QarcadeError, match="not a run folder"):
        qarcade.train("breakout", start_from=tmp_path / "none", out=tmp_path / "b", **BRIEF)
    (tmp_path / "c").mkdir()
    shutil.copy(run.path / "config.json", tmp_path / "c")
    with pytest.raises(QarcadeError, match="cannot be resumed"):  # it would begin from nothing
        qarcade.resume(tmp_path / "c")


def test_a_variant_is_trained_scored_and_named_apart(tmp_path):
    screens = [SingleGame("breakout", False, Rules(noop_max=0), 1, each).grey for each in (STANDARD, Variant(None, 1))]
    assert (screens[1][189:193] > 0).sum() < (screens[0][189:193] > 0).sum()  # a narrower paddle
    standard, hard = (
        tiny_run(tmp_path / name, "breakout", net="small@0.25", steps=900, difficulty=name) for name in ("default", "1")
    )
    assert not same_tensors(part(standard, "background"), part(hard, "background"))
    group = compose(collect([tmp_path]), 0.1).groups[0]
    assert {arm.game: arm.baselines.human for arm in group.arms} == {"breakout": 30.5, "breakout (difficulty 1)": None}
    for call in (lambda: qarcade.evaluate(hard, mode=3), lambda: tiny_run(tmp_path / "x", "breakout", mode=3)):
        with pytest.raises(QarcadeError, match=r"no mode 3\. Choose from: 0, 4, 8"):
            call()
    with pytest.raises(QarcadeError, match="Atari game's variants"):
        tiny_run(tmp_path / "y", Corridor, mode=1)


def test_snapshots_are_small_and_survive_a_resume(tmp_path):
    run = tiny_run(tmp_path, steps=1000)
    before = [qarcade.load(run, net=tiny_net, snapshot=number) for number in range(3)]
    assert [agent.steps for agent in before] == [0, 100, 300]
    assert run.snapshot(0).stat().st_size < 0.6 * (tmp_path / "latest.safetensors").stat().st_size
    qarcade.resume(run, steps=1200, net=tiny_net, env=Corridor, quiet=True)
    assert same_tensors(
        qarcade.load(run, net=tiny_net, snapshot=0).network.state_dict(), before[0].network.state_dict()
    )


@pytest.mark.parametrize(
    ("recipe", "net"),
    [("laptop", "small@0.5"), ("poster2014", "vit@0.25"), ("rainbow", "senet@0.25"), ("iqn", "nips@0.25")],
)
def test_onnx_runtime_gives_the_agents_q_values(tmp_path, recipe, net):
    run = tiny_run(tmp_path / "run", "breakout", recipe=recipe, net=net, steps=80)
    qarcade.export_onnx(run, tmp_path / "agent.onnx")
    session, stacks = onnxruntime.InferenceSession(tmp_path / "agent.onnx"), probe_states(played("breakout"))
    assert [(each.type, each.shape) for each in session.get_inputs()] == [("tensor(uint8)", ["N", 4, 84, 84])]
    for batch in (stacks[:1], stacks[::100]):
        (q,) = session.run(None, {"stacks": batch.numpy()})
        torch.testing.assert_close(q, qarcade.load(run).q_values(batch), rtol=1e-3, atol=1e-4)
    assert json.loads(session.get_modelmeta().custom_metadata_map["actions"]) == run.config.actions
    assert b"site-packages" not in (tmp_path / "agent.onnx").read_bytes()
    with pytest.raises(QarcadeError, match=r"ends in \.onnx"):
        qarcade.export_onnx(run, tmp_path / "run" / "latest.safetensors")
