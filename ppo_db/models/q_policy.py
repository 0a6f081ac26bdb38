"""The policy of Q learning: the action with the highest value or, with probability ε, any legal action."""

from typing import Any

import numpy as np
import tensorflow as tf

from ppo_db.config.run_config import Config
from ppo_db.models.distributions import Categorical, only_legal
from ppo_db.models.layers import Layers
from ppo_db.models.policies import PolicyOutput
from ppo_db.models.policy import Policy
from ppo_db.models.towers import Tower
from ppo_db_envs.spec import EnvSpec
from ppo_db_envs.survey import random_noise

_EXPLORATION_NOISE = 1e30
"""Added to an action's value, this makes it the best action, whatever the other values are."""


class ActionValues(Categorical):
    """Picks the action with the highest value. The values are not logits, so their softmax is not the policy."""

    PARTS = ("q_values",)


class QPolicy(Policy):
    """An ε-greedy policy on a network of action values. Outside training, ε is `final_epsilon`."""

    def __init__(self, config: Config, spec: EnvSpec, layers: Layers, outputs_per_action: int = 1) -> None:
        self._spec = spec.action
        self._actions = spec.action.size
        self._final_epsilon = config.algo_settings["final_epsilon"]
        self.q = Tower(config, spec, layers, self._actions * outputs_per_action)

    def __call__(self, observations: tf.Tensor, memory: tf.Tensor | None = None) -> PolicyOutput:
        q = self.only_legal(observations, self.action_values(self.q(observations)))
        return PolicyOutput(ActionValues(q), q[:, :0], memory)

    @property
    def body(self) -> Any:
        return self.q.body

    def action_values(self, outputs: tf.Tensor) -> tf.Tensor:
        """Turns the outputs of the network, or of a target copy, into action values [B, A]."""
        return outputs

    def only_legal(self, observations: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
        """Lowers the values [B, A] of illegal actions so far that no maximum takes one."""
        return only_legal(self._spec, observations, values)

    def draw_noise(self, rng: np.random.Generator, shape: tuple[int, ...], epsilon: Any = None) -> np.ndarray:
        """Draws noise that forces a random action with probability `epsilon`: one number, or one per decision."""
        explores = rng.random(shape) < (self._final_epsilon if epsilon is None else epsilon)
        if self._spec.mask:  # Ranks all actions at random, since the legal ones are not known yet.
            return np.float32(_EXPLORATION_NOISE) * explores[..., None] * random_noise(self._spec, rng, shape)
        is_chosen = rng.integers(self._actions, size=(*shape, 1)) == np.arange(self._actions)
        return (_EXPLORATION_NOISE * (explores[..., None] & is_chosen)).astype(np.float32)

    def decide(self, observations: tf.Tensor, memory: tf.Tensor, noise: tf.Tensor) -> tuple[tf.Tensor, ...]:
        distribution, values, _ = self(observations)
        actions = tf.argmax(self.only_legal(observations, distribution.parameters + noise), 1, output_type=tf.int32)
        return actions, tf.zeros_like(actions, tf.float32), values, memory


class CategoricalQPolicy(QPolicy):
    """The policy of C51. For each action, its network gives logits over the possible returns in `atoms`."""

    def __init__(self, config: Config, spec: EnvSpec, layers: Layers) -> None:
        settings = config.algo_settings
        super().__init__(config, spec, layers, settings["atoms"])
        self.atoms = np.linspace(settings["v_min"], settings["v_max"], settings["atoms"], dtype=np.float32)

    def by_action(self, outputs: tf.Tensor) -> tf.Tensor:
        """Reshapes the network's outputs to [B, A, atoms]."""
        return tf.reshape(outputs, (-1, self._actions, len(self.atoms)))

    def action_values(self, outputs: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.nn.softmax(self.by_action(outputs)) * self.atoms, axis=2)
