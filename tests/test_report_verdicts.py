"""What a report claims, and what it refuses to."""

import json
import shutil

import pytest
from synthetic_runs import write_run, write_seeds, write_study

from qarcade.report.read.collect import collect
from qarcade.report.sections.content import compose

HIGH = [100, 102, 98, 101, 99]
LOW = [50, 52, 48, 51, 49]


def read(*folders, margin=0.1):
    return compose(collect(folders), margin)


def answer(content):
    return " ".join(sentence for sentences in content.answers.values() for sentence in sentences)


def rows(content, title):
    return next(block.rows for block in content.blocks if block.title == title)


def outcomes(content):
    return [(pair.outcome, pair.reason) for pair in content.verdicts.comparisons]


@pytest.mark.parametrize(
    ("first", "second", "outcome"),
    [
        (HIGH, LOW, ("beats", "")),
        (HIGH[:3], LOW[:3], ("undecided", "too few seeds")),
        (HIGH[:1], LOW[:1], ("undecided", "too few seeds")),
        (HIGH, [97, 99, 95, 98, 96], ("matches", "")),
        (HIGH, [40, 150, 90, 60, 130], ("undecided", "the seeds vary too much")),
    ],
)
def test_verdict_follows_the_seeds(tmp_path, first, second, outcome):
    write_seeds(tmp_path / "a", first, net="a")
    write_seeds(tmp_path / "b", second, net="b")
    content = read(tmp_path)
    assert outcomes(content) == [outcome]
    assert ("a beats b on breakout" in answer(content)) == (outcome[0] == "beats")
    assert content.confounds == []


def test_a_narrow_win_does_not_survive_more_comparisons(tmp_path):
    write_seeds(tmp_path / "a", [100, 110, 120, 130, 140], net="a")
    write_seeds(tmp_path / "b", [69, 79, 89, 99, 109], net="b")
    assert outcomes(read(tmp_path)) == [("beats", "")]  # p = 0.015
    for net in "cd":
        write_seeds(tmp_path / net, [0, 50, 100, 150, 200], net=net)
    assert {outcome for outcome, _ in outcomes(read(tmp_path))} == {"undecided"}


@pytest.mark.parametrize(
    ("difference", "warning"),
    [
        ({"replay_size": 200_000}, "replay_size: 1M for a; 200k for b."),
        ({"done": 0.5}, "Steps completed: 1M for a; 500k for b."),
        ({"recipe": "laptop"}, "recipe: fast for a; laptop for b."),
    ],
)
def test_a_confound_is_flagged_and_withholds_the_winner(tmp_path, difference, warning):
    write_seeds(tmp_path / "a", HIGH, net="a")
    write_seeds(tmp_path / "b", LOW, net="b", **difference)
    content = read(tmp_path)
    assert content.confounds == [warning]
    assert answer(content).startswith("No winner can be named")


def test_a_confound_among_seeds_is_flagged_but_operational_settings_are_not(tmp_path):
    write_run(tmp_path / "0", seed=0, threads=1)
    write_run(tmp_path / "1", seed=1, threads=8, batch_size=64)
    write_study(tmp_path, ["net"])
    assert read(tmp_path).confounds == ["batch_size: 32 for nature seed 0; 64 for nature seed 1."]


def test_settings_that_come_with_a_recipe_are_no_confound(tmp_path):
    write_seeds(tmp_path / "a", HIGH, recipe="a", batch_size=64)
    write_seeds(tmp_path / "b", LOW, recipe="b")
    content = read(tmp_path)
    assert answer(content).startswith("recipe a beats recipe b")
    assert content.confounds == []
    assert "batch_size" in content.notes[0]


def test_an_untrained_control_is_named_and_does_not_beat_random(tmp_path):
    write_seeds(tmp_path / "trained", [10, 11, 12, 11, 10])
    write_seeds(tmp_path / "control", [1.8, 1.81, 1.79, 1.8, 1.8], learning_rate=0)
    text = answer(read(tmp_path))
    assert text.startswith("trained (learning_rate = 0.0001) beats untrained (learning_rate = 0)")
    assert "Clearly better than random play: trained (learning_rate = 0.0001)." in text
    assert "Not shown to be better than random play: untrained" in text


@pytest.mark.parametrize("study", [True, False])
def test_networks_are_compared_within_each_recipe(tmp_path, study):
    for recipe, batch_size, scores in (("x", 32, (HIGH, LOW)), ("y", 64, (LOW, HIGH))):
        for net, seeds in zip("ab", scores, strict=True):
            write_seeds(tmp_path / recipe / net, seeds, net=net, recipe=recipe, batch_size=batch_size)
    if study:
        write_study(tmp_path, ["recipe", "net"])
    content = read(tmp_path)
    headlines = {label: sentences[0] for label, sentences in content.answers.items()}
    assert headlines == {"recipe x": "a beats b on breakout.", "recipe y": "b beats a on breakout."}
    assert content.confounds == []


