"""NovelD pays for steps that lead from a familiar observation to a novel one (Zhang et al., 2021)."""

import numpy as np
import tensorflow as tf

from ppo_db.bonuses.base import BonusLoss
from ppo_db.bonuses.counts import CountingBonus
from ppo_db.bonuses.distillation import RandomNetworkDistillation
from ppo_db.config.bonuses.memory import NovelDSettings
from ppo_db.models.batch import Observations, Transitions
from ppo_db_rollouts.play import Play


class NovelD(CountingBonus, RandomNetworkDistillation):
    """Pays RND's error after a step, less a share of that before it, on the episode's first visit to a state only."""

    Settings = NovelDSettings

    def encode(self, observations: Observations) -> dict[str, tf.Tensor]:
        return {"errors": self.errors(observations)}

    def score_play(self, play: Play) -> np.ndarray:
        before, after = np.sqrt(play.codes["errors"])
        gain = np.maximum(after - self.settings.novelty_discount * before, 0)
        return gain * (self.visits_in_episode(play) == 1)

    def loss(self, batch: Transitions) -> BonusLoss:
        return RandomNetworkDistillation.loss(self, batch)
