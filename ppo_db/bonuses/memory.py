"""The interface of a bonus that depends on what the agent has seen before, such as a visit count."""

import abc
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from ppo_db.bonuses.base import Bonus, BonusLoss
from ppo_db.models.batch import Observations, Transitions
from ppo_db_rollouts.play import Play


class MemoryBonus(Bonus):
    """A bonus that scores a whole rollout in time order, in NumPy. Subclasses write `score_play`, not `score`.

    Keep what the bonus remembers in two dicts, never in its attributes: `stretch.memory` lasts for one episode, and
    `play.lifelong` for the whole run. The learner saves both in checkpoints. A stretch, one of `play.stretches`, is the
    part of one episode that lies in this rollout.
    """

    info_keys: Sequence[str] = ()
    """The keys of the env's `info` that the bonus reads from `play.infos`. The env must give them at every step."""

    @abc.abstractmethod
    def score_play(self, play: Play) -> np.ndarray:
        """Returns the bonus of each step of the rollout, [envs, steps], and updates the memories."""

    def encode(self, observations: Observations) -> dict[str, tf.Tensor]:
        """Runs the bonus's networks on B observations, and returns their outputs [B, ...] by name.

        `score_play` finds them in `play.codes[name]`, for the observations `before` and `after` each step.
        """
        return {}

    def loss(self, batch: Transitions) -> BonusLoss:
        """Returns zero, for a bonus that has no networks to train."""
        return BonusLoss(tf.zeros(()))

    def score(self, batch: Transitions) -> tf.Tensor:
        raise NotImplementedError("a bonus with memory needs its steps in time order: see score_play")
