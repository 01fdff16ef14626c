"""Small games, networks and runs that tests share."""

from functools import cache

import gymnasium
import numpy as np
import torch
from safetensors.torch import load_file
from torch import nn

import qarcade
from qarcade.accelerate import choose_hardware
from qarcade.config.code import Code
from qarcade.config.settings import Settings
from qarcade.emulators.atari import Atari
from qarcade.emulators.records import as_bytes
from qarcade.learning.objectives import OBJECTIVES
from qarcade.learning.parts import Parts
from qarcade.learning.replay import Replay
from qarcade.networks import resolve_network
from qarcade.networks.q_network import QNetwork
from qarcade.scoring.diagnostics import probe_records

TINY = dict(recipe="laptop", steps=256, warmup_steps=64, envs=2, batch_size=8, update_every=4, target_every=64)
TINY |= dict(threads=1, device="cpu", diagnostics=False, final_eval=False, quiet=True)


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


@cache
def played(game):
    return probe_records(Atari(game))


def real_replay(settings, hardware, game="space_invaders", in_host_memory=False):
    """A thousand steps of random play."""
    records = torch.from_numpy(as_bytes(played(game)))
    replay = Replay(settings, hardware.allocate(tuple(records.shape), in_host_memory))
    for part in records.to(hardware.device).split(4):
        replay.store(part)
    return replay


def parts_of(net, settings, actions=6, **own):
    return Parts(resolve_network(net), actions, settings, {key: Code(part) for key, part in own.items()})


def q_network(body, features, actions, settings):
    return QNetwork(body, features, actions, settings, OBJECTIVES[settings.loss](settings, features, actions))


def relative_error(actual, expected):
    actual, expected = (torch.cat([part.flatten().cpu() for part in parts]) for parts in (actual, expected))
    return ((actual - expected).norm() / expected.norm()).item()
