"""Features that learn to tell which action a step took, and so leave out what the agent cannot affect."""

from typing import Any

import tensorflow as tf

from ppo_db.bonuses.base import BonusLoss
from ppo_db.bonuses.memory import MemoryBonus
from ppo_db.models.batch import Observations, Transitions
from ppo_db.models.distributions import distribution_type
from ppo_db.models.encoders import make_encoder
from ppo_db.models.layers import Layers, float32, mean_squared_error
from ppo_db.models.module import Module
from ppo_db_envs.spec import ActionSpec, EnvSpec

HIDDEN_WIDTH = 256


def action_loss(guess: tf.Tensor, batch: Transitions, spec: ActionSpec) -> tf.Tensor:
    """Returns the cross-entropy of guessed logits, or the squared error of guessed continuous actions: [B]."""
    if spec.is_discrete:
        return -distribution_type(spec)(guess).log_prob(batch.actions)
    return mean_squared_error(guess, batch.action_vectors)


class InverseFeatures(Module):
    """An encoder, and the inverse-dynamics model that trains it (Pathak et al., 2017)."""

    def __init__(self, layers: Layers, spec: EnvSpec, width: int) -> None:
        self.encoder = make_encoder(layers, spec.observation, width)
        self.hidden = layers.dense(2 * width, HIDDEN_WIDTH)
        self.output = layers.precise().dense(HIDDEN_WIDTH, spec.action.size)
        self._action = spec.action

    def __call__(self, observations: Observations) -> tf.Tensor:
        return float32(self.encoder(observations.scaled_for(self.encoder)))

    def loss(self, before: tf.Tensor, after: tf.Tensor, batch: Transitions) -> tf.Tensor:
        """Returns the mean error in guessing the action from the features before and after it."""
        guess = self.output(tf.nn.relu(self.hidden(before, after)))
        return tf.reduce_mean(action_loss(guess, batch, self._action))


class InverseFeatureBonus(MemoryBonus):
    """The base of E3B and NGU, which compare an episode's observations by such features, called their keys."""

    def __init__(self, spec: EnvSpec, settings: Any, layers: Layers) -> None:
        super().__init__(spec, settings, layers)
        self.features = InverseFeatures(layers, spec, settings.key_width)

    def keys(self, observations: Observations) -> tf.Tensor:
        return self.features(observations)

    def encode(self, observations: Observations) -> dict[str, tf.Tensor]:
        return {"keys": self.keys(observations)}

    def loss(self, batch: Transitions) -> BonusLoss:
        before, after = self.keys(batch.observations), self.keys(batch.next_observations)
        inverse = self.features.loss(before, after, batch)
        return BonusLoss(inverse, {"inverse_loss": inverse}, before)
