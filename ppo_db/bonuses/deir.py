"""DEIR pays for an observation that is new in the episode, if the agent's own actions explain it (Wan et al., 2023)."""

import numpy as np
import tensorflow as tf

from ppo_db.bonuses.base import BonusLoss
from ppo_db.bonuses.inverse_features import HIDDEN_WIDTH
from ppo_db.bonuses.memory import MemoryBonus
from ppo_db.config.bonuses.memory import DEIR_WIDTH, DeirSettings
from ppo_db.models.batch import Observations, Transitions
from ppo_db.models.encoders import make_encoder
from ppo_db.models.layers import LayerNorm, Layers, float32
from ppo_db.models.recurrent import Gru
from ppo_db_envs.spec import EnvSpec
from ppo_db_rollouts.episodic import earlier_distances, recall
from ppo_db_rollouts.play import Play


class Deir(MemoryBonus):
    """Pays the smallest ratio, over the episode's earlier steps, of two distances from that step to this one.

    The numerator is the squared distance between the observations' features. The denominator is the distance between
    their histories, which are the states of a GRU. Both are trained by a discriminator that tells a step's true next
    observation from a fake one.
    """

    Settings = DeirSettings
    max_gradient_norm = 0.5

    def __init__(self, spec: EnvSpec, settings: DeirSettings, layers: Layers) -> None:
        super().__init__(spec, settings, layers)
        self.encoder = make_encoder(layers, spec.observation, DEIR_WIDTH)
        self.encoder_norm = LayerNorm(layers, DEIR_WIDTH)
        self.gru = Gru(layers, DEIR_WIDTH, DEIR_WIDTH)
        self.hidden = layers.dense(2 * DEIR_WIDTH + spec.action.size, HIDDEN_WIDTH)
        self.hidden_norm = LayerNorm(layers, HIDDEN_WIDTH)
        self.output = layers.precise().dense(HIDDEN_WIDTH, 1)
        self._unroll = tf.function(self.gru.unroll, autograph=False)

    def encode(self, observations: Observations) -> dict[str, tf.Tensor]:
        return {"features": tf.nn.relu(self.encoder_norm(self.encoder(observations.scaled_for(self.encoder))))}

    def score_play(self, play: Play) -> np.ndarray:
        before, after = play.codes["features"]
        histories, capacity = self._histories(play), self.settings.episodic_memory
        bonus = np.empty(play.shape)
        for stretch in play.stretches:
            reached, history = after[stretch.steps], histories[stretch.steps]
            # Each remembered observation is paired with the history that led up to it.
            features = recall(stretch.memory, "features", before[stretch.steps][:1], reached, capacity)
            pasts = recall(stretch.memory, "histories", np.zeros_like(history[:1]), history, capacity)
            history_changes = np.sqrt(np.where(pasts.earlier, earlier_distances(history, pasts), 1))
            bonus[stretch.steps] = (earlier_distances(reached, features) / (history_changes + 1e-6)).min(axis=1)
        return bonus

    def loss(self, batch: Transitions) -> BonusLoss:
        before, after = (self.encode(side)["features"] for side in (batch.observations, batch.next_observations))
        history = self.gru(before, batch.note("earlier_histories"))

        def logits(outcomes: tf.Tensor) -> tf.Tensor:
            hidden = self.hidden(history, self.gru(outcomes, history), batch.action_vectors)
            return self.output(tf.nn.relu(self.hidden_norm(hidden)))[:, 0]

        # The fake is another row's next observation. It is left out of the loss if it equals the true one.
        others = tf.argsort(batch.uniform("fakes"))
        seen = tf.reshape(float32(batch.next_observations.raw), (batch.size, -1))
        differs = float32(tf.reduce_any(seen != tf.gather(seen, others), axis=1))
        fakes = tf.matmul(tf.one_hot(others, batch.size), after)  # A gather's gradient would add in any order on a GPU.
        total = 0.5 * tf.reduce_mean(tf.nn.softplus(-logits(after)) + differs * tf.nn.softplus(logits(fakes)))
        return BonusLoss(total, {"discriminator_loss": total}, before)

    def _histories(self, play: Play) -> np.ndarray:
        """Returns the GRU's state after it reads the observation before each step: [envs, steps, width].

        The state before that reading goes into `play.notes`, for the loss.
        """
        carried = np.zeros((play.shape[0], DEIR_WIDTH), np.float32)
        for stretch in play.stretches:
            if "histories" in stretch.memory:
                carried[stretch.env] = stretch.memory["histories"][-1]
        features = play.codes["features"].before.reshape(-1, DEIR_WIDTH)
        histories = self._unroll(features, carried, play.starts).numpy().reshape(*play.shape, DEIR_WIDTH)
        earlier = np.concatenate([carried[:, None], histories[:, :-1]], axis=1)
        play.notes["earlier_histories"] = earlier * ~play.starts[..., None]
        return histories
