"""The state that DDPG's networks see at a step: features of its observation, or a GRU's memory of its episode."""

import numpy as np
import tensorflow as tf

from ppo_db.learners.off_policy.sequences import Sequences
from ppo_db.models.control_policies import ControlPolicy
from ppo_db.models.layers import float32
from ppo_db.models.towers import Tower


class States:
    """The states at each sequence's first step (`before`), and at the end of that step's window (`after`)."""

    def __init__(self, batch: Sequences, policy: ControlPolicy, burn_in: int) -> None:
        self.steps = batch.first_steps
        self.actions = policy.in_unit_bounds(self.steps.actions)
        self.returns, self.discounts = self.steps.targets.window_returns, self.steps.targets.window_discounts
        # They are read now, since a tensor that is first made inside `tf.cond` cannot be used outside it.
        self._seen, self._reached = self.steps.observations.scaled, batch.after_windows(self.steps).scaled

    def before(self, tower: Tower) -> tf.Tensor:
        return tower.features(self._seen)

    def after(self, tower: Tower) -> tf.Tensor:
        return tower.features(self._reached)

    def mean(self, per_step: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(per_step)


class RecurrentStates(States):
    """The states before and after every step. A critic's GRU sees only the stored actions, never those that it rates.

    A sequence starts with an empty memory. Unless its episode starts there too, its first `burn_in` steps have no loss.
    """

    def __init__(self, batch: Sequences, policy: ControlPolicy, burn_in: int) -> None:
        self.steps = steps = batch.steps
        self.actions = policy.in_unit_bounds(steps.actions)
        self.returns, self.discounts = steps.targets.rewards, steps.targets.discounts
        self._seen, self._reached = steps.observations.scaled, steps.next_observations.scaled
        self._follows_on = _one_step_later(steps.targets.continues[:, None])
        self._is_first = batch.by_sequence(1 - self._follows_on[:, 0])
        has_started = tf.cumsum(batch.by_sequence(steps.targets.starts), axis=1) > 0
        self._weights = tf.reshape(float32(has_started | (np.arange(batch.length) >= burn_in)), [-1])

    def before(self, tower: Tower) -> tf.Tensor:
        inputs = self._inputs(tower, self._seen, self._follows_on * _one_step_later(self.actions))
        return tower.gru.unroll(inputs, tf.zeros((self._is_first.shape[0], tower.memory_width)), self._is_first)

    def after(self, tower: Tower) -> tf.Tensor:
        return tower.gru(self._inputs(tower, self._reached, self.actions), self.before(tower))

    def mean(self, per_step: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(self._weights * per_step) / tf.reduce_sum(self._weights)

    @staticmethod
    def _inputs(tower: Tower, observations: tf.Tensor, actions_before: tf.Tensor) -> tf.Tensor:
        features = float32(tower.features(observations))
        return tf.concat([features, actions_before], axis=1) if tower.takes_actions else features


def _one_step_later(rows: tf.Tensor) -> tf.Tensor:
    return tf.pad(rows[:-1], [(1, 0), (0, 0)])
