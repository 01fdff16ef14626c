"""The training loop: emulators -> actor -> replay -> learner -> run folder."""

import time
from contextlib import suppress

import numpy as np
import torch

from qarcade.accelerate import Captured
from qarcade.config.settings import RECORD_BYTES
from qarcade.config.sizing import replay_capacity
from qarcade.emulators.records import GOES_ON, as_bytes
from qarcade.emulators.source import EXPLORATION, Pool
from qarcade.errors import QarcadeError, Say
from qarcade.learning import schedules
from qarcade.learning.actor import Actor
from qarcade.learning.learner import Learner, group_size
from qarcade.learning.replay import Replay
from qarcade.networks.q_network import build_q_network
from qarcade.runs.checkpoint import Checkpoint, Counters
from qarcade.runs.writer import RunWriter, write_summary
from qarcade.training.clock import Clock
from qarcade.training.interrupts import Interrupted, Interrupts
from qarcade.training.monitor import Monitor
from qarcade.training.planning import Plan


class Trainer:
    def __init__(
        self, plan: Plan, writer: RunWriter, counters: Counters, clock: Clock, pools: list[Pool], say: Say
    ) -> None:
        config, hardware, settings = plan.config, plan.hardware, plan.config.settings
        self._plan, self._writer, self._counters, self._clock, self._pools = (
            plan,
            writer,
            counters,
            clock,
            pools,
        )
        self.model = build_q_network(plan.network, config.observation_shape, len(config.actions), settings)
        capacity = replay_capacity(settings, timed=config.minutes is not None)
        self.replay = Replay(settings, hardware.allocate((capacity, RECORD_BYTES), plan.replay_in_host_memory))
        group = group_size(settings, pools[0].size, hardware.gpu)
        self.learner = Learner(self.model, self.replay, settings, hardware, group, plan.compiled, say)
        self._actor = Actor(self.learner.player, hardware, settings.envs, pools[0].size, settings.noisy, say)
        self._store = Captured(lambda: self.replay.store(self._actor.inbox.device), hardware.gpu, say)
        self._exploration = np.random.default_rng([EXPLORATION, config.seed])

    def run(self, monitor: Monitor) -> None:
        """Play and learn until the run is over, or a signal arrives."""
        settings, clock = self._plan.config.settings, self._clock
        with Interrupts(self._writer.run.path) as interrupts:
            try:
                for index in range(len(self._pools)):
                    self._turn(index, monitor, first=True)
                saved = time.monotonic()
                while clock.share_done() < 1:
                    for index in range(len(self._pools)):
                        self._turn(index, monitor)
                    if clock.share_done() < 1:
                        new_best = monitor.record(interrupts)
                        if new_best or time.monotonic() - saved >= settings.checkpoint_seconds:
                            self._save(monitor, finished=False)
                            saved = time.monotonic()
                        interrupts.check()
                self._learn(finish=True)
                monitor.record(interrupts, final=True)
                self._save(monitor, finished=True)
            except Interrupted:
                self._save(monitor, finished=False)
                raise
            except (QarcadeError, OSError) as error:
                with suppress(OSError):  # the disk may be the cause
                    write_summary(self._writer.run.path, monitor.summary(finished=False, error=str(error)))
                raise

    def _turn(self, index: int, monitor: Monitor, first: bool = False) -> None:
        """Take one pool's results and send it its next actions. Meanwhile, the other pool plays."""
        settings, actor, clock, pool = (
            self._plan.config.settings,
            self._actor,
            self._clock,
            self._pools[index],
        )
        pool.receive(records := actor.records())
        if first:
            clock.start_playing()
        else:
            clock.lap("emulators")
            counted = int(min(pool.size, clock.steps_left()))
            records["age"][counted:], records["outcome"][counted:] = (
                0,
                GOES_ON,
            )  # past the end: not transitions
            clock.count(counted, warmed_up=self.learner.updates > 0)
            self._counters.rewarded_steps += int(np.count_nonzero(records["reward"]))
            monitor.played(index, records, self._counters.steps - counted)
        actor.inbox.upload()
        self._store()
        self._writer.journal.append(records)
        clock.lap("storing")

        if settings.envs == 1:  # the published algorithm acts only with the newest weights
            self._learn()
        actor.think()
        clock.lap("acting")
        if self._plan.hardware.gpu or len(self._pools) == 1:
            self._learn()  # a GPU only queues this behind the actor's work; a lone pool would fight it for cores
        pool.send(actor.choose(schedules.epsilon(settings, self._counters.steps), self._exploration))
        monitor.predicted(index, actor.q_values())
        clock.lap("acting")
        self._learn()

    def _learn(self, finish: bool = False) -> None:
        if self.replay.can_sample(self._writer.journal.written):
            averaging = self._counters.rewarded_steps >= schedules.REWARDS_BEFORE_AVERAGING
            self.learner.catch_up(self._counters.steps, self._counters.progress, finish, averaging)
        self._clock.lap("learning")

    def _save(self, monitor: Monitor, finished: bool) -> None:
        monitor.refuse_non_finite()
        counters, hardware = self._counters, self._plan.hardware
        counters.updates, counters.seconds = self.learner.updates, self._clock.seconds()
        counters.exploration_state = dict(self._exploration.bit_generator.state)
        tensors = self.learner.state() | {"random": {hardware.device.type: hardware.random_state()}}
        if self.replay.priorities:
            tensors["priorities"] = self.replay.priorities.state(self._writer.journal.written)
        self._writer.commit(Checkpoint(counters, tensors), monitor.summary(finished))
        self._clock.lap("saving")

    def restore(self, checkpoint: Checkpoint) -> None:
        """Everything but the emulators, whose state ALE cannot save. Their games start afresh."""
        hardware, ring, journal = self._plan.hardware, self.replay.ring, self._writer.journal
        self.learner.load_state(checkpoint.tensors, checkpoint.counters.updates)
        self._exploration.bit_generator.state = checkpoint.counters.exploration_state or {}
        if (state := checkpoint.tensors["random"].get(hardware.device.type)) is not None:
            hardware.set_random_state(state)
        for position, records in journal.read():
            ring.written.fill_(position)
            for part in torch.from_numpy(as_bytes(records)).split(ring.capacity):
                ring.store(part.to(hardware.device))
        if self.replay.priorities:
            self.replay.priorities.load_state(checkpoint.tensors["priorities"], journal.written)
        self._writer.publish_weights(checkpoint)  # in case the last process died just after committing it
