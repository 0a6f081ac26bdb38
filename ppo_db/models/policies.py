"""Policies: a body, an optional GRU, and heads for actions and values."""

import abc
import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from ppo_db.models.distributions import Distribution, distribution_type
from ppo_db.models.encoders import EncoderStyle, make_encoder
from ppo_db.models.initializers import Initializer, orthogonal, unit_columns
from ppo_db.models.layers import Layers
from ppo_db.models.module import Module
from ppo_db.models.recurrent import Gru
from ppo_db_envs.spec import EnvSpec


class PolicyOutput(NamedTuple):
    distribution: Distribution
    values: tf.Tensor  # [B, value heads]
    memory: tf.Tensor  # [B, memory width], after the step


class Policy(Module, abc.ABC):
    """Maps scaled observations to action distributions and values."""

    def __init__(self, spec: EnvSpec, layers: Layers, value_heads: int = 1, recurrent: bool = False) -> None:
        self._spec = spec
        self._layers = layers
        self._recurrent = recurrent
        self.value_heads = value_heads
        self.memory_width = 0
        self.distribution = distribution_type(spec.action)
        self._build(layers)

    def __call__(self, observations: tf.Tensor, memory: tf.Tensor | None = None) -> PolicyOutput:
        """One step of B envs. A recurrent policy also needs their `memory`."""
        features = self._body(observations)
        if self._recurrent:
            features = memory = self.gru(features, memory)
        return self._outputs(features, memory)

    def unroll(self, observations: tf.Tensor, memory: tf.Tensor, starts: tf.Tensor) -> PolicyOutput:
        """A recurrent policy over whole segments, shaped as for `Gru.unroll`."""
        states = self.gru.unroll(self._body(observations), memory, starts)
        return self._outputs(states, states)

    def split_weights(self) -> tuple[list[tf.Variable], list[tf.Variable]]:
        """The weights that actions depend on, and those that only values do."""
        named = self.named_weights()
        critic = [name for name in named if name.startswith(("value", "critic"))]
        return [named[name] for name in named if name not in critic], [named[name] for name in critic]

    @abc.abstractmethod
    def _build(self, layers: Layers) -> None: ...

    @abc.abstractmethod
    def _body(self, observations: tf.Tensor) -> tf.Tensor: ...

    def _branches(self, features: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """What the action head and the value head read."""
        return features, features

    def _add_memory(self, width: int) -> None:
        if self._recurrent:
            self.gru = Gru(self._layers, width, width)
            self.memory_width = width

    def _add_heads(self, width: int, action_initializer: Initializer, value_initializer: Initializer) -> None:
        precise, action = self._layers.precise(), self._spec.action
        self.logits = precise.dense(width, action.size, action_initializer)  # Means, if actions are continuous.
        self.log_std = None if action.is_discrete else precise.variable(np.zeros(action.size))
        self.value = precise.dense(width, self.value_heads, value_initializer)

    def _outputs(self, features: tf.Tensor, memory: tf.Tensor) -> PolicyOutput:
        for_actions, for_values = self._branches(features)
        parameters = self.logits(for_actions)
        if self.log_std is not None:
            parameters = tf.concat([parameters, tf.zeros_like(parameters) + self.log_std], axis=1)
        return PolicyOutput(self.distribution(parameters), self.value(for_values), memory)


class CnnPolicy(Policy):
    """The original's policy: its encoder, and two hidden layers."""

    def _build(self, layers: Layers) -> None:
        style = EncoderStyle(output_initializer=unit_columns)
        self.encoder = make_encoder(layers, self._spec.observation, 512, style)
        self.hidden1 = layers.dense(512, 512, unit_columns)
        self.hidden2 = layers.dense(512, 512, unit_columns)
        self._add_memory(512)
        self._add_heads(512, unit_columns, unit_columns)

    def _body(self, observations: tf.Tensor) -> tf.Tensor:
        return tf.nn.relu(self.hidden2(tf.nn.relu(self.hidden1(self.encoder(observations)))))


class NaturePolicy(Policy):
    """The CNN of DQN, initialised as Stable-Baselines3 does."""

    def _build(self, layers: Layers) -> None:
        style = EncoderStyle(tf.nn.relu, orthogonal(), orthogonal())
        self.encoder = make_encoder(layers, self._spec.observation, 512, style)
        self._add_memory(512)
        self._add_heads(512, orthogonal(0.01), orthogonal(1.0))

    def _body(self, observations: tf.Tensor) -> tf.Tensor:
        return tf.nn.relu(self.encoder(observations))


class RndPolicy(Policy):
    """The policy of RND and Curiosity-Bottleneck. The GRU takes the place of its 448-wide layer."""

    def _build(self, layers: Layers) -> None:
        style = EncoderStyle(tf.nn.relu, orthogonal(), orthogonal(), last_kernel=4)
        self.encoder = make_encoder(layers, self._spec.observation, 256, style)
        self.hidden = None if self._recurrent else layers.dense(256, 448, orthogonal())
        self._add_memory(256)
        width = self.memory_width or 448
        self.actor = layers.dense(width, width, orthogonal(0.1))
        self.critic = layers.dense(width, width, orthogonal(0.1))
        self._add_heads(width, orthogonal(0.01), orthogonal(0.01))

    def _body(self, observations: tf.Tensor) -> tf.Tensor:
        features = tf.nn.relu(self.encoder(observations))
        return features if self.hidden is None else tf.nn.relu(self.hidden(features))

    def _branches(self, features: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        actor, critic = (tf.nn.relu(branch(features)) for branch in (self.actor, self.critic))
        return tf.cast(features, actor.dtype) + actor, tf.cast(features, critic.dtype) + critic


class MlpPolicy(Policy):
    """Separate tanh towers for actions and values. With a GRU, they share it and their first layer."""

    WIDTH = 64

    def _build(self, layers: Layers) -> None:
        self._inputs = math.prod(self._spec.observation.shape)
        first_layer = [self._inputs]
        shared, separate = (first_layer, [self.WIDTH]) if self._recurrent else ([], [*first_layer, self.WIDTH])
        self.shared, self.actor, self.critic = (
            [layers.dense(inputs, self.WIDTH, orthogonal()) for inputs in widths]
            for widths in (shared, separate, separate)
        )
        self._add_memory(self.WIDTH)
        self._add_heads(self.WIDTH, orthogonal(0.01), orthogonal(1.0))

    def _body(self, observations: tf.Tensor) -> tf.Tensor:
        return self._tower(self.shared, tf.reshape(observations, (-1, self._inputs)))

    def _branches(self, features: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return self._tower(self.actor, features), self._tower(self.critic, features)

    @staticmethod
    def _tower(tower: list, features: tf.Tensor) -> tf.Tensor:
        for layer in tower:
            features = tf.tanh(layer(features))
        return features


POLICIES: dict[str, type[Policy]] = {
    "cnn": CnnPolicy,
    "nature": NaturePolicy,
    "rnd": RndPolicy,
    "mlp": MlpPolicy,
}