def test_namesakes_are_different_arms(tmp_path):
    write_run(tmp_path / "a", network={"layers": ["fc 8"]})
    write_run(tmp_path / "b", network={"layers": ["fc 9"]})
    scores = rows(read(tmp_path), "Scores")
    assert [row["Network"] for row in scores] == ["nature #1", "nature #2"]
    assert "Paper 2016" not in scores[0]


def test_copies_are_not_seeds(tmp_path):
    write_run(tmp_path / "run")
    shutil.copytree(tmp_path / "run", tmp_path / "copy")
    content = read(tmp_path, tmp_path / "run")
    assert rows(content, "Scores")[0]["Seeds"] == 1
    assert [row["State"] for row in content.troubles.rows] == ["copy"]


@pytest.mark.parametrize("other", [{"evaluations": 0}, {"eval_protocol": "sticky"}])
def test_without_one_protocol_scores_are_the_latest_training_games(tmp_path, other):
    run = write_run(tmp_path / "a", net="a", score=90)
    write_run(tmp_path / "b", net="b", **other)
    games = [{"step": 1001 * game, "seconds": game, "score": game} for game in range(1, 201)]
    (run.path / "episodes.jsonl").write_text("".join(json.dumps(game) + "\n" for game in games))
    best = rows(read(tmp_path), "Scores")[0]
    assert (best["Network"], best["Protocol"], best["Score"]) == ("a", "training games", 184.5)


@pytest.mark.parametrize(("protocol", "published"), [("nature", (1.7, 30.5, 401.2)), ("mnih2013", (1.2, 31, 168))])
def test_scores_stand_beside_the_published_ones_of_their_protocol(tmp_path, protocol, published):
    write_run(tmp_path / "run", score=44, eval_protocol=protocol)
    (row,) = rows(read(tmp_path), "Scores")
    assert (row["Score"], row["Protocol"], row["Paper 2016"]) == (44, protocol, 116)
    assert (row["Random"], row["Human"], row["DQN"]) == published


def test_troubled_runs_stay_visible_and_stop_nothing(tmp_path):
    write_seeds(tmp_path / "a", HIGH, net="a")
    write_seeds(tmp_path / "b", LOW, net="b")
    write_run(tmp_path / "failed", net="a", seed=5, done=0.2, error="The loss is NaN.", evaluations=0)
    write_run(tmp_path / "starting", net="b", seed=5, done=0, games=0, windows=0, evaluations=0)
    for seed, line in ((6, "not json"), (7, '{"step": 1, "seconds": 1, "score": "high"}'), (8, "[1]")):
        (write_run(tmp_path / f"bad{seed}", seed=seed).path / "episodes.jsonl").write_text(line + "\n")
    write_study(tmp_path, ["net"], {"net": "c"}, {"net": "d", "error": "Out of memory."})
    content = read(tmp_path)
    assert content.troubles.notes == ["Of 17 runs: 2 failed, 3 damaged, 1 unfinished and 1 waiting."]
    assert [(row["Score"], row["Protocol"]) for row in rows(content, "Scores")] == [(100, "nature"), (50, "nature")]
    assert outcomes(content) == [("undecided", "runs of a failed")]
    assert str(tmp_path) not in str(content.troubles)


def test_one_arm_on_several_games(tmp_path):
    for game, score in {"breakout": 200, "pong": 19, "enduro": 500}.items():
        write_run(tmp_path / game, game=game, score=score, eval_protocol="mnih2013")
    text = answer(read(tmp_path))
    assert text.startswith("nature scores above the published DQN on 2 of 3 games, and above a human on 3 of 3")
    assert "It does not pass DQN on pong." in text


@pytest.mark.parametrize(
    ("seeds", "headline"),
    [(5, "Across 2 games, a beats b."), (3, "The seeds support no single winner across games.")],
)
def test_ranking_across_games_needs_five_seeds(tmp_path, seeds, headline):
    for game in ("breakout", "boxing"):
        write_seeds(tmp_path / game / "a", HIGH[:seeds], game=game, net="a")
        write_seeds(tmp_path / game / "b", LOW[:seeds], game=game, net="b")
    content = read(tmp_path)
    assert answer(content).startswith(headline)
    best, _, improvement = rows(content, "Across games, in numbers")
    assert (best["Of"], improvement["Of"], improvement["Estimate"]) == ("a", "a over b", 1)
    assert (100 - 1.7) / (30.5 - 1.7) < best["Estimate"] < (100 - 0.1) / (12.1 - 0.1)
