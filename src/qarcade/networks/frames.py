"""A game's screen beside the frame that a network is given."""

import numpy as np
from ale_py import ALEInterface, LoggerMode, roms
from ale_py.vector_env import AtariVectorEnv
from matplotlib.figure import Figure
from numpy.typing import NDArray

from qarcade.config.settings import ATARI_OBSERVATION, FRAME_SKIP
from qarcade.emulators.screens import CROP_ROWS, UNCROPPED_HEIGHT
from qarcade.networks.pictures import GREY, INK

STEPS = 82  # of random play: most games have begun by then, and Breakout's ball is in the air
SEED = 1

Picture = NDArray[np.uint8]


def capture_frames(game: str, crop: bool) -> tuple[Picture, Picture]:
    """One moment, raw and processed. The vector emulator cannot render, so a twin follows its game."""
    _, height, width = ATARI_OBSERVATION
    ALEInterface.setLoggerMode(LoggerMode.Error)
    twin = ALEInterface()
    twin.setInt("random_seed", SEED)
    twin.setFloat("repeat_action_probability", 0.0)
    twin.loadROM(str(roms.get_rom_path(game)))
    twin.reset_game()
    emulator = AtariVectorEnv(
        game,
        num_envs=1,
        num_threads=1,
        repeat_action_probability=0.0,
        noop_max=0,
        use_fire_reset=False,
        frameskip=FRAME_SKIP,
        img_height=UNCROPPED_HEIGHT if crop else height,
        img_width=width,
    )
    stacks, _ = emulator.reset(seed=SEED)
    raw, frame = twin.getScreenRGB(), stacks[0, -1].copy()
    actions = twin.getMinimalActionSet()
    for choice in np.random.default_rng(SEED).integers(len(actions), size=STEPS):
        stacks, _, ended, *_ = emulator.step(np.array([choice]))
        if ended[0]:
            break
        for _ in range(FRAME_SKIP):
            twin.act(actions[choice])
        raw, frame = twin.getScreenRGB(), stacks[0, -1].copy()
    emulator.close()
    return raw, frame[CROP_ROWS] if crop else frame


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
