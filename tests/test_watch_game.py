"""The watched game is the one that agents are trained and scored on, and saliency lands where they look."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support import played, q_network
from torch import nn

import qarcade
from qarcade.accelerate import Engine, Hardware
from qarcade.config.protocols import PROTOCOLS
from qarcade.config.recipe import load_recipe
from qarcade.config.settings import Settings
from qarcade.emulators.ale import AleGames
from qarcade.emulators.records import GAME_OVER, TIME_LIMIT, game_ended
from qarcade.emulators.single import ColourGame
from qarcade.emulators.source import Rules
from qarcade.scoring.agent import Agent
from qarcade.scoring.diagnostics import probe_states
from qarcade.watching.saliency import EstimatedSaliency, Saliency


def observer(crop):
    config = SimpleNamespace(atari=True, environment=None, settings=SimpleNamespace(crop=crop))
    return Agent(SimpleNamespace(config=config), network=None, steps=0, parts=None)


@pytest.mark.parametrize(
    ("name", "crop", "all_actions", "sticky", "max_frames", "outcome"),
    [
        ("breakout", False, False, 0.0, 18_000, GAME_OVER),
        ("breakout", True, True, 0.25, 400, TIME_LIMIT),
        ("ms_pacman", False, False, 0.25, 600, TIME_LIMIT),  # its ghosts flicker over a coloured floor
    ],
)
def test_frames_and_scores_are_those_of_training(name, crop, all_actions, sticky, max_frames, outcome):
    protocol = replace(PROTOCOLS["sticky"], sticky_actions=sticky, max_frames=max_frames)
    game, agent = ColourGame(name, all_actions, protocol, seed=7), observer(crop)
    reference = AleGames(name, all_actions, crop, Rules(sticky, 0, max_frames), [7])
    random, score = np.random.default_rng(0), 0.0
    while not game_ended(reference.records)[0]:
        assert not game.ended
        assert np.abs(agent.observe(game.grey)[-1].astype(int) - reference.records["frame"][0]).max() <= 1
        actions = random.integers(len(game.actions), size=1)
        game.step(actions[0])
        reference.step(actions)
        score += reference.records["reward"][0]
    assert reference.records["outcome"][0] == outcome
    assert (game.score, game.over, game.capped) == (score, outcome == GAME_OVER, outcome == TIME_LIMIT)


def test_no_ops_vary_the_start_and_nothing_presses_fire():
    games = [ColourGame("breakout", False, PROTOCOLS["nature"], seed) for seed in (1, 2)]
    starts = {game._ale.getEpisodeFrameNumber() for game in games}
    assert len(starts) == 2
    assert max(starts) <= 30
    for _ in range(60):
        games[0].step(0)
    assert games[0]._ale.lives() == 5


class OnePlace(nn.Module):
    def forward(self, stacks):
        return stacks[:, -1, 15:20, 64:69].flatten(1)


@pytest.mark.parametrize(("crop", "row"), [(False, 17.5 / 84 * 210), (True, (18 + 17.5) / 110 * 210)])
def test_saliency_glows_where_the_network_looks(crop, row):
    hardware = Hardware(torch.device("cpu"), bf16=False, cores=1)
    grey = np.random.default_rng(0).integers(256, size=(210, 160), dtype=np.uint8)
    stack, black = observer(crop).observe(grey), np.zeros((210, 160, 3), np.uint8)
    with hardware.tuned(0):
        network = q_network(OnePlace(), 25, 4, load_recipe("laptop").settings)
        glow = Saliency(Engine(network, hardware), crop).overlay(black, stack, 1).sum(2)
    lit = np.argwhere(glow)
    place = (row, 66.5 / 84 * 160)
    assert np.average(lit + 0.5, axis=0, weights=glow[glow > 0]) == pytest.approx(place, abs=2)
    assert np.abs(lit - place).max() < 25


def test_the_estimate_of_saliency_is_exact_for_a_linear_network_and_close_for_an_agent():
    hardware, stacks = Hardware(torch.device("cpu"), False, 1), probe_states(played("breakout"))[100::100].numpy()
    torch.manual_seed(0)
    linear = q_network(nn.Sequential(nn.AvgPool2d(2), nn.Flatten()), 4 * 42 * 42, 4, Settings())
    with torch.no_grad():
        for network, least in ((linear, 0.99), (qarcade.load("breakout").network, 0.5)):
            maps = [kind(Engine(network, hardware), False).changes for kind in (Saliency, EstimatedSaliency)]
            assert np.median([np.corrcoef([each(stack).ravel() for each in maps])[0, 1] for stack in stacks]) > least
