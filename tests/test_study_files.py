"""Study files and flags: what they plan, and how they are refused. Nothing here trains."""

import re

import pytest
from studies import LAYERS, write_study

from qarcade import QarcadeError
from qarcade.runs.manifest import Manifest
from qarcade.study import run_study, study_names
from qarcade.study.earlier import updated_manifest
from qarcade.study.file import choose, load_study
from qarcade.study.plan import plan_jobs

GAME = 'games = ["pong"]\n'


def plan(study, root, *, gpu=False, games=(), nets=(), recipes=(), seeds=None, **overrides):
    chosen = choose(load_study(study, print), games, nets, recipes, seeds, print)
    jobs = plan_jobs(chosen, overrides, root, gpu, print)
    return jobs, updated_manifest(Manifest(), chosen, jobs, root, None).factors


def test_runs_are_the_product_of_the_lists_seed_by_seed(tmp_path):
    study = write_study(
        tmp_path, games=["Pong", "Space Invaders"], nets=["tiny.toml", "NIPS"], seeds=[7, 3], n_step=[1, 3]
    )
    jobs, factors = plan(study, tmp_path)
    assert factors == ["net", "n_step"]
    assert [job.seed for job in jobs] == [7] * 8 + [3] * 8
    assert len({job.folder for job in jobs}) == 16
    assert jobs[-1].name == "space_invaders/laptop/nips,n_step=3/seed3"
    assert (jobs[-1].settings.n_step, jobs[-1].settings.steps) == (3, 200)


def test_the_paper_gives_only_nature_its_own_settings(tmp_path):
    jobs, factors = plan("msekni2016", tmp_path)
    assert factors == ["net"]
    assert {job.net: (job.settings.replay_size, job.settings.epsilon_steps) for job in jobs} == {
        "nature": (10**6, 10**6),
        **dict.fromkeys(("deeper", "factorize", "inception"), (200_000, 200_000)),
    }
    (alone,), _ = plan("msekni2016", tmp_path, nets=["Nature"])
    assert alone.settings.replay_size == 10**6


@pytest.mark.parametrize(
    ("name", "runs", "factors", "protocol"),
    [
        ("architectures", 40, ["net", "recipe"], "msekni2016"),
        ("msekni2016", 4, ["net"], "msekni2016"),
        ("poster2014", 10, ["learning_rate"], "mnih2013"),
        ("seven-games", 21, [], "mnih2013"),
        ("why-deeper", 24, ["net", "recipe", "init"], "nature"),
        ("atari-100k", 78, [], "atari_100k"),
    ],
)
def test_built_in_studies_end_with_one_evaluation(tmp_path, name, runs, factors, protocol):
    assert name in study_names()
    assert "\nExpected time at full size: " in run_study(name, tmp_path, steps="60k", dry_run=True).plan
    jobs, found = plan(name, tmp_path, gpu=True)
    assert (len(jobs), found) == (runs, factors)
    for job in jobs:
        assert job.settings.final_eval
        assert (job.settings.eval_protocol, job.settings.eval_episodes) == (
            protocol,
            100 if protocol == "atari_100k" else 30,
        )


def test_help_names_every_built_in_study():
    from qarcade.cli.study import BUILTIN

    assert BUILTIN.split(", ") == sorted(study_names())


def test_the_poster_study_holds_the_recipes_rate_against_none(tmp_path):
    from qarcade.config.recipe import load_recipe

    rates = {job.settings.learning_rate for job in plan("poster2014", tmp_path)[0]}
    assert rates == {0, load_recipe("poster2014").settings.learning_rate}


def test_flags_replace_the_lists_and_settings(tmp_path):
    jobs, factors = plan("architectures", tmp_path, recipes=["laptop"], games=["Pong"], seeds=3, steps="100k")
    assert (len(jobs), factors) == (12, ["net"])
    assert {(job.game, job.recipe, job.settings.steps) for job in jobs} == {("pong", "laptop", 100_000)}
    (control,), _ = plan("poster2014", tmp_path, seeds=1, learning_rate="0")
    assert control.name == plan("poster2014", tmp_path)[0][1].name


@pytest.mark.parametrize(("gpu", "recipe"), [(False, "laptop"), (True, "fast")])
def test_the_default_recipe_follows_the_device(tmp_path, gpu, recipe):
    assert {job.recipe for job in plan("seven-games", tmp_path, gpu=gpu)[0]} == {recipe}


