"""Learning: from replay to new weights, with whichever objective, optimizer and augmentation it is handed."""

import math
from collections.abc import Mapping
from functools import partial

import torch
from torch import Tensor

from qarcade.accelerate import Captured, Engine, Hardware
from qarcade.accelerate.helper import Task, has_helper
from qarcade.config.settings import ATARI_OBSERVATION, Settings
from qarcade.errors import NOT_FINITE, QarcadeError, Say
from qarcade.learning import schedules
from qarcade.learning.losses import taken
from qarcade.learning.objectives import Networks
from qarcade.learning.parts import Parts
from qarcade.learning.replay import Batch, Replay
from qarcade.learning.reward_unit import next_unit, wanted_unit
from qarcade.learning.smoothing import Smoothing
from qarcade.networks.q_network import Prediction

STATISTICS = ("loss", "mean_q", "grad_norm")
TIDY_PERIOD = 256  # updates; too few for a moment to decay from the threshold to a denormal


class NotFiniteError(QarcadeError):
    """The state is past saving."""


def group_size(parts: Parts, steps_per_turn: int, hardware: Hardware) -> int:
    """How many updates share one pass of sampling and, where that changes nothing, of targets.

    Priorities change with every update, and noise is drawn for each.
    """
    settings = parts.settings
    if settings.priority_exponent or settings.noisy or settings.loss == "implicit_quantile" or parts.augments:
        return 1
    return max(1, min(steps_per_turn // settings.steps_per_update, hardware.samples_at_once // settings.batch_size, 32))


class Learner:
    def __init__(self, parts: Parts, replay: Replay, hardware: Hardware, group: int, compiled: bool, say: Say) -> None:
        self._parts, self._replay, self._hardware, self._group = parts, replay, hardware, group
        self.settings: Settings = parts.settings
        self.updates, self.unit = 0, 1.0
        self._smoothing = Smoothing(parts.network, model := parts.model(), self.settings.smoothing, hardware.device)
        self.online = online = parts.engine(model, hardware, compiled)
        self.target = self._twin() if self.settings.target_every else online
        self.player = self._twin() if self.settings.average_steps else online
        self.optimizer, self._objective = parts.optimizer(online, model), online.network.objective
        self._networks = Networks(partial(online.predict, noise=True), self._frozen_target, online.network)
        # The target network stands still between copies, so one pass can serve a whole group.
        self._shared_targets = (
            online.batch_blind and self.target is not online and not (self.settings.double or has_helper())
        )
        self._encodes_late = has_helper()  # beside the helper's work, not before it
        self._rate, self._beta = (torch.ones((), device=hardware.device) for _ in range(2))
        self._totals = torch.zeros(len(STATISTICS) + 1, device=hardware.device)
        self._targets, self._losses = online.fuse(self._objective.targets), online.fuse(self._predict_and_lose)
        self._learn = Captured(self._update_group, online.capturable and not parts.own, say)

    def _twin(self) -> Engine:
        with self._hardware.own_randomness():
            twin = self._parts.engine(self._parts.model(), self._hardware)
        twin.follow(self.online)
        return twin

    def _frozen_target(self, states: Tensor) -> Prediction:
        with torch.no_grad():
            return self.target.predict(states, noise=True)

    def follow_rewards(self, sizes: Mapping[int, int], largest: float) -> None:
        """Learn in a unit that suits the rewards so far."""
        if self.settings.adapts_unit and largest:
            unit = next_unit(self.unit, wanted_unit(sizes, largest, self._objective.wide))
            if unit != self.unit:
                self.unit = unit
                for engine in self._engines().values():
                    engine.network.unit.fill_(unit)

    def catch_up(self, steps: int, progress: float, finish: bool = False, averaging: bool = True) -> None:
        """Make the updates due after `steps`, in whole groups unless the run is to `finish`.

        Without `averaging`, the player gets the newest weights.
        """
        settings = self.settings
        due = schedules.updates_due(settings, steps)
        if self.updates < due:
            if settings.centre_gain and not self.updates and not self.online.network.get_buffer("background").any():
                background = self._replay.ring.mean_frame()
                for engine in self._engines().values():
                    engine.network.get_buffer("background").copy_(background)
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
        if schedules.crossed(TIDY_PERIOD, before, self.updates):
            self.optimizer.tidy()

    def _update_group(self, count: int) -> None:
        size = self.settings.batch_size
        samples = self._prepare(self._replay.sample(self._group * size, self._beta))
        shared_targets = self._targets_of(samples) if self._shared_targets else None
        for index in range(count):
            batch = samples.part(rows := slice(index * size, (index + 1) * size))
            targets: Tensor | Task[Tensor]
            if shared_targets is not None:
                targets = shared_targets[rows]
            else:  # a helper finds them while this thread predicts
                targets = Task(partial(self._targets_of, batch)) if has_helper() else self._targets_of(batch)
            self._update(self._encoded(batch), targets, logged=index == count - 1)  # one a group is plenty for a curve

    def _encoded(self, batch: Batch) -> Batch:
        return batch._replace(states=self.online.encode(batch.states)) if self._encodes_late else batch

    def _targets_of(self, batch: Batch) -> Tensor:
        if self.online.batch_blind:
            batch = batch._replace(next_states=self.online.encode(batch.next_states))
        targets: Tensor = self._targets(batch, self._networks)
        return targets

    def _prepare(self, batch: Batch) -> Batch:
        settings = self.settings
        states = self._parts.augment(batch.states)
        states = states if self._encodes_late else self.online.encode(states)
        next_states = self._parts.augment(batch.next_states)
        if not self.online.batch_blind:  # the user's loss may want them too
            next_states = self.online.encode(next_states)
        scale = settings.loss_scale / (settings.batch_size if settings.loss_reduction == "mean" else 1)
        returns = batch.returns / self.online.network.unit if settings.adapts_unit else batch.returns
        return batch._replace(states=states, next_states=next_states, returns=returns, weights=batch.weights * scale)

    def _update(self, batch: Batch, targets: Tensor | Task[Tensor], logged: bool) -> None:
        with torch.enable_grad():
            losses, prediction, found = self._losses(batch, targets)
        self.online.backward(losses, batch.weights)
        longest, clip = self.settings.max_grad_norm, None
        if logged or longest:
            norm = self.online.gradient_norm()
            clip = longest / norm.clamp(min=longest) if longest else None
        if logged:
            mean_q = taken(prediction.q, batch.actions).mean() * self.online.network.unit
            self._totals += torch.stack([losses @ batch.weights, mean_q, norm, torch.ones_like(norm)])
        if self._replay.priorities:
            priorities = self._objective.priority(losses, prediction, found, batch) * (batch.weights > 0)
            self._replay.priorities.update(batch.positions, priorities**self.settings.priority_exponent)
        for name in self._smoothing.names:
            if (gradient := self.online.gradient_of(name)) is not None:
                self._smoothing(gradient)
        self.optimizer.step(self._rate, clip)

    def _predict_and_lose(self, batch: Batch, targets: Tensor | Task[Tensor]) -> tuple[Tensor, Prediction, Tensor]:
        prediction = self._networks.online(batch.states)
        targets = targets.result() if isinstance(targets, Task) else targets
        losses = self._objective.loss(prediction, targets, batch, self._networks)
        if getattr(losses, "shape", None) != batch.actions.shape:
            raise QarcadeError(
                "loss should return one number for each sample. Leave out mean() and sum() over the batch."
            )
        return losses, prediction, targets

    def rehearse(self) -> None:
        """Compile, load and tune kernels on blanks, changing nothing, so that no update stalls the loop."""
        size, before = self.settings.batch_size, {name: part.clone() for name, part in self.online.state().items()}
        zeros = torch.zeros(size * self._group, device=self._hardware.device)
        stacks = zeros.new_zeros((len(zeros), *ATARI_OBSERVATION), dtype=torch.uint8)
        with self._hardware.own_randomness():
            samples = self._prepare(
                Batch(zeros.long(), stacks, zeros.long(), zeros.clone(), zeros.clone(), stacks, zeros)
            )
            batch = self._encoded(samples.part(slice(size)))
            targets = self._targets_of(samples if self._shared_targets else batch)
            with torch.enable_grad():
                losses = self._losses(batch, targets[:size])[0]
            self.online.backward(losses, batch.weights)
        self.online.load_state(before)

    def take_statistics(self) -> dict[str, float | None]:
        """Means since the last call. This waits for the device."""
        *totals, count = self._totals.tolist()
        self._totals.zero_()
        return {name: total / count if count else None for name, total in zip(STATISTICS, totals, strict=True)}

    def refuse_non_finite(self, steps: int, *values: object) -> None:
        finite = all(math.isfinite(value) for value in values if isinstance(value, float))
        if not finite or not all(weights.isfinite().all() for weights in self.online.parameters.values()):
            raise NotFiniteError(
                f"{NOT_FINITE} by step {steps:,}. Any earlier "
                "checkpoint is kept. Try a lower learning_rate, or set max_grad_norm."
            )

    def _engines(self) -> dict[str, Engine]:
        average = {"average": self.player} if self.settings.average_steps else {}
        return {"target": self.target, "online": self.online} | average

    def state(self) -> dict[str, dict[str, Tensor]]:
        return {name: engine.state() for name, engine in self._engines().items()} | self.optimizer.state()

    def start_from(self, weights: Mapping[str, Tensor]) -> None:
        """Whatever `weights` leave out stays as it was drawn."""
        first = {
            name: weights.get(name, drawn).to(drawn.device, copy=True) for name, drawn in self.online.state().items()
        }
        for engine in self._engines().values():
            engine.load_state(first)
        self.unit = self.online.network.unit.item()

    def load_state(self, state: Mapping[str, Mapping[str, Tensor]], updates: int) -> None:
        for name, engine in self._engines().items():
            engine.load_state(state[name])
        self.optimizer.load_state(state, updates)
        self.updates, self.unit = updates, self.online.network.unit.item()
