"""The Adam optimiser, and the clipping of gradients before it."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from ppo_db.models.module import Module

BETA1, BETA2 = 0.9, 0.999


class WeightGroup(NamedTuple):
    """Weights whose gradients are clipped together, by their global norm."""

    column: str  # The name under which the norm is logged
    weights: list[tf.Variable]
    max_norm: float  # 0 means no clipping


def _zeros_beside(weight: tf.Variable) -> tf.Variable:
    with tf.device(weight.device):  # One op updates a weight and its moments, so they must share a device.
        return tf.Variable(tf.zeros(weight.shape), trainable=False)


class Adam(Module):
    """Adam as TensorFlow 1 has it: ε is added to the root of the second moment before its bias is corrected."""

    def __init__(self, weights: dict[str, tf.Variable], epsilon: float) -> None:
        self._weights = weights
        self._epsilon = epsilon
        self.steps = tf.Variable(0, dtype=tf.int64, trainable=False)
        self.first, self.second = ({name: _zeros_beside(weight) for name, weight in weights.items()} for _ in range(2))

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

    def clip_and_apply(self, gradients: list[tf.Tensor], groups: list[WeightGroup], rate: tf.Tensor) -> list[tf.Tensor]:
        """Takes the gradients in the order of the groups' weights. Returns each group's norm before clipping."""
        clipped: list[tf.Tensor] = []
        norms = []
        for group in groups:
            own = gradients[len(clipped) : len(clipped) + len(group.weights)]
            norms.append(tf.linalg.global_norm(own))
            if group.max_norm:
                own, _ = tf.clip_by_global_norm(own, group.max_norm, norms[-1])
            clipped += own
        self.apply(clipped, rate)
        return norms
