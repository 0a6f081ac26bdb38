"""Two bonuses that read only the newest frame of the next observation.

Random network distillation, RND (Burda et al., 2019), pays for frames on which a trained network still fails to imitate
a random one. Curiosity-Bottleneck (Kim et al., 2019) pays for frames that are hard to compress into a code that
predicts the return.
"""

from typing import ClassVar

import tensorflow as tf

from ppo_db.bonuses.base import Bonus, BonusLoss
from ppo_db.config.bonuses.stateless import CuriosityBottleneckSettings, DistillationSettings
from ppo_db.models.batch import Observations, Transitions
from ppo_db.models.encoders import Encoder, EncoderStyle, feature_width, make_encoder
from ppo_db.models.initializers import orthogonal
from ppo_db.models.layers import Layers, float32, mean_squared_error
from ppo_db.models.scaling import Scaling
from ppo_db_envs.spec import EnvSpec
from ppo_db_rollouts.moments import Moments

CODE_WIDTH = 64


class FrameBonus(Bonus):
    """The base of both bonuses. It standardises frames by running statistics, separately from the policy's input."""

    observes_frames = True

    def __init__(self, spec: EnvSpec, settings: DistillationSettings, layers: Layers) -> None:
        super().__init__(spec, settings, layers)
        self.scaling = Scaling(spec.observation.frame.shape, limit=5.0)
        self.warmup_steps = settings.warmup_steps

    def observe(self, frames: Moments) -> None:
        self.scaling.update(frames)

    def _encoder(self, layers: Layers, width: int) -> Encoder:
        style = EncoderStyle(hidden_initializer=orthogonal(), output_initializer=orthogonal())
        return make_encoder(layers, self.spec.observation.frame, width, style)

    def _sample_weights(self, batch: Transitions) -> tf.Tensor:
        """Returns weights that turn a mean over the minibatch into a mean over a random `update_proportion` of it."""
        chosen = float32(batch.minibatch.uniform("mask") < self.settings.update_proportion)
        return tf.gather(chosen, batch.positions) * batch.minibatch.size / tf.maximum(tf.reduce_sum(chosen), 1.0)


class RandomNetworkDistillation(FrameBonus):
    """Pays a predictor's squared error in imitating a frozen random network."""

    Settings: ClassVar[type[DistillationSettings]] = DistillationSettings

    def __init__(self, spec: EnvSpec, settings: DistillationSettings, layers: Layers) -> None:
        super().__init__(spec, settings, layers)
        width = feature_width(layers, spec.observation)
        self.target = self._encoder(layers.frozen(), width)
        self.encoder = self._encoder(layers, width)
        self.hidden = layers.dense(width, width, orthogonal())
        self.output = layers.dense(width, width, orthogonal())

    def embed(self, observations: Observations) -> dict[str, tf.Tensor]:
        return {"targets": float32(self.target(self.scaling(observations.newest_frame)))}

    def score(self, batch: Transitions) -> tf.Tensor:
        return mean_squared_error(self._predict(batch.next_observations), batch.next_observations.embedding("targets"))

    def loss(self, batch: Transitions) -> BonusLoss:
        prediction = self._predict(batch.next_observations)
        errors = mean_squared_error(prediction, batch.next_observations.embedding("targets"))
        total = tf.reduce_mean(self._sample_weights(batch) * errors)
        return BonusLoss(total, {"distillation_loss": total}, prediction)

    def errors(self, observations: Observations) -> tf.Tensor:
        """Returns the predictor's mean squared error on each observation, for bonuses that build on RND."""
        return mean_squared_error(self._predict(observations), self.embed(observations)["targets"])

    def _predict(self, observations: Observations) -> tf.Tensor:
        features = tf.nn.relu(self.encoder(self.scaling(observations.newest_frame)))
        return float32(self.output(tf.nn.relu(self.hidden(features))))


class CuriosityBottleneck(FrameBonus):
    """Pays the KL divergence from N(0, 1) of a Gaussian code that is trained to predict the game's return."""

    Settings = CuriosityBottleneckSettings

    def __init__(self, spec: EnvSpec, settings: CuriosityBottleneckSettings, layers: Layers) -> None:
        super().__init__(spec, settings, layers)
        self.compressor = self._encoder(layers, 2 * CODE_WIDTH)
        self.value = layers.precise().dense(CODE_WIDTH, 1, orthogonal())

    def score(self, batch: Transitions) -> tf.Tensor:
        return self._compress(batch)[2]

    def loss(self, batch: Transitions) -> BonusLoss:
        mean, scale, kl = self._compress(batch)
        value = self.value(mean + scale * batch.normal("code_noise", CODE_WIDTH))[:, 0]
        target = batch["game_returns"] if self.settings.cb_game_rewards else 0.0
        weights = self._sample_weights(batch)
        value_loss = tf.reduce_mean(weights * tf.square(target - value))
        kl_loss = tf.reduce_mean(weights * kl)
        terms = {"cb_value_loss": value_loss, "cb_kl_loss": kl_loss}
        return BonusLoss(value_loss + self.settings.cb_beta * kl_loss, terms, mean)

    def _compress(self, batch: Transitions) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Returns the code's mean and standard deviation, and its KL divergence."""
        code = float32(self.compressor(self.scaling(batch.next_observations.newest_frame)))
        mean, raw_scale = tf.split(code, 2, axis=1)
        scale = tf.nn.softplus(raw_scale)
        terms = tf.square(mean) + tf.square(scale) - tf.math.log(tf.square(scale) + 1e-8) - 1.0
        return mean, scale, 0.5 * tf.reduce_sum(terms, axis=1)
