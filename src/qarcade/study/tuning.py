"""Searching each arm's ranges, in rounds of ordinary runs. No result depends on which run ends first.

Every trial gets a third of the steps: the first half of them at even places in the ranges, the rest where Optuna's
sampler expects better. Only the best third go on to the full length.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib.util import find_spec
from statistics import fmean

import numpy as np

from qarcade.config.counts import counted, format_count
from qarcade.config.run_config import MAX_SEED
from qarcade.config.settings import SettingError, make_settings
from qarcade.config.sizing import fit_settings
from qarcade.errors import NOT_FINITE, QarcadeError
from qarcade.runs.folder import CONFIG, Run
from qarcade.runs.manifest import TRIALS, Search, Trial, Tuning, Values
from qarcade.scoring.published import published_scores
from qarcade.study.earlier import reconcile_trials
from qarcade.study.file import Study
from qarcade.study.job import Job

RunRound = Callable[[str, list[Job]], bool]
"""Runs the jobs of a round that has this name, and says whether the search can go on."""


def plan_tuning(study: Study, jobs: list[Job], fixed: set[str], stored: Tuning | None) -> Tuning | None:
    """The search that the study asks for, as far as it has got. `fixed` settings were given on the command line."""
    request = study.tune
    ranges = {key: each for key, each in request.ranges.items() if key not in fixed} if request else {}
    if stored and (not request or (ranges, request.trials) != (stored.ranges, stored.trials)):
        raise QarcadeError(f"{jobs[0].root} was tuned with other ranges or trials. Undo the change, or change --out.")
    if not request or not ranges:
        return None
    steps = request.steps or min(job.settings.steps for job in jobs)
    tuning = stored or Tuning(ranges=ranges, trials=request.trials, steps=steps, games=request.games or study.games)
    if (request.steps or tuning.steps, request.games or tuning.games) != (tuning.steps, tuning.games):
        raise QarcadeError(f"{jobs[0].root} was tuned on other steps or games. Undo the change, or change --out.")
    if len(tuning.games) > 1 and (unknown := [game for game in tuning.games if game not in published_scores()]):
        raise study.file.error(
            f"{unknown[0]} has no human score to put it on the others' scale. Set tune_games.", "tune"
        )
    waiting = untuned(tuning, jobs)
    for arm, ends in itertools.product(waiting, (0, 1)):
        try:
            _trial_jobs(tuning, arm, 0, Trial(values={key: r.value(ends) for key, r in ranges.items()}, seed=0), False)
        except SettingError as error:
            early = "" if error.key else "In a trial, whose first part has a third of tune_steps: "
            raise study.file.error(f"{early}{error}", "tune", error.key) from None
    for job in jobs:  # they would be refused after the search
        if not _best(tuning, job) and (job.folder / CONFIG).exists() and not (job.root / TRIALS / job.arm).exists():
            raise QarcadeError(f"{job.folder} was trained without tuning. Remove tune, or change --out.")
    if waiting and not find_spec("optuna"):
        raise QarcadeError("tune needs Optuna. Install it with: pip install optuna")
    return tuning


def untuned(tuning: Tuning | None, jobs: list[Job]) -> list[Job]:
    """A job of each arm whose search is not over."""
    return list({job.arm: job for job in jobs if tuning and not _best(tuning, job)}.values())


def with_best_values(tuning: Tuning | None, jobs: list[Job]) -> list[Job]:
    return [_with_values(job, best) if tuning and (best := _best(tuning, job)) else job for job in jobs]


def describe_tuning(tuning: Tuning | None, jobs: list[Job]) -> list[str]:
    if not tuning:
        return []
    ranges = ", ".join(f"{key} from {each.low:g} to {each.high:g}" for key, each in tuning.ranges.items())
    left = f"{counted(len(untuned(tuning, jobs)), 'arm')} to search first." if untuned(tuning, jobs) else "It is done."
    return [
        f"Tuning {ranges}: {tuning.trials} trials an arm, of which {tuning.finalists} pass "
        f"{format_count(tuning.early_steps)} steps; {format_count(tuning.budget)} steps an arm. {left}"
    ]


def search(tuning: Tuning, jobs: list[Job], final_seeds: list[int], run_round: RunRound) -> bool:
    """Fill in `tuning`, and say whether every arm has its values."""
    arms = [(arm, tuning.searches.setdefault(arm.arm, Search())) for arm in untuned(tuning, jobs)]
    seeds = [
        seed for seed in range(MAX_SEED, MAX_SEED - tuning.trials - len(final_seeds), -1) if seed not in final_seeds
    ]
    spread = min(tuning.trials // 2 + 1, tuning.trials)
    for number, (propose, count) in enumerate([(_spread_out, spread), (_promising, tuning.trials), (None, 0)], start=1):
        entries = []
        for arm, found in arms:
            if propose and len(found.trials) < count:
                proposals = propose(tuning, found.trials, count - len(found.trials))
                found.trials += map(
                    lambda values, seed: Trial(values=values, seed=seed), proposals, seeds[len(found.trials) :]
                )
            for index in range(count) if propose else _finalists(tuning, found):
                if len((trial := found.trials[index]).scores) < (1 if propose else 2):
                    entries.append((trial, _trial_jobs(tuning, arm, index, trial, whole=not propose)))
        trial_jobs = reconcile_trials([job for _, own in entries for job in own])
        if not run_round(f"Tuning, round {number} of 3", [job for job in trial_jobs if not _is_over(job)]):
            return False
        for trial, own in entries:
            trial.scores.append(_score(own))
    for arm, found in arms:
        ended = [trial for trial in found.trials if len(trial.scores) > 1 and trial.scores[1] is not None]
        if not ended:
            raise QarcadeError(f"The best trials of {arm.arm} all diverged. Narrow the ranges, and change --out.")
        found.best = max(ended, key=lambda trial: trial.scores[::-1]).values
    return True


def _best(tuning: Tuning, job: Job) -> Values | None:
    return tuning.searches.get(job.arm, Search()).best


def _spread_out(tuning: Tuning, earlier: list[Trial], count: int) -> Iterator[Values]:
    """A Latin hypercube that reaches the ends of each range. It is the same for every arm."""
    random = np.random.default_rng(0)
    orders = [np.arange(count), *(random.permutation(count) for _ in tuning.ranges)]
    for places in np.array(orders).T.tolist():
        yield {
            key: each.value(place / (count - 1))
            for (key, each), place in zip(tuning.ranges.items(), places, strict=False)
        }


def _promising(tuning: Tuning, earlier: list[Trial], count: int) -> list[Values]:
    import optuna
    from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution

    space: dict[str, BaseDistribution] = {
        key: IntDistribution(int(each.low), int(each.high), each.log)
        if each.whole
        else FloatDistribution(each.low, each.high, each.log)
        for key, each in tuning.ranges.items()
    }
    sampler = optuna.samplers.TPESampler(n_startup_trials=0, seed=0, constant_liar=True)
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=sampler, direction="maximize")
    optuna.logging.set_verbosity(verbosity)
    for trial in earlier:
        study.add_trial(optuna.trial.create_trial(params=trial.values, distributions=space, value=_early(trial)))
    asked = [study.ask(space).params for _ in range(count)]
    return [{key: tuning.ranges[key].rounded(value) for key, value in values.items()} for values in asked]


def _early(trial: Trial) -> float:
    return -math.inf if trial.scores[0] is None else trial.scores[0]


def _finalists(tuning: Tuning, found: Search) -> list[int]:
    ranked = sorted(range(len(found.trials)), key=lambda index: -_early(found.trials[index]))
    return ranked[: tuning.finalists]


def _with_values(job: Job, values: Values, **more: int) -> Job:
    settings = make_settings(job.settings.model_dump() | values | more)
    return replace(job, settings=fit_settings(settings, gpu=False), chosen=sorted({*job.chosen, *values}))


def _trial_jobs(tuning: Tuning, arm: Job, index: int, trial: Trial, whole: bool) -> list[Job]:
    steps = tuning.steps if whole else tuning.early_steps
    job = _with_values(arm, trial.values, steps=steps, eval_every=0, final_eval=True, diagnostics=False)
    return [
        replace(job, name=f"{TRIALS}/{arm.arm}/{game}/trial{index + 1}", game=game, seed=trial.seed)
        for game in tuning.games
    ]


def _evaluation(job: Job) -> float | None:
    """That at the job's length. The run may have gone on since."""
    lines = Run(job.folder).log("evals") if (job.folder / CONFIG).exists() else []
    return next((line["mean"] for line in lines if line["step"] == job.settings.steps), None)


def _is_over(job: Job) -> bool:
    summary = Run(job.folder).summary if (job.folder / CONFIG).exists() else None
    if summary is None:
        return False
    return has_diverged(summary.error) or (summary.steps >= job.settings.steps and _evaluation(job) is not None)


def has_diverged(error: str | None) -> bool:
    """That is a trial's result. Any other error leaves it to be tried again, so that budgets stay equal."""
    return (error or "").startswith(NOT_FINITE)


def _score(jobs: list[Job]) -> float | None:
    """On one game its score, and on several the mean human-normalised one."""
    scores = {job.game: score for job in jobs if (score := _evaluation(job)) is not None}
    if len(scores) < len(jobs):
        return None
    if len(jobs) == 1:
        return scores[jobs[0].game]
    return fmean(published_scores()[game].human_normalised(score) for game, score in scores.items())
