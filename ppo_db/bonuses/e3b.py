"""E3B pays for features that lie outside the ellipse of the episode's earlier ones (Henaff et al., 2022)."""

import numpy as np
import tensorflow as tf

from ppo_db.bonuses.inverse_features import InverseFeatureBonus
from ppo_db.config.bonuses.memory import E3bSettings
from ppo_db.models.batch import Observations
from ppo_db_rollouts.episodic import elliptical_novelty
from ppo_db_rollouts.play import Play


class E3b(InverseFeatureBonus):
    """Pays φᵀC⁻¹φ, where φ is the observation's key and C is the covariance of the episode's earlier keys."""

    Settings = E3bSettings

    def keys(self, observations: Observations) -> tf.Tensor:
        return tf.nn.relu(self.features(observations))

    def score_play(self, play: Play) -> np.ndarray:
        # As published, a step pays for the observation before its action, and an episode's first step pays nothing.
        keys, bonus = play.codes["keys"].before, np.empty(play.shape)
        for stretch in play.stretches:
            bonus[stretch.steps] = elliptical_novelty(stretch.memory, keys[stretch.steps], self.settings.ridge)
        return np.where(play.starts, 0.0, bonus)
