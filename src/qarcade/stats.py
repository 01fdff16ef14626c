"""Statistics over seeds. Those across games follow Agarwal et al. 2021."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

ALPHA = 0.05
RESAMPLES = 4000

Scores = Sequence[float]
"""One score for each seed."""
Floats = NDArray[np.float64]


class Interval(NamedTuple):
    low: float
    high: float


class Difference(NamedTuple):
    interval: Interval
    p_value: float


def mean_interval(scores: Scores) -> Interval | None:
    """Student's 95% interval of the mean. Unlike a bootstrap's, it is as wide as few seeds require."""
    if len(scores) < 2:
        return None
    return _t_interval(float(np.mean(scores)), _mean_variance(scores), len(scores) - 1)


def difference(first: Scores, second: Scores) -> Difference | None:
    """Welch's 95% interval and two-sided test of mean(first) - mean(second)."""
    if min(len(first), len(second)) < 2:
        return None
    gap = float(np.mean(first) - np.mean(second))
    parts = [(_mean_variance(scores), len(scores) - 1) for scores in (first, second)]
    variance = sum(part for part, _ in parts)
    freedom = variance**2 / sum(part**2 / count for part, count in parts) if variance else 1.0
    p_value = min(1.0, 2 * _t_tail(abs(gap), variance, freedom))
    return Difference(_t_interval(gap, variance, freedom), p_value)


def rank_p_value(first: Scores, second: Scores) -> float:
    """The exact two-sided Mann-Whitney test, which assumes no distribution. Three a side give 0.1 at best."""
    return float(stats.mannwhitneyu(first, second, method="exact").pvalue)


def p_value_above(scores: Scores, level: float) -> float:
    """Student's one-sided test that the mean lies above `level`."""
    if len(scores) < 2:
        return 1.0
    return _t_tail(float(np.mean(scores)) - level, _mean_variance(scores), len(scores) - 1)


def holm(p_values: Sequence[float], unseen: int = 0) -> list[float]:
    """Holm's adjustment, so that ALPHA bounds the chance of any false claim among these tests and `unseen` more."""
    order = np.argsort(p_values)
    scaled = np.asarray(p_values, dtype=float)[order] * (np.arange(len(order), 0, -1) + unseen)
    return [float(p) for p in np.minimum(np.maximum.accumulate(scaled), 1.0)[np.argsort(order)]]


def interquartile_mean(games: Sequence[Scores]) -> float:
    """The mean of the middle half of all runs on all games."""
    return float(_interquartile_mean([np.asarray(scores, dtype=float) for scores in games]))


def interquartile_mean_interval(games: Sequence[Scores]) -> Interval:
    return _percentile_interval(_interquartile_mean(_resample(games, np.random.default_rng(0))), ALPHA)


def interquartile_means(runs: Floats) -> Floats:
    """For each column of (runs, columns)."""
    return _interquartile_mean([runs.T])


def atari_5(games: Sequence[Scores], weights: Sequence[float]) -> float:
    """The 57-game median, estimated from human-normalised scores on five (Aitchison et al. 2023)."""
    return float(_atari_5([np.asarray(scores, dtype=float) for scores in games], weights))


def atari_5_interval(games: Sequence[Scores], weights: Sequence[float]) -> Interval:
    return _percentile_interval(_atari_5(_resample(games, np.random.default_rng(0)), weights), ALPHA)


def performance_profile(games: Sequence[Scores], thresholds: Floats) -> Floats:
    """The share of runs above each threshold. Every game counts the same."""
    return _profile([np.asarray(scores, dtype=float) for scores in games], thresholds)


def performance_profile_band(games: Sequence[Scores], thresholds: Floats) -> tuple[Floats, Floats]:
    resampled = [draws[: RESAMPLES // 8] for draws in _resample(games, np.random.default_rng(0))]
    low, high = np.quantile(_profile(resampled, thresholds), [ALPHA / 2, 1 - ALPHA / 2], axis=0)
    return low, high


def probability_of_improvement(first: Sequence[Scores], second: Sequence[Scores]) -> float:
    """The chance that a run of `first` outscores one of `second` on a random game. Ties count half."""
    ours, theirs = ([np.asarray(scores, dtype=float) for scores in games] for games in (first, second))
    return float(_improvement(ours, theirs))


def improvement_interval(first: Sequence[Scores], second: Sequence[Scores], alpha: float = ALPHA) -> Interval:
    random = np.random.default_rng(0)
    return _percentile_interval(_improvement(_resample(first, random), _resample(second, random)), alpha)


def _mean_variance(scores: Scores) -> float:
    return float(np.var(scores, ddof=1)) / len(scores)


def _t_interval(centre: float, variance: float, freedom: float) -> Interval:
    reach = float(stats.t.ppf(1 - ALPHA / 2, freedom)) * math.sqrt(variance)
    return Interval(centre - reach, centre + reach)


def _t_tail(gap: float, variance: float, freedom: float) -> float:
    # Seeds do tie exactly: every untrained agent loses Pong by 21. SciPy's tests give NaN for that.
    if not variance:
        return 0.0 if gap > 0 else 1.0
    return float(stats.t.sf(gap / math.sqrt(variance), freedom))


def _resample(games: Sequence[Scores], random: np.random.Generator) -> list[Floats]:
    """Seeds drawn within each game: n - 1 of n, since drawing n understates the variance by (n - 1) / n."""
    return [random.choice(np.asarray(scores), (RESAMPLES, max(len(scores) - 1, 1))) for scores in games]


def _interquartile_mean(games: list[Floats]) -> Floats:
    return np.asarray(stats.trim_mean(np.concatenate(games, axis=-1), 0.25, axis=-1), dtype=np.float64)


def _atari_5(games: list[Floats], weights: Sequence[float]) -> Floats:
    logarithms = [np.log10(1 + np.maximum(0, 100 * scores.mean(-1))) for scores in games]
    return np.asarray((10 ** np.tensordot(weights, logarithms, 1) - 1) / 100, np.float64)


def _profile(games: list[Floats], thresholds: Floats) -> Floats:
    return np.asarray(sum((scores[..., None] > thresholds).mean(-2) for scores in games) / len(games), np.float64)


def _improvement(first: list[Floats], second: list[Floats]) -> Floats:
    signs = [np.sign(a[..., :, None] - b[..., None, :]) for a, b in zip(first, second, strict=True)]
    return np.asarray((1 + np.mean([sign.mean(axis=(-2, -1)) for sign in signs], axis=0)) / 2, np.float64)


def _percentile_interval(estimates: Floats, alpha: float) -> Interval:
    low, high = np.quantile(estimates, [alpha / 2, 1 - alpha / 2])
    return Interval(float(low), float(high))
