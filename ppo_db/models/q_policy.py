"""The policy of Q learning: the action with the highest value or, with probability ε, any action."""

from typing import Any

import numpy as np
import tensorflow as tf

from ppo_db.config.run_config import Config
from ppo_db.models.distributions import Categorical
from ppo_db.models.layers import Layers
from ppo_db.models.policies import PolicyOutput
from ppo_db.models.policy import Policy
from ppo_db.models.towers import Tower
from ppo_db_envs.spec import EnvSpec

_OVERRULING = 1e30
"""Noise that makes its action the best, whatever the values."""


class QPolicy(Policy):
    """Its network gives each action's value. Outside training it explores as at the end of its schedule."""

    def __init__(self, config: Config, spec: EnvSpec, layers: Layers, outputs_per_action: int = 1) -> None:
        self._actions = spec.action.size
        self._final_epsilon = config.algo_settings["final_epsilon"]
        self.q = Tower(config, spec, layers, self._actions * outputs_per_action)

    def __call__(self, observations: tf.Tensor, memory: tf.Tensor | None = None) -> PolicyOutput:
        """The values stand where another policy has its logits."""
        q = self.action_values(self.q(observations))
        return PolicyOutput(Categorical(q), q[:, :0], memory)

    @property
    def body(self) -> Any:
        return self.q.body

    def action_values(self, outputs: tf.Tensor) -> tf.Tensor:
        """[B, A], from the outputs of its network or of a copy."""
        return outputs

    def draw_noise(self, rng: np.random.Generator, shape: tuple[int, ...], epsilon: Any = None) -> np.ndarray:
        """`epsilon` is one number, or one for each decision."""
        explores = rng.random(shape) < (self._final_epsilon if epsilon is None else epsilon)
        is_chosen = rng.integers(self._actions, size=(*shape, 1)) == np.arange(self._actions)
        return (_OVERRULING * (explores[..., None] & is_chosen)).astype(np.float32)

    def decide(self, observations: tf.Tensor, memory: tf.Tensor, noise: tf.Tensor) -> tuple[tf.Tensor, ...]:
        distribution, values, _ = self(observations)
        actions = distribution.sample(noise)
        return actions, tf.zeros_like(actions, tf.float32), values, memory


class CategoricalQPolicy(QPolicy):
    """C51's: the network gives, for each action, logits over the returns in `atoms`."""

    def __init__(self, config: Config, spec: EnvSpec, layers: Layers) -> None:
        settings = config.algo_settings
        super().__init__(config, spec, layers, settings["atoms"])
        self.atoms = np.linspace(settings["v_min"], settings["v_max"], settings["atoms"], dtype=np.float32)

    def by_action(self, outputs: tf.Tensor) -> tf.Tensor:
        """[B, A, atoms]."""
        return tf.reshape(outputs, (-1, self._actions, len(self.atoms)))

    def action_values(self, outputs: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.nn.softmax(self.by_action(outputs)) * self.atoms, axis=2)
