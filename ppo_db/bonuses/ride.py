"""RIDE pays for actions that change the observation's learned features (Raileanu and Rocktäschel, 2020)."""

import numpy as np
import tensorflow as tf

from ppo_db.bonuses.base import BonusLoss
from ppo_db.bonuses.counts import CountingBonus
from ppo_db.bonuses.inverse_features import HIDDEN_WIDTH, InverseFeatures
from ppo_db.config.bonuses.memory import RideSettings
from ppo_db.models.batch import Observations, Transitions
from ppo_db.models.layers import Layers
from ppo_db_envs.spec import EnvSpec
from ppo_db_rollouts.play import Play

FEATURES = 128


class Ride(CountingBonus):
    """Pays the distance between the features before and after a step, divided by √(visits in this episode)."""

    Settings = RideSettings

    def __init__(self, spec: EnvSpec, settings: RideSettings, layers: Layers) -> None:
        super().__init__(spec, settings, layers)
        self.features = InverseFeatures(layers, spec, FEATURES)
        self.forward_hidden = layers.dense(FEATURES + spec.action.size, HIDDEN_WIDTH)
        self.forward_output = layers.precise().dense(HIDDEN_WIDTH, FEATURES)

    def encode(self, observations: Observations) -> dict[str, tf.Tensor]:
        return {"features": self.features(observations)}

    def score_play(self, play: Play) -> np.ndarray:
        before, after = play.codes["features"]
        return np.linalg.norm(after - before, axis=-1) / np.sqrt(self.visits_in_episode(play))

    def loss(self, batch: Transitions) -> BonusLoss:
        before, after = self.features(batch.observations), self.features(batch.next_observations)
        prediction = self.forward_output(tf.nn.relu(self.forward_hidden(before, batch.action_vectors)))
        # The tiny term keeps the norm's gradient finite at 0.
        forward = tf.reduce_mean(tf.sqrt(tf.reduce_sum(tf.square(prediction - after), axis=1) + 1e-12))
        inverse = self.features.loss(before, after, batch)
        total = self.settings.forward_weight * forward + self.settings.inverse_weight * inverse
        return BonusLoss(total, {"forward_loss": forward, "inverse_loss": inverse}, before)
