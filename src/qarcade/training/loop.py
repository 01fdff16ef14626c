"""The training loop: act, store, learn, record. `turns` says when the emulators get their actions."""

from dataclasses import dataclass

from qarcade.emulators.records import Records
from qarcade.learning import schedules
from qarcade.learning.learner import Learner
from qarcade.runs.checkpoint import Counters
from qarcade.training.clock import Clock, timed
from qarcade.training.keeper import Keeper
from qarcade.training.monitor import Monitor
from qarcade.training.turns import Turns


@dataclass
class Trainer:
    turns: Turns
    learner: Learner
    keeper: Keeper
    monitor: Monitor
    counters: Counters
    clock: Clock

    def run(self) -> None:
        while self.clock.share_done() < 1:
            for records in self.turns.round():
                self.act()
                self.store(records)
                self.learn()
            self.record()
        self.learn(finish=True)
        self.record(final=True)

    @timed("acting")
    def act(self) -> None:
        """Play the action of the highest Q-value, or one that is close; or, with a chance of epsilon, a random one."""
        settings = self.learner.settings
        temperature = settings.action_temperature * self.learner.unit if self._has_found_rewards() else 0.0
        self.turns.act(schedules.epsilon(settings, self.counters.steps), temperature)

    @timed("storing")
    def store(self, records: Records) -> None:
        """Put the steps that led to these frames in replay."""
        self.keeper.store(records)

    @timed("learning")
    def learn(self, finish: bool = False) -> None:
        """Make the updates that the steps so far have earned, each on a batch from replay."""
        if self.keeper.can_sample():
            self.learner.follow_rewards(self.counters.reward_sizes, self.counters.largest_reward)
            self.learner.catch_up(self.counters.steps, self.clock.share_done(), finish, self._has_found_rewards())

    def record(self, final: bool = False) -> None:
        """Log, evaluate and save, as each falls due."""
        if final or self.clock.share_done() < 1:
            new_best = self.monitor.record(final)
            self.keeper.keep_snapshots()
            if final or new_best or self.keeper.save_is_due():
                self.keeper.save(self.monitor.summary(finished=final))
                self.clock.lap("saving")

    def _has_found_rewards(self) -> bool:
        return self.counters.rewarded_steps >= schedules.FIRST_REWARDS
