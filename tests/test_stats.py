import numpy as np
import pytest
from pytest import approx

from qarcade import stats


def test_mean_interval_is_students():
    # Mean 2, standard error 1 / sqrt(3), and t = 4.303 at 2 degrees of freedom.
    assert stats.mean_interval([1, 2, 3]) == approx((2 - 2.484, 2 + 2.484), abs=1e-3)
    assert stats.mean_interval([5]) is None


def test_mean_interval_covers_95_percent_with_three_seeds():
    samples = np.random.default_rng(0).normal(size=(1000, 3))
    covered = [low < 0 < high for low, high in map(stats.mean_interval, samples)]
    assert np.mean(covered) == approx(0.95, abs=0.02)


def test_difference_is_welchs():
    # Each mean has variance 1/3, so the standard error is 0.8165, and t = 2.776 at 4 degrees of freedom.
    interval, p_value = stats.difference([4, 5, 6], [1, 2, 3])
    assert interval == approx((3 - 2.267, 3 + 2.267), abs=1e-3)
    assert p_value == approx(0.0213, abs=1e-4)
    # A constant side adds no degrees of freedom: 2 are left.
    assert stats.difference([4, 5, 6], [1] * 9).interval == approx((4 - 2.484, 4 + 2.484), abs=1e-3)
    assert stats.difference([4], [1, 2]) is None


def test_identical_seeds_give_no_nan():
    assert stats.difference([-21, -21], [-21, -21]) == ((0, 0), 1.0)
    assert stats.p_value_above([0, 0, 0], 0) == 1.0


@pytest.mark.parametrize(("seeds", "orderings"), [(3, 20), (4, 70), (5, 252)])
def test_rank_test_cannot_go_below_two_orderings(seeds, orderings):
    assert stats.rank_p_value([10] * seeds, [0] * seeds) == approx(2 / orderings)


def test_p_value_above_is_one_sided():
    # t = 2 sqrt(3), and at 2 degrees of freedom the tail is (1 - t / sqrt(t^2 + 2)) / 2.
    assert stats.p_value_above([1, 2, 3], 0) == approx(0.0371, abs=1e-4)
    assert stats.p_value_above([1, 2, 3], 4) == approx(1 - 0.0371, abs=1e-4)


def test_holm():
    assert stats.holm([0.04, 0.01, 0.03, 0.9]) == approx([0.09, 0.04, 0.09, 0.9])
    assert stats.holm([]) == []


def test_interquartile_mean_drops_a_quarter_at_each_end():
    assert stats.interquartile_mean([[1, 2, 3, 1000], [-50, 4, 5, 6]]) == 3.5


def test_seeds_are_resampled_within_games():
    # The games differ widely but the seeds do not, so nothing is uncertain.
    assert stats.interquartile_mean_interval([[0] * 5, [10] * 5]) == (5, 5)
    games = [[1, 2, 3, 4, 5], [2, 4, 6, 8, 10]]
    low, high = stats.interquartile_mean_interval(games)
    assert 1 < low < stats.interquartile_mean(games) < high < 8
    assert stats.interquartile_mean_interval(games) == (low, high)


def test_probability_of_improvement_counts_ties_half():
    # 3.5 of 4 pairs on the first game, and none on the second.
    assert stats.probability_of_improvement([[2, 3], [0]], [[1, 2], [5, 6]]) == (3.5 / 4 + 0) / 2
    same = [[1, 2, 3, 4, 5]] * 2
    low, high = stats.improvement_interval(same, same)
    assert low < 0.3 and high > 0.7
