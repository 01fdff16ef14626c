"""Small games, networks and runs that tests share."""

import gymnasium
import numpy as np
import torch
from safetensors.torch import load_file
from torch import nn

import qarcade
from qarcade.accelerate import choose_hardware
from qarcade.config.settings import Settings

TINY = dict(recipe="laptop", steps=256, warmup_steps=64, envs=2, batch_size=8, update_every=4, target_every=64)
TINY |= dict(threads=1, device="cpu", diagnostics=False, quiet=True)


def hardware_for(device="cpu", precision="fp32"):
    return choose_hardware(device, Settings(precision=precision, threads=1))


def tiny_net(shape):
    return nn.Sequential(nn.Conv2d(4, 4, 12, 12), nn.ReLU(), nn.Flatten(), nn.Linear(196, 32), nn.ReLU())


class Corridor(gymnasium.Env):
    """Two rooms. In the first, action 1 leads on and action 0 ends the game with nothing.

    In the second, action 0 pays `prize` and action 1 pays nothing, and both end it.
    """

    observation_space = gymnasium.spaces.Box(0, 255, (84, 84), np.uint8)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, prize=5.0):
        self.prize = prize

    @staticmethod
    def picture(room):
        picture = np.zeros((84, 84), np.uint8)
        picture[42 * room : 42 * room + 42] = 255
        return picture

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.room = 0
        return self.picture(0), {}

    def step(self, action):
        if self.room == 0 and action == 1:
            self.room = 1
            return self.picture(1), 0.0, False, False, {}
        return self.picture(0), self.prize * (self.room == 1 and action == 0), True, False, {}


def tiny_run(out, game=Corridor, **changes):
    net = {} if isinstance(game, str) else {"net": tiny_net}
    return qarcade.train(game, out=out, **(TINY | net | changes))


def weights_of(run, name="latest"):
    return load_file(run.path / f"{name}.safetensors")


def same_tensors(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)
