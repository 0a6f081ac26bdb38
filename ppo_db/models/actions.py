"""Turns actions into vectors that a network can take as input."""

import tensorflow as tf

from ppo_db_envs.spec import ActionSpec


def action_vectors(spec: ActionSpec, actions: tf.Tensor) -> tf.Tensor:
    """Returns [B, action size]: one-hot choices, or clipped continuous actions, mapped to ±1 if `spec.scaled`."""
    if spec.choices:
        each = tf.one_hot(actions, max(spec.choices))
        if len(set(spec.choices)) == 1:
            return tf.reshape(each, (-1, spec.size))
        return tf.concat([each[:, index, :count] for index, count in enumerate(spec.choices)], axis=1)
    if spec.is_discrete:
        return tf.one_hot(actions, spec.size)
    clipped = tf.clip_by_value(actions, spec.low, spec.high)
    if not spec.scaled:
        return clipped
    centre, reach = spec.centre_and_reach()
    return (clipped - centre) / reach
