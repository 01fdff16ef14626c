"""Stable-Baselines3: its DQN at the settings of a recipe, and its PPO against the clock."""

import time
from contextlib import closing
from types import SimpleNamespace

import torch
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack
from torch import Tensor

from qarcade.accelerate import Hardware
from qarcade.config.settings import STACK, Settings

WARM_UP_STEPS = 256


def _games(game: str, envs: int, processes: bool, sticky_actions: float = 0.0) -> VecFrameStack:
    name = "".join(word.title() for word in game.split("_"))
    options = {"frameskip": 1, "repeat_action_probability": sticky_actions}
    kind = SubprocVecEnv if processes else DummyVecEnv
    return VecFrameStack(
        make_atari_env(f"ale_py:ALE/{name}-v5", envs, seed=0, env_kwargs=options, vec_env_cls=kind), STACK
    )


class PeerPolicy:
    """PPO at the RL Zoo's settings for Atari, trained for `seconds`. It plays as an engine does."""

    capturable = False

    def __init__(self, game: str, hardware: Hardware, seconds: float) -> None:
        def left() -> float:
            return max(1e-3, 1 - (time.perf_counter() - started) / seconds)

        torch.set_num_threads(1 if hardware.gpu else hardware.cores)
        with closing(_games(game, 8, processes=hardware.gpu)) as games, torch.enable_grad():
            started = time.perf_counter()
            decays = {"learning_rate": lambda _: 2.5e-4 * left(), "clip_range": lambda _: 0.1 * left()}
            sizes = {"n_steps": 128, "n_epochs": 4, "batch_size": 256}
            self._model = PPO("CnnPolicy", games, ent_coef=0.01, device=hardware.device, seed=0, **decays, **sizes)
            started = time.perf_counter()  # from the first step, as --minutes counts
            self._model.learn(10**12, callback=lambda *_: time.perf_counter() - started < seconds)
        self.steps: int = self._model.num_timesteps
        self.network = SimpleNamespace(actions=int(games.action_space.n))

    def q_values(self, stacks: Tensor, noise: bool) -> Tensor:
        """Highest for an action that is drawn from the policy."""
        actions = self._model.policy.get_distribution(stacks).sample()
        return torch.nn.functional.one_hot(actions, self.network.actions).float()


def peer_speed(game: str, settings: Settings, hardware: Hardware, envs: int, processes: bool, seconds: float) -> float:
    """Steps per second after warm-up, at the final epsilon, with the recipe's batch and updates per step."""
    games = _games(game, envs, processes, settings.sticky_actions)
    torch.set_num_threads(1 if hardware.gpu else hardware.cores)
    rounds = max(1, settings.update_every // envs)
    with closing(games), torch.enable_grad():
        model = DQN(
            "CnnPolicy",
            games,
            buffer_size=20_000,
            learning_starts=WARM_UP_STEPS // 2,
            batch_size=settings.batch_size,
            train_freq=rounds,
            gradient_steps=rounds * envs // settings.update_every,
            target_update_interval=settings.target_every,
            exploration_initial_eps=settings.epsilon_end,
            exploration_final_eps=settings.epsilon_end,
            device=hardware.device,
            seed=0,
        )
        model.learn(WARM_UP_STEPS)
        started, steps_before = time.perf_counter(), model.num_timesteps
        while time.perf_counter() - started < seconds:
            model.learn(WARM_UP_STEPS, reset_num_timesteps=False)
        return float(model.num_timesteps - steps_before) / (time.perf_counter() - started)
