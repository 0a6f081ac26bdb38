"""Rewards that pay for steps which a trained network takes for the expert's rather than the policy's."""

import tensorflow as tf

from ppo_db.bonuses.learned.base import LearnedReward, NetworkReward
from ppo_db.config.bonuses import learned as settings
from ppo_db.maths.imitation_losses import discrimination_loss, gradient_penalty
from ppo_db.models.batch import Transitions
from ppo_db.models.layers import LEAK, Layers
from ppo_db.models.step_networks import Perceptron

_GAIL_REWARDS = {"softplus": tf.nn.softplus, "logit": tf.identity, "probability": tf.sigmoid}


class GradientPenaltyReward(NetworkReward):
    """The base of rewards whose loss includes a gradient penalty, if the setting `gradient_penalty` is not 0."""

    def penalty(self, expert: tf.Tensor, policy: tf.Tensor, batch: Transitions) -> tf.Tensor:
        if not (weight := self.settings.gradient_penalty):
            return tf.zeros(())
        return weight * gradient_penalty(self.likeness, expert, policy, batch.uniform("between"))


class Gail(GradientPenaltyReward):
    """GAIL (Ho and Ermon, 2016) trains a classifier to tell the expert's steps from the policy's, and pays by it."""

    Settings = settings.GailSettings

    def reward(self, steps: tf.Tensor) -> tf.Tensor:
        return _GAIL_REWARDS[self.settings.gail_reward](self.likeness(steps))

    def contrast(self, expert: tf.Tensor, policy: tf.Tensor, batch: Transitions) -> tf.Tensor:
        return discrimination_loss(self.likeness(expert), self.likeness(policy)) + self.penalty(expert, policy, batch)


class Wasserstein(GradientPenaltyReward):
    """Pays a function of bounded slope, trained to rate the expert above the policy (Arjovsky et al., 2017)."""

    Settings = settings.WassersteinSettings

    def build(self, layers: Layers) -> None:
        self.is_spectral = not self.settings.gradient_penalty
        super().build(layers)

    def contrast(self, expert: tf.Tensor, policy: tf.Tensor, batch: Transitions) -> tf.Tensor:
        return tf.reduce_mean(self.likeness(policy) - self.likeness(expert)) + self.penalty(expert, policy, batch)


class LossSensitive(NetworkReward):
    """Trains the expert's step to outscore the policy's, by a margin that grows with their distance (Qi, 2017)."""

    Settings = settings.LossSensitiveSettings
    is_spectral = True

    def contrast(self, expert: tf.Tensor, policy: tf.Tensor, batch: Transitions) -> tf.Tensor:
        margins = self.settings.margin_per_distance * tf.reduce_sum(tf.abs(expert - policy), axis=1)
        return tf.reduce_mean(tf.nn.leaky_relu(self.likeness(policy) - self.likeness(expert) + margins, LEAK))


class Energy(LearnedReward):
    """Pays minus the error of an autoencoder that learns to reproduce only the expert's steps (Zhao et al., 2017)."""

    Settings = settings.EnergySettings
    trains_image_features = False  # Trained features would collapse to a constant, which is easy to reproduce.

    def build(self, layers: Layers) -> None:
        width = self.features.width
        self.autoencoder = Perceptron(layers, (width, *self.settings.reward_hidden, width))

    def reward(self, steps: tf.Tensor) -> tf.Tensor:
        features = self.features(steps)
        return -tf.reduce_mean(tf.square(self.autoencoder(features) - features), axis=1)

    def contrast(self, expert: tf.Tensor, policy: tf.Tensor, batch: Transitions) -> tf.Tensor:
        expert_error, policy_error = (-tf.reduce_mean(self.reward(steps)) for steps in (expert, policy))
        return expert_error + tf.nn.relu(self.settings.energy_margin - policy_error)
