"""PPO against an opponent that sometimes takes the action (Viano et al., 2021), which makes the player robust."""

from typing import Any

import numpy as np
import tensorflow as tf

from ppo_db.agent.actor import PolicyActor
from ppo_db.learners.on_policy.ppo import Ppo
from ppo_db.learners.on_policy.targets import Targets, advantages_of
from ppo_db.learners.on_policy.update_rule import PolicyTerms
from ppo_db.models.batch import Transitions
from ppo_db.models.policy import Policy
from ppo_db_rollouts.actor import Actor


class _PlayerOrOpponent(Policy):
    """Lets the opponent act with probability `share`. The last random number is 1 there, and is kept in `notes`."""

    note_width = 1

    def __init__(self, player: Any, share: float) -> None:
        self._player = player
        self._share = share
        self.value_heads = player.value_heads

    def draw_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        noise = self._player.draw_noise(rng, shape)
        return np.concatenate([noise, rng.random((*shape, 1)) < self._share], axis=-1, dtype=np.float32)

    def decide(self, observations: tf.Tensor, memory: tf.Tensor, noise: tf.Tensor) -> tuple[tf.Tensor, ...]:
        player, values, _ = self._player(observations)
        turns, opponent = noise[:, -1:], self._player.opponent(observations).distribution
        distribution = self._player.distribution(tf.where(turns > 0, opponent.parameters, player.parameters))
        actions = distribution.sample(noise[:, :-1])
        return actions, distribution.log_prob(actions), values, memory, turns


class PpoWithOpponent(Ppo):
    """Player and opponent each learn from their own steps. The opponent's advantage is the negative of the player's."""

    def actor(self) -> Actor:
        policy = _PlayerOrOpponent(self.policy, self.config.opponent or 0.0)
        return PolicyActor(policy, self.agent.scaling, self.agent.engine)

    def policy_terms(self, batch: Transitions[Targets], distribution: Any) -> PolicyTerms:
        opponent = self.agent.policy.opponent(batch.observations.scaled).distribution
        is_opponents, advantages = batch.targets.notes[:, 0] > 0, advantages_of(batch, self.config)
        log_probs = tf.where(is_opponents, opponent.log_prob(batch.actions), distribution.log_prob(batch.actions))
        return PolicyTerms(
            log_probs, log_probs - batch.targets.log_probs, tf.where(is_opponents, -advantages, advantages)
        )
