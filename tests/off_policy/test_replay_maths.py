"""Targets and losses, against numbers worked by hand and numbers recorded from rlax."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import ppo_db
from ppo_db.compute.communicator import Communicator
from ppo_db.learners.off_policy.advantage_learning import AdvantageLearning
from ppo_db.learners.off_policy.c51 import CategoricalQLearning
from ppo_db.learners.off_policy.q_learning import QLearning
from ppo_db.maths import q_losses, sequence_losses
from ppo_db.models.distributions import SquashedGaussian
from ppo_db_envs.spec import ActionSpec, EnvSpec, ObservationSpec
from ppo_db_rollouts.windows import window_returns
from tests.support import DATA

RLAX = json.loads((DATA / "rlax.json").read_text())


def recorded(case):
    return SimpleNamespace(
        **{k: tf.constant(v, "int32" if k == "actions" else "float32") for k, v in RLAX[case].items()}
    )


def floats(*arrays):
    return [tf.constant(array, tf.float32) for array in arrays]


def rule_with_tables(kind, online, target, **settings):
    """A real rule for three actions, whose networks look up the observation's name."""
    config = ppo_db.configure(env="CartPole-v1", **settings)
    agent = ppo_db.Agent(config, EnvSpec(ObservationSpec((4,)), ActionSpec(3)))
    rule = kind(agent, Communicator())
    agent.policy.q, rule.target.q = online.get, target.get
    return rule


def steps_of(actions, returns, discounts):
    outcomes = SimpleNamespace(window_returns=returns, window_discounts=discounts)
    return SimpleNamespace(
        observations=SimpleNamespace(scaled="s"), actions=actions, targets=outcomes, size=len(returns)
    )


@pytest.mark.parametrize(
    ("kind", "settings", "expected", "after_a_terminal"),
    [
        (QLearning, {"algo": "dqn"}, 5.5, 1),
        (QLearning, {"algo": "double-dqn"}, 4.15, 1),
        (AdvantageLearning, {"algo": "al", "action_gap": 0.5}, 4.5, 0),
        (AdvantageLearning, {"algo": "pal", "action_gap": 0.5}, 5.0, 1),
        (AdvantageLearning, {"algo": "pal", "action_gap": 0.5, "double": True}, 3.65, 1),
    ],
)
def test_the_targets_of_q_learning(kind, settings, expected, after_a_terminal):
    q, next_q, choosing_q = floats([[1, 3, 2]] * 2, [[4, 3.5, 5]] * 2, [[0, 2, 1]] * 2)
    rule = rule_with_tables(kind, {"next": choosing_q}, {"s": q, "next": next_q}, **settings)
    targets = rule.targets(steps_of([0, 0], *floats([1, 1], [0.9, 0])), "next", next_q)
    assert targets.numpy() == pytest.approx([expected, after_a_terminal])


def test_q_errors_and_huber_equal_rlaxs():
    case = recorded("q_learning")
    taken = q_losses.of_actions(case.q, case.actions)
    for choosing_q, errors in ((case.next_q, case.errors), (case.choosing_q, case.double_errors)):
        targets = q_losses.q_target(case.rewards, case.discounts, case.next_q, choosing_q)
        np.testing.assert_allclose(targets - taken, errors, atol=1e-6)
    np.testing.assert_allclose(q_losses.huber(2 * case.q[:, 0]), case.huber, atol=1e-6)


def test_a_column_of_targets_is_not_broadcast():
    with pytest.raises(ValueError, match="shape"):
        q_losses.squared_error(tf.zeros(4), tf.zeros((4, 1)))


def test_the_projection_keeps_mass_that_lands_on_an_atom():
    inputs = floats([0, 0.5, 0.25, 7], [1, 0.5, 0, 1], [[0.2, 0.5, 0.3]] * 4, [-1, 0, 1])
    expected = [[0.2, 0.5, 0.3], [0, 0.45, 0.55], [0, 0.75, 0.25], [0, 0, 1]]
    np.testing.assert_allclose(q_losses.categorical_target(*inputs), expected, atol=1e-6)


@pytest.mark.parametrize("double", [False, True])
def test_c51s_loss_equals_rlaxs(double):
    case = recorded("categorical")
    choosing = case.choosing_q[:, :, None] * case.atoms  # The higher a value, the higher its distribution's mean.
    tables = {"s": case.logits, "next": choosing}, {"next": case.next_logits}
    rule = rule_with_tables(CategoricalQLearning, *tables, algo="c51", atoms=5, v_min=-2, v_max=2, double=double)
    loss, _ = rule.loss(steps_of(case.actions, case.rewards, case.discounts), "next")
    assert np.mean(case.losses) != pytest.approx(np.mean(case.double_losses), abs=1e-3)
    assert loss.numpy() == pytest.approx(np.mean(case.double_losses if double else case.losses), rel=1e-5)


