"""DDPG (Lillicrap et al., 2016). With two critics, noisy targets and a delayed actor it is TD3 (Fujimoto, 2018)."""

import tensorflow as tf

from ppo_db.agent import Agent
from ppo_db.compute.communicator import Communicator
from ppo_db.learners.common.gradient_step import Metrics
from ppo_db.learners.off_policy.actor_critic import QActorCritic, lowest
from ppo_db.learners.off_policy.sequences import Sequences
from ppo_db.learners.off_policy.states import RecurrentStates, States
from ppo_db.maths.q_losses import bootstrapped, squared_error


class Ddpg(QActorCritic):
    """A deterministic actor follows the gradient of the first critic with respect to the action."""

    def __init__(self, agent: Agent, communicator: Communicator) -> None:
        super().__init__(agent, communicator)
        self.target_actor = self._policy_copy().actor
        self.needs_whole_sequences = self.config.recurrent

    def gradient_step(self, batch: Sequences, rate: tf.Tensor) -> Metrics:
        kind = RecurrentStates if self.config.recurrent else States
        states = kind(batch, self._policy, self.settings.burn_in)
        metrics = self.critic_descent(lambda: self.critic_loss(states), rate)

        def update_actor() -> Metrics:
            loss = self.actor_descent(lambda: self.actor_loss(states), rate)["opt_actor_loss"]
            self.move_targets()
            return {"opt_actor_loss": loss, "actor_steps": tf.ones(())}

        if self.settings.actor_delay == 1:
            return metrics | update_actor()
        is_due = (batch.steps_before + 1) % self.settings.actor_delay == 0
        return metrics | tf.cond(is_due, update_actor, lambda: {"opt_actor_loss": 0.0, "actor_steps": 0.0})

    def steps_taken(self) -> tf.Tensor:
        return tf.cast(self.critic_descent.adam.steps, tf.int32)

    def critic_loss(self, states: States) -> tuple[tf.Tensor, Metrics]:
        settings = self.settings
        next_actions = tf.tanh(self.target_actor.head(states.after(self.target_actor)))
        if settings.target_noise:
            noise = settings.target_noise * states.steps.normal("next_actions", next_actions.shape[1])
            noise = tf.clip_by_value(noise, -settings.target_noise_clip, settings.target_noise_clip)
            next_actions = tf.clip_by_value(next_actions + noise, -1.0, 1.0)
        next_q = lowest(critic.head(states.after(critic), next_actions)[:, 0] for critic in self.target_critics)
        targets = bootstrapped(states.returns, states.discounts, next_q)

        values = [critic.head(states.before(critic), states.actions)[:, 0] for critic in self._policy.critics]
        loss = sum(states.mean(squared_error(q, targets)) for q in values)
        return loss, {"opt_q_loss": loss, "opt_q": states.mean(values[0])}

    def actor_loss(self, states: States) -> tuple[tf.Tensor, Metrics]:
        actor, critic = self._policy.actor, self._policy.critics[0]
        actions = tf.tanh(actor.head(states.before(actor)))
        losses = -critic.head(states.before(critic), actions)[:, 0]
        if penalty := self.settings.action_penalty:
            losses += penalty * tf.reduce_sum(tf.square(actions), axis=1)
        loss = states.mean(losses)
        return loss, {"opt_actor_loss": loss}

    def copy_to_targets(self) -> None:
        super().copy_to_targets()
        self.target_actor.set_state(self._policy.actor.get_state())

    def move_targets(self) -> None:
        super().move_targets()
        self.target_actor.move_toward(self._policy.actor, self.settings.tau)

    def summarise(self, means: dict[str, float]) -> dict[str, float]:
        loss, share = means.pop("opt_actor_loss"), means.pop("actor_steps")
        return means | ({"opt_actor_loss": loss / share} if share else {})
