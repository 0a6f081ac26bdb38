"""A bonus in one file: how badly a small autoencoder rebuilds the next observation's random features.

ppo-db train --bonus examples.autoencoder_bonus:AutoencoderBonus --code_width 16
"""

from typing import Any

import tensorflow as tf
from pydantic import Field

import ppo_db


class AutoencoderSettings(ppo_db.Settings):
    code_width: int = Field(32, ge=1)
    """The width of the autoencoder's middle layer."""


class AutoencoderBonus(ppo_db.Bonus):
    Settings = AutoencoderSettings

    def __init__(self, spec: Any, settings: AutoencoderSettings, layers: Any) -> None:
        super().__init__(spec, settings, layers)
        self.features = ppo_db.make_encoder(layers.frozen(), spec.observation, 128)
        self.squeeze = layers.precise().dense(128, settings.code_width)
        self.rebuild = layers.precise().dense(settings.code_width, 128)

    def embed(self, observations: Any) -> dict[str, tf.Tensor]:
        # The encoder is frozen, so once per rollout is enough.
        return {"features": tf.cast(self.features(observations.scaled), tf.float32)}

    def score(self, batch: Any) -> tf.Tensor:
        features = batch.next_observations.embedding("features")
        rebuilt = self.rebuild(tf.nn.relu(self.squeeze(features)))
        return tf.reduce_mean(tf.square(rebuilt - features), axis=1)

    def loss(self, batch: Any) -> ppo_db.BonusLoss:
        error = tf.reduce_mean(self.score(batch))
        return ppo_db.BonusLoss(error, {"rebuild_loss": error})
