"""NovelD (Zhang et al., 2021)."""

import numpy as np
import tensorflow as tf

from ppo_db.bonuses.base import BonusLoss
from ppo_db.bonuses.counts import CountingBonus
from ppo_db.bonuses.distillation import RandomNetworkDistillation
from ppo_db.config.bonuses.memory import NovelDSettings
from ppo_db.models.batch import Observations, Transitions
from ppo_db_rollouts.play import Play


class NovelD(CountingBonus, RandomNetworkDistillation):
    """How much more novel a step's outcome is than its start, by RND, paid at an episode's first visit alone."""

    Settings = NovelDSettings

    def encode(self, observations: Observations) -> dict[str, tf.Tensor]:
        return {"errors": self.errors(observations)}

    def score_play(self, play: Play) -> np.ndarray:
        before, after = np.sqrt(play.codes["errors"])
        gain = np.maximum(after - self.settings.novelty_discount * before, 0)
        return gain * (self.visits_in_episode(play) == 1)

    def loss(self, batch: Transitions) -> BonusLoss:
        return RandomNetworkDistillation.loss(self, batch)
