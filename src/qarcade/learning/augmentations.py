"""Changes to sampled states, as functions of floats in [0, 1] shaped (N, 4, 84, 84)."""

import torch
from torch import Tensor


def random_shift(states: Tensor, most: int) -> Tensor:
    """Each stack moves as a whole, and its edges are repeated (Kostrikov et al. 2021)."""
    count, _, side, _ = states.shape
    shifts = torch.randint(-most, most + 1, (2, count, 1, 1), device=states.device)
    rows, columns = (torch.arange(side, device=states.device) + shifts).clamp(0, side - 1)
    return states.gather(2, rows[..., None].expand_as(states)).gather(3, columns[:, :, None].expand_as(states))


def vary_intensity(states: Tensor, deviation: float) -> Tensor:
    return states * (1 + deviation * torch.randn(len(states), 1, 1, 1, device=states.device).clamp(-2, 2))
