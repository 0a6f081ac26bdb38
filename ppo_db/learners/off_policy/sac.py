"""Soft actor-critic, with a learned temperature (Haarnoja et al., 2018)."""

import math

import tensorflow as tf

from ppo_db.agent import Agent
from ppo_db.compute.communicator import Communicator
from ppo_db.learners.common.gradient_step import Metrics
from ppo_db.learners.off_policy.actor_critic import QActorCritic, lowest
from ppo_db.learners.off_policy.sequences import Sequences
from ppo_db.maths.q_losses import bootstrapped, squared_error
from ppo_db.models.module import Module


class Temperature(Module):
    """The weight of the entropy. Its logarithm is learned, so that it stays positive."""

    def __init__(self, start: float) -> None:
        self.logarithm = tf.Variable(math.log(start))


class Sac(QActorCritic):
    """The critics value entropy as well as reward. The temperature moves so as to hold the entropy at a target."""

    def __init__(self, agent: Agent, communicator: Communicator) -> None:
        super().__init__(agent, communicator)
        self._size = agent.spec.action.size
        self.temperature = Temperature(self.settings.temperature)
        self.temperature_descent = self._descent(self.temperature)

    def gradient_step(self, batch: Sequences, rate: tf.Tensor) -> Metrics:
        temperature = tf.exp(self.temperature.logarithm)
        metrics = self.critic_descent(lambda: self.critic_loss(batch, temperature), rate)
        metrics |= self.actor_descent(lambda: self.actor_loss(batch, temperature), rate)
        if self.settings.learn_temperature:
            self.temperature_descent(lambda: self.temperature_loss(metrics["opt_ent"]), rate)
        self.move_targets()
        return metrics | {"opt_temperature": temperature}

    def critic_loss(self, batch: Sequences, temperature: tf.Tensor) -> tuple[tf.Tensor, Metrics]:
        policy, steps = self._policy, batch.first_steps
        reached = batch.after_windows(steps).scaled
        next_actions, log_probs = policy.distribution(reached).draw(steps.normal("next_actions", self._size))
        next_q = lowest(critic(reached, next_actions)[:, 0] for critic in self.target_critics)
        outcomes = steps.targets
        targets = bootstrapped(outcomes.window_returns, outcomes.window_discounts, next_q - temperature * log_probs)

        actions = policy.in_unit_bounds(steps.actions)
        first, second = (critic(steps.observations.scaled, actions)[:, 0] for critic in policy.critics)
        loss = 0.5 * tf.reduce_mean(squared_error(first, targets) + squared_error(second, targets))
        return loss, {"opt_q_loss": loss, "opt_q": tf.reduce_mean(first)}

    def actor_loss(self, batch: Sequences, temperature: tf.Tensor) -> tuple[tf.Tensor, Metrics]:
        policy, steps = self._policy, batch.first_steps
        seen = steps.observations.scaled
        actions, log_probs = policy.distribution(seen).draw(steps.normal("actions", self._size))
        q = lowest(critic(seen, actions)[:, 0] for critic in policy.critics)
        entropy = -tf.reduce_mean(log_probs)
        loss = -temperature * entropy - tf.reduce_mean(q)
        return loss, {"opt_actor_loss": loss, "opt_ent": entropy}

    def temperature_loss(self, entropy: tf.Tensor) -> tuple[tf.Tensor, Metrics]:
        wanted = -self._size if self.settings.target_entropy is None else self.settings.target_entropy
        return self.temperature.logarithm * tf.stop_gradient(entropy - wanted), {}
