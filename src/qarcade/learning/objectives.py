"""Objectives: what the head puts out, Q from that, the targets, the loss and the priority. Subclass any of them."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from qarcade.config.settings import Settings
from qarcade.learning import losses
from qarcade.learning.losses import taken
from qarcade.learning.replay import Batch
from qarcade.learning.reward_unit import SPAN
from qarcade.networks.initialise import initialise
from qarcade.networks.q_network import Prediction

Head = Callable[[Tensor], Tensor]

TAIL = 1.5


class Networks(NamedTuple):
    """The networks as an objective may call them, on states, as often as it likes."""

    online: Callable[[Tensor], Prediction]
    target: Callable[[Tensor], Prediction]
    """Never gives gradients."""
    module: nn.Module
    """The online network itself, for its weights."""


class Objective(nn.Module):
    """Q-learning with the Huber loss. It is part of the network, so its own layers are trained, copied and saved."""

    outputs = 1
    """Numbers that the head gives for each action."""
    wide = False
    """Whether it learns small and large values equally well."""

    def __init__(self, settings: Settings, features: int, actions: int) -> None:
        super().__init__()
        self.settings = settings

    def read(self, features: Tensor, head: Head, noise: bool) -> Any:
        """The outputs. `noise` is on in training, and off for a finished agent."""
        return head(features)

    def q_values(self, outputs: Any) -> Tensor:
        q: Tensor = outputs
        return q

    def targets(self, batch: Batch, networks: Networks) -> Tensor:
        """Found without gradients."""
        after = networks.target(batch.next_states)
        if self.settings.munchausen:
            return batch.returns + batch.discounts * losses.soft_value(after.q, self.settings.munchausen_temperature)
        return batch.returns + batch.discounts * taken(after.q, self.next_actions(after, batch, networks))

    def next_actions(self, after: Prediction, batch: Batch, networks: Networks) -> Tensor:
        """The target network's choice (Mnih et al. 2015), or the online one's (van Hasselt et al. 2016)."""
        return (networks.online(batch.next_states) if self.settings.double else after).q.argmax(1)

    def loss(self, prediction: Prediction, targets: Tensor, batch: Batch, networks: Networks) -> Tensor:
        """One for each sample. `prediction` is the online network's, on `batch.states`."""
        return self.distance(taken(prediction.outputs, batch.actions), self._with_bonus(targets, prediction, batch))

    def distance(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """From the outputs for the actions taken to their targets."""
        return losses.huber(outputs, targets)

    def priority(self, sample_losses: Tensor, prediction: Prediction, targets: Tensor, batch: Batch) -> Tensor:
        """For prioritized replay: the error of a scalar target, and else the loss, as in Rainbow."""
        if targets.dim() > 1:
            return sample_losses
        return (self._with_bonus(targets, prediction, batch) - taken(prediction.q, batch.actions)).abs()

    def _with_bonus(self, targets: Tensor, prediction: Prediction, batch: Batch) -> Tensor:
        weight, temperature = self.settings.munchausen, self.settings.munchausen_temperature
        if not weight or targets.dim() > 1:
            return targets
        return targets + losses.munchausen_bonus(prediction.q.detach(), batch.actions, weight, temperature)


class Squared(Objective):
    def distance(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return losses.squared(outputs, targets)


class Histogram(Objective):
    """Scalar targets, learned by classification (Farebrother et al. 2024)."""

    support: Tensor
    places: Tensor
    """The bins on the scale on which they are even."""
    prior: Tensor

    def __init__(self, settings: Settings, features: int, actions: int) -> None:
        super().__init__(settings, features, actions)
        self.outputs, self.wide = settings.atoms, settings.given_support is None
        reach = math.asinh(max(10, 1.5 * settings.horizon) * (1 if settings.clip_rewards else SPAN))
        places = torch.linspace(*settings.given_support or (-reach, reach), settings.atoms)
        # A signed logarithm: linear near 0. Far bins start unlikely, or their chance would drown the gaps in Q.
        support, prior = (places.sinh(), -TAIL * places.abs()) if self.wide else (places, 0 * places)
        for name, buffer in {"places": places, "support": support, "prior": prior}.items():
            self.register_buffer(name, buffer, persistent=False)
        self._stretch = losses.blur_stretch(2 * reach / (settings.atoms - 1))

    def read(self, features: Tensor, head: Head, noise: bool) -> Tensor:
        return head(features) + self.prior if self.wide else head(features)

    def q_values(self, outputs: Tensor) -> Tensor:
        return (outputs.softmax(2) * self.support).sum(2)

    def distance(self, outputs: Tensor, targets: Tensor) -> Tensor:
        places = (targets / self._stretch).asinh() if self.wide else targets
        return losses.cross_entropy(outputs, losses.histogram_target(places, self.places))


class Categorical(Histogram):
    """C51 (Bellemare et al. 2017)."""

    def targets(self, batch: Batch, networks: Networks) -> Tensor:
        after = networks.target(batch.next_states)
        next_probs = taken(after.outputs, self.next_actions(after, batch, networks)).softmax(1)
        return losses.categorical_target(next_probs, batch.returns, batch.discounts, self.support)

    def distance(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return losses.cross_entropy(outputs, targets)


class Quantiles(Objective):
    """QR-DQN (Dabney et al. 2018a). Its outputs are the quantiles, (N, actions, atoms), and their levels."""

    levels: Tensor

    def __init__(self, settings: Settings, features: int, actions: int) -> None:
        super().__init__(settings, features, actions)
        self.outputs = settings.atoms
        self.register_buffer("levels", (torch.arange(settings.atoms) + 0.5) / settings.atoms, persistent=False)

    def read(self, features: Tensor, head: Head, noise: bool) -> tuple[Tensor, Tensor]:
        return head(features), self.levels

    def q_values(self, outputs: tuple[Tensor, Tensor]) -> Tensor:
        return outputs[0].mean(2)

    def targets(self, batch: Batch, networks: Networks) -> Tensor:
        after = networks.target(batch.next_states)
        quantiles = taken(after.outputs[0], self.next_actions(after, batch, networks))
        return batch.returns[:, None] + batch.discounts[:, None] * quantiles

    def loss(self, prediction: Prediction, targets: Tensor, batch: Batch, networks: Networks) -> Tensor:
        quantiles, levels = prediction.outputs
        return losses.quantile_huber(taken(quantiles, batch.actions), levels, targets)


class ImplicitQuantiles(Quantiles):
    """IQN (Dabney et al. 2018b): the level is an input. A finished agent takes evenly spaced ones, and so repeats."""

    COSINES = 64

    def __init__(self, settings: Settings, features: int, actions: int) -> None:
        super().__init__(settings, features, actions)
        self.outputs, self.embedding = 1, nn.Linear(self.COSINES, features)
        initialise(self.embedding, settings.head_scheme)

    def read(self, features: Tensor, head: Head, noise: bool) -> tuple[Tensor, Tensor]:
        levels = torch.rand_like(self.levels.expand(len(features), -1)) if noise else self.levels[None]
        cosines = torch.cos(math.pi * levels[:, :, None] * torch.arange(1, self.COSINES + 1, device=levels.device))
        quantiles = head((features[:, None] * self.embedding(cosines).relu()).flatten(0, 1))
        return quantiles.unflatten(0, (-1, len(self.levels))).transpose(1, 2), levels


OBJECTIVES: dict[str, type[Objective]] = {
    "huber": Objective,
    "squared": Squared,
    "histogram": Histogram,
    "categorical": Categorical,
    "quantile": Quantiles,
    "implicit_quantile": ImplicitQuantiles,
}
