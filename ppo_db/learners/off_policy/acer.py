"""ACER: an actor-critic with experience replay (Wang et al., 2017)."""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ppo_db.agent import Agent
from ppo_db.compute.communicator import Communicator
from ppo_db.learners.common.gradient_step import Metrics
from ppo_db.learners.off_policy.rule import ReplayRule
from ppo_db.learners.off_policy.sequences import Sequences
from ppo_db.maths.q_losses import of_actions, squared_error
from ppo_db.maths.sequence_losses import correction_gain, retrace, truncated_gain, within_trust_region
from ppo_db.models.actions import action_vectors
from ppo_db.models.policies import PolicyOutput
from ppo_db.models.towers import Tower
from ppo_db_rollouts import Trajectory

_LARGEST_LOG_RATIO = 30.0
_DRAWS_FOR_THE_MEAN = 5


class Critique(NamedTuple):
    """The critic's results for a batch, with one value for each step."""

    losses: tf.Tensor
    q: tf.Tensor
    gains: Callable[[Any], tf.Tensor]  # What the actor maximises, as a function of its distribution


class Acer(ReplayRule):
    """Truncated importance sampling with a correction, in a trust region around an average of past policies."""

    learns_from_fresh_play = True
    needs_whole_sequences = True

    def __init__(self, agent: Agent, communicator: Communicator, *more_networks: Tower) -> None:
        super().__init__(agent, communicator)
        self.average = self._policy_copy()
        self.descent = self._descent(self._policy, *more_networks)
        self._parameters = agent.engine.compile(lambda raw: self._policy(agent.scaling(raw)).distribution.parameters)

    def extras(self, trajectory: Trajectory) -> dict[str, np.ndarray]:
        """Stores the action distribution of each step. No weight has changed since the step was played."""
        observations = trajectory.store.stacked(trajectory.store.index[:, :-1])
        parameters = self._parameters(observations.reshape(-1, *observations.shape[2:])).numpy()
        return {"acting": parameters.reshape(*observations.shape[:2], -1)}

    def copy_to_targets(self) -> None:
        self.average.set_state(self._policy.get_state())

    def gradient_step(self, batch: Sequences, rate: tf.Tensor) -> Metrics:
        metrics = self.descent(lambda: self.loss(batch), rate)
        self.average.move_toward(self._policy, self.settings.tau)
        return metrics

    def loss(self, batch: Sequences) -> tuple[tf.Tensor, Metrics]:
        settings, seen = self.settings, batch.steps.observations.scaled
        output = self._policy(seen)
        critique = self.critique(batch, output)
        average = self.average(seen).distribution

        # The trust region limits each step's gradient with respect to the distribution's parameters, not the weights.
        parameters = tf.stop_gradient(output.distribution.parameters)
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(parameters)
            distribution = self._policy.distribution(parameters)
            gains, divergences = critique.gains(distribution), average.kl(distribution)
        gradients = tape.gradient(gains, parameters), tape.gradient(divergences, parameters)
        directions = within_trust_region(*gradients, settings.trust_region)

        actor_loss = -tf.reduce_mean(tf.reduce_sum(directions * output.distribution.parameters, axis=1))
        entropy, critic_loss = tf.reduce_mean(output.distribution.entropy()), tf.reduce_mean(critique.losses)
        return actor_loss + settings.vf_coeff * critic_loss - settings.ent_coeff * entropy, {
            "opt_actor_loss": -tf.reduce_mean(gains),
            "opt_q_loss": critic_loss,
            "opt_q": tf.reduce_mean(critique.q),
            "opt_ent": entropy,
            "opt_average_kl": tf.reduce_mean(divergences),
        }

    @abc.abstractmethod
    def critique(self, batch: Sequences, output: PolicyOutput) -> Critique: ...

    def _ratios(self, batch: Sequences, output: PolicyOutput, actions: tf.Tensor) -> tf.Tensor:
        """Returns the importance ratios: the actions' probability now, divided by that when the steps were played."""
        acting = self._policy.distribution(batch.steps.targets.acting)
        log_ratios = output.distribution.log_prob(actions) - acting.log_prob(actions)
        return tf.stop_gradient(tf.exp(tf.clip_by_value(log_ratios, -_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO)))

    @staticmethod
    def _returns(batch: Sequences, q: tf.Tensor, next_values: tf.Tensor, traces: tf.Tensor) -> tf.Tensor:
        outcomes = batch.steps.targets
        inputs = outcomes.rewards, outcomes.discounts, outcomes.continues, q, next_values, traces
        return tf.reshape(retrace(*map(batch.by_sequence, inputs)), [-1])


