"""Game sets, matched sizes and tuning."""

import math

import pytest
from studies import write_study

from qarcade import QarcadeError, Run
from qarcade.report.read.collect import collect
from qarcade.report.sections.content import compose
from qarcade.runs.manifest import Manifest, Range
from qarcade.study import run_study, tuning
from qarcade.study.file import choose, load_study
from qarcade.study.matching import matched
from qarcade.study.plan import plan_jobs

TUNE = "tune = { learning_rate = [1e-4, 1e-2] }"


def planned(path, **flags):
    study = matched(
        choose(load_study(path, print), flags.get("games", ()), flags.get("nets", ()), ["laptop"], None, print)
    )
    return study, plan_jobs(study, {}, path.parent / "out", False, print)


@pytest.mark.parametrize(
    ("games", "count"),
    [(["atari-5"], 5), (["Atari100k"], 26), (["atari-57"], 57), (["mnih2013", "atari_5", "pong"], 11)],
)
def test_game_sets(tmp_path, games, count):
    assert len(planned(write_study(tmp_path, games=games))[0].games) == count
    assert len(planned(write_study(tmp_path), games=games)[0].games) == count


@pytest.mark.parametrize("kind", ["parameters", "macs"])
def test_networks_are_matched_to_the_first_of_the_file(tmp_path, kind):
    path = write_study(tmp_path, nets=["nips", "deeper", "vit", "inception", "impala@2"], match=kind)
    first, *others = planned(path)[1]
    assert first.net == "nips"
    for job in others:
        assert getattr(job.size, kind) == pytest.approx(getattr(first.size, kind), rel=0.05), job.name
    assert planned(path, nets=["vit"])[1][0].network == others[1].network


def test_the_plan_says_how_near_a_python_network_is(tmp_path):
    path = write_study(tmp_path, nets=["nips", "held.py:build"], match="parameters")
    assert "held.build -99.2% (no nearer is possible)" in run_study(path, tmp_path / "out", dry_run=True).plan


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ('match = "flops"', "line 1: Unknown size to match"),
        ("tune = { learning_rat = [1, 2] }", "Did you mean 'learning_rate'"),
        ("tune = { learning_rate = [1e-3] }", "two different numbers"),
        ("tune = { learning_rate = [1, 1] }", "two different numbers"),
        ("tune = { learning_rate = [1, inf] }", "two different numbers"),
        ("tune = { n_step = [1, 2.5] }", "two different whole numbers"),
        ("tune = { dueling = [true, false] }", "cannot be tuned"),
        ("tune = { discount = [0.9, 2] }\ntune_steps = 900", "discount = 2"),
        ("tune = { batch_size = [4, 8] }", "both tuned and set"),
        ("[tune]\nlearning_rate = [1e-4, 1e-3]", "Move it above"),
        ("tune_trials = 4", "needs something to tune"),
        (f"{TUNE}\ntune_trials = 1", "from 2 to 200"),
        (TUNE, "a third of tune_steps: The run would end at step 66"),
    ],
)
def test_a_bad_search_is_refused_before_anything_is_written(tmp_path, extra, message):
    with pytest.raises(QarcadeError, match=message):
        run_study(write_study(tmp_path, extra), tmp_path / "out", device="cpu")
    assert not (tmp_path / "out").exists()


def test_ranges():
    rate, steps = Range(low=1e-4, high=1e-2), Range(low=1, high=5, whole=True)
    assert [rate.value(share) for share in (0, 0.25, 0.5, 1)] == [1e-4, 3.16e-4, 1e-3, 1e-2]
    assert [steps.value(share) for share in (0, 0.5, 1)] == [1, 3, 5]
    assert [rate.edge(value) for value in (1.2e-4, 1e-3, 9e-3)] == ["lower", None, "upper"]


def test_the_search_finds_each_networks_peak_on_equal_budgets(tmp_path, monkeypatch):
    peaks, rounds = {"nips": 3e-4, "nature": 3e-3}, []

    def score(job):
        rate = job.settings.learning_rate
        return None if rate > 8e-3 else -abs(math.log(rate / peaks[job.net]))

    monkeypatch.setattr(tuning, "_evaluation", score)
    study, jobs = planned(
        write_study(tmp_path, f"{TUNE}\ntune_trials = 12", nets=list(peaks), steps=900, seeds=[0, 2**32 - 1])
    )
    found = tuning.plan_tuning(study, jobs, set(), None)
    assert tuning.search(found, jobs, study.seeds, lambda name, trials: rounds.append(trials) or True)

    assert [[job.settings.steps for job in trials] for trials in rounds] == [[300] * 14, [300] * 10, [900] * 8]
    assert found.budget == 12 * 300 + 4 * 600
    assert not {job.seed for trials in rounds for job in trials} & set(study.seeds)
    for job in tuning.with_best_values(found, jobs):
        assert abs(math.log(job.settings.learning_rate / peaks[job.net])) < math.log(1.5)


def test_a_tuned_study_resumes_and_is_reported_as_fair(tmp_path, monkeypatch):
    path = write_study(
        tmp_path, f"{TUNE}\ntune_trials = 2", nets=["tiny.toml", "tiny.toml@2"], steps=330, update_every=8
    )
    out, real = tmp_path / "out", tuning._finalists
    monkeypatch.setattr(tuning, "_finalists", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        run_study(path, out, device="cpu", quiet=True)
    early = {path: path.stat().st_mtime_ns for path in out.glob("tuning/**/summary.json")}
    # Each network is made to pick another trial.
    picks = iter([[0], [1]])
    monkeypatch.setattr(tuning, "_finalists", lambda *arguments: real(*arguments) and next(picks))
    result = run_study(path, out, device="cpu", quiet=True)

    assert not result.errors and len(early) == 4
    assert sum(path.stat().st_mtime_ns == then for path, then in early.items()) == 2
    assert [Run(run).config.settings.learning_rate for run in result.runs] == [1e-4, 1e-2]
    content = compose(collect([out]), 0.1)
    assert not content.confounds and len(content.groups[0].logbooks) == 2
    answer = " ".join(content.answers[""])
    assert "from 2 trials and 440 steps" in answer and "of tiny@2 lies at the upper edge" in answer
    assert [block.title for block in content.sections["Tuning"]] == ["Tuned values", "Sensitivity", "Trials"]
    assert "2 finished, 0 to resume, 0 new" in run_study(path, out, device="cpu", dry_run=True).plan

    manifest = Manifest.model_validate_json((out / "study.json").read_text())
    for search, early_score in zip(manifest.tuning.searches.values(), (-100.0, 100.0), strict=True):
        for trial in search.trials:
            trial.scores[0] = early_score
    manifest.write(out)
    assert "Most trials of tiny were no better than random" in " ".join(compose(collect([out]), 0.1).answers[""])

    # A value that the search did not choose is a confound again.
    manifest.tuning.searches["laptop/tiny"].best = {"learning_rate": 5e-4}
    manifest.write(out)
    assert "0.0001 (not tuned) for tiny" in compose(collect([out]), 0.1).confounds[0]
    path.write_text(path.read_text().replace("1e-2", "1e-1"))
    with pytest.raises(QarcadeError, match="other ranges"):
        run_study(path, out, device="cpu")
