"""Rewards from a network that is trained to score the expert's steps above the policy's."""

import tensorflow as tf

from ppo_db.bonuses.learned.base import LearnedReward, NetworkReward
from ppo_db.config.bonuses import learned as settings
from ppo_db.maths.imitation_losses import discrimination_loss, gradient_penalty
from ppo_db.models.batch import Transitions
from ppo_db.models.layers import LEAK, Layers
from ppo_db.models.step_networks import Perceptron

_GAIL_REWARDS = {"softplus": tf.nn.softplus, "logit": tf.identity, "probability": tf.sigmoid}


class PenalisedReward(NetworkReward):
    """One whose loss may have a gradient penalty."""

    def penalty(self, expert: tf.Tensor, policy: tf.Tensor, batch: Transitions) -> tf.Tensor:
        if not (weight := self.settings.gradient_penalty):
            return tf.zeros(())
        return weight * gradient_penalty(self.likeness, expert, policy, batch.uniform("between"))


class Gail(PenalisedReward):
    """A classifier of whose step it is (Ho and Ermon, 2016)."""

    Settings = settings.GailSettings

    def reward(self, steps: tf.Tensor) -> tf.Tensor:
        return _GAIL_REWARDS[self.settings.gail_reward](self.likeness(steps))

    def contrast(self, expert: tf.Tensor, policy: tf.Tensor, batch: Transitions) -> tf.Tensor:
        return discrimination_loss(self.likeness(expert), self.likeness(policy)) + self.penalty(expert, policy, batch)


class Wasserstein(PenalisedReward):
    """The function of bounded slope whose means differ most between the two (Arjovsky et al., 2017)."""

    Settings = settings.WassersteinSettings

    def build(self, layers: Layers) -> None:
        self.is_spectral = not self.settings.gradient_penalty
        super().build(layers)

    def reward(self, steps: tf.Tensor) -> tf.Tensor:
        return self.likeness(steps)

    def contrast(self, expert: tf.Tensor, policy: tf.Tensor, batch: Transitions) -> tf.Tensor:
        return tf.reduce_mean(self.likeness(policy) - self.likeness(expert)) + self.penalty(expert, policy, batch)


class LossSensitive(NetworkReward):
    """The expert is to lead by a margin that grows with the distance between two steps (Qi, 2017)."""

    Settings = settings.LossSensitiveSettings
    is_spectral = True

    def reward(self, steps: tf.Tensor) -> tf.Tensor:
        return self.likeness(steps)

    def contrast(self, expert: tf.Tensor, policy: tf.Tensor, batch: Transitions) -> tf.Tensor:
        margins = self.settings.margin_per_distance * tf.reduce_sum(tf.abs(expert - policy), axis=1)
        return tf.reduce_mean(tf.nn.leaky_relu(self.likeness(policy) - self.likeness(expert) + margins, LEAK))


class Energy(LearnedReward):
    """An autoencoder that is to reproduce only the expert's steps (Zhao et al., 2017). Its error is the cost."""

    Settings = settings.EnergySettings
    trains_image_features = False  # Trained ones would collapse, to be easy to reproduce.

    def build(self, layers: Layers) -> None:
        width = self.features.width
        self.autoencoder = Perceptron(layers, (width, *self.settings.reward_hidden, width))

    def reward(self, steps: tf.Tensor) -> tf.Tensor:
        features = self.features(steps)
        return -tf.reduce_mean(tf.square(self.autoencoder(features) - features), axis=1)

    def contrast(self, expert: tf.Tensor, policy: tf.Tensor, batch: Transitions) -> tf.Tensor:
        of_expert, of_policy = (-tf.reduce_mean(self.reward(steps)) for steps in (expert, policy))
        return of_expert + tf.nn.relu(self.settings.energy_margin - of_policy)
