"""What a run records as it goes: games, metrics, diagnostics and evaluations. None of it alters the run."""

import math
import statistics
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qarcade.config.counts import format_count
from qarcade.config.protocols import PROTOCOLS
from qarcade.emulators.records import Records
from qarcade.emulators.scoreboard import Scoreboard
from qarcade.emulators.source import PERIODIC_SCORING, Pool, independent_seeds
from qarcade.errors import QarcadeError
from qarcade.learning import schedules
from qarcade.learning.learner import Learner
from qarcade.runs.checkpoint import Counters
from qarcade.runs.folder import RECENT_GAMES, Log, Summary
from qarcade.runs.writer import RunWriter
from qarcade.scoring.diagnostics import Examiner, Overestimation, take_overestimation
from qarcade.scoring.evaluation import play_games
from qarcade.scoring.published import baselines
from qarcade.terminal import Display
from qarcade.training.clock import Clock
from qarcade.training.interrupts import Interrupts
from qarcade.training.planning import Plan
from qarcade.training.progress import Progress

PROGRESS_SECONDS = 0.5
HELD_OUT_EVERY = 8  # of the probe states


class Monitor:
    def __init__(
        self,
        plan: Plan,
        writer: RunWriter,
        counters: Counters,
        clock: Clock,
        pools: list[Pool],
        learner: Learner,
        examiner: Examiner,
        display: Display,
        callback: Callable[[Progress], object] | None,
    ) -> None:
        self._plan, self._writer, self._counters, self._clock = plan, writer, counters, clock
        self._learner, self._display, self._callback = learner, display, callback
        self._settings = settings = plan.config.settings
        self._examiner = examiner
        self._held_out = examiner.states[::HELD_OUT_EVERY].contiguous()
        self._scoreboards = [Scoreboard(pool.size) for pool in pools]
        self._overestimation = [Overestimation(pool.size, settings) for pool in pools]
        self._recent = deque((game["score"] for game in writer.run.log("episodes")), maxlen=RECENT_GAMES)
        self._window_reward, self._window_steps, self._window_seconds = (
            0.0,
            counters.steps,
            counters.playing_seconds,
        )
        self._reported = 0.0

        # About 200 lines of metrics and 20 of diagnostics, but never so often that they slow the run.
        shortest = 10_000 if plan.hardware.gpu else 1_000
        length = plan.config.minutes * 150 * shortest if plan.config.minutes else settings.steps
        self._metrics_every = int(min(max(length // 200, shortest), 250_000))
        self._diagnostics_every = int(max(length // 20, 40_000 if plan.hardware.gpu else 20_000))

    def played(self, pool: int, records: Records, steps_before: int) -> None:
        self._window_reward += float(records["reward"].sum())
        if self._settings.diagnostics:
            self._overestimation[pool].observed(records)
        for place, game in self._scoreboards[pool].add(records).items():
            if not math.isfinite(game.score):
                raise QarcadeError(f"The environment gave a reward that is not finite, at step {self._counters.steps}.")
            self._recent.append(game.score)
            line = {"step": steps_before + place + 1, "score": game.score, "length": game.length}
            self._writer.log("episodes", self._stamp() | line)

    def predicted(self, pool: int, q: NDArray[np.float32]) -> None:
        if self._settings.diagnostics:
            self._overestimation[pool].predicted(q)

    def record(self, interrupts: Interrupts, final: bool = False) -> bool:
        """Write whatever is due, and say whether these are the best weights so far."""
        settings, new_best = self._settings, False
        if window_over := self._due("metrics", self._metrics_every, final):
            self._log("metrics", self._metrics())
        if window_over or final or time.monotonic() - self._reported >= PROGRESS_SECONDS:
            self._report_progress()
        self._clock.lap("logging")
        if settings.diagnostics and self._due("diagnostics", self._diagnostics_every, final):
            self._examiner.model.load_state_dict(self._learner.online.state())
            with self._plan.hardware.own_randomness():
                symptoms = self._examiner.examine()
            self._log("diagnostics", symptoms | {"overestimation": take_overestimation(self._overestimation)})
            self._clock.lap("diagnostics")
        if settings.eval_every and self._due("evals", settings.eval_every, final):
            try:
                new_best = self._evaluate(interrupts)
            finally:
                self._clock.lap("evaluation")
        return new_best

    def refuse_non_finite(self, *values: object) -> None:
        numbers = (value for value in values if isinstance(value, float))
        if not (all(map(math.isfinite, numbers)) and self._learner.online.weights.isfinite().all()):
            raise QarcadeError(
                f"The loss or the weights stopped being finite by step {self._counters.steps:,}. Any earlier "
                "checkpoint is kept. Try a lower learning_rate, or set max_grad_norm."
            )

    def summary(self, finished: bool, error: str | None = None) -> Summary:
        return Summary(
            status="finished" if finished else "interrupted",
            steps=self._counters.steps,
            updates=self._learner.updates,
            target_syncs=schedules.target_syncs(self._settings, self._learner.updates),
            seconds=self._clock.seconds(),
            steps_per_second=self._clock.steps_per_second(),
            score=self._score(),
            error=error,
            seconds_by_phase=self._counters.seconds_by_phase,
        )

    def _due(self, log: Log, period: int, final: bool) -> bool:
        last, steps = self._counters.last_logged.get(log, 0), self._counters.steps
        return last < steps if final else schedules.crossed(period, last, steps)

    def _stamp(self) -> dict[str, Any]:
        return {"step": self._counters.steps, "seconds": self._clock.seconds()}

    def _log(self, log: Log, values: dict[str, Any]) -> None:
        self.refuse_non_finite(*values.values())
        steps = self._counters.last_logged[log] = self._counters.steps
        self._writer.log(log, self._stamp() | values)
        scalars = {f"{log}/{name}": value for name, value in values.items() if isinstance(value, int | float)}
        scalars |= {f"dormant/{layer}": share for layer, share in values.get("dormant", {}).items()}
        self._writer.events.add(steps, scalars)

    def _score(self) -> float | None:
        return statistics.fmean(self._recent) if self._recent else None

    def _metrics(self) -> dict[str, Any]:
        counters = self._counters
        steps, seconds = counters.steps - self._window_steps, counters.playing_seconds - self._window_seconds
        with self._plan.hardware.own_randomness():
            held_out_q = self._learner.online.q_values(self._held_out)
        metrics = {
            "updates": self._learner.updates,
            "score": self._score(),
            **self._learner.take_statistics(),
            "max_q": held_out_q.amax(1).mean().item(),
            "reward_per_step": self._window_reward / steps if steps else None,
            "epsilon": schedules.epsilon(self._settings, counters.steps),
            "learning_rate": schedules.learning_rate(self._settings, counters.progress),
            "steps_per_second": steps / seconds if steps and seconds else None,
        }
        self._window_reward, self._window_steps, self._window_seconds = (
            0.0,
            counters.steps,
            counters.playing_seconds,
        )
        return metrics

    def _evaluate(self, interrupts: Interrupts) -> bool:
        plan, settings, counters = self._plan, self._settings, self._counters
        seeds = independent_seeds(settings.eval_episodes, PERIODIC_SCORING, plan.config.seed, counters.steps)
        protocol = PROTOCOLS[settings.eval_protocol]
        with plan.hardware.own_randomness():
            result = play_games(
                self._learner.player,
                plan.hardware,
                plan.source,
                protocol,
                seeds,
                lambda _: interrupts.check(),
            )
        self._log(
            "evals",
            {
                "protocol": protocol.name,
                "mean": result.mean,
                "scores": result.scores,
                "capped": result.capped,
            },
        )
        self._display.say(
            f"Step {format_count(counters.steps)}: {result.mean:,.1f} over {len(seeds)} games under the "
            f"{protocol.name} protocol ({baselines(plan.config.game, protocol.name)})"
        )
        if counters.best_score is not None and result.mean <= counters.best_score:
            return False
        counters.best_score, counters.best_step = result.mean, counters.steps
        return True

    def _report_progress(self) -> None:
        self._reported, speed = time.monotonic(), self._clock.recent_speed()
        progress = Progress(
            game=self._plan.config.game,
            steps=self._counters.steps,
            updates=self._learner.updates,
            share_done=self._clock.share_done(),
            score=self._score(),
            games=len(self._recent),
            epsilon=schedules.epsilon(self._settings, self._counters.steps),
            steps_per_second=speed,
            seconds=self._clock.seconds(),
            seconds_left=self._clock.seconds_left(speed),
        )
        pace, standing = progress.pace(), progress.standing()
        self._display.show(f"[{progress.share_done:4.0%}] {pace}; {standing}", standing, [(progress.share_done, pace)])
        if self._callback:
            with self._plan.hardware.own_randomness():
                self._callback(progress)
