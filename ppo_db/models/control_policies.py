"""The policies of DDPG, TD3 and SAC. Their networks use actions within ±1, and `decide` returns the env's units."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from ppo_db.config.run_config import Config
from ppo_db.models.distributions import Deterministic, SquashedGaussian
from ppo_db.models.layers import Layers
from ppo_db.models.policies import PolicyOutput
from ppo_db.models.policy import Policy
from ppo_db.models.towers import Tower
from ppo_db_envs.spec import EnvSpec

_LOG_STD_RANGE = -20.0, 2.0


class ControlPolicy(Policy):
    """An actor, with the critics that train it."""

    def __init__(self, config: Config, spec: EnvSpec, layers: Layers, outputs: int, critics: int) -> None:
        self._size = spec.action.size
        self._centre, self._reach = spec.action.centre_and_reach()
        self.actor = Tower(config, spec, layers, outputs)
        self.critics = [Tower(config, spec, layers, 1, self._size) for _ in range(critics)]

    @property
    def body(self) -> Any:
        return self.actor.body

    def draw_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return rng.standard_normal((*shape, self._size), np.float32)

    def in_env_units(self, actions: tf.Tensor) -> tf.Tensor:
        return actions * self._reach + self._centre

    def in_unit_bounds(self, actions: tf.Tensor) -> tf.Tensor:
        return (actions - self._centre) / self._reach


class DeterministicPolicy(ControlPolicy):
    """The policy of DDPG and TD3. Its memory holds the GRU's state, if any, and then any correlated action noise."""

    def __init__(self, config: Config, spec: EnvSpec, layers: Layers) -> None:
        settings = config.algo_settings
        super().__init__(config, spec, layers, spec.action.size, settings["critics"])
        self._noise_scale, self._correlation = settings["action_noise"], settings["noise_correlation"]
        self.memory_width = self.actor.memory_width + (self._size if self._correlation else 0)

    def __call__(self, observations: tf.Tensor, memory: tf.Tensor | None = None) -> PolicyOutput:
        actions, memory = self._act(observations, memory, 0.0)
        return PolicyOutput(Deterministic(actions), actions[:, :0], memory)

    def decide(self, observations: tf.Tensor, memory: tf.Tensor, noise: tf.Tensor) -> tuple[tf.Tensor, ...]:
        actions, memory = self._act(observations, memory, self._noise_scale * noise)
        return actions, tf.zeros_like(actions[:, 0]), actions[:, :0], memory

    def _act(self, observations: tf.Tensor, memory: Any, noise: Any) -> tuple[tf.Tensor, tf.Tensor]:
        features, width, remembered = self.actor.features(observations), self.actor.memory_width, []
        if width:
            features = self.actor.gru(features, memory[:, :width])
            remembered.append(features)
        if self._correlation:  # An Ornstein-Uhlenbeck process, whose variance tends to that of `noise`.
            noise = self._correlation * memory[:, width:] + math.sqrt(1 - self._correlation**2) * noise
            remembered.append(noise)
        actions = tf.clip_by_value(tf.tanh(self.actor.head(features)) + noise, -1.0, 1.0)
        return self.in_env_units(actions), tf.concat(remembered, axis=1) if remembered else memory


class SquashedPolicy(ControlPolicy):
    """The policy of SAC: a Gaussian whose samples pass through tanh."""

    def __init__(self, config: Config, spec: EnvSpec, layers: Layers) -> None:
        super().__init__(config, spec, layers, 2 * spec.action.size, critics=2)

    def __call__(self, observations: tf.Tensor, memory: tf.Tensor | None = None) -> PolicyOutput:
        distribution = self.distribution(observations)
        return PolicyOutput(distribution, distribution.parameters[:, :0], memory)

    def distribution(self, observations: tf.Tensor) -> SquashedGaussian:
        means, log_std = tf.split(self.actor(observations), 2, axis=1)
        return SquashedGaussian(means, tf.clip_by_value(log_std, *_LOG_STD_RANGE), self.in_env_units)

    def decide(self, observations: tf.Tensor, memory: tf.Tensor, noise: tf.Tensor) -> tuple[tf.Tensor, ...]:
        actions, log_probs = self.distribution(observations).draw(noise)
        return self.in_env_units(actions), log_probs, actions[:, :0], memory
