"""The losses of rewards that are learned from demonstrations. A higher score means more like the expert."""

import math
from collections.abc import Callable

import tensorflow as tf

from ppo_db.maths.shapes import require_shape


def discrimination_loss(expert: tf.Tensor, policy: tf.Tensor, smoothing: float = 0.0) -> tf.Tensor:
    """GAIL's loss (Ho and Ermon, 2016) from logits: [B], [B] -> []. The labels are 1 − `smoothing` and `smoothing`."""
    require_shape(1, expert, policy)
    losses = tf.nn.softplus(-expert) + tf.nn.softplus(policy)
    return tf.reduce_mean(losses + smoothing * (expert - policy))


def gradient_penalty(
    score: Callable[[tf.Tensor], tf.Tensor], expert: tf.Tensor, policy: tf.Tensor, shares: tf.Tensor
) -> tf.Tensor:
    """(‖∇ score‖ − 1)² at a point between each pair (Gulrajani et al., 2017): [B, D], [B, D], [B] -> []."""
    require_shape(2, expert, policy)
    between = policy + shares[:, None] * (expert - policy)
    with tf.GradientTape() as tape:
        tape.watch(between)
        scores = score(between)
    slopes = tf.sqrt(tf.reduce_sum(tf.square(tape.gradient(scores, between)), axis=1) + 1e-12)
    return tf.reduce_mean(tf.square(slopes - 1))


def squared_distances(rows: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    """The squared distance from each row to each column: [A, D], [B, D] -> [A, B]."""
    lengths = tf.reduce_sum(tf.square(rows), axis=1)[:, None] + tf.reduce_sum(tf.square(columns), axis=1)
    return tf.nn.relu(lengths - 2 * tf.matmul(rows, columns, transpose_b=True))


def mean_kernel(rows: tf.Tensor, columns: tf.Tensor, variances: list[tf.Tensor] | list[float]) -> tf.Tensor:
    """Each row's mean over the columns of Σ exp(−distance² / (2 · variance)): [A, D], [B, D] -> [A]."""
    distances = squared_distances(rows, columns)
    return sum(tf.reduce_mean(tf.exp(distances * (-0.5 / variance)), axis=1) for variance in variances)


def cosine_costs(rows: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    """1 − the cosine of the angle between each row and each column: [A, D], [B, D] -> [A, B]."""
    return 1 - tf.matmul(tf.math.l2_normalize(rows, axis=1), tf.math.l2_normalize(columns, axis=1), transpose_b=True)


def transport_potentials(costs: tf.Tensor, epsilon: float, iterations: int) -> tf.Tensor:
    """Sinkhorn's iteration for uniform marginals, in logarithms: [A, B] -> the columns' potentials [B]."""
    gains = tf.stop_gradient(-costs / epsilon)

    def iterate(done: tf.Tensor, potentials: tf.Tensor) -> list[tf.Tensor]:
        return [done + 1, potentials - tf.reduce_logsumexp(tf.nn.log_softmax(gains + potentials), axis=0) + log_ratio]

    log_ratio = math.log(costs.shape[0] / costs.shape[1])
    return tf.while_loop(lambda done, _: done < iterations, iterate, [tf.constant(0), tf.zeros(costs.shape[1])])[1]


def transport_costs(costs: tf.Tensor, potentials: tf.Tensor, epsilon: float) -> tf.Tensor:
    """Each row's cost under the transport plan, per unit of its mass: [A, B], [B] -> [A]. The plan has no gradient."""
    return tf.reduce_sum(tf.stop_gradient(tf.nn.softmax(potentials - costs / epsilon)) * costs, axis=1)


def envelope_loss(values: tf.Tensor, returns: tf.Tensor, weight: float) -> tf.Tensor:
    """BAIL's squared error (Chen et al., 2020), `weight` times larger where a value is too low: [B], [B] -> [B]."""
    require_shape(1, values, returns)
    return tf.square(values - returns) * tf.where(values >= returns, 1.0, weight)
