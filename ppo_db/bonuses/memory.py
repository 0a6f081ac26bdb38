"""The interface of a bonus that remembers what it has seen."""

import abc
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from ppo_db.bonuses.base import Bonus, BonusLoss
from ppo_db.models.batch import Observations, Transitions
from ppo_db_rollouts.play import Play


class MemoryBonus(Bonus):
    """Scores each rollout in time order, in NumPy.

    What it remembers belongs in `stretch.memory` and `play.lifelong`, never in its attributes. The learner clears
    the first at each episode's start, and saves both.
    """

    info_keys: Sequence[str] = ()
    """The `info` values that it reads from `play.infos`. The env must give them at every step."""

    @abc.abstractmethod
    def score_play(self, play: Play) -> np.ndarray:
        """The bonus of each step: [N, T]."""

    def encode(self, observations: Observations) -> dict[str, tf.Tensor]:
        """What its networks make of each observation, [B, ...] by name. It arrives in `play.codes`."""
        return {}

    def loss(self, batch: Transitions) -> BonusLoss:
        """By default there is nothing to train."""
        return BonusLoss(tf.zeros(()))

    def score(self, batch: Transitions) -> tf.Tensor:
        raise NotImplementedError("a bonus with memory needs its steps in time order: see score_play")
