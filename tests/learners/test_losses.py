import math

import pytest
import tensorflow as tf

from ppo_db.maths.bottleneck_losses import gaussian_kl, gaussian_negative_log_likelihood, info_nce
from ppo_db.maths.policy_losses import (
    approximate_kl,
    clipped_surrogate,
    policy_gradient_loss,
    self_imitation_loss,
    value_loss,
)


def test_the_policy_losses_of_each_sample():
    log_ratios, advantages = tf.math.log([1.5, 1.5, 0.5, 1.1]), tf.constant([2.0, -2.0, -2.0, 1.0])
    surrogate = clipped_surrogate(log_ratios, advantages, 0.2)
    assert surrogate.losses.numpy() == pytest.approx([-2.4, 3, 1.6, -1.1])
    assert surrogate.ratio_is_clipped.numpy().tolist() == [True, True, True, False]
    assert policy_gradient_loss(tf.constant([-1.0, -3.0]), tf.constant([2.0, -1.0])).numpy().tolist() == [2, -3]
    assert value_loss(tf.constant([[1.0, 2.0]]), tf.constant([[0.0, 4.0]])).numpy().tolist() == [2.5]
    assert approximate_kl(tf.constant([-2.0, 0.0])).numpy().tolist() == [2, 0]
    assert self_imitation_loss(tf.constant([-2.0, -3.0]), tf.constant([True, False])).numpy().tolist() == [2, 0]


def test_the_bottlenecks_losses_of_each_sample():
    assert gaussian_kl(tf.constant([[0.0, 2.0]]), tf.constant([[1.0, 1.0]])).numpy().tolist() == [2]
    surprise = gaussian_negative_log_likelihood(tf.constant([[2.0]]), tf.constant([[0.0]]), tf.constant(2.0))
    assert surprise.numpy() == pytest.approx([2.112086])
    assert info_nce(tf.eye(2), tf.eye(2), tf.eye(2)).numpy() == pytest.approx([math.log(1 + math.e) - 1] * 2)


def test_shapes_that_would_broadcast_are_refused():
    with pytest.raises(ValueError, match=r"not \(3,\), \(3, 1\)"):
        policy_gradient_loss(tf.zeros(3), tf.zeros((3, 1)))
