"""Bonuses that pay for transitions which a learned forward model does not yet predict.

`icm` (Pathak et al., 2017) and `random-features` (Burda et al., 2019) pay the model's error. `disagreement` (Pathak et
al., 2019) pays the variance among several models.
"""

from typing import ClassVar

import tensorflow as tf

from ppo_db.bonuses.base import Bonus, BonusLoss
from ppo_db.bonuses.inverse_features import action_loss
from ppo_db.config.bonuses.stateless import DisagreementSettings, ForwardDynamicsSettings
from ppo_db.models.batch import Observations, Transitions
from ppo_db.models.encoders import EncoderStyle, feature_width, make_encoder
from ppo_db.models.initializers import unit_columns
from ppo_db.models.layers import Layers, ResidualBlock, float32, leaky_relu, mean_squared_error, standardised
from ppo_db.models.module import Module
from ppo_db_envs.spec import EnvSpec

BOOTSTRAP_SHARE = 0.8


class ForwardModel(Module):
    """Predicts the next observation's features."""

    def __init__(self, layers: Layers, spec: EnvSpec) -> None:
        width, actions = feature_width(layers, spec.observation), spec.action.size
        self.input = layers.dense(width + actions, width)
        self.blocks = [ResidualBlock(layers, width, actions) for _ in range(4)]
        self.output = layers.dense(width + actions, width)

    def __call__(self, features: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        hidden = leaky_relu(self.input(features, actions))
        for block in self.blocks:
            hidden = block(hidden, actions)
        return float32(self.output(hidden, actions))


class FeatureBonus(Bonus):
    """The base of these bonuses. Its encoder keeps its random initial weights, unless `trains_encoder` is set."""

    Settings: ClassVar[type[ForwardDynamicsSettings]] = ForwardDynamicsSettings
    trains_encoder = False

    def __init__(self, spec: EnvSpec, settings: ForwardDynamicsSettings, layers: Layers) -> None:
        super().__init__(spec, settings, layers)
        self.encoder = make_encoder(
            layers if self.trains_encoder else layers.frozen(),
            spec.observation,
            feature_width(layers, spec.observation),
            EncoderStyle(output_initializer=unit_columns),
        )

    def embed(self, observations: Observations) -> dict[str, tf.Tensor]:
        return {"features": self._encode(observations)}

    def latent(self, batch: Transitions) -> dict[str, tf.Tensor]:
        return {"mean": self._encode(batch.observations)}

    def _encode(self, observations: Observations) -> tf.Tensor:
        features = self.encoder(observations.scaled_for(self.encoder))
        return standardised(features, 1e-16) if self.settings.normalize_features else float32(features)

    @staticmethod
    def _embedded(batch: Transitions) -> tuple[tf.Tensor, tf.Tensor]:
        return batch.observations.embedding("features"), batch.next_observations.embedding("features")


class RandomFeatures(FeatureBonus):
    """Pays the forward model's squared error, in the features of a fixed random encoder."""

    def __init__(self, spec: EnvSpec, settings: ForwardDynamicsSettings, layers: Layers) -> None:
        super().__init__(spec, settings, layers)
        self.forward = ForwardModel(layers, spec)

    def score(self, batch: Transitions) -> tf.Tensor:
        features, next_features = self._embedded(batch)
        return mean_squared_error(self.forward(features, batch.action_vectors), next_features)

    def loss(self, batch: Transitions) -> BonusLoss:
        error = tf.reduce_mean(self.score(batch))
        return BonusLoss(error, {"forward_loss": error}, batch.observations.embedding("features"))


class Icm(RandomFeatures):
    """Pays the forward model's squared error, in features that are trained to tell which action was taken."""

    trains_encoder = True

    def __init__(self, spec: EnvSpec, settings: ForwardDynamicsSettings, layers: Layers) -> None:
        super().__init__(spec, settings, layers)
        width = feature_width(layers, spec.observation)
        self.inverse_hidden = layers.dense(2 * width, width, unit_columns)
        self.inverse_output = layers.precise().dense(width, spec.action.size, unit_columns)

    def loss(self, batch: Transitions) -> BonusLoss:
        # The features change with every gradient step, so the embeddings serve only for scoring.
        features, next_features = self._encode(batch.observations), self._encode(batch.next_observations)
        prediction = self.forward(tf.stop_gradient(features), batch.action_vectors)
        forward = tf.reduce_mean(mean_squared_error(prediction, tf.stop_gradient(next_features)))
        guess = self.inverse_output(tf.nn.relu(self.inverse_hidden(features, next_features)))
        inverse = tf.reduce_mean(action_loss(guess, batch, self.spec.action))
        return BonusLoss(forward + inverse, {"forward_loss": forward, "inverse_loss": inverse}, features)


class Disagreement(FeatureBonus):
    """Pays the variance among the predictions of several forward models, each trained on a random share of the data."""

    Settings = DisagreementSettings

    def __init__(self, spec: EnvSpec, settings: DisagreementSettings, layers: Layers) -> None:
        super().__init__(spec, settings, layers)
        self.ensemble = [ForwardModel(layers, spec) for _ in range(settings.ensemble_size)]

    def score(self, batch: Transitions) -> tf.Tensor:
        return tf.reduce_mean(tf.math.reduce_variance(self._predictions(batch), axis=1), axis=1)

    def loss(self, batch: Transitions) -> BonusLoss:
        features, next_features = self._embedded(batch)
        errors = mean_squared_error(self._predictions(batch), next_features[:, None])
        chosen = float32(batch.uniform("bootstrap", len(self.ensemble)) < BOOTSTRAP_SHARE)
        total = tf.reduce_mean(tf.reduce_sum(errors * chosen, axis=1)) / BOOTSTRAP_SHARE
        return BonusLoss(total, {"forward_loss": total}, features)

    def _predictions(self, batch: Transitions) -> tf.Tensor:
        """Returns every model's prediction: [B, models, features]."""
        features = batch.observations.embedding("features")
        return tf.stack([model(features, batch.action_vectors) for model in self.ensemble], axis=1)
