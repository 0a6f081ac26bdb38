"""Rewards that pay for steps which are nearer to the expert's than to the policy's own, as measured by a kernel."""

import numpy as np
import tensorflow as tf

from ppo_db.bonuses.learned.base import LearnedReward, NetworkReward
from ppo_db.config.bonuses.learned import ReferenceSettings
from ppo_db.maths.imitation_losses import mean_kernel, squared_distances
from ppo_db.models.batch import Transitions
from ppo_db.models.layers import Layers
from ppo_db.models.module import Module

_LEAST_VARIANCE = 0.01
"""The lower limit of a kernel's variance. If most steps are equal, their median distance is 0."""
_VARIANCES_OF_CODES = [0.05, 0.25, 1.0]


class Witness(Module):
    """The witness function of MMD: a point's mean kernel to stored expert points, less that to stored policy points."""

    def __init__(self, layers: Layers, count: int, width: int) -> None:
        self.expert, self.policy = (layers.frozen().variable(np.zeros((count, width))) for _ in range(2))

    def __call__(self, points: tf.Tensor, variances: list[tf.Tensor]) -> tf.Tensor:
        return mean_kernel(points, self.expert, variances) - mean_kernel(points, self.policy, variances)

    def keep(self, expert: tf.Tensor, policy: tf.Tensor) -> None:
        self.expert.assign(expert)
        self.policy.assign(policy)


def _median(values: tf.Tensor) -> tf.Tensor:
    with tf.device("CPU"):  # It runs only once per rollout, so the copy to the host costs little.
        return tf.sort(tf.reshape(values, [-1]))[values.shape.num_elements() // 2]


class Gmmil(LearnedReward):
    """GMMIL (Kim and Park, 2018) uses Gaussian kernels as wide as the median distances. It trains nothing."""

    Settings = ReferenceSettings
    trains_image_features = False

    def build(self, layers: Layers) -> None:
        self.reference_steps = self.settings.reference_steps
        self.witness = Witness(layers, self.reference_steps, self.features.width)
        self.variances = layers.frozen().variable(np.ones(2))

    def refer_to(self, expert: tf.Tensor, policy: tf.Tensor) -> None:
        expert, policy = self.features(expert), self.features(policy)
        self.witness.keep(expert, policy)
        medians = [_median(squared_distances(expert, others)) for others in (policy, expert)]
        self.variances.assign(tf.maximum(medians, _LEAST_VARIANCE))

    def reward(self, steps: tf.Tensor) -> tf.Tensor:
        return self.witness(self.features(steps), tf.unstack(self.variances))

    def contrast(self, expert: tf.Tensor, policy: tf.Tensor, batch: Transitions) -> tf.Tensor:
        return tf.zeros(())


class LearnedKernel(NetworkReward):
    """Applies the kernels to codes that are trained to separate expert from policy, as in MMD GAN (Li et al., 2017)."""

    Settings = ReferenceSettings
    outputs = 16
    is_spectral = True

    def build(self, layers: Layers) -> None:
        super().build(layers)
        self.reference_steps = self.settings.reference_steps
        self.witness = Witness(layers, self.reference_steps, self.outputs)

    def refer_to(self, expert: tf.Tensor, policy: tf.Tensor) -> None:
        self.witness.keep(self.codes(expert), self.codes(policy))

    def reward(self, steps: tf.Tensor) -> tf.Tensor:
        return self.witness(self.codes(steps), _VARIANCES_OF_CODES)

    def contrast(self, expert: tf.Tensor, policy: tf.Tensor, batch: Transitions) -> tf.Tensor:
        """Returns minus the squared maximum mean discrepancy (MMD) between the two sets of codes."""
        expert, policy = (self.codes(steps[: self.reference_steps]) for steps in (expert, policy))
        between, among_expert, among_policy = (
            tf.reduce_mean(mean_kernel(*pair, _VARIANCES_OF_CODES))
            for pair in ((expert, policy), (expert, expert), (policy, policy))
        )
        return 2 * between - among_expert - among_policy
