"""The three terms of the Dynamic Bottleneck's loss (Bai et al., 2021), and the contrastive loss of `db-local`."""

import math

import tensorflow as tf

from ppo_db.maths.shapes import require_shape

HALF_LOG_TAU = 0.5 * math.log(2 * math.pi)


def gaussian_kl(mean: tf.Tensor, scale: tf.Tensor) -> tf.Tensor:
    """KL(N(mean, scale²) ‖ N(0, 1)) (Kingma and Welling, 2014): [B, D], [B, D] -> [B]."""
    require_shape(2, mean, scale)
    return tf.reduce_sum(0.5 * (tf.square(mean) + tf.square(scale) - 1.0) - tf.math.log(scale), axis=1)


def gaussian_negative_log_likelihood(targets: tf.Tensor, mean: tf.Tensor, scale: tf.Tensor) -> tf.Tensor:
    """−ln N(targets; mean, scale²) with one scalar scale: [B, D], [B, D], [] -> [B]."""
    require_shape(2, targets, mean)
    squared_error = tf.reduce_sum(tf.square(targets - mean), axis=1)
    return 0.5 * squared_error / tf.square(scale) + targets.shape[1] * (tf.math.log(scale) + HALF_LOG_TAU)


def info_nce(queries: tf.Tensor, own_keys: tf.Tensor, all_keys: tf.Tensor) -> tf.Tensor:
    """InfoNCE (van den Oord et al., 2018): [B, D], [B, D], [K, D] -> [B].

    Each query must pick its own key out of all keys.
    """
    require_shape(2, queries, own_keys)
    logits = tf.matmul(queries, all_keys, transpose_b=True)
    own_logits = tf.reduce_sum(queries * own_keys, axis=1)
    return tf.reduce_logsumexp(logits, axis=1) - own_logits


def regional_info_nce(queries: tf.Tensor, own_keys: tf.Tensor, other_keys: tf.Tensor) -> tf.Tensor:
    """InfoNCE in each of R regions: [B, R, D], [B, R, D], [K, R, D] -> [B, R].

    Each query must pick its own key, when that joins the other keys of the same region.
    """
    require_shape(3, queries, own_keys)
    own_logits = tf.reduce_sum(queries * own_keys, axis=2)
    other_logits = tf.einsum("brd,krd->brk", queries, other_keys)
    return tf.reduce_logsumexp(tf.concat([other_logits, own_logits[..., None]], axis=2), axis=2) - own_logits
