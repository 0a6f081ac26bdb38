"""Adam as TensorFlow 1 has it: ε is added to the root of the uncorrected second moment."""

from collections.abc import Sequence

import tensorflow as tf

from ppo_db.models.module import Module

BETA1, BETA2 = 0.9, 0.999


class Adam(Module):
    """An optimiser of these weights. Its own weights, as a module, are its step count and moments."""

    def __init__(self, weights: dict[str, tf.Variable], epsilon: float) -> None:
        self._weights = weights
        self._epsilon = epsilon
        self.steps = tf.Variable(0, dtype=tf.int64, trainable=False)
        self.first, self.second = (
            {name: tf.Variable(tf.zeros(weight.shape), trainable=False) for name, weight in weights.items()}
            for _ in range(2)
        )

    def apply(self, gradients: Sequence[tf.Tensor], rate: tf.Tensor) -> None:
        steps = tf.cast(self.steps.assign_add(1), tf.float32)
        powers = {"beta1_power": BETA1**steps, "beta2_power": BETA2**steps}
        for (name, weight), gradient in zip(self._weights.items(), gradients, strict=True):
            tf.raw_ops.ResourceApplyAdam(
                var=weight.handle,
                m=self.first[name].handle,
                v=self.second[name].handle,
                grad=gradient,
                lr=rate,
                beta1=BETA1,
                beta2=BETA2,
                epsilon=self._epsilon,
                **powers,
            )