def test_a_recipes_own_evaluations_are_kept(tmp_path):
    study = write_study(tmp_path, recipes=["mine.toml"], eval_episodes=None)
    (tmp_path / "mine.toml").write_text('based_on = "laptop"\neval_every = 100\neval_episodes = 10')
    (job,), _ = plan(study, tmp_path)
    assert (job.settings.eval_every, job.settings.eval_episodes) == (100, 10)


def test_a_file_works_as_people_save_it(tmp_path):
    folder = tmp_path / "mes études"
    (folder / "réseaux").mkdir(parents=True)
    (folder / "réseaux" / "mon net.toml").write_text(LAYERS)
    text = '\ufeffGames = "ALE/Breakout-v5"\r\nNETS = ["réseaux/mon net.toml"]\r\nBatch-Size = 64\r\nsteps = 2e5\r\n'
    (folder / "a.toml").write_bytes(text.encode())
    (job,), _ = plan(folder / "a.toml", tmp_path)
    assert (job.game, job.settings.batch_size, job.settings.steps) == ("breakout", 64, 200_000)
    assert job.net == str(folder / "réseaux" / "mon net.toml")


def test_names_stay_inside_the_folder_and_apart(tmp_path):
    names = ["...toml", "a b.toml", "a;b.toml", "$(x) %j.toml", "-rf.toml", "é" * 120 + ".toml"]
    for name in names:
        (tmp_path / name).write_text(LAYERS)
    jobs, _ = plan(write_study(tmp_path, nets=names), tmp_path)
    assert len({job.folder for job in jobs}) == len(names)
    for job in jobs:
        assert job.folder.resolve().parents[3] == tmp_path
        assert re.fullmatch(r"breakout/laptop/\w[\w.-]*/seed0", job.name)


def test_a_dry_run_shows_the_plan_and_writes_nothing(tmp_path):
    result = run_study("poster2014", tmp_path / "out", device="cpu", dry_run=True)
    assert "10 runs: 0 finished, 0 to resume, 10 new. 1.5M steps to go." in result.plan
    assert re.search(r"learning_rate=0\.0 +150k +5 +5 +[\d.]+ GB", result.plan)
    assert not (tmp_path / "out").exists()


def test_slurm_plans_for_gpus_that_this_machine_lacks(tmp_path):
    pytest.importorskip("submitit")
    plan = run_study("seven-games", tmp_path, engine="slurm", device="cuda", dry_run=True).plan
    assert "fast/" in plan
    assert "8 cores and one GPU" in plan
    with pytest.raises(QarcadeError, match="Slurm would interpret the '%'"):
        run_study("seven-games", tmp_path / "100%j", engine="slurm", dry_run=True)
    with pytest.raises(QarcadeError, match="--device is cpu or cuda"):
        run_study("seven-games", tmp_path, engine="slurm", device="cuda:1", dry_run=True)


