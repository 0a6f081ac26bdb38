"""The losses of an actor-critic. `log_ratios` are ln(new / old action probability)."""

from typing import NamedTuple

import tensorflow as tf

from ppo_db.maths.shapes import require_shape


class ClippedSurrogate(NamedTuple):
    losses: tf.Tensor
    clip_lowers_loss: tf.Tensor  # How the Dynamic Bottleneck's released code measures clipping.
    ratio_is_clipped: tf.Tensor  # How most other code measures it.


def policy_gradient_loss(log_probs: tf.Tensor, advantages: tf.Tensor) -> tf.Tensor:
    """REINFORCE (Williams, 1992): [B], [B] -> [B]."""
    require_shape(1, log_probs, advantages)
    return -(advantages * log_probs)


def surrogate_gain(log_ratios: tf.Tensor, advantages: tf.Tensor) -> tf.Tensor:
    """The objective that TRPO maximises (Schulman et al., 2015): [B], [B] -> [B]."""
    require_shape(1, log_ratios, advantages)
    return tf.exp(log_ratios) * advantages


def clipped_surrogate(log_ratios: tf.Tensor, advantages: tf.Tensor, clip: tf.Tensor) -> ClippedSurrogate:
    """PPO's loss (Schulman et al., 2017), and where its clip acts: [B], [B] -> [B] each."""
    require_shape(1, log_ratios, advantages)
    ratios = tf.exp(log_ratios)
    unclipped = -advantages * ratios
    clipped = -advantages * tf.clip_by_value(ratios, 1.0 - clip, 1.0 + clip)
    return ClippedSurrogate(tf.maximum(unclipped, clipped), unclipped - clipped > 1e-6, tf.abs(ratios - 1.0) > clip)


def value_loss(values: tf.Tensor, returns: tf.Tensor) -> tf.Tensor:
    """Half the squared error (Mnih et al., 2016), summed over the value heads: [B, heads], [B, heads] -> [B]."""
    require_shape(2, values, returns)
    return 0.5 * tf.reduce_sum(tf.square(values - returns), axis=1)


def approximate_kl(log_ratios: tf.Tensor) -> tf.Tensor:
    """Estimates KL(old ‖ new) from the old policy's samples (Schulman, 2020, "k2"): [B] -> [B]."""
    require_shape(1, log_ratios)
    return 0.5 * tf.square(log_ratios)


def self_imitation_loss(log_probs: tf.Tensor, is_better: tf.Tensor) -> tf.Tensor:
    """Clones the actions whose return beat the critic's value (Oh et al., 2018): [B], [B] -> [B].

    The paper weights each by its advantage. Here all count alike, or the steps long before a reward would hardly count.
    """
    require_shape(1, log_probs, is_better)
    return -log_probs * tf.cast(is_better, log_probs.dtype)
