"""Exploration via elliptical episodic bonuses (Henaff et al., 2022)."""

import numpy as np
import tensorflow as tf

from ppo_db.bonuses.base import BonusLoss
from ppo_db.bonuses.inverse_features import InverseFeatures
from ppo_db.bonuses.memory import MemoryBonus
from ppo_db.config.bonuses.memory import E3bSettings
from ppo_db.models.batch import Observations, Transitions
from ppo_db.models.layers import Layers
from ppo_db_envs.spec import EnvSpec
from ppo_db_rollouts.episodic import elliptical_novelty
from ppo_db_rollouts.play import Play


class E3b(MemoryBonus):
    """How far an observation's features lie outside the ellipse of the episode's earlier ones."""

    Settings = E3bSettings

    def __init__(self, spec: EnvSpec, settings: E3bSettings, layers: Layers) -> None:
        super().__init__(spec, settings, layers)
        self.features = InverseFeatures(layers, spec, settings.key_width)

    def encode(self, observations: Observations) -> dict[str, tf.Tensor]:
        return {"keys": tf.nn.relu(self.features(observations))}

    def score_play(self, play: Play) -> np.ndarray:
        # As published, a step pays for the observation before its action, and an episode's first step pays nothing.
        keys, bonus = play.codes["keys"].before, np.empty(play.shape)
        for stretch in play.stretches:
            bonus[stretch.steps] = elliptical_novelty(stretch.memory, keys[stretch.steps], self.settings.ridge)
        return np.where(play.starts, 0.0, bonus)

    def loss(self, batch: Transitions) -> BonusLoss:
        before, after = self.encode(batch.observations)["keys"], self.encode(batch.next_observations)["keys"]
        inverse = self.features.loss(before, after, batch)
        return BonusLoss(inverse, {"inverse_loss": inverse}, before)
