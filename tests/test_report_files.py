"""The page, its clips, and the exported files."""

import base64
import csv
import json
import os
import re
import shutil
import subprocess
import sys
import types
from urllib.parse import unquote

import pytest
import typer
from synthetic_runs import write_run, write_seeds, write_study
from typer.testing import CliRunner

import qarcade
from qarcade.cli.report import report
from qarcade.errors import QarcadeError
from qarcade.report import write_report
from qarcade.report.render.clips import MAX_CLIPS

HOSTILE = "=</script><b id=x>$\\frac{$ 5%{y}_&../é"


@pytest.fixture(scope="module")
def hostile_study(tmp_path_factory):
    """The name is that of a study, a network, a recipe that titles figures, and an error."""
    folder = tmp_path_factory.mktemp("hostile")
    write_seeds(folder / "a", [30, 34], net=HOSTILE, recipe=HOSTILE)
    write_run(folder / "b", recipe=HOSTILE, diverged=True)
    write_run(folder / "c", recipe="other", games=0, windows=0, evaluations=0)
    write_study(folder, ["net", "recipe"], {"net": HOSTILE, "error": HOSTILE}, name=HOSTILE)
    return folder


@pytest.fixture
def filmed(monkeypatch):
    """The runs that were filmed, by a recorder that plays no game."""
    calls = []

    def record(run, video, *, net, saliency, seconds):
        if "factory" in run.config.network and net is None:
            raise QarcadeError("Pass --net.")
        calls.append((run.config.network["name"], run.config.seed, net, saliency))
        video.write_bytes(b"a film")

    monkeypatch.setitem(vars(qarcade), "watching", types.SimpleNamespace(record=record))
    return calls


def test_page_keeps_names_as_text_and_fetches_nothing(hostile_study, tmp_path):
    page = write_report(hostile_study, tmp_path / "new" / "page.html", clips=False).read_text()
    assert "<b id=x>" not in page
    assert "<h1>=&lt;/script&gt;&lt;b id=x&gt;" in page
    markup = re.sub(r"<script.*?</script>", "", page, flags=re.DOTALL)
    assert re.findall(r'(?:src|href)="[^#]', markup) == []


def test_exports_keep_names_as_text(hostile_study, tmp_path):
    folder = tmp_path / "paper"
    write_report(hostile_study, tmp_path / "page.html", clips=False, export=folder)
    assert all(re.fullmatch(r"[a-z0-9-]+\.(pdf|csv|tex|md)", path.name) for path in folder.iterdir())
    assert next(folder.glob("learning-curves*.pdf")).read_bytes().startswith(b"%PDF")
    with next(folder.glob("scores-recipe-script*.csv")).open(encoding="utf-8") as file:
        best = next(csv.DictReader(file))
    assert (best["network"], best["score"], best["protocol"]) == (f"'{HOSTILE}", "32", "nature")
    assert float(best["high_95"]) == pytest.approx(32 + 12.706 * 2, abs=0.01)
    assert r"id=x\textgreater{}\$\textbackslash{}frac\{\$ 5\%\{y\}\_\&" in (folder / "runs.tex").read_text()
    assert r"=\</script\>\<b id=x\>\$\\frac{\$ 5%{y}\_\&" in (folder / "runs.md").read_text()
    header = (folder / "runs.csv").read_text().splitlines()[0]
    assert header == "game,arm,seed,state,steps,protocol,score,seconds,hardware"


def test_command_writes_beside_the_run_and_exports_png(tmp_path):
    write_run(tmp_path / "run", windows=0, game="CartPole-v1", atari=False)
    app = typer.Typer()
    app.command()(report)
    result = CliRunner().invoke(app, [str(tmp_path / "run"), "--export", str(tmp_path), "--format", "png"])
    assert result.exit_code == 0, result.output
    page = (tmp_path / "run" / "report.html").read_text()
    assert "no published baselines" in page and "<h2>Clips" not in page
    assert (tmp_path / "learning-curve.png").read_bytes().startswith(b"\x89PNG")


