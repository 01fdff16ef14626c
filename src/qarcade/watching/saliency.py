"""Where an agent looks: the change in Q when a patch of its frames is blurred (Greydanus et al. 2018)."""

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from qarcade.accelerate import Engine
from qarcade.config.settings import FRAME_SIDE
from qarcade.emulators.screens import CROP_ROWS, UNCROPPED_HEIGHT
from qarcade.emulators.single import Picture

GRID = 12  # patches along each side of a frame
PATCH_SIGMA, BLUR_SIGMA = 4.0, 3.0  # in pixels of a frame
BATCH = 29  # five equal batches, each small enough to stay in a CPU's cache
STEPS_PER_MAP = 2
PEAK_DECAY = 0.9  # per map: the scale lingers, so that a calm moment looks calm

# Few shades keep a GIF small. Magenta is rare in Atari games, so the glow stands out from them.
_SHADES = np.linspace(0, 1, 10)
_GLOW_AT = {0.0: (255, 0, 170, 0), 0.15: (255, 0, 170, 0), 0.55: (255, 40, 170, 120), 1.0: (255, 235, 150, 175)}
_GLOW = np.stack(
    [np.interp(_SHADES, list(_GLOW_AT), channel) for channel in zip(*_GLOW_AT.values(), strict=True)], axis=1
).astype(np.uint8)


def _bells(centres: Tensor, sigma: float) -> Tensor:
    """A Gaussian of height 1 along a frame's side, for each centre."""
    return torch.exp(-((torch.arange(FRAME_SIDE) - centres[:, None]) ** 2) / (2 * sigma**2))


class Saliency:
    def __init__(self, engine: Engine, crop: bool) -> None:
        self._engine = engine
        self._seen_share = (
            (CROP_ROWS.start / UNCROPPED_HEIGHT, CROP_ROWS.stop / UNCROPPED_HEIGHT) if crop else (0.0, 1.0)
        )
        blur = _bells(torch.arange(FRAME_SIDE), BLUR_SIGMA)
        self._blur = blur / blur.sum(1, keepdim=True)
        sides = _bells((torch.arange(GRID) + 0.5) * FRAME_SIDE / GRID - 0.5, PATCH_SIGMA)
        patches = torch.einsum("iy,jx->ijyx", sides, sides).reshape(-1, 1, FRAME_SIDE, FRAME_SIDE)
        # The first mask is empty, so that the unchanged Q is rounded as the others are.
        self._masks = torch.cat([torch.zeros_like(patches[:1]), patches])
        self._renewal = 0
        self._peak = 1e-12
        self._glow: Image.Image

    def changes(self, stack: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Half the squared distance that blurring moves the Q-values, for each patch of the grid."""
        sharp = torch.from_numpy(stack).float()
        blurred = self._blur @ sharp @ self._blur.T
        batches = (sharp.lerp(blurred, masks).round_().byte() for masks in self._masks.split(BATCH))
        q = torch.cat([self._engine.q_values(batch) for batch in batches])
        return ((q[1:] - q[0]).square().sum(1) / 2).view(GRID, GRID).nan_to_num(0, 0).numpy()

    def heat(self, stack: NDArray[np.uint8], height: int, width: int) -> NDArray[np.float32]:
        """From 0 to 1 for each pixel of the screen, and 0 in the rows that a crop hides."""
        changes = self.changes(stack)
        self._peak = max(float(changes.max()), self._peak * PEAK_DECAY, 1e-12)
        top, bottom = (round(share * height) for share in self._seen_share)
        heat = np.zeros((height, width), np.float32)
        grid = Image.fromarray(changes / self._peak)
        heat[top:bottom] = np.asarray(grid.resize((width, bottom - top), Image.Resampling.BICUBIC))
        return heat.clip(0, 1)

    def overlay(self, screen: Picture, stack: NDArray[np.uint8], step: int) -> Picture:
        """The screen with its glow."""
        if step >= self._renewal:
            self._renewal = step + STEPS_PER_MAP
            shades = np.rint(self.heat(stack, *screen.shape[:2]) * (len(_GLOW) - 1)).astype(np.intp)
            self._glow = Image.fromarray(_GLOW[shades])
        picture = Image.fromarray(screen)
        picture.paste(self._glow, mask=self._glow)
        return np.asarray(picture)


class EstimatedSaliency(Saliency):
    """To first order, from one gradient for each action instead of a pass for each patch."""

    def changes(self, stack: NDArray[np.uint8]) -> NDArray[np.float32]:
        network, sharp = self._engine.network, torch.from_numpy(stack) / 255
        blurring = self._blur @ sharp @ self._blur.T - sharp
        with torch.enable_grad():
            copies = sharp.repeat(network.actions, 1, 1, 1).requires_grad_()
            q = network.eval()(copies).diagonal().sum()
            slopes = torch.autograd.grad(q, copies, materialize_grads=True)[0] if q.requires_grad else 0 * copies
        moves = (slopes.detach() * blurring).sum(1).flatten(1) @ self._masks[1:].flatten(1).T
        return (moves.square().sum(0) / 2).view(GRID, GRID).nan_to_num(0, 0).numpy()
