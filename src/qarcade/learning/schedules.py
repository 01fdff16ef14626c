"""What falls due when. Everything is a function of steps, never of the number of emulators."""

import math

from qarcade.config.settings import Settings

# Until rewards turn up, the jitter of the newest weights is what explores: averaged ones never scored in Enduro.
# A softmax would blur it too.
FIRST_REWARDS = 10


def linear(start: float, end: float, share: float) -> float:
    return end if share >= 1 else start + (end - start) * max(share, 0.0)


def epsilon(settings: Settings, steps: int) -> float:
    share = steps / settings.epsilon_steps if settings.epsilon_steps else 1.0
    return linear(settings.epsilon_start, settings.epsilon_end, share)


def learning_rate(settings: Settings, progress: float) -> float:
    return settings.learning_rate * linear(1.0, settings.final_rate_share, 2 * progress - 1)


def priority_beta(settings: Settings, progress: float) -> float:
    return linear(settings.priority_beta, 1.0, progress)


def average_share(settings: Settings, count: int, updates: int) -> float:
    """How far the averaged weights move for the last `count` of `updates`. A young run has a shorter memory."""
    horizon = min(float(settings.average_steps / settings.steps_per_update), updates / 20)
    return 1 - math.exp(-count / horizon)


def updates_due(settings: Settings, steps: int) -> int:
    return max(0, steps - settings.warmup_steps) * settings.updates_per_step // settings.update_every


def target_syncs(settings: Settings, updates: int) -> int:
    return (
        updates * settings.update_every // (settings.updates_per_step * settings.target_every)
        if settings.target_every
        else 0
    )


def updates_until_sync(settings: Settings, updates: int) -> int:
    next_sync_step = (target_syncs(settings, updates) + 1) * settings.target_every
    return -(-next_sync_step * settings.updates_per_step // settings.update_every) - updates


def crossed(period: int, before: int, after: int) -> bool:
    """Whether a multiple of `period` lies in (before, after]. A period of 0 never comes."""
    return period > 0 and before // period < after // period
