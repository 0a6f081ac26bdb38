"""Sinkhorn imitation pays minus the cost of transporting a step to the expert's steps (Papagiannis and Li, 2020)."""

import numpy as np
import tensorflow as tf

from ppo_db.bonuses.learned.base import NetworkReward
from ppo_db.config.bonuses.learned import SinkhornSettings
from ppo_db.maths.imitation_losses import cosine_costs, transport_costs, transport_potentials
from ppo_db.models.batch import Transitions
from ppo_db.models.layers import Layers

_STEPS_IN_THE_LOSS = 64
"""The loss takes about this many steps from each side, since the time for a transport plan grows with its square."""


class Sinkhorn(NetworkReward):
    """Transports learned codes of the steps, which are trained to make the transport expensive.

    The paper pairs whole episodes, but a rollout cuts episodes short. So here the transport plan is between samples of
    the policy's steps and the expert's, and the plan's dual potentials then give the cost of any other step.
    """

    Settings = SinkhornSettings
    outputs = 30
    is_spectral = True

    def build(self, layers: Layers) -> None:
        super().build(layers)
        self.reference_steps = self.settings.reference_steps
        self.expert_codes = layers.frozen().variable(np.zeros((self.reference_steps, 1 + self.outputs)))
        self.potentials = layers.frozen().variable(np.zeros(self.reference_steps))

    def codes(self, steps: tf.Tensor) -> tf.Tensor:
        """Prepends a constant, which keeps similar steps at small angles. Without it all cosine costs grow to 2."""
        codes = super().codes(steps)
        return tf.concat([tf.ones((codes.shape[0], 1)), codes], axis=1)

    def refer_to(self, expert: tf.Tensor, policy: tf.Tensor) -> None:
        codes = self.codes(expert)
        self.expert_codes.assign(codes)
        self.potentials.assign(self._potentials(cosine_costs(self.codes(policy), codes)))

    def reward(self, steps: tf.Tensor) -> tf.Tensor:
        costs = cosine_costs(self.codes(steps), self.expert_codes)
        epsilon = self.settings.sinkhorn_epsilon
        if self.settings.sinkhorn_reward == "cost":
            return -2 * transport_costs(costs, self.potentials, epsilon)
        return 2 * epsilon * tf.reduce_logsumexp(self.potentials - costs / epsilon, axis=1)

    def contrast(self, expert: tf.Tensor, policy: tf.Tensor, batch: Transitions) -> tf.Tensor:
        stride = max(1, batch.size // _STEPS_IN_THE_LOSS)  # Neighbouring rows may be steps of one segment.
        costs = cosine_costs(self.codes(policy[::stride]), self.codes(expert[::stride]))
        return -tf.reduce_mean(transport_costs(costs, self._potentials(costs), self.settings.sinkhorn_epsilon))

    def _potentials(self, costs: tf.Tensor) -> tf.Tensor:
        return transport_potentials(costs, self.settings.sinkhorn_epsilon, self.settings.sinkhorn_iterations)
