"""Installed outside the checkout, from a wheel and from a git URL; and used from a notebook."""

import os
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[1]
SETTINGS = ["--set=envs=2", "--set=warmup_steps=100", "--set=threads=1", "--steps=600", "--device=cpu"]


def pip(python, *arguments):
    subprocess.run([sys.executable, "-m", "pip", "--python", python, "--quiet", *arguments], check=True)


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_trains_scores_records_and_reports(tmp_path, origin):
    venv.create(tmp_path / "env")
    scripts = tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin")
    python = scripts / "python"
    requirement = f"git+{CHECKOUT.as_uri()}"
    if origin == "wheel":
        pip(python, "wheel", "--no-deps", "--wheel-dir", tmp_path, CHECKOUT)
        (requirement,) = tmp_path.glob("qarcade-*.whl")
    pip(python, "install", "--no-deps", requirement)
    # Dependencies are borrowed. A plain path runs no .pth files, so the checkout's editable install stays out.
    (next((tmp_path / "env").rglob("site-packages")) / "borrowed.pth").write_text("\n".join(site.getsitepackages()))

    def run(*command):
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True).stdout

    assert str(tmp_path) in run(python, "-c", "import qarcade; print(qarcade.__file__)")
    qarcade = scripts / "qarcade"
    run(qarcade, "train", "breakout", "--out", "run", *SETTINGS)
    assert "under the nature protocol" in run(qarcade, "eval", "run", "--episodes=1")
    run(qarcade, "watch", "breakout", "--video=bundled.mp4", "--seconds=2")
    run(qarcade, "report", "run", "--no-clips")
    assert "factorize" in run(qarcade, "study", "architectures", "--out=study", "--dry-run")
    assert (tmp_path / "bundled.mp4").stat().st_size > 1000
    assert "breakout" in (tmp_path / "run" / "report.html").read_text(encoding="utf-8").lower()


def test_training_twice_in_a_notebook(tmp_path):
    from jupyter_client.manager import start_new_kernel

    cell = """
import qarcade, torch
def body(shape):
    return torch.nn.Sequential(torch.nn.Conv2d(4, 4, 12, 12), torch.nn.ReLU(), torch.nn.Flatten())
run = qarcade.train("breakout", net=body, steps=200, warmup_steps=100, envs=2, threads=1, device="cpu")
assert qarcade.load(run, net=body).steps == 200
"""
    manager, client = start_new_kernel(cwd=str(tmp_path))
    try:
        for _ in range(2):
            reply = client.execute_interactive(cell, timeout=120)["content"]
            assert reply["status"] == "ok", reply
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert len(list((tmp_path / "runs").iterdir())) == 2
