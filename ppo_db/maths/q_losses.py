"""The targets and losses of Q learning. `discounts` are γ^m for a window of m steps, and 0 after a terminal."""

import tensorflow as tf

from ppo_db.maths.shapes import require_shape


def of_actions(per_action: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
    """Each row's entry for its action: [B, A] or [B, A, atoms], and [B] -> [B] or [B, atoms]."""
    chosen = tf.one_hot(actions, per_action.shape[1])  # A gather's gradient would add in any order on a GPU.
    return tf.reduce_sum(per_action * (chosen if per_action.shape.rank == 2 else chosen[:, :, None]), axis=1)


def huber(errors: tf.Tensor) -> tf.Tensor:
    """The Huber loss, x²/2 within ±1 and |x| − ½ beyond: [B] -> [B]."""
    require_shape(1, errors)
    slopes = tf.stop_gradient(tf.clip_by_value(errors, -1.0, 1.0))
    return slopes * (errors - 0.5 * slopes)


def squared_error(values: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """The squared error of each value: [B], [B] -> [B]."""
    require_shape(1, values, targets)
    return tf.square(values - targets)


def bootstrapped(returns: tf.Tensor, discounts: tf.Tensor, next_values: tf.Tensor) -> tf.Tensor:
    """The temporal-difference target, which carries no gradient: [B] each -> [B]."""
    require_shape(1, returns, discounts, next_values)
    return tf.stop_gradient(returns + discounts * next_values)


def q_target(returns: tf.Tensor, discounts: tf.Tensor, next_q: tf.Tensor, choosing_q: tf.Tensor) -> tf.Tensor:
    """The target that takes `next_q` of the action with the highest `choosing_q`: [B], [B], [B, A], [B, A] -> [B].

    In DQN (Mnih et al., 2015) both come from the target network. In Double DQN (van Hasselt et al., 2016) `choosing_q`
    comes from the online network.
    """
    require_shape(2, next_q, choosing_q)
    return bootstrapped(returns, discounts, of_actions(next_q, tf.argmax(choosing_q, axis=1)))


def action_gap(q: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
    """How much worse each action is than the best (Bellemare et al., 2016): [B, A], [B] -> [B]."""
    require_shape(2, q)
    return tf.stop_gradient(tf.reduce_max(q, axis=1) - of_actions(q, actions))


def persistent_gap(q: tf.Tensor, next_q: tf.Tensor, actions: tf.Tensor, discounts: tf.Tensor) -> tf.Tensor:
    """The smaller of an action's gaps at this state and the next, where a terminal state's gap is 0: [B]."""
    require_shape(2, q, next_q)
    return tf.minimum(action_gap(q, actions), tf.where(discounts > 0, action_gap(next_q, actions), 0.0))


def categorical_target(
    returns: tf.Tensor, discounts: tf.Tensor, next_probabilities: tf.Tensor, atoms: tf.Tensor
) -> tf.Tensor:
    """C51's projection (Bellemare et al., 2017): [B], [B], [B, N] and evenly spaced atoms [N] -> [B, N].

    Each moved atom shares its mass between its two neighbours, by how near it is to them.
    """
    require_shape(1, returns, discounts)
    moved = tf.clip_by_value(returns[:, None] + discounts[:, None] * atoms, atoms[0], atoms[-1])
    places = (moved - atoms[0]) / (atoms[1] - atoms[0])
    count, width = next_probabilities.shape
    lower = tf.minimum(tf.floor(places), width - 2)  # The limit keeps `lower + 1` within the atoms.
    upper_mass = next_probabilities * (places - lower)
    cells = tf.cast(lower, tf.int64) + width * tf.range(count, dtype=tf.int64)[:, None]
    masses, cells = tf.stack([next_probabilities - upper_mass, upper_mass]), tf.stack([cells, cells + 1])
    return tf.stop_gradient(tf.reshape(tf.math.unsorted_segment_sum(masses, cells, count * width), (count, width)))


def cross_entropy(targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """[B, N], [B, N] -> [B]."""
    require_shape(2, targets, logits)
    return -tf.reduce_sum(targets * tf.nn.log_softmax(logits), axis=1)
