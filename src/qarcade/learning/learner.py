"""Learning: from replay to new weights. One learner serves every recipe."""

from collections.abc import Mapping

import torch
from torch import Tensor

from qarcade.accelerate import Captured, Engine, Hardware
from qarcade.config.settings import ATARI_OBSERVATION, Settings
from qarcade.config.sizing import most_samples_at_once
from qarcade.errors import Say
from qarcade.learning import losses, schedules
from qarcade.learning.optimizers import Optimizer, norm
from qarcade.learning.replay import Batch, Replay
from qarcade.networks.q_network import QNetwork

STATISTICS = ("loss", "mean_q", "grad_norm")
DENORMAL_PERIOD = 256  # updates; too few for a moment to decay from the threshold to a denormal


def group_size(settings: Settings, steps_per_turn: int, gpu: bool) -> int:
    """How many updates share one pass of sampling and targets.

    The target network is frozen between copies, so the mathematics is that of single updates. Priorities
    change with every update, and so does a noisy target.
    """
    if settings.priority_exponent or settings.noisy:
        return 1
    most_samples = most_samples_at_once(gpu)
    return max(1, min(steps_per_turn // settings.update_every, most_samples // settings.batch_size, 32))


class Learner:
    def __init__(
        self,
        model: QNetwork,
        replay: Replay,
        settings: Settings,
        hardware: Hardware,
        group: int,
        compiled: bool,
        say: Say,
    ) -> None:
        self.settings, self.updates = settings, 0
        self.online = Engine(model, hardware, compiled)
        self.target = Engine(model, hardware) if settings.target_every else self.online
        self.player = Engine(model, hardware) if settings.average_steps else self.online
        self.optimizer = Optimizer.start(
            settings.optimizer, self.online.weights, settings.adam_epsilon, settings.max_grad_norm
        )
        self._replay, self._hardware, self._group = replay, hardware, group
        self._frozen_targets = settings.target_every > 0 and not settings.double
        self._rate = torch.zeros((), device=hardware.device)
        self._beta = torch.ones((), device=hardware.device)
        self._counts = torch.arange(1.0, group + 1, device=hardware.device)  # the next updates' numbers
        self._totals = torch.zeros(len(STATISTICS) + 1, device=hardware.device)
        self._fused_losses = self.online.fuse(self._losses)
        self._fused_targets = self.online.fuse(self._targets)
        self._learn = Captured(self._update_group, self.online.capturable, say)
        if hardware.gpu and not self.online.capturable:
            say("This network's result depends on Python-side state or randomness, so it runs eagerly.")

    def catch_up(self, steps: int, progress: float, finish: bool = False, averaging: bool = True) -> None:
        """Make the updates due after `steps`, in whole groups unless the run is to `finish`.

        Without `averaging`, the player gets the newest weights.
        """
        settings = self.settings
        due = schedules.updates_due(settings, steps)
        if self.updates < due:
            self._rate.fill_(schedules.learning_rate(settings, progress))
            if settings.priority_exponent:
                self._beta.fill_(schedules.priority_beta(settings, progress))
        while self.updates < due:
            count = self._group
            if settings.target_every:
                count = min(count, schedules.updates_until_sync(settings, self.updates))
            if count > due - self.updates and not finish:
                return
            self._advance(min(count, due - self.updates), averaging)

    def _advance(self, count: int, averaging: bool) -> None:
        if self.settings.learning_rate:  # an untrained control need not pay for gradients
            self._learn(count)
        before, self.updates = self.updates, self.updates + count
        if schedules.target_syncs(self.settings, self.updates) > schedules.target_syncs(self.settings, before):
            self.target.follow(self.online)
        if self.settings.average_steps:
            share = schedules.average_share(self.settings, count, self.updates) if averaging else 1.0
            self.player.follow(self.online, share)
        if not self._hardware.gpu and schedules.crossed(DENORMAL_PERIOD, before, self.updates):
            self.optimizer.drop_vanishing_moments()

    def _update_group(self, count: int) -> None:
        settings = self.settings
        samples = self._replay.sample(self._group * settings.batch_size, self._beta)
        scale = settings.loss_scale / (settings.batch_size if settings.loss_reduction == "mean" else 1)
        samples = samples._replace(
            states=self.online.encode(samples.states),
            next_states=self.online.encode(samples.next_states),
            weights=samples.weights * scale,
        )
        shared_targets = self._targets_of(samples) if self._frozen_targets else None
        for index in range(count):
            rows = slice(index * settings.batch_size, (index + 1) * settings.batch_size)
            batch = samples.part(rows)
            targets = self._targets_of(batch) if shared_targets is None else shared_targets[rows]
            with torch.enable_grad():
                sample_losses, q, targets = self._fused_losses(batch.states, batch.actions, targets)
            self.online.backward(sample_losses, batch.weights)
            if index == count - 1:  # one update of each group is plenty for a curve
                loss, mean_q = sample_losses @ batch.weights, losses.taken(q, batch.actions).mean()
                self._totals += torch.stack([loss, mean_q, norm(self.online.gradient), torch.ones_like(loss)])
            self.online.optimize(self.optimizer, self._rate, self._counts[index])
            if self._replay.priorities:
                categorical = settings.loss == "categorical"  # Rainbow ranks by its loss
                errors = sample_losses if categorical else (targets - losses.taken(q, batch.actions)).abs()
                priorities = errors * (batch.weights > 0)
                self._replay.priorities.update(batch.positions, priorities**settings.priority_exponent)
        self._counts += count

    def _targets_of(self, batch: Batch) -> Tensor:
        return self._fused_targets(batch.next_states, batch.returns, batch.discounts)[0]

    def _targets(self, next_states: Tensor, returns: Tensor, discounts: Tensor) -> tuple[Tensor]:
        settings, network = self.settings, self.online.network
        next_outputs = self.target.outputs(next_states, settings.noisy)
        next_q = chooser_q = network.q_values(next_outputs)
        if settings.double:
            chooser_q = network.q_values(self.online.outputs(next_states, settings.noisy))
        if settings.loss == "categorical":
            next_probs = losses.taken(next_outputs, chooser_q.argmax(1)).softmax(1)
            return (losses.categorical_target(next_probs, returns, discounts, network.support),)
        if settings.munchausen:
            return (returns + discounts * losses.soft_value(next_q, settings.munchausen_temperature),)
        return (returns + discounts * losses.greedy_value(next_q, chooser_q),)

    def _losses(self, states: Tensor, actions: Tensor, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each sample's loss; the Q-values; and the targets as the loss saw them."""
        settings, network = self.settings, self.online.network
        outputs = self.online.outputs(states, settings.noisy, training=True)
        q, prediction = network.q_values(outputs.detach()), losses.taken(outputs, actions)
        if settings.munchausen:
            targets = targets + losses.munchausen_bonus(
                q, actions, settings.munchausen, settings.munchausen_temperature
            )
        match settings.loss:
            case "huber":
                sample_losses = losses.huber(prediction, targets)
            case "squared":
                sample_losses = losses.squared(prediction, targets)
            case "categorical":
                sample_losses = losses.cross_entropy(prediction, targets)
            case "histogram":
                sample_losses = losses.cross_entropy(prediction, losses.histogram_target(targets, network.support))
        return sample_losses, q, targets

    def rehearse(self) -> None:
        """Compile, load and tune kernels on blanks, changing nothing, so that no update stalls the loop."""
        settings, device = self.settings, self._hardware.device
        count = settings.batch_size * (self._group if self._frozen_targets else 1)
        states = self.online.encode(torch.zeros((count, *ATARI_OBSERVATION), dtype=torch.uint8, device=device))
        before = {name: tensor.clone() for name, tensor in self.online.state().items()}
        with self._hardware.own_randomness():
            (targets,) = self._fused_targets(states, *(torch.zeros(count, device=device) for _ in range(2)))
            rows = slice(settings.batch_size)
            actions = torch.zeros(settings.batch_size, dtype=torch.int64, device=device)
            with torch.enable_grad():
                sample_losses = self._fused_losses(states[rows], actions, targets[rows])[0]
            self.online.backward(sample_losses, torch.zeros_like(sample_losses))
        self.online.load_state(before)

    def take_statistics(self) -> dict[str, float | None]:
        """Means since the last call. This waits for the device."""
        *totals, count = self._totals.tolist()
        self._totals.zero_()
        return {name: total / count if count else None for name, total in zip(STATISTICS, totals, strict=True)}

    def state(self) -> dict[str, dict[str, Tensor]]:
        average = {"average": self.player.state()} if self.settings.average_steps else {}
        return average | {
            "online": self.online.state(),
            "target": self.target.state(),
            "first_moment": self.online.named(self.optimizer.first),
            "second_moment": self.online.named(self.optimizer.second),
        }

    def load_state(self, state: Mapping[str, Mapping[str, Tensor]], updates: int) -> None:
        self.target.load_state(state["target"])
        self.online.load_state(state["online"])
        if self.settings.average_steps:
            self.player.load_state(state["average"])
        self.online.fill(self.optimizer.first, state["first_moment"])
        self.online.fill(self.optimizer.second, state["second_moment"])
        self._counts += updates - self.updates
        self.updates = updates
