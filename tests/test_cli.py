"""The command, and what it says about bad input."""

import json
import subprocess
import sys

import pytest

from qarcade.cli import main
from qarcade.config import machine
from qarcade.config.counts import parse_count
from qarcade.config.recipe import load_recipe, recipe_names
from qarcade.config.settings import Settings
from qarcade.emulators.games import id_notice, resolve_game
from qarcade.errors import unknown_name


@pytest.fixture
def qarcade(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def call(line):
        monkeypatch.setattr(sys, "argv", ["qarcade", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, *capsys.readouterr()

    return call


def test_train_then_eval(qarcade):
    settings = "--set envs=2 --set warmup_steps=100 --set threads=1 --set full_action_space=true --device cpu"
    settings += " --set eval_episodes=2"
    status, out, err = qarcade(f"train ALE/Breakout-v5 --steps 0.6k {settings}")
    folder = "runs/breakout-small-laptop-seed0"
    assert status == 0
    assert "taking laptop" in err
    assert "names the game only" in err
    assert "steps/s" in err
    assert "over 2 games under the nature protocol (random 1.7, human 30.5)" in out
    assert f"qarcade eval {folder}" in out

    status, out, _ = qarcade(f"eval {folder} --episodes 2 --protocol msekni2016 --json")
    result = json.loads(out)
    assert (result["protocol"], len(result["scores"]), result["capped"]) == ("msekni2016", 2, 0)
    assert result["mean"] == sum(result["scores"]) / 2
    assert "under the nature protocol (random 1.7, human 30.5)" in qarcade(f"eval {folder} --episodes 1")[1]
    assert "mnih2013 protocol (random 1.2, human 31)" in qarcade(f"eval {folder} --episodes 1 --protocol mnih2013")[1]
    for options, cause in [("--episodes 0", "from 1 to"), ("--protocol natur", "'nature'")]:
        assert cause in qarcade(f"eval {folder} {options}")[2]


def test_help_imports_no_heavy_library():
    script = "import sys, qarcade.cli; print({'torch', 'numpy', 'pydantic', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_games_lists_only_what_runs(qarcade):
    out = qarcade("games")[1]
    assert "breakout" in out
    assert "warlords" not in out


@pytest.mark.parametrize("name", recipe_names())
def test_a_printed_recipe_is_a_file_with_the_same_settings(qarcade, tmp_path, name):
    (tmp_path / "copy.toml").write_text(qarcade(f"recipes {name}")[1])
    assert load_recipe("copy.toml").settings == load_recipe(name).settings
    assert name in qarcade("recipes")[1]


def test_every_setting_is_described():
    assert all(field.description for field in Settings.model_fields.values())


@pytest.mark.parametrize("text", ["2M", "2m", "2000k", "2e6", "2_000_000", "2.0 M", 2e6, 2_000_000])
def test_counts(text):
    assert parse_count(text) == 2_000_000


@pytest.mark.parametrize(
    ("spelling", "game", "implies_settings"),
    [
        ("Breakout", "breakout", False),
        ("ALE/Breakout-v5", "breakout", True),
        ("BreakoutNoFrameskip-v4", "breakout", True),
        ("ale_py:ALE/MsPacman-v5", "ms_pacman", True),
        ("Space Invaders", "space_invaders", False),
        ("ms-pacman", "ms_pacman", False),
        ("Ms. Pac-Man", "ms_pacman", False),
        ("Q*bert", "qbert", False),
        ("Montezuma's Revenge", "montezuma_revenge", False),
    ],
)
def test_games_resolve_as_people_spell_them(spelling, game, implies_settings):
    assert resolve_game(spelling) == game
    assert bool(id_notice(spelling)) == implies_settings


BAD_LINES = {
    "train brekout": "Did you mean 'breakout'",
    "train warlords": "cannot run warlords",
    "train breakout --net natur": "'nature'",
    "train breakout --net missing.toml": "no network file",
    "train breakout --recipe lapop": "'laptop'",
    "train breakout --set batchsize=3": "'batch_size'",
    "train breakout --set batch_size": "KEY=VALUE",
    "train breakout --set batch_size=": "whole number",
    "train breakout --set batch_size=0": "greater than or equal to 1",
    "train breakout --set batch_size=1.5": "whole number",
    "train breakout --set learning_rate=-1": "greater than or equal to 0",
    "train breakout --set learning_rate=nan": "finite",
    "train breakout --set learning_rate=inf": "finite",
    "train breakout --set learning_rate=0,001": "number",
    "train breakout --set discount=1.5": "less than or equal to 1",
    "train breakout --set dueling=maybe": "boolean",
    "train breakout --set optimizer=rmsprop": "rmsprop_deepmind",
    "train breakout --set envs=100000": "4096",
    "train breakout --set envs=64 --set replay_size=200": "at least",
    "train breakout --set replay_size=20": "too small",
    "train breakout --set target_every=1": "at least update_every",
    "train breakout --set value_min=99 --set value_max=9": "below value_max",
    "train breakout --recipe fast --set double=true": "munchausen=0",
    "train breakout --steps 100": "before its warm-up",
    "train breakout --steps 200 --set warmup_steps=0 --set envs=128": "lower envs",
    "train breakout --steps -5": "steps",
    "train breakout --steps 1e99": "steps",
    "train breakout --steps lots": "whole number",
    "train breakout --steps 1M --minutes 3": "not both",
    "train breakout --minutes 0": "above 0",
    "train breakout --minutes nan": "above 0",
    "train breakout --seed -1": "seed",
    "train breakout --seed x": "--seed",
    "train breakout --device cuda:63": "no GPU",
    "train breakout --device tpu": "Unknown device",
    "train breakout --steps 9000M --set replay_size=9000M": "This would fit: --set replay_size=",
    "train breakout --net hadamax --set batch_size=65536": "smaller network or batch_size",
    "train breakout --out .": "not an empty folder",
    "train breakout --out note.txt": "not an empty folder",
    "train breakout --recipe laptop --out note.txt/run": "Cannot write",
    "train": "Missing argument",
    "trian breakout": "No such command",
    "train breakout --step 5": "--steps",
    "resume nowhere": "not a run folder",
    "eval nowhere": "not a run folder",
    "recipes rainbo": "'rainbow'",
    "bench --only emulator": "'emulators'",
    "bench --seconds 0": "from 1 to",
}


@pytest.mark.parametrize(("line", "cause"), BAD_LINES.items())
def test_bad_input_gets_one_line_and_no_run(qarcade, tmp_path, line, cause):
    (tmp_path / "note.txt").touch()
    status, out, err = qarcade(line)
    assert status != 0
    assert not out
    assert len(err.splitlines()) == 1
    assert cause in err
    assert [path.name for path in tmp_path.iterdir()] == ["note.txt"]


def test_memory_limits_of_a_container_are_respected(monkeypatch, tmp_path):
    (tmp_path / "memory.max").write_text("3000000000\n")
    (tmp_path / "cpu.max").write_text("100000 100000\n")
    monkeypatch.setattr(machine, "_control_groups", lambda controller: [tmp_path])
    assert machine.usable_memory() < 3e9
    assert machine.usable_cores() == 1


BAD_RECIPES = {
    b"": "empty",
    b'based_on = "laptop"\nbatchsize = 3': "line 2: Unknown setting 'batchsize'",
    b"# a note\n\nDiscount = 2": "line 3: discount",
    b"learning_rate = nan": "finite",
    b"learning_rate = true": "should be a number",
    b"steps = 2M": "line 1",
    b"steps = 5\nSteps = 6": "set twice",
    b'\nbased_on = "lapop"': "line 2: Unknown recipe",
    b"net = 3": "text in quotes",
    b'based_on = "mine.toml"': "loops",
    b"# caf\xe9\nsteps = 5": "line 1: this is not UTF-8",
    "steps = 5".encode("utf-16"): "not UTF-8",
    b"a = " + b"[" * 5000 + b"]" * 5000: "nested deeper",
    b"a." * 40_000 + b"a = 1": "nested deeper",
    b"```toml\nsteps = 5\n```": "code fence",
    "steps\N{NO-BREAK SPACE}= 5".encode(): "no-break space",
    "net = \N{LEFT DOUBLE QUOTATION MARK}nips".encode(): "quotation mark",
    b"[gymnasium]\nn_step = 0": "line 2: n_step",
    b"#" * 300_000: "larger than the limit",
}


@pytest.mark.parametrize(("content", "cause"), BAD_RECIPES.items(), ids=BAD_RECIPES.values())
def test_bad_recipe_files(qarcade, tmp_path, content, cause):
    (tmp_path / "mine.toml").write_bytes(content)
    status, _, err = qarcade("recipes mine.toml")
    assert status == 1
    assert "mine.toml" in err
    assert cause in err


def test_recipe_files_as_people_save_them(tmp_path):
    folder = tmp_path / "mes recettes é"
    folder.mkdir()
    (folder / "base.toml").write_text('based_on = "MNIH2015"\nnet = "own.toml"')
    text = 'Based-On = "base.toml"\r\nBatch_Size = 64\r\noptimizer = "Adam"\r\nsteps = 2e6\r\n'
    (folder / "mine.toml").write_bytes(text.encode("utf-8-sig"))
    recipe = load_recipe(folder / "mine.toml")
    assert recipe.settings == load_recipe("mnih2015").with_overrides(["batch_size=64", "optimizer=adam", "steps=2M"])
    assert (recipe.net, recipe.net_base) == ("own.toml", folder)


def test_a_printed_recipe_keeps_the_folder_of_its_network(qarcade, tmp_path):
    (tmp_path / "far").mkdir()
    (tmp_path / "far" / "own.toml").write_text('layers = ["flatten"]')
    (tmp_path / "far" / "base.toml").write_text('net = "own.toml"')
    (tmp_path / "mine.toml").write_text('based_on = "far/base.toml"')
    (tmp_path / "copy.toml").write_text(qarcade("recipes mine.toml")[1])
    assert load_recipe("copy.toml").net == str(tmp_path / "far" / "own.toml")


def test_a_far_fetched_name_gets_the_choices_and_no_guess():
    assert (
        unknown_name("layer", "attention", ["flatten", "conv"])
        == "Unknown layer 'attention'. Choose from: conv, flatten."
    )
