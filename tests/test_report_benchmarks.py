"""Standard benchmarks, published curves, settings against each other, and files for a thesis."""

import csv
import shutil
import subprocess

import numpy as np
import pytest
from synthetic_runs import write_run, write_seeds, write_study

from qarcade import QarcadeError, stats
from qarcade.report import write_report
from qarcade.report.read.collect import collect
from qarcade.report.render.latex import latex
from qarcade.report.sections.content import compose
from qarcade.report.table import Table
from qarcade.scoring.published import ATARI_5_WEIGHTS, MEANS_100K, game_sets, published_scores
from qarcade.scoring.published_curves import curve_sources, find_curve_source


def at(game, share):
    scores = published_scores()[game]
    return scores.random + share * (scores.human - scores.random)


def titled(content, title):
    return next(block for block in content.blocks if block.title == title)


def test_atari_5_and_profiles_on_literal_numbers():
    assert stats.atari_5([[0.99]] * 5, list(ATARI_5_WEIGHTS.values())) == pytest.approx((100**0.9653 - 1) / 100)
    assert stats.atari_5([[-3.0], [0.08, 0.1]], [0.5, 1.0]) == pytest.approx(0.09)
    profile = stats.performance_profile([[0.1, 0.9], [0.5]], np.array([0, 0.1, 0.6, 1]))
    assert profile.tolist() == [1, 0.75, 0.25, 0]


def test_the_table_of_atari_100k_gives_its_published_means():
    games = [published_scores()[game] for game in game_sets()["atari-100k"]]
    means = [np.mean([game.human_normalised(game.at_100k[agent]) for game in games]) for agent in (2, 4)]
    assert means == pytest.approx([0.616, 2.247], abs=0.002)


def test_atari_5_with_its_aggregate_curve(tmp_path):
    for game in ATARI_5_WEIGHTS:
        write_seeds(tmp_path / game, [at(game, share) for share in (0.4, 0.5, 0.6)], game=game)
    content = compose(collect([tmp_path]), 0.1)
    assert f"all 57 games at {(51**0.9653 - 1) / 100:.2f} (" in " ".join(content.answers[""])
    assert titled(content, "Learning across games").panels[-1].series[0].points.values[-1] == pytest.approx(0.5)
    profile = titled(content, "Performance profiles").panels[0].series[0].points
    assert np.interp([0.3, 0.45, 0.55], profile.steps, profile.values) == pytest.approx([1, 2 / 3, 1 / 3])


@pytest.mark.parametrize("steps", [100_000, 200_000])
def test_atari_100k_is_compared_only_at_its_length(tmp_path, steps):
    for game in game_sets()["atari-100k"]:
        write_run(tmp_path / game, game=game, score=at(game, 0.3), steps=steps, eval_protocol="atari_100k")
    content = compose(collect([tmp_path]), 0.1)
    assert MEANS_100K.keys() <= set(titled(content, "Scores").columns)
    assert ("0.280 for DrQ(ε)" in " ".join(content.answers[""])) == (steps == 100_000)
    assert any("had 100k steps" in note for note in content.notes) == (steps > 100_000)


def test_published_curves_hold_their_sources_figures():
    steps, mean, *_ = find_curve_source("DQN").curve("breakout")
    assert [round(mean[steps.index(frames // 4)], 1) for frames in (7_000_000, 8_000_000)] == [14.2, 16.3]
    assert all(source.curve("pong") for source in curve_sources().values())


@pytest.mark.parametrize(
    ("rules", "standing"),
    [
        ({}, "another protocol: not comparable"),
        (dict(sticky_actions=0.25, noop_max=0, epsilon_end=0.01, action_temperature=0), "same protocol"),
        (
            dict(sticky_actions=0.25, noop_max=0, epsilon_end=0.01, action_temperature=0.04),
            "another protocol: not comparable",
        ),
    ],
)
def test_a_published_curve_says_whether_it_compares(tmp_path, rules, standing):
    write_seeds(tmp_path, [20, 22], **rules)
    figure = titled(compose(collect([tmp_path]), 0.1, [find_curve_source("dqn")]), "Learning curves")
    training, evaluation = (panel.series[-1] for panel in figure.panels)
    assert training.label == f"Dopamine DQN ({standing})" and "not comparable" in evaluation.label
    assert training.points.steps[-1] == 1_000_000 and training.along("time") is None
    assert "Castro" in figure.caption and "sticky actions 0.25" in figure.caption


def test_values_of_a_setting_are_compared_within_each_network(tmp_path):
    for net in ("nature", "nips"):
        for n_step in (1, 3):
            level = 20 + 30 * (n_step == 3 and net == "nips")
            write_seeds(tmp_path / f"{net}{n_step}", [level + seed / 10 for seed in range(5)], net=net, n_step=n_step)
    write_study(tmp_path, ["net", "n_step"])
    sentences = compose(collect([tmp_path]), 0.1).answers["each network in turn"]
    assert "nips: n_step = 3 beats n_step = 1 on breakout." in sentences
    assert "nature: n_step = 1 and n_step = 3 match on breakout." in sentences


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("thesis")
    for net in ("nature", "vit"):
        write_seeds(folder / "runs" / net, [20, 21, 25], net=net, batch_size=32, update_every=4, warmup_steps=0)
    labels = {"nature": "Nature DQN", "Score (training games)": "Points", "breakout": "Breakout"}
    write_report(folder / "runs", clips=False, export=folder / "out", axis="compute", labels=labels, published=["dqn"])
    return folder / "out"


def test_curves_come_as_one_tidy_table(exported):
    rows = list(csv.DictReader((exported / "curves.csv").read_text().splitlines()))
    last = [row for row in rows if row["curve"] == "Nature DQN" and row["panel"] == "Evaluation score"][-1]
    assert (last["game"], last["quantity"]) == ("breakout", "Score (nature protocol)")
    assert [float(last[key]) for key in ("steps", "value", "low", "high")] == [1e6, 22, 20, 25]
    assert float(last["multiply_adds"]) == pytest.approx(9_345_024 * 1e6 * (1 + 4 * 8))
    assert {"Points", "Loss", "Share of units"} <= {row["quantity"] for row in rows}


def test_figures_embed_truetype(exported):
    content = (exported / "learning-curves.pdf").read_bytes()
    assert b"/FontFile2" in content and b"/Type3" not in content


@pytest.mark.parametrize(
    ("labels", "message"), [({"natur": "x"}, "Did you mean 'nature'"), ({"nature": "vit"}, "text of its own")]
)
def test_bad_labels_are_refused(exported, labels, message):
    with pytest.raises(QarcadeError, match=message):
        write_report(exported.with_name("runs"), clips=False, labels=labels)


def test_a_wide_and_long_table_is_split_and_loses_nothing():
    rows = [
        {"Name": f"row{row}", "Same": "alike"} | {f"C{c}": f"cell{row}x{c}y" for c in range(12)} for row in range(40)
    ]
    text = latex(Table("Wide", rows, {}))
    assert all(text.count(row[f"C{column}"]) == 1 for row in rows for column in range(12))
    assert text.count("alike") == 1 and text.count("row39 &") == text.count(r"\begin{tabular}") / 2 > 1


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_document_compiles_within_its_margins(exported):
    command = ["pdflatex", "-halt-on-error", "-interaction=batchmode", "report.tex"]
    subprocess.run(command, cwd=exported, check=True, capture_output=True)
    assert "Overfull" not in (exported / "report.log").read_text(errors="replace")
