"""The yardstick for one update: DQN as it is usually written, on a fixed batch.

On a CPU it is eager fp32. On a GPU it has the usual tuning: bf16, channels-last, torch.compile, fused
Adam and a CUDA graph.
"""

import copy
from collections.abc import Callable

import torch
from torch import Tensor

from qarcade.accelerate import Captured, Hardware
from qarcade.config.settings import ATARI_OBSERVATION, Settings
from qarcade.errors import to_stderr
from qarcade.learning import losses
from qarcade.learning.parts import Parts
from qarcade.networks import Network


def plain_update(network: Network, settings: Settings, action_count: int, hardware: Hardware) -> Callable[[], None]:
    device, gpu, batch = hardware.device, hardware.gpu, settings.batch_size
    layout = torch.channels_last if gpu else torch.contiguous_format
    online = Parts(network, action_count, settings).model().to(device)
    online.view = lambda observations: observations  # type: ignore[method-assign]  # it would undo the layout
    online = torch.nn.utils.convert_conv2d_weight_memory_format(online, layout)
    target = copy.deepcopy(online).eval()
    optimizer = torch.optim.Adam(online.parameters(), 1e-4, fused=gpu or None, capturable=gpu)
    states, next_states = (
        torch.randint(256, (batch, *ATARI_OBSERVATION), dtype=torch.uint8, device=device).to(memory_format=layout)
        for _ in range(2)
    )
    actions, rewards = torch.randint(action_count, (batch,), device=device), torch.rand(batch, device=device)

    def loss() -> Tensor:
        with torch.autocast(device.type, torch.bfloat16, gpu and hardware.bf16, cache_enabled=False):
            with torch.no_grad():
                targets = rewards + settings.discount * target(next_states / 255).amax(1)
            return losses.huber(losses.taken(online(states / 255), actions), targets).mean()

    fused_loss = torch.compile(loss, dynamic=False) if hardware.triton else loss

    @torch.enable_grad()
    def update() -> None:
        optimizer.zero_grad()
        fused_loss().backward()
        optimizer.step()

    return Captured(update, gpu, to_stderr)
