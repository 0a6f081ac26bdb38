import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ppo_db_rollouts import Moments, RewardForwardFilter, generalized_advantages


def test_the_forward_filter_discounts_along_time_and_never_resets():
    forward = RewardForwardFilter(0.5, num_envs=2)
    assert forward.update(np.array([[1, 2, 4], [8, 0, 0]])).tolist() == [[1, 2.5, 5.25], [8, 4, 2]]
    assert forward.update(np.array([[0], [1]])).tolist() == [[2.625], [2]]


def test_the_forward_filter_restarts_after_given_ends():
    ends = np.array([[False, True, False]])
    assert RewardForwardFilter(0.5, 1).update(np.array([[1, 2, 4]]), ends).tolist() == [[1, 2.5, 4]]


@pytest.mark.parametrize(
    ("ends", "end_value", "expected"),
    [
        (None, 0, [1.625, 2.5, 2]),
        ([[False, True, False]], 0, [1, 0, 2]),
        ([[False, False, True]], 0, [1.375, 1.5, -2]),
        ([[False, True, False]], 6, [1.75, 3, 2]),
    ],
)
def test_advantages_against_numbers_worked_on_paper(ends, end_value, expected):
    rewards, values = np.array([[1.0, 2, 2]]), np.array([[1.0, 2, 4, 8]])
    ends = None if ends is None else np.array(ends)
    assert generalized_advantages(rewards, values, 0.5, 0.5, ends, end_value).tolist() == [expected]


@given(st.integers(0, 2**32), st.integers(1, 9), st.floats(0, 1))
def test_with_lambda_1_a_return_is_the_discounted_sum(seed, steps, gamma):
    rng = np.random.default_rng(seed)
    rewards, values = rng.normal(size=(3, steps)), rng.normal(size=(3, steps + 1))
    expected = np.column_stack([rewards, values[:, -1]]) @ gamma ** np.arange(steps + 1)
    np.testing.assert_allclose(generalized_advantages(rewards, values, gamma, 1)[:, 0] + values[:, 0], expected)


@given(st.integers(0, 2**32), st.lists(st.integers(1, 20), min_size=1, max_size=5))
def test_pooled_moments_are_those_of_all_the_values(seed, sizes):
    rng = np.random.default_rng(seed)
    parts = [rng.normal(size, 2, (size, 3)) for size in sizes]
    pooled = Moments.pool(map(Moments.of, parts))
    np.testing.assert_allclose(pooled.mean, np.concatenate(parts).mean(axis=0))
    np.testing.assert_allclose(pooled.variance, np.concatenate(parts).var(axis=0))


def test_running_moments_start_as_baselines_do():
    merged = Moments.prior().merge(Moments.of(np.array([1.0, 3.0])))
    assert (merged.mean, merged.variance) == pytest.approx((1.999900005, 1.000199980), abs=1e-8)