def test_a_window_stops_at_either_kind_of_end_and_only_a_terminal_has_no_value_after_it():
    terminated, continues = (
        np.array([[0, 0, 0], [0, 1, 0], [0, 0, 0]], bool),
        np.array([[1, 1, 0], [1, 0, 0], [1, 0, 0]]),
    )
    windows = window_returns(np.array([[1, 2, 4]] * 3), terminated, continues, 0.5)
    assert [part[:, 0].tolist() for part in windows] == [[3, 2, 2], [0.125, 0, 0.25], [2, 1, 1]]


def test_three_step_returns_equal_rlaxs():
    case = {name: np.array(values) for name, values in RLAX["sequence"].items()}
    steps = np.minimum(np.arange(7)[:, None] + np.arange(3), 6)
    terminated = case["discounts"][steps] == 0
    continues = ~terminated & (steps < 6) & [True, True, False]
    returns, discounts, last = (
        part[:, 0] for part in window_returns(case["rewards"][steps], terminated, continues, 0.9)
    )
    np.testing.assert_allclose(
        returns + discounts * case["next_values"][np.arange(7) + last], case["three_step_returns"]
    )


def test_retrace_takes_the_next_steps_trace_and_stops_at_a_time_out():
    rows = (
        [[1, 0, 2]] * 2,
        [[0.9] * 3] * 2,
        [[1, 1, 0], [1, 0, 0]],
        [[9, 2, 1]] * 2,
        [[1.5, 2, 3]] * 2,
        [[9, 0.5, 1]] * 2,
    )
    np.testing.assert_allclose(sequence_losses.retrace(*floats(*rows)), [[3.7585, 5.13, 4.7], [2.26, 1.8, 4.7]], 1e-6)


def test_retrace_equals_rlaxs():
    case = recorded("sequence")
    rows = case.rewards, case.discounts, tf.constant([1.0] * 6 + [0.0]), case.q, case.next_values, case.traces
    np.testing.assert_allclose(sequence_losses.retrace(*(row[None] for row in rows))[0], case.retrace, atol=1e-6)


@given(st.integers(0, 1000), st.floats(0.1, 5))
def test_acers_two_terms_add_up_to_the_policy_gradient_whatever_the_truncation(seed, limit):
    logits, acting_logits, advantages = floats(*np.random.default_rng(seed).normal(0, 2, (3, 4)))
    acting, policy = tf.nn.softmax(acting_logits), tf.nn.softmax(logits)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(logits)
        taken = sequence_losses.truncated_gain(tf.nn.log_softmax(logits), policy / acting, advantages, limit)
        correction = sequence_losses.correction_gain(logits[None], acting_logits[None], advantages[None], limit)
        gain, exact = tf.reduce_sum(acting * taken) + correction, tf.reduce_sum(tf.nn.softmax(logits) * advantages)
    np.testing.assert_allclose(tape.gradient(gain, logits), tape.gradient(exact, logits), atol=1e-5)


def test_the_trust_region_removes_only_the_excess():
    directions = sequence_losses.within_trust_region(*floats([[3, 1]] * 3, [[2, 0], [0.1, 0], [0, 0]]), 1.0)
    np.testing.assert_allclose(directions, [[0.5, 1], [3, 1], [3, 1]])


def test_a_paths_error_ends_with_its_window_or_its_episode():
    errors = sequence_losses.path_errors(*floats([[1, 2, 4, 8, 16]], [[1, 1, 1, 0, 0]]), gamma=0.5, window=3)
    assert errors.numpy().tolist() == [[3, 6, 8, 8, 16]]


def test_the_squashed_log_probability_is_exact_where_tanh_has_rounded_to_one():
    _, log_probs = SquashedGaussian(tf.zeros((2, 1)), tf.zeros((2, 1)), None).draw(tf.constant([[0.5], [10.0]]))
    assert log_probs.numpy() == pytest.approx([-0.80371, -32.3052], rel=1e-5)
    case = recorded("squashed")
    _, log_probs = SquashedGaussian(case.means, case.log_std, None).draw(case.noise)
    np.testing.assert_allclose(log_probs, case.log_probs, atol=1e-5)
