"""The notebook runs as written, shortened, and goes on after a disconnect."""

from pathlib import Path

import nbformat
from nbclient import NotebookClient

from qarcade import Run

SHORT = """
STEPS, STUDY_STEPS, SEEDS, SECONDS = {steps}, 2400, 1, 0.2
SETTINGS = dict(warmup_steps=200, envs=2, eval_episodes=1, batch_size=8, diagnostics=False, max_frames=400)
"""


def execute(folder, steps, cells=None):
    notebook = nbformat.read(Path(__file__).parents[1] / "docs" / "quickstart.ipynb", as_version=4)
    next(cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ())).source += SHORT.format(
        steps=steps
    )
    notebook.cells = notebook.cells[:cells]
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": folder}}).execute()
    return [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())]


def test_the_notebook(tmp_path):
    assert sum("image/png" in shown for shown in execute(tmp_path, 400, cells=6)) == 1
    shown = execute(tmp_path, 600)
    assert [stretch.step for stretch in Run(tmp_path / "qarcade-runs" / "breakout").config.history] == [0, 400]
    assert sum("data:video/mp4" in each.get("text/html", "") for each in shown) == 2
    assert sum("image/png" in each for each in shown) == 3
    assert any("small@0.5" in each.get("text/markdown", "") for each in shown)