class DiscreteAcer(Acer):
    """The policy's value heads are Q, and V is their mean under the policy."""

    def critique(self, batch: Sequences, output: PolicyOutput) -> Critique:
        steps, limit = batch.steps, self.settings.truncation
        values, next_values = map(self._mean_value, (output, self._policy(steps.next_observations.scaled)))
        q, ratios = of_actions(output.values, steps.actions), self._ratios(batch, output, steps.actions)
        returns = self._returns(batch, q, next_values, tf.minimum(1.0, ratios))

        def gains(distribution: Any) -> tf.Tensor:
            taken = truncated_gain(distribution.log_prob(steps.actions), ratios, returns - values, limit)
            advantages = output.values - values[:, None]
            return taken + correction_gain(distribution.parameters, steps.targets.acting, advantages, limit)

        return Critique(0.5 * squared_error(q, returns), q, gains)

    @staticmethod
    def _mean_value(output: PolicyOutput) -> tf.Tensor:
        return tf.reduce_sum(tf.nn.softmax(output.distribution.parameters) * output.values, axis=1)


class ContinuousAcer(Acer):
    """A stochastic duelling network: Q = V + A(a) − the mean of A over a few of the policy's actions."""

    def __init__(self, agent: Agent, communicator: Communicator) -> None:
        self._action = agent.spec.action
        self.advantage = Tower(agent.config, agent.spec, agent.layers("advantage"), 1, self._action.size)
        super().__init__(agent, communicator, self.advantage)

    def critique(self, batch: Sequences, output: PolicyOutput) -> Critique:
        steps, limit, size = batch.steps, self.settings.truncation, self._action.size
        noises = tf.unstack(steps.normal("actions", 1 + _DRAWS_FOR_THE_MEAN, size), axis=1)
        other, *for_the_mean = (tf.stop_gradient(output.distribution.sample(noise)) for noise in noises)
        advantages = self._advantages(steps.observations.scaled, [steps.actions, other, *for_the_mean])
        taken_advantage, other_advantage = tf.unstack(advantages[:2] - tf.reduce_mean(advantages[2:], axis=0))

        values, next_values = output.values[:, 0], self._policy(steps.next_observations.scaled).values[:, 0]
        q, ratios = values + taken_advantage, self._ratios(batch, output, steps.actions)
        returns = self._returns(batch, q, next_values, tf.minimum(1.0, ratios ** (1 / size)))
        value_targets = tf.stop_gradient(values + tf.minimum(1.0, ratios) * (returns - q))
        returns_for_actor = self._returns(batch, q, next_values, tf.ones_like(q))
        correction = tf.stop_gradient(tf.nn.relu(1 - limit / self._ratios(batch, output, other)) * other_advantage)

        def gains(distribution: Any) -> tf.Tensor:
            taken = truncated_gain(distribution.log_prob(steps.actions), ratios, returns_for_actor - values, limit)
            return taken + correction * distribution.log_prob(other)

        return Critique(0.5 * (squared_error(q, returns) + squared_error(values, value_targets)), q, gains)

    def _advantages(self, observations: tf.Tensor, actions: list[tf.Tensor]) -> tf.Tensor:
        """Evaluates several actions at each observation in one pass: [actions, B]."""
        features = tf.tile(self.advantage.features(observations), (len(actions), 1))
        outputs = self.advantage.head(features, action_vectors(self._action, tf.concat(actions, axis=0)))
        return tf.reshape(outputs, (len(actions), -1))


def make_acer(agent: Agent, communicator: Communicator) -> Acer:
    return (DiscreteAcer if agent.spec.action.is_discrete else ContinuousAcer)(agent, communicator)
