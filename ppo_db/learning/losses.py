"""The policy's losses, as means over [B] samples. `log_ratio` is ln(new / old action probability)."""

import tensorflow as tf

from ppo_db.models.layers import float32


def clipped_surrogate(log_ratio: tf.Tensor, advantages: tf.Tensor, clip: tf.Tensor) -> dict[str, tf.Tensor]:
    """PPO's loss, and two measures of how often the clip acts."""
    ratio = tf.exp(log_ratio)
    unclipped = -advantages * ratio
    clipped = -advantages * tf.clip_by_value(ratio, 1.0 - clip, 1.0 + clip)
    return {
        "opt_pg": tf.reduce_mean(tf.maximum(unclipped, clipped)),
        "opt_clipfrac": tf.reduce_mean(float32(unclipped - clipped > 1e-6)),
        "opt_ratio_clipfrac": tf.reduce_mean(float32(tf.abs(ratio - 1.0) > clip)),
    }


def value_loss(values: tf.Tensor, returns: tf.Tensor) -> tf.Tensor:
    """Half the mean squared error, summed over the value heads: [B, heads] -> []."""
    return 0.5 * tf.reduce_mean(tf.reduce_sum(tf.square(values - returns), axis=1))


def approximate_kl(log_ratio: tf.Tensor) -> tf.Tensor:
    return 0.5 * tf.reduce_mean(tf.square(log_ratio))
