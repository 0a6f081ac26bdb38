"""A policy network of your own: a residual MLP.

ppo-db train --env CartPole-v1 --network examples.residual_network:Residual --network_settings '{"blocks": 3}'
"""

import math
from typing import Any

import tensorflow as tf

import ppo_db


class ResidualSettings(ppo_db.Settings):
    width: int = 64
    blocks: int = 2


class Residual(ppo_db.Network):
    Settings = ResidualSettings

    def __init__(self, spec: Any, settings: ResidualSettings, layers: Any) -> None:
        super().__init__(spec, settings, layers)
        self.inputs = math.prod(spec.observation.shape)
        self.first = layers.dense(self.inputs, settings.width)
        self.blocks = [layers.dense(settings.width, settings.width) for _ in range(settings.blocks)]

    def __call__(self, observations: tf.Tensor) -> tf.Tensor:
        features = self.first(tf.reshape(observations, (-1, self.inputs)))
        for block in self.blocks:
            features += block(tf.nn.relu(features))
        return tf.tanh(features)
