"""Actions as the inputs of a network."""

import tensorflow as tf

from ppo_db_envs.spec import ActionSpec


def action_vectors(spec: ActionSpec, actions: tf.Tensor) -> tf.Tensor:
    """[B, action size]: one-hot choices, or continuous actions as the env received them."""
    if spec.is_discrete:
        return tf.one_hot(actions, spec.size)
    return tf.clip_by_value(actions, spec.low, spec.high)
