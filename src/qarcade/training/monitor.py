"""What a run records as it goes: metrics, diagnostics and evaluations. None of it alters the run."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from qarcade.accelerate import Engine
from qarcade.config.counts import format_count
from qarcade.config.protocols import PROTOCOLS
from qarcade.emulators.source import PERIODIC_SCORING, independent_seeds
from qarcade.learning import schedules
from qarcade.learning.learner import Learner
from qarcade.runs.checkpoint import Counters
from qarcade.runs.folder import Log, Summary
from qarcade.runs.writer import RunWriter
from qarcade.scoring.diagnostics import Examiner, has_diverged, take_overestimation
from qarcade.scoring.evaluation import play_games
from qarcade.terminal import Display
from qarcade.training.clock import SPEED_WINDOW, Clock
from qarcade.training.interrupts import Interrupts
from qarcade.training.planning import Plan
from qarcade.training.progress import Progress
from qarcade.training.tally import Tally

PROGRESS_SECONDS = 0.5
HELD_OUT_EVERY = 8  # of the probe states


@dataclass
class Monitor:
    _plan: Plan
    _writer: RunWriter
    _counters: Counters
    _clock: Clock
    _tally: Tally
    _learner: Learner
    _examiner: Examiner
    _interrupts: Interrupts
    _display: Display
    _callback: Callable[[Progress], object] | None

    def __post_init__(self) -> None:
        config, speed = self._plan.config, self._plan.hardware.rough_speed
        self._settings = config.settings
        self._held_out = self._examiner.states[::HELD_OUT_EVERY].contiguous()
        self._window, self._reported = self._mark(), 0.0
        self._rewards = deque([self._window], maxlen=SPEED_WINDOW)
        # About 200 lines of metrics and 20 of diagnostics, but never so often that they slow the run.
        length = config.minutes * 60 * speed if config.minutes else config.settings.steps
        self._metrics_every = int(min(max(length // 200, 0.4 * speed), 250_000))
        self._diagnostics_every = int(max(length // 20, 20_000, 1.6 * speed))

    def record(self, final: bool) -> bool:
        """Write whatever is due, and say whether these are the best weights so far."""
        settings, new_best = self._settings, False
        self._interrupts.check()
        if window_over := self._due("metrics", self._metrics_every, final):
            self._log("metrics", self._metrics())
        if window_over or final or time.monotonic() - self._reported >= PROGRESS_SECONDS:
            self._report_progress()
        self._clock.lap("logging")
        if settings.diagnostics and self._due("diagnostics", self._diagnostics_every, final):
            self._examiner.model.load_state_dict(self._learner.online.state())
            with self._plan.hardware.own_randomness():
                symptoms = self._examiner.examine()
            excess, action = take_overestimation(self._tally.overestimation), symptoms["one_action"]
            diverged = has_diverged(symptoms.pop("max_abs_value"), excess, self._counters.largest_reward, settings)
            name = None if action is None else self._plan.config.actions[action]
            self._log("diagnostics", symptoms | {"overestimation": excess, "diverged": diverged, "one_action": name})
            self._clock.lap("diagnostics")
        if (settings.eval_every or (settings.final_eval and final)) and self._due("evals", settings.eval_every, final):
            try:
                new_best = self._evaluate()
            finally:
                self._clock.lap("evaluation")
        return new_best

    def summary(self, finished: bool, error: str | None = None) -> Summary:
        evaluations = self._writer.run.log("evals")
        last = evaluations[-1] if evaluations and evaluations[-1]["step"] == self._counters.steps else {}
        return Summary(
            status="finished" if finished else "interrupted",
            steps=self._counters.steps,
            updates=self._learner.updates,
            target_syncs=schedules.target_syncs(self._settings, self._learner.updates),
            seconds=self._clock.seconds(),
            steps_per_second=self._clock.steps_per_second(),
            score=last.get("mean", self._tally.latest.score),
            protocol=last.get("protocol"),
            training_score=self._tally.latest.score,
            error=error,
            seconds_by_phase=self._counters.seconds_by_phase,
        )

    def _due(self, log: Log, period: int, final: bool) -> bool:
        last, steps = self._counters.last_logged.get(log, 0), self._counters.steps
        return last < steps if final else schedules.crossed(period, last, steps)

    def _log(self, log: Log, values: dict[str, Any]) -> None:
        self._learner.refuse_non_finite(self._counters.steps, *values.values())
        steps = self._counters.last_logged[log] = self._counters.steps
        self._writer.log(log, {"step": steps, "seconds": self._clock.seconds()} | values)
        scalars = {f"{log}/{name}": value for name, value in values.items() if isinstance(value, int | float)}
        scalars |= {f"dormant/{layer}": share for layer, share in values.get("dormant", {}).items()}
        self._writer.events.add(steps, scalars)

    def _observed(self, engine: Engine) -> Engine:
        """A network that may count its calls is watched through a copy."""
        if engine.batch_blind:
            return engine
        self._examiner.model.load_state_dict(engine.state())
        return Engine(self._examiner.model, self._plan.hardware)

    def _mark(self) -> tuple[float, int, float]:
        return self._tally.reward, self._counters.steps, self._counters.playing_seconds

    def _metrics(self) -> dict[str, Any]:
        counters, before, self._window = self._counters, self._window, self._mark()
        reward, steps, seconds = (now - then for now, then in zip(self._window, before, strict=True))
        with self._plan.hardware.own_randomness():
            held_out_q = self._observed(self._learner.online).q_values(self._held_out)
        return {
            "updates": self._learner.updates,
            "score": self._tally.latest.score,
            **self._learner.take_statistics(),
            "max_q": held_out_q.amax(1).mean().item(),
            "reward_per_step": reward / steps if steps else None,
            "epsilon": schedules.epsilon(self._settings, counters.steps),
            "learning_rate": schedules.learning_rate(self._settings, self._clock.share_done()),
            "steps_per_second": steps / seconds if steps and seconds else None,
        }

    def _evaluate(self) -> bool:
        plan, settings, counters = self._plan, self._settings, self._counters
        seeds = independent_seeds(settings.eval_episodes, PERIODIC_SCORING, plan.config.seed, counters.steps)
        protocol = PROTOCOLS[settings.eval_protocol]
        self._learner.refuse_non_finite(counters.steps)
        with plan.hardware.own_randomness():
            result = play_games(
                self._observed(self._learner.player),
                plan.hardware,
                plan.source,
                protocol,
                seeds,
                lambda _: self._interrupts.check(),
            )
        self._log("evals", {"mean": result.mean, **vars(result)})
        self._display.say(f"Step {format_count(counters.steps)}: {result.sentence(plan.config.played)}")
        if counters.best_score is not None and result.mean <= counters.best_score:
            return False
        counters.best_score, counters.best_step = result.mean, counters.steps
        return True

    def _report_progress(self) -> None:
        self._reported, speed = time.monotonic(), self._clock.recent_speed()
        self._rewards.append(self._mark())
        reward, steps, _ = (now - then for now, then in zip(self._rewards[-1], self._rewards[0], strict=True))
        progress = Progress(
            game=self._plan.config.played,
            steps=self._counters.steps,
            updates=self._learner.updates,
            share_done=self._clock.share_done(),
            score=self._tally.latest.score,
            games=self._tally.latest.games,
            reward_per_step=reward / max(1, steps),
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
