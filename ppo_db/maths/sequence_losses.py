"""The losses of ACER and PCL, on B sequences of L steps.

`discounts` are γ, or 0 after a terminal. `continues` is 1 where the next entry is the same episode's next step, and
0 at a time-out, a terminal and the sequence's end.
"""

import tensorflow as tf

from ppo_db.maths.shapes import require_shape


def retrace(
    rewards: tf.Tensor,
    discounts: tf.Tensor,
    continues: tf.Tensor,
    q: tf.Tensor,
    next_values: tf.Tensor,
    traces: tf.Tensor,
) -> tf.Tensor:
    """Retrace (Munos et al., 2016): G_t = r_t + Γ_t · (V_{t+1} + c_{t+1} · (G_{t+1} − Q_{t+1})). All are [B, L]."""
    require_shape(2, rewards, discounts, continues, q, next_values, traces)
    next_q, next_traces = (tf.pad(part[:, 1:], [(0, 0), (0, 1)]) for part in (q, traces))
    carried = discounts * continues * next_traces
    own = rewards + discounts * next_values - carried * next_q
    # G_t = own_t + carried_t · G_{t+1}. Each pass doubles the steps that `own` covers, so there are log L of them.
    reach = 1
    while reach < rewards.shape[1]:
        later_own, later_carried = (tf.pad(part[:, reach:], [(0, 0), (0, reach)]) for part in (own, carried))
        own, carried, reach = own + carried * later_own, carried * later_carried, 2 * reach
    return tf.stop_gradient(own)


def truncated_gain(log_probs: tf.Tensor, ratios: tf.Tensor, advantages: tf.Tensor, limit: float) -> tf.Tensor:
    """The first term of ACER's objective (Wang et al., 2017), for the action that was taken: [B] each -> [B]."""
    require_shape(1, log_probs, ratios, advantages)
    return tf.stop_gradient(tf.minimum(limit, ratios) * advantages) * log_probs


def correction_gain(logits: tf.Tensor, acting_logits: tf.Tensor, advantages: tf.Tensor, limit: float) -> tf.Tensor:
    """The second term of ACER's objective, which corrects for the truncation over all actions: [B, A] each -> [B]."""
    require_shape(2, logits, acting_logits, advantages)
    excess = tf.nn.relu(tf.nn.softmax(logits) - limit * tf.nn.softmax(acting_logits))
    return tf.reduce_sum(tf.stop_gradient(excess * advantages) * tf.nn.log_softmax(logits), axis=1)


def within_trust_region(gains: tf.Tensor, divergences: tf.Tensor, limit: float) -> tf.Tensor:
    """The direction nearest to `gains` whose product with `divergences` is at most `limit`: [B, P] each -> [B, P].

    The two are the gradients of ACER's objective and of a KL divergence, with respect to a distribution's parameters.
    """
    require_shape(2, gains, divergences)
    excess = tf.nn.relu(tf.reduce_sum(gains * divergences, axis=1, keepdims=True) - limit)
    length = tf.reduce_sum(tf.square(divergences), axis=1, keepdims=True)
    return tf.stop_gradient(gains - tf.math.divide_no_nan(excess, length) * divergences)


def path_errors(step_errors: tf.Tensor, continues: tf.Tensor, gamma: float, window: int) -> tf.Tensor:
    """PCL's inconsistency (Nachum et al., 2017) of the path of up to `window` steps from each step: [B, L].

    A path's error is the discounted sum of its steps' errors r − α · log π + Γ · V(s′) − V(s), since the values
    between its ends cancel.
    """
    require_shape(2, step_errors, continues)
    errors = step_errors
    for _ in range(min(window, step_errors.shape[1]) - 1):
        errors = step_errors + gamma * continues * tf.pad(errors[:, 1:], [(0, 0), (0, 1)])
    return errors
