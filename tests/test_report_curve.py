import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from synthetic_runs import write_run

from qarcade.report.figure import Points
from qarcade.report.read.logbook import read_logbook
from qarcade.report.render.static import save_figure
from qarcade.report.sections.curve import learning_curve
from qarcade.report.sections.resample import over_seeds


def points(steps, values, seconds=None):
    return Points(*(np.array(column, dtype=float) for column in (steps, seconds or steps, values)))


@pytest.mark.parametrize("logs", [{}, {"done": 0, "games": 0, "windows": 0, "evaluations": 0}])
def test_curve_is_a_png_even_without_games(tmp_path, logs):
    run = write_run(tmp_path / "run", net=r"$\not{math$", **logs)
    save_figure(learning_curve(read_logbook(run)), tmp_path / "curve.png")
    with Image.open(tmp_path / "curve.png") as image:
        assert image.format == "PNG"


def test_curve_draws_only_the_baselines_that_leave_it_readable(tmp_path):
    (panel,) = learning_curve(read_logbook(write_run(tmp_path / "run", score=20))).panels
    assert panel.levels_in_reach == {"random": 1.7, "human": 30.5}
    assert "DQN 2015 401.2" in panel.subtitle
    assert panel.series[-1].label == "evaluation (nature protocol)"


def test_curve_imports_no_heavy_library():
    heavy = "{'plotly', 'scipy', 'jinja2', 'torch', 'matplotlib.pyplot'}"
    modules = "qarcade.report.sections.curve, qarcade.report.render.static"
    code = f"import sys, {modules}; sys.exit(sorted({heavy} & set(sys.modules)) or 0)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_seeds_are_averaged_only_at_steps_where_all_have_a_value():
    mean = over_seeds([points([100, 300], [0, 20], [1, 3]), points([100, 200], [4, 6], [3, 6])])
    assert mean.steps.tolist() == [100, 200]
    assert mean.values.tolist() == [2, 8]
    assert mean.seconds.tolist() == [2, 4]
    assert [edge.tolist() for edge in mean.band] == [[0, 6], [4, 10]]


def test_seeds_that_stop_a_few_steps_apart_share_their_last_point():
    assert over_seeds([points([100_000], [1]), points([100_016], [3])]).values.tolist() == [2]
