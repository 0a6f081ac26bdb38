"""Actor-critic networks: a body, an optional GRU, and heads for actions and values."""

import abc
import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ppo_db.config.networks import network_class, network_settings
from ppo_db.config.run_config import Config
from ppo_db.errors import UsageError, described
from ppo_db.models.distributions import SquashedForRatios, distribution_type, only_legal, sampling_noise
from ppo_db.models.encoders import CONVOLUTIONS, EncoderStyle, GridEncoder, make_encoder
from ppo_db.models.initializers import Initializer, orthogonal, unit_columns
from ppo_db.models.layers import Activation, ContrastConvolution, Convolution, Dense, LayerNorm, Layers, leaky_relu
from ppo_db.models.module import Module
from ppo_db.models.network import Network
from ppo_db.models.policy import Policy
from ppo_db.models.recurrent import Gru
from ppo_db_envs.spec import EnvSpec


class PolicyOutput(NamedTuple):
    distribution: Any  # An instance of a class in distributions.py
    values: tf.Tensor  # [B, value heads]
    memory: tf.Tensor  # [B, memory width], after the step


class ActorCritic(Policy):
    """Maps scaled observations to action distributions and values."""

    USUAL_HIDDEN: tuple[int, ...] = (512,)

    def __init__(
        self,
        spec: EnvSpec,
        layers: Layers,
        value_heads: int = 1,
        recurrent: bool = False,
        hidden: Sequence[int] = (),
        activation: Activation | None = None,
    ) -> None:
        self._hidden = tuple(hidden) or self.USUAL_HIDDEN
        self._activation = activation
        self._spec = spec
        self._layers = layers
        self._recurrent = recurrent
        self.value_heads = value_heads
        self.memory_width = 0
        self.distribution = distribution_type(spec.action)
        self._build(layers)

    def __call__(self, observations: tf.Tensor, memory: tf.Tensor | None = None) -> PolicyOutput:
        """Computes one step of B envs. A recurrent policy also needs their `memory`."""
        features = self._body(observations)
        if self._recurrent:
            features = memory = self.gru(features, memory)
        return self._outputs(observations, features, memory)

    def draw_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return sampling_noise(self._spec.action, rng, shape)

    def decide(self, observations: tf.Tensor, memory: tf.Tensor, noise: tf.Tensor) -> tuple[tf.Tensor, ...]:
        distribution, values, memory = self(observations, memory)
        actions = distribution.sample(noise)
        return actions, distribution.log_prob(actions), values, memory

    def unroll(self, observations: tf.Tensor, memory: tf.Tensor, starts: tf.Tensor) -> PolicyOutput:
        """Runs a recurrent policy over whole segments of steps, shaped as for `Gru.unroll`."""
        states = self.gru.unroll(self._body(observations), memory, starts)
        return self._outputs(observations, states, states)

    def split_weights(self) -> tuple[list[tf.Variable], list[tf.Variable]]:
        """Returns the weights that actions depend on, and then those that only values depend on."""
        critic = [weight for layer in [*self._critic_branch(), self.value] for weight in layer.trainable_weights()]
        critic_ids = set(map(id, critic))
        return [weight for weight in self.trainable_weights() if id(weight) not in critic_ids], critic

    @abc.abstractmethod
    def _build(self, layers: Layers) -> None: ...

    @abc.abstractmethod
    def _body(self, observations: tf.Tensor) -> tf.Tensor: ...

    def _branches(self, features: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the inputs of the action head and of the value head."""
        return features, features

    def _critic_branch(self) -> list[Module]:
        """Returns the layers of `_branches` that only the value head depends on."""
        return []

    def _add_memory(self, width: int) -> None:
        if self._recurrent:
            self.gru = Gru(self._layers, width, width)
            self.memory_width = width

    def _add_heads(self, width: int, action_initializer: Initializer, value_initializer: Initializer) -> None:
        precise, action = self._layers.precise(), self._spec.action
        self.logits = precise.dense(width, action.size, action_initializer)  # Means, if actions are continuous.
        self.log_std = None if action.is_discrete else precise.variable(np.zeros(action.size))
        self.value = precise.dense(width, self.value_heads, value_initializer)

    def _outputs(self, observations: tf.Tensor, features: tf.Tensor, memory: tf.Tensor) -> PolicyOutput:
        for_actions, for_values = self._branches(features)
        parameters = only_legal(self._spec.action, observations, self.logits(for_actions))
        if self.log_std is not None:
            means, log_std = parameters, self.log_std
            if self._spec.action.scaled:
                centre, reach = self._spec.action.centre_and_reach()
                means, log_std = means * reach + centre, log_std + np.log(reach)
            parameters = tf.concat([means, tf.zeros_like(means) + log_std], axis=1)
        return PolicyOutput(self.distribution(parameters), self.value(for_values), memory)


class CnnPolicy(ActorCritic):
    """The policy of the Dynamic Bottleneck's released code: its encoder, and two hidden layers."""

    USUAL_HIDDEN = (512, 512)

    def _build(self, layers: Layers) -> None:
        style = EncoderStyle(self._activation or leaky_relu, output_initializer=unit_columns)
        self.encoder = make_encoder(layers, self._spec.observation, 512, style)
        self._layers_in_order = [
            layers.dense(*widths, unit_columns) for widths in itertools.pairwise((512, *self._hidden))
        ]
        for number, layer in enumerate(self._layers_in_order, 1):
            setattr(self, f"hidden{number}", layer)  # Weights are named after their attributes.
        self._add_memory(self._hidden[-1])
        self._add_heads(self._hidden[-1], unit_columns, unit_columns)

    def _body(self, observations: tf.Tensor) -> tf.Tensor:
        return _through(self._layers_in_order, self._activation or tf.nn.relu, self.encoder(observations))


class NaturePolicy(ActorCritic):
    """The CNN of DQN, initialised as Stable-Baselines3 does."""

    _make_encoder: Any = staticmethod(make_encoder)

    def _build(self, layers: Layers) -> None:
        style = EncoderStyle(self._activation or tf.nn.relu, orthogonal(), orthogonal())
        self.encoder = self._make_encoder(layers, self._spec.observation, self._hidden[0], style)
        self.hidden = _dense_layers(layers, *self._hidden)
        self._add_memory(self._hidden[-1])
        self._add_heads(self._hidden[-1], orthogonal(0.01), orthogonal(1.0))

    def _body(self, observations: tf.Tensor) -> tf.Tensor:
        activation = self._activation or tf.nn.relu
        return _through(self.hidden, activation, activation(self.encoder(observations)))


class GridPolicy(NaturePolicy):
    """A `NaturePolicy` with small convolutions, for grids such as MiniGrid's."""

    USUAL_HIDDEN = (64,)
    _make_encoder = GridEncoder


class SmallPolicy(ActorCritic):
    """The CNN of the first DQN paper (Mnih et al., 2013), with layer normalisation. It costs a third of `nature`."""

    USUAL_HIDDEN = (256,)
    _CONVOLUTIONS = CONVOLUTIONS["small"]
    _FIRST_LAYER = Convolution

    def _build(self, layers: Layers) -> None:
        activation = self._activation or tf.nn.relu
        style = EncoderStyle(activation, orthogonal(), orthogonal(), self._CONVOLUTIONS, self._FIRST_LAYER)
        self.encoder = make_encoder(layers, self._spec.observation, self._hidden[0], style)
        self.norm = LayerNorm(layers, self._hidden[0])
        self.hidden = _dense_layers(layers, *self._hidden)
        self._add_memory(self._hidden[-1])
        self._add_heads(self._hidden[-1], orthogonal(0.01), orthogonal(0.01))

    def _body(self, observations: tf.Tensor) -> tf.Tensor:
        activation = self._activation or tf.nn.relu
        return _through(self.hidden, activation, activation(self.norm(self.encoder(observations))))


class TinyPolicy(SmallPolicy):
    """A `SmallPolicy` whose first windows do not overlap, so that it reads each pixel once, and see only contrast."""

    USUAL_HIDDEN = (128,)
    _CONVOLUTIONS = CONVOLUTIONS["tiny"]
    _FIRST_LAYER = ContrastConvolution


class RndPolicy(ActorCritic):
    """The policy of RND and Curiosity-Bottleneck. With `--recurrent`, a GRU replaces its 448-wide layer."""

    def _build(self, layers: Layers) -> None:
        style = EncoderStyle(tf.nn.relu, orthogonal(), orthogonal(), CONVOLUTIONS["rnd"])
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

    def _critic_branch(self) -> list[Module]:
        return [self.critic]


class MlpPolicy(ActorCritic):
    """Separate MLPs for actions and values. With `--recurrent`, they share their first layer and the GRU."""

    USUAL_HIDDEN = (64, 64)

    def _build(self, layers: Layers) -> None:
        self._inputs = math.prod(self._spec.observation.shape)
        widths, shared = (self._inputs, *self._hidden), int(self._recurrent)
        self.shared = _dense_layers(layers, *widths[: shared + 1])
        self.actor, self.critic = _dense_layers(layers, *widths[shared:]), _dense_layers(layers, *widths[shared:])
        self._add_memory(widths[1])
        self._add_heads(widths[-1], orthogonal(0.01), orthogonal(1.0))

    def _body(self, observations: tf.Tensor) -> tf.Tensor:
        return _through(self.shared, self._activation or tf.tanh, tf.reshape(observations, (-1, self._inputs)))

    def _branches(self, features: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        activation = self._activation or tf.tanh
        return _through(self.actor, activation, features), _through(self.critic, activation, features)

    def _critic_branch(self) -> list[Module]:
        return list(self.critic)


class PlugInPolicy(ActorCritic):
    """A policy whose action and value heads share the user's `Network` as their body."""

    def __init__(self, config: Config, spec: EnvSpec, layers: Layers, value_heads: int) -> None:
        self.body, self._width = plug_in_body(config, spec, layers)
        super().__init__(spec, layers, value_heads, config.recurrent)

    def _build(self, layers: Layers) -> None:
        self._add_memory(self._width)
        self._add_heads(self._width, orthogonal(0.01), orthogonal(1.0))

    def _body(self, observations: tf.Tensor) -> tf.Tensor:
        return self.body(observations)


def _dense_layers(layers: Layers, *widths: int) -> list[Dense]:
    return [layers.dense(inputs, outputs, orthogonal()) for inputs, outputs in itertools.pairwise(widths)]


def _through(stack: list[Dense], activation: Activation, features: tf.Tensor) -> tf.Tensor:
    for layer in stack:
        features = activation(layer(features))
    return features


POLICIES: dict[str, type[ActorCritic]] = {
    "cnn": CnnPolicy,
    "nature": NaturePolicy,
    "small": SmallPolicy,
    "tiny": TinyPolicy,
    "rnd": RndPolicy,
    "mlp": MlpPolicy,
    "grid": GridPolicy,
}
ACTIVATIONS: dict[str, Activation | None] = {
    "usual": None,
    "tanh": tf.tanh,
    "relu": tf.nn.relu,
    "leaky_relu": leaky_relu,
    "elu": tf.nn.elu,
    "gelu": lambda inputs: tf.nn.gelu(inputs, approximate=True),
    "silu": lambda inputs: inputs * tf.sigmoid(inputs),
}


def image_encoder_of(policy: Policy) -> Module | None:
    """Returns the encoder that a built-in policy passes its images straight to, or None for any other policy."""
    return getattr(policy, "encoder", None) if type(policy) in POLICIES.values() else None


def plug_in_body(config: Config, spec: EnvSpec, layers: Layers) -> tuple[Network, int]:
    """Builds the user's network, and returns it with the width of its features."""
    kind, settings = network_class(config.network), network_settings(config)
    try:
        body = kind(spec, settings, layers)
        features = body(tf.zeros((2, *spec.observation.shape)))
        if not (tf.is_tensor(features) and features.shape[:-1] == (2,)):
            raise ValueError(f"it turns 2 observations into shape {np.shape(features)}, not into a tensor (2, width)")
    except Exception as error:
        raise UsageError(
            f"cannot build the network {config.network}: {described(error)}. See docs/plugins.md."
        ) from error
    return body, features.shape[1]


def make_actor_critic(config: Config, spec: EnvSpec, layers: Layers, value_heads: int = 0) -> ActorCritic:
    """Builds the policy that `--network` names. By default it has a value head for each stream of rewards."""
    value_heads = value_heads or config.value_heads
    if config.network not in POLICIES:
        return PlugInPolicy(config, spec, layers, value_heads)
    activation = ACTIVATIONS[config.activation]
    return POLICIES[config.network](spec, layers, value_heads, config.recurrent, config.hidden, activation)


def make_ppo_policy(config: Config, spec: EnvSpec, layers: Layers) -> ActorCritic:
    """Builds PPO's policy, with the changes that `--squash` and `--opponent` make to it."""
    if config.squash:  # The distribution maps its draws onto the bounds.
        spec = dataclasses.replace(spec, action=dataclasses.replace(spec.action, scaled=False))
    policy: Any = make_actor_critic(config, spec, layers)
    if config.squash:
        policy.distribution = functools.partial(SquashedForRatios, *spec.action.centre_and_reach())
    if config.opponent is not None:
        policy.opponent = make_actor_critic(config, spec, layers)
    return policy


def make_acer_policy(config: Config, spec: EnvSpec, layers: Layers) -> ActorCritic:
    """Builds ACER's policy. Its value heads are Q for each discrete action, or one V for continuous actions."""
    return make_actor_critic(config, spec, layers, spec.action.size if spec.action.is_discrete else 1)
