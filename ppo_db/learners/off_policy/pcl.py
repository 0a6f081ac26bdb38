"""Path consistency learning (Nachum et al., 2017)."""

import tensorflow as tf

from ppo_db.agent import Agent
from ppo_db.compute.communicator import Communicator
from ppo_db.learners.common.gradient_step import Metrics
from ppo_db.learners.off_policy.rule import ReplayRule
from ppo_db.learners.off_policy.sequences import Sequences
from ppo_db.maths.sequence_losses import path_errors


class Pcl(ReplayRule):
    """Makes the policy and the values consistent with the rewards along any path. It needs no importance ratios."""

    learns_from_fresh_play = True
    needs_whole_sequences = True

    def __init__(self, agent: Agent, communicator: Communicator) -> None:
        super().__init__(agent, communicator)
        self.descent = self._descent(self._policy)

    def gradient_step(self, batch: Sequences, rate: tf.Tensor) -> Metrics:
        return self.descent(lambda: self.loss(batch), rate)

    def loss(self, batch: Sequences) -> tuple[tf.Tensor, Metrics]:
        settings, steps, outcomes = self.settings, batch.steps, batch.steps.targets
        distribution, values, _ = self._policy(steps.observations.scaled)
        next_values = self._policy(steps.next_observations.scaled).values
        policy_part = outcomes.rewards - settings.temperature * distribution.log_prob(steps.actions)
        value_part = outcomes.discounts * next_values[:, 0] - values[:, 0]

        step_errors, continues = batch.by_sequence(policy_part + value_part), batch.by_sequence(outcomes.continues)
        # The paper has two losses of one error. Weighting the two parts' gradients instead needs only one pass.
        for_gradients = batch.by_sequence(policy_part / settings.temperature + settings.vf_coeff * value_part)
        step_errors = tf.stop_gradient(step_errors - for_gradients) + for_gradients
        loss = 0.5 * tf.reduce_mean(tf.square(path_errors(step_errors, continues, self.config.gamma, settings.window)))
        return loss, {"opt_path_loss": loss, "opt_ent": tf.reduce_mean(distribution.entropy())}
