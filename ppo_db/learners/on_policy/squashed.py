"""PPO with a tanh-squashed Gaussian. Ratios use the stored draws before tanh, since tanh may round to ±1."""

import numpy as np
import tensorflow as tf

from ppo_db.agent.actor import PolicyActor
from ppo_db.learners.on_policy.ppo import Ppo
from ppo_db.learners.on_policy.targets import Targets, advantages_of
from ppo_db.learners.on_policy.update_rule import PolicyTerms
from ppo_db.models.batch import Transitions
from ppo_db.models.distributions import SquashedForRatios
from ppo_db.models.policies import ActorCritic
from ppo_db.models.policy import Policy
from ppo_db_rollouts.actor import Actor


class _KeepingDraws(Policy):
    def __init__(self, policy: ActorCritic, size: int) -> None:
        self._policy = policy
        self.value_heads, self.memory_width, self.note_width = policy.value_heads, policy.memory_width, size

    def draw_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return self._policy.draw_noise(rng, shape)

    def decide(self, observations: tf.Tensor, memory: tf.Tensor, noise: tf.Tensor) -> tuple[tf.Tensor, ...]:
        distribution, values, memory = self._policy(observations, memory)
        draws = distribution.gaussian.sample(noise)
        return distribution.sample(noise), distribution.gaussian.log_prob(draws), values, memory, draws


class SquashedPpo(Ppo):
    def actor(self) -> Actor:
        policy = _KeepingDraws(self.policy, self.agent.spec.action.size)
        return PolicyActor(policy, self.agent.scaling, self.agent.engine)

    def policy_terms(self, batch: Transitions[Targets], distribution: SquashedForRatios) -> PolicyTerms:
        log_probs = distribution.gaussian.log_prob(batch.targets.notes)
        return PolicyTerms(log_probs, log_probs - batch.targets.log_probs, advantages_of(batch, self.config))
