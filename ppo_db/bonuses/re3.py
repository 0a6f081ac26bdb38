"""RE3 pays for observations that are far from recent ones, in a random encoder's features (Seo et al., 2021)."""

import numpy as np
import tensorflow as tf

from ppo_db.bonuses.memory import MemoryBonus
from ppo_db.config.bonuses.memory import RE3_WIDTH, Re3Settings
from ppo_db.models.batch import Observations
from ppo_db.models.encoders import make_encoder
from ppo_db.models.layers import Layers
from ppo_db_envs.spec import EnvSpec
from ppo_db_rollouts.lifelong import distance_blocks, distinct_rows, running_moments
from ppo_db_rollouts.play import Play


class Re3(MemoryBonus):
    """Pays ln(1 + the mean distance to the nearest neighbours among the latest observations). It trains nothing."""

    Settings = Re3Settings

    def __init__(self, spec: EnvSpec, settings: Re3Settings, layers: Layers) -> None:
        super().__init__(spec, settings, layers)
        self.encoder = make_encoder(layers.frozen(), spec.observation, RE3_WIDTH)

    def encode(self, observations: Observations) -> dict[str, tf.Tensor]:
        return {"keys": self.encoder(observations.scaled_for(self.encoder))}

    def score_play(self, play: Play) -> np.ndarray:
        keys = play.codes["keys"].after.swapaxes(0, 1)[play.valid.T]  # In the order of time.
        # The queue always holds this whole rollout, so every key finds itself, as published.
        queue = np.concatenate([play.lifelong.get("queue", keys[:0]), keys])
        queue = queue[-max(self.settings.lifelong_memory, len(keys)) :]
        play.lifelong["queue"] = queue[-self.settings.lifelong_memory :]

        count = min(self.settings.neighbours, len(queue))
        distinct, which = distinct_rows(keys)
        blocks = distance_blocks(distinct.astype(np.float64), queue.astype(np.float64))
        nearest = np.concatenate([np.partition(block, count - 1, axis=1)[:, :count].copy() for block in blocks])
        distances = np.sqrt(nearest).mean(axis=1)[which]
        spread = running_moments(play.lifelong, "distances", distances).std
        bonus = np.zeros(play.shape)
        bonus.T[play.valid.T] = np.log1p(distances / (spread + 1e-8))
        return bonus
