"""Q learning with a target network: DQN (Mnih et al., 2015) and, with `double`, Double DQN."""

import numpy as np
import tensorflow as tf

from ppo_db.agent import Agent
from ppo_db.compute.communicator import Communicator
from ppo_db.learners.common.gradient_step import Metrics
from ppo_db.learners.off_policy.rule import ReplayRule
from ppo_db.learners.off_policy.sequences import Outcomes, Sequences
from ppo_db.maths.q_losses import huber, of_actions, q_target
from ppo_db.models.batch import Transitions
from ppo_db_rollouts.actor import Actor, WithNoise


class QLearning(ReplayRule):
    """Moves Q(s, a) toward the n-step return, plus the target network's value of the state that is then reached."""

    def __init__(self, agent: Agent, communicator: Communicator) -> None:
        super().__init__(agent, communicator)
        self.target = self._policy_copy()
        self.descent = self._descent(self._policy)
        self._move_target = agent.engine.compile(lambda share: self.target.move_toward(self._policy, share))

    def gradient_step(self, batch: Sequences, rate: tf.Tensor) -> Metrics:
        steps = batch.first_steps if self.replays else batch.steps
        return self.descent(lambda: self.loss(steps, batch.after_windows(steps).scaled), rate)

    def loss(self, steps: Transitions[Outcomes], reached: tf.Tensor) -> tuple[tf.Tensor, Metrics]:
        """`reached` holds the scaled observation at the end of each step's n-step window."""
        q = of_actions(self._policy.q(steps.observations.scaled), steps.actions)
        loss = tf.reduce_mean(huber(q - self.targets(steps, reached, self.target.q(reached))))
        return loss, {"opt_q_loss": loss, "opt_q": tf.reduce_mean(q)}

    def targets(self, steps: Transitions[Outcomes], reached: tf.Tensor, next_q: tf.Tensor) -> tf.Tensor:
        choosing_q = self._policy.only_legal(reached, self._policy.q(reached) if self.settings.double else next_q)
        return q_target(steps.targets.window_returns, steps.targets.window_discounts, next_q, choosing_q)

    def copy_to_targets(self) -> None:
        self.target.set_state(self._policy.get_state())

    def begin_round(self, before: int, after: int) -> None:
        if moves := after // self.settings.target_every - before // self.settings.target_every:
            self._move_target(np.float32(1 - (1 - self.settings.tau) ** moves))

    def actor(self, steps: int) -> Actor:
        def draw_noise(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
            return self._policy.draw_noise(rng, shape, self.epsilon(steps))

        return WithNoise(self._agent.actor, draw_noise)

    def epsilon(self, steps: int) -> np.ndarray:
        """Returns ε after this many steps of the run: one number, or one for each env."""
        settings = self.settings
        if self.replays and steps < settings.learning_starts and not self.config.init_from:
            return np.array(1.0)
        left = max(0.0, 1 - steps / settings.epsilon_steps)
        return left * settings.initial_epsilon + (1 - left) * self.final_epsilon()

    def final_epsilon(self) -> np.ndarray:
        return np.array(self.settings.final_epsilon)

    def columns(self, steps: int) -> dict[str, float]:
        return {"epsilon": self._communicator.mean(np.array([self.epsilon(steps).mean()])).item()}