def test_a_study_that_has_not_started_has_a_report(tmp_path):
    write_study(tmp_path, ["net"], {"net": "a"})
    assert "Of 1 run: 1 waiting." in write_report(tmp_path).read_text()


@pytest.mark.parametrize(
    ("folder", "options", "message"),
    [
        ("missing", {}, "no folder"),
        ("empty", {}, "no runs"),
        ("run", {"out": "run/config.json"}, "such as report.html"),
        ("run", {"out": "run/config.json/page.html"}, "Cannot write"),
        ("run", {"figure_format": "gif"}, "figure format"),
        ("run", {"margin": 10}, "share between 0 and 1"),
    ],
)
def test_mistakes_are_explained(tmp_path, monkeypatch, folder, options, message):
    monkeypatch.chdir(tmp_path)
    write_run(tmp_path / "run")
    (tmp_path / "empty").mkdir()
    with pytest.raises(QarcadeError, match=message):
        write_report(folder, clips=False, **options)


def test_report_without_clips_does_not_import_torch(tmp_path):
    run = write_run(tmp_path / "run")
    code = "import sys, qarcade.report as r; r.write_report(sys.argv[1], clips=False)"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'torch' not in sys.modules", run], check=True)


def test_clips_show_the_median_seed_and_are_capped(tmp_path, filmed):
    write_seeds(tmp_path / "a", [90, 10, 50], net="a")
    for index in range(MAX_CLIPS):
        write_run(tmp_path / f"b{index}", net=f"b{index}")
    page = write_report(tmp_path).read_text()
    assert filmed[0] == ("a", 2, None, "estimate")
    assert page.count(f"data:video/mp4;base64,{base64.b64encode(b'a film').decode()}") == MAX_CLIPS


def test_a_python_network_is_filmed_only_with_its_own_code(tmp_path, filmed):
    from qarcade.networks import resolve_network

    for name in ("mine", "other"):
        source = f"import torch\ndef {name}(shape):\n    return torch.nn.Flatten()\n"
        (tmp_path / f"{name}.py").write_text(source)
    mine, other = (f"{tmp_path / name}.py:{name}" for name in ("mine", "other"))
    run = write_run(tmp_path / "run", network=resolve_network(mine).description)
    assert "Pass --net." in write_report(run).read_text()
    assert filmed == []
    write_report(run, nets=[other, mine, other])
    assert [net for _, _, net, _ in filmed] == [mine]


_BEFORE = "<script>var errors = []; addEventListener('error', (e) => errors.push(e.message));</script>"
_AFTER = """<script>
setTimeout(() => document.querySelector("input[value=seconds]").click(), 3000);
setTimeout(() => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  document.body.dataset.found = encodeURIComponent(JSON.stringify({
    errors,
    charts: all("details[open] .chart").length,
    drawn: all(".chart").filter((chart) => chart.querySelector(".trace path")).length,
    axes: all(".curves .xtitle").map((title) => title.textContent),
    ticks: all(".ytick").map((tick) => tick.textContent.trim()),
    heading: document.querySelector("h1").textContent,
    injected: all("#x").length,
  }));
}, 6000);
</script>"""


@pytest.mark.slow
def test_page_draws_in_a_real_browser(hostile_study, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if not browser:
        pytest.skip("chromium is not on PATH")
    page = write_report(hostile_study, tmp_path / "page.html", clips=False)
    page.write_text(page.read_text().replace("<body>", "<body>" + _BEFORE, 1) + _AFTER)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --virtual-time-budget=10000 --dump-dom"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " --no-sandbox"
    command = [browser, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    found = json.loads(unquote(re.search(r'<body data-found="([^"]*)"', dom)[1]))
    assert found["errors"] == []
    assert found["drawn"] == found["charts"] > 10
    assert found["axes"] and all(title.startswith("Wall-clock") for title in found["axes"])
    assert found["heading"] == HOSTILE and HOSTILE in found["ticks"]
    assert found["injected"] == 0
