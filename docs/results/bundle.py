"""Makes finished runs the bundled agents of their games: python docs/results/bundle.py RUN..."""

import shutil
import sys

from qarcade import Run
from qarcade.runs.folder import BUNDLED_AGENTS, CONFIG, LATEST_WEIGHTS
from qarcade.runs.storage import load_tensors, save_tensors

for run in map(Run, sys.argv[1:]):
    weights, note = load_tensors(run.path / LATEST_WEIGHTS)
    halved = {name: part.half() if name.endswith(".weight") else part for name, part in weights.items()}
    folder = BUNDLED_AGENTS / run.config.game
    folder.mkdir(exist_ok=True)
    shutil.copy(run.path / CONFIG, folder)
    save_tensors(folder / LATEST_WEIGHTS, halved, note)
