"""Stable-Baselines3's DQN at the settings of a recipe."""

import time
from contextlib import closing

import torch
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack

from qarcade.accelerate import Hardware
from qarcade.config.settings import STACK, Settings

WARM_UP_STEPS = 256


def peer_speed(game: str, settings: Settings, hardware: Hardware, envs: int, processes: bool, seconds: float) -> float:
    """Steps per second after warm-up, at the final epsilon, with the recipe's batch and updates per step."""
    name = "".join(word.title() for word in game.split("_"))
    games = make_atari_env(
        f"ale_py:ALE/{name}-v5",
        envs,
        seed=0,
        env_kwargs={"frameskip": 1, "repeat_action_probability": settings.sticky_actions},
        vec_env_cls=SubprocVecEnv if processes else DummyVecEnv,
    )
    torch.set_num_threads(1 if hardware.gpu else hardware.cores)
    rounds = max(1, settings.update_every // envs)
    with closing(games), torch.enable_grad():
        model = DQN(
            "CnnPolicy",
            VecFrameStack(games, STACK),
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
