"""C51: Q learning of the return's distribution (Bellemare et al., 2017)."""

import tensorflow as tf

from ppo_db.learners.common.gradient_step import Metrics
from ppo_db.learners.off_policy.q_learning import QLearning
from ppo_db.learners.off_policy.sequences import Outcomes
from ppo_db.maths.q_losses import categorical_target, cross_entropy, of_actions
from ppo_db.models.batch import Transitions
from ppo_db.models.layers import float32


class CategoricalQLearning(QLearning):
    """The loss is the cross-entropy to the target network's distribution, after it is discounted and rewarded."""

    def loss(self, steps: Transitions[Outcomes], reached: tf.Tensor) -> tuple[tf.Tensor, Metrics]:
        policy, returns, discounts = self._policy, steps.targets.window_returns, steps.targets.window_discounts
        next_by_action = tf.nn.softmax(policy.by_action(self.target.q(reached)))
        if self.settings.double:
            choosing_q = policy.action_values(policy.q(reached))
        else:
            choosing_q = tf.reduce_sum(next_by_action * policy.atoms, axis=2)
        next_probabilities = of_actions(next_by_action, tf.argmax(policy.only_legal(reached, choosing_q), axis=1))
        targets = categorical_target(returns, discounts, next_probabilities, policy.atoms)

        logits = of_actions(policy.by_action(policy.q(steps.observations.scaled)), steps.actions)
        loss = tf.reduce_mean(cross_entropy(targets, logits))
        moved = returns[:, None] + discounts[:, None] * policy.atoms
        margin = 1e-3 * (policy.atoms[1] - policy.atoms[0])
        is_outside = (moved < policy.atoms[0] - margin) | (moved > policy.atoms[-1] + margin)
        return loss, {
            "opt_q_loss": loss,
            "opt_q": tf.reduce_sum(targets * policy.atoms) / steps.size,
            "opt_q_outside": tf.reduce_sum(next_probabilities * float32(is_outside)) / steps.size,
        }
