"""One stretch of training, from a plan and a locked folder: putting the loop's parts together, and ending it safely."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import numpy as np

from qarcade.accelerate import Captured
from qarcade.config.settings import RECORD_BYTES
from qarcade.config.sizing import replay_capacity
from qarcade.emulators.source import EXPLORATION, TRAINING, Rules, independent_seeds
from qarcade.errors import QarcadeError
from qarcade.learning.actor import Actor
from qarcade.learning.learner import Learner, NotFiniteError, group_size
from qarcade.learning.replay import Replay
from qarcade.runs.checkpoint import Checkpoint, Counters
from qarcade.runs.writer import RunWriter, write_summary
from qarcade.scoring.diagnostics import Examiner, probe_records, probe_states
from qarcade.terminal import Display
from qarcade.training.clock import Clock
from qarcade.training.interrupts import Interrupted, Interrupts
from qarcade.training.keeper import Keeper
from qarcade.training.loop import Trainer
from qarcade.training.monitor import Monitor
from qarcade.training.planning import Plan
from qarcade.training.progress import Progress
from qarcade.training.tally import Tally
from qarcade.training.turns import Turns

Callback = Callable[[Progress], object]


def run_plan(
    plan: Plan, folder: Path, checkpoint: Checkpoint | None, started: float, display: Display, callback: Callback | None
) -> None:
    config, settings, hardware, say = plan.config, plan.config.settings, plan.hardware, display.say
    counters = checkpoint.counters if checkpoint else Counters()
    seeds = independent_seeds(settings.envs, TRAINING, config.seed, counters.steps)
    division = hardware.divide(settings, config.macs, plan.parts.splits_into_tasks)
    rules = Rules(settings.sticky_actions, settings.noop_max, settings.max_frames)
    with ExitStack() as stack:
        writer = stack.enter_context(closing(RunWriter(folder, config, counters)))
        # Emulators load, and the fixed states are played, while the network is set up.
        probe = stack.enter_context(ThreadPoolExecutor(1)).submit(probe_records, plan.source)
        if not config.atari:
            probe.result()  # the user's environment may be the only one, and need not be thread-safe
        pool_seeds = [seeds[index :: division.pools] for index in range(division.pools)]
        pools = stack.enter_context(plan.source.open(rules, pool_seeds, division.workers, pinned=division.pinned))
        stack.enter_context(hardware.tuned(config.seed, division.threads, division.helper))

        capacity = replay_capacity(settings, timed=config.minutes is not None)
        replay = Replay(settings, hardware.allocate((capacity, RECORD_BYTES), plan.replay_in_host_memory))
        learner = Learner(
            plan.parts, replay, hardware, group_size(plan.parts, pools[0].size, hardware), plan.compiled, say
        )
        actor = Actor(learner.player, hardware, settings.envs, pools[0].size, noise=True, say=say)
        store = Captured(lambda: replay.store(actor.inbox.device), hardware.queues_work, say)
        exploration, clock = np.random.default_rng([EXPLORATION, config.seed]), Clock(config, counters, started)
        keeper = Keeper(writer, replay, store, learner, exploration, counters, clock, hardware)
        if checkpoint:
            keeper.restore(checkpoint)
        elif plan.first_weights:
            learner.start_from(plan.first_weights)
        if plan.compiled:
            say("Compiling the network, which takes up to a minute the first time.")
        if learner.online.batch_blind and (plan.compiled or hardware.queues_work):
            learner.rehearse()
        with hardware.own_randomness():
            examiner = Examiner(plan.parts.model().to(hardware.device), probe_states(probe.result()))

        interrupts = stack.enter_context(Interrupts(folder))
        writer.begin()
        if not checkpoint:
            keeper.save(None)
            keeper.keep_snapshots()
        elif counters.steps:
            writer.publish_weights(checkpoint)  # in case the last process died just after committing it
        tally = Tally([pool.size for pool in pools], settings, writer, counters, clock)
        monitor = Monitor(plan, writer, counters, clock, tally, learner, examiner, interrupts, display, callback)
        turns = Turns(pools, actor, exploration, clock, tally, settings, hardware.queues_work)
        try:
            Trainer(turns, learner, keeper, monitor, counters, clock).run()
        except Interrupted:
            keeper.save(monitor.summary(finished=False))
            raise
        except Exception as error:
            cause = str(error) if isinstance(error, QarcadeError | OSError) else f"{type(error).__name__}: {error}"
            summary = monitor.summary(finished=False, error=cause)
            saved = False
            if not isinstance(error, NotFiniteError):
                with suppress(Exception):  # the disk or the device may be the cause
                    keeper.save(summary)
                    saved = True
            if not saved:
                with suppress(OSError):
                    write_summary(folder, summary)
            elif isinstance(error, QarcadeError):
                raise QarcadeError(f"{error} The run is saved at step {counters.steps:,}.") from error.__cause__
            raise
