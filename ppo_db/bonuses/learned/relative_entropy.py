"""Relative-entropy inverse RL pays a linear function of a step's features (Boularias et al., 2011)."""

import math

import tensorflow as tf

from ppo_db.bonuses.learned.base import LearnedReward
from ppo_db.models.batch import Transitions
from ppo_db.models.layers import Layers


class RelativeEntropy(LearnedReward):
    """Learns a unit vector such that the policy's steps, weighted by exp(reward), have the expert's mean features."""

    trains_image_features = False

    def build(self, layers: Layers) -> None:
        # The vector starts short, so that a few steps of Adam can turn it in any direction.
        self.direction = layers.variable(0.01 * layers.rng.standard_normal(self.features.width))

    def reward(self, steps: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(self.features(steps) * tf.math.l2_normalize(self.direction), axis=1)

    def contrast(self, expert: tf.Tensor, policy: tf.Tensor, batch: Transitions) -> tf.Tensor:
        return tf.reduce_logsumexp(self.reward(policy)) - math.log(batch.size) - tf.reduce_mean(self.reward(expert))