BAD_FILES = [
    ("", "names no games"),
    ("games = [", "not valid TOML"),
    ("games = []", "line 1: games is an empty list"),
    ("games = [3]", "line 1: games should hold names in quotes"),
    ('games = [["pong"]]', "line 1: games should hold names in quotes"),
    ('games = [\n"pong",\n"breakuot",\n]', "line 3: Unknown game 'breakuot'. Did you mean 'breakout'"),
    ('games = ["pong", "Pong"]', "line 1: two of the games are named 'pong'"),
    ('games = ["combat"]', "line 1: ALE cannot run combat"),
    ('game = "pong"', "line 1: Unknown key 'game'. Did you mean 'games'"),
    (GAME + "seed = 3", "line 2: Unknown key 'seed'. Did you mean 'seeds'"),
    (GAME + "learnig_rate = 1", "line 2: .*Did you mean 'learning_rate'"),
    (GAME + "[settings]\nsteps = 5", r"line 2: a study has no \[settings\] table"),
    (GAME + "description = 3", "line 2: description should be text"),
    (GAME + "expected_time = 3", "line 2: expected_time should be text"),
    (GAME + "seeds = 0", "line 2: seeds should be a count"),
    (GAME + "seeds = true", "line 2: seeds should be a count"),
    (GAME + "seeds = 2.5", "line 2: seeds should be a count"),
    (GAME + "seeds = [-1]", "line 2: seeds should be a count"),
    (GAME + "seeds = [4294967296]", "line 2: seeds should be a count"),
    (GAME + "seeds = [1, 1]", "line 2: seeds lists one seed twice"),
    (GAME + "seeds = 1_000_000_000_000", "limit of 10,000 runs"),
    (GAME + "".join(f"{key} = {list(range(1, 99))}\n" for key in ("n_step", "envs", "atoms")), "limit of 10,000"),
    (GAME + 'nets = ["natrue"]', "line 2: Unknown network 'natrue'. Did you mean 'nature'"),
    (GAME + 'nets = [""]', "line 2: nets should hold names"),
    (GAME + 'nets = ["a\\u0000b"]', "line 2: nets should hold names"),
    (GAME + 'nets = ["gone.toml"]', "line 2: There is no network file"),
    (GAME + 'nets = ["held.py:biuld"]', "line 2: .*Did you mean 'build'"),
    (GAME + 'nets = ["study.toml"]', "line 2: .*Unknown key 'games'"),
    (GAME + 'nets = ["nips", { net = "nips", n_step = 2 }]', "line 2: two of the nets are named 'nips'"),
    (GAME + "nets = [{ n_step = 2 }]", "line 2: a table in nets names its network"),
    (GAME + 'nets = [\n"small",\n{ net = "nips", nstep = 2 }]', "line 4: Unknown setting 'nstep'"),
    (GAME + 'n_step = 2\nnets = [\n{ net = "nips", n_step = 0 }]', "line 4: n_step = 0"),
    (GAME + 'n_step = [1, 2]\nnets = [{ net = "nips", n_step = 3 }]', "line 3: the study varies n_step"),
    (GAME + 'recipes = ["fats"]', "line 2: Unknown recipe 'fats'. Did you mean 'fast'"),
    (GAME + 'recipes = ["fast", "FAST"]', "line 2: two of the recipes"),
    (GAME + "learning_rate = nan", "line 2: learning_rate = nan"),
    (GAME + "learning_rate = [1e-4, -1]", "line 2: learning_rate = -1"),
    (GAME + "learning_rate = []", "line 2: learning_rate is an empty list"),
    (GAME + "n_step = [[1, 2]]", "line 2: n_step = "),
    (GAME + 'replay_size = ["200k", 200_000]', "line 2: replay_size = 200000 comes up twice"),
    (GAME + "replay_size = 10", "line 2: .*replay_size = 10 is too small"),
    (GAME + "steps = 100", "line 2: .*before its warm-up"),
    (GAME + "double = [false, true]", "line 2: .*Munchausen targets exclude double"),
    (GAME + 'eval_protocol = "mine"', "line 2: eval_protocol = 'mine'"),
    (GAME + "steps = 1e11\nreplay_size = 1e11", "needs .* GB of RAM, and this machine has"),
    (GAME + "#" * 300_000, "larger than the limit"),
]
BAD_FLAGS = [
    ({"engine": "slrum"}, "Did you mean 'slurm'"),
    ({"device": "tpu"}, "Unknown device"),
    ({"device": "cuda:99"}, "There is no GPU"),
    ({"jobs": 0}, "--jobs"),
    ({"seeds": 0}, "--seeds"),
    ({"seeds": 10**12}, "--seeds"),
    ({"seeds": 9000}, "limit of 10,000 runs"),
    ({"steps": "many"}, "^steps = 'many'"),
    ({"set": ["batch_size"]}, "KEY=VALUE"),
    ({"set": ["batchsize=3"]}, "^Unknown setting 'batchsize'"),
    ({"nets": ["natrue"]}, "Did you mean 'nature'"),
    ({"nets": "nature"}, "take lists"),
    ({"games": ["pnog"]}, "Did you mean 'pong'"),
    ({"recipes": ["lapto"]}, "Did you mean 'laptop'"),
    ({"study": "architecture"}, "Did you mean 'architectures'"),
    ({"study": "gone.toml"}, "There is no study file"),
    ({"out": __file__}, "is a file"),
]


def assert_refused(tmp_path, message, **arguments):
    with pytest.raises(QarcadeError, match=message) as error:
        run_study(**{"out": tmp_path / "out", "device": "cpu", "quiet": True} | arguments)
    assert "\n" not in str(error.value)
    assert not list(tmp_path.glob("out/[!.]*"))


@pytest.mark.parametrize(("text", "message"), BAD_FILES, ids=range(len(BAD_FILES)))
def test_a_bad_file_gets_one_line_before_any_work(tmp_path, text, message):
    (study := write_study(tmp_path)).write_text(text)
    assert_refused(tmp_path, message, study=study)


@pytest.mark.parametrize(("flags", "message"), BAD_FLAGS, ids=range(len(BAD_FLAGS)))
def test_a_bad_flag_gets_one_line_before_any_work(tmp_path, flags, message):
    assert_refused(tmp_path, message, **{"study": "poster2014"} | flags)
