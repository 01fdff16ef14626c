"""A game's screen beside the frame that a network is given."""

from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from qarcade.config.protocols import PROTOCOLS
from qarcade.emulators.screens import UNCROPPED_HEIGHT, to_frame
from qarcade.emulators.single import ColourGame, Picture
from qarcade.networks.display.pictures import GREY, INK

STEPS = 82  # of random play: most games have begun by then, and Breakout's ball is in the air
SEED = 1


def capture_frames(game: str, crop: bool) -> tuple[Picture, Picture]:
    """One moment, raw and processed."""
    played = ColourGame(game, False, replace(PROTOCOLS["nature"], noop_max=0), SEED)
    for action in np.random.default_rng(SEED).integers(len(played.actions), size=STEPS):
        if not played.ended:
            played.step(action)
    return played.colour, to_frame(played.grey, crop)


def draw_frames(game: str, crop: bool) -> Figure:
    raw, frame = capture_frames(game, crop)
    figure = Figure(figsize=(8, 4.4))
    ratios = [picture.shape[1] / picture.shape[0] for picture in (raw, frame)]
    panels = figure.subplots(1, 2, width_ratios=ratios, gridspec_kw={"wspace": 0.08})
    scaling = f"scaled to {UNCROPPED_HEIGHT}x{frame.shape[1]} and cropped to" if crop else "scaled to"
    labels = [
        (f"(a) The screen of {game.replace('_', ' ').title()}", "{}x{}, in colour".format(*raw.shape)),
        ("(b) What the network sees", "grey, {} {}x{}".format(scaling, *frame.shape)),
    ]
    for axes, picture, (title, caption) in zip(panels, (raw, frame), labels, strict=True):
        axes.imshow(picture, cmap="gray", vmin=0, vmax=255, interpolation="nearest")
        axes.set(xticks=[], yticks=[])
        axes.set_title(title, size=11, weight="bold", color=INK)
        axes.set_xlabel(caption, size=10, color=GREY)
    return figure
