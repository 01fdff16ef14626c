"""Makes the pictures of first-steps.md from a finished Breakout run: python docs/pictures/make.py RUN"""

import shutil
import sys
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

import qarcade
from qarcade.config.protocols import PROTOCOLS
from qarcade.networks.display.frames import draw_frames
from qarcade.networks.display.pictures import save_picture
from qarcade.runs.checkpoint import Checkpoint
from qarcade.runs.journal import Journal
from qarcade.watching.painter import Painter, plain_words
from qarcade.watching.seat import Seat, processor
from qarcade.watching.sheet import BRIGHT, Sheet

HERE, run = Path(__file__).parent, qarcade.Run(sys.argv[1])
config, envs = run.config, run.config.settings.envs


def save(picture, name):
    Image.fromarray(picture).quantize(128, dither=Image.Dither.NONE).save(HERE / name, optimize=True)


save_picture(draw_frames("breakout", crop=False), HERE / "sight.png")
shutil.copy(run.path / "learning-curve.png", HERE / "curve.png")

hardware, calm = processor(), 0
with hardware.tuned(seed=0):
    seat = Seat(qarcade.load(run), config, PROTOCOLS["nature"], 0, hardware, frames_each=4)
    painter, clearest = Painter(config, "nature", 210, 160, scale=2), {}
    for moment in islice(seat.moments, 500):
        picture, calm = painter.paint(moment, moment.screen), 0 if moment.explores else calm + 1
        name, gap = "exploring.png" if moment.explores else "q-values.png", np.ptp(moment.q)
        if moment.length > 120 and calm not in range(1, 7) and gap > clearest.get(name, 0):
            clearest[name] = gap
            save(picture, name)

segments = Checkpoint.load(run.path / "checkpoint.safetensors").counters.replay_segments
records = np.concatenate([part for _, part in Journal(run.path / "replay", envs, 0, segments[::8]).read()])
random, sheet = np.random.default_rng(0), Sheet(5 * 176 + 8, 224, scale=2)
rewarded = random.choice(np.flatnonzero(records["reward"]))
for place, record in enumerate(records[[*random.integers(len(records), size=4), rewarded]]):
    sheet.screen(np.repeat(record["frame"][..., None], 3, 2), 8 + 176 * place, 8)
    move = plain_words(config.actions[int(record["action"])])
    sheet.write(92 + 176 * place, 200, f'after "{move}": reward {record["reward"]:g}', 13, BRIGHT, shift=0.5)
save(sheet.picture(), "replay.png")
