"""Whatever is shown as a score is a fair estimate of how the agent plays."""

import json
import shutil

import numpy as np
import pytest
import torch
from support import Corridor, tiny_net, tiny_run
from synthetic_runs import write_run

import qarcade
from qarcade import QarcadeError
from qarcade.config.settings import Settings
from qarcade.report.read.collect import collect
from qarcade.report.read.logbook import read_logbook
from qarcade.report.sections.content import compose
from qarcade.report.sections.curve import learning_curve
from qarcade.scoring.diagnostics import has_diverged


def format_1_games(envs, rounds, resumed_at=None, level=lambda share: 1):
    """Games of 100 to 1,900 steps that score a tenth of their length, and so 100 on average."""
    random, games = np.random.default_rng(0), []
    for emulator in range(envs):
        for start, stop in [(0, resumed_at), (resumed_at, rounds)] if resumed_at else [(0, rounds)]:
            while (start := start + (length := int(random.integers(100, 1900)))) <= stop:
                score = length / 10 * level((start - length / 2) / rounds)
                games.append(
                    {"step": (start - 1) * envs + emulator + 1, "seconds": start, "score": score, "length": length}
                )
    return "".join(json.dumps(game) + "\n" for game in sorted(games, key=lambda game: game["step"]))


@pytest.mark.parametrize(
    ("envs", "rounds", "resumed_at", "error"),
    [(1, 200_000, None, 35), (64, 8000, None, 22), (256, 5000, None, 11), (256, 6000, 2500, 11)],
)
def test_an_agent_that_does_not_change_gives_a_flat_line_in_an_old_folder(tmp_path, envs, rounds, resumed_at, error):
    run = write_run(tmp_path / "run", envs=envs, steps=envs * rounds)
    (run.path / "episodes.jsonl").write_text(format_1_games(envs, rounds, resumed_at))
    curve = read_logbook(run).curves["score"]
    assert len(curve.values) > 100
    assert np.abs(curve.values - 100).max() < error


def test_the_curve_does_not_lag_an_agent_that_improves(tmp_path):
    run = write_run(tmp_path / "run", envs=256, steps=256 * 10_000)
    (run.path / "episodes.jsonl").write_text(format_1_games(256, 10_000, level=lambda share: 10 * share))
    curve = read_logbook(run).curves["score"]
    late = curve.steps > 256 * 3000
    assert curve.values[late] == pytest.approx(1000 * curve.steps[late] / (256 * 10_000), rel=0.12)


class Lottery(Corridor):
    """A point a step, for 2 steps or for 38."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.np_random.choice([2, 38])
        return self.picture(0), {}

    def step(self, action):
        self.left -= 1
        return self.picture(self.left % 2), 1.0, self.left == 0, False, {}


def test_the_live_score_is_fair_from_its_first_showing_and_across_a_resume(tmp_path):
    shown = []
    run = tiny_run(tmp_path, Lottery, envs=64, steps=4096, learning_rate=0, progress=shown.append)
    qarcade.resume(run, steps=8192, net=tiny_net, env=Lottery, quiet=True, progress=shown.append)
    scores = [line["score"] for line in run.log("metrics")] + [progress.score for progress in shown]
    assert scores[0] is None
    assert all(score is None or 14 < score < 26 for score in scores)
    assert "reward a step" in shown[0].standing()
    assert run.summary.score == run.summary.training_score


def test_a_run_ends_with_an_evaluation_which_is_its_score(tmp_path):
    run = qarcade.train(
        "pong", steps=200, warmup_steps=100, threads=1, eval_episodes=1, out=tmp_path, quiet=True, device="cpu"
    )
    assert not run.log("episodes")
    assert (run.summary.score, run.summary.protocol) == (run.log("evals")[0]["mean"], "nature")
    assert run.summary.score <= -18
    assert [len(panel.series) for panel in learning_curve(read_logbook(run)).panels] == [1, 1]


def test_a_policy_that_ignores_the_screen_is_named(tmp_path):
    def blind(shape):
        net = tiny_net(shape)
        torch.nn.init.zeros_(net[3].weight)
        return net

    run = tiny_run(tmp_path, "space_invaders", net=blind, learning_rate=0, final_eval=True, eval_episodes=1)
    assert run.log("evals")[0]["one_action"] in run.config.actions
    (sentences,) = compose(collect([tmp_path]), 0.1).answers.values()
    assert "ignores the screen" in " ".join(sentences)
    assert "random play" not in " ".join(sentences)
    assert qarcade.evaluate("breakout", episodes=1).one_action is None


@pytest.mark.parametrize(
    ("value", "overestimation", "settings", "diverged"),
    [
        (100, 0, {}, False),
        (130, 0, {}, True),
        (float("nan"), 0, {}, True),
        (500, 0, dict(clip_rewards=False), False),
        (7000, 0, dict(clip_rewards=False), True),
        (9.9, 9, dict(loss="categorical"), True),
        (9.9, 0.3, dict(loss="categorical"), False),
        (140, 0, dict(loss="histogram", value_min="auto", value_max="auto"), True),
    ],
)
def test_divergence_is_judged_by_the_rewards(value, overestimation, settings, diverged):
    assert has_diverged(value, overestimation, 50, Settings(**settings)) == diverged


def test_a_score_in_an_environment_is_not_named_after_an_atari_protocol(tmp_path):
    run = tiny_run(tmp_path, final_eval=True)
    assert run.summary.protocol == qarcade.evaluate(run, env=Corridor, net=tiny_net).protocol == "environment"
    assert qarcade.evaluate(run, env=Corridor, net=tiny_net, protocol="nature").protocol == "environment, epsilon 0.05"


def test_a_damaged_run_does_not_pass_for_the_bundled_agent(tmp_path, monkeypatch):
    shutil.copytree(qarcade.load("breakout").run, tmp_path / "breakout")
    (tmp_path / "breakout" / "config.json").unlink()
    monkeypatch.chdir(tmp_path)
    for name in ("breakout", "./Breakout"):
        with pytest.raises(QarcadeError, match="not a run folder"):
            qarcade.load(name)
