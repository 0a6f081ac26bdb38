"""The Dynamic Bottleneck pays for actions whose outcome takes much information to predict (Bai et al., NeurIPS 2021).

It compresses an observation and an action into a Gaussian latent z, from which it predicts the next observation's
features. A KL penalty charges for all that z holds, so z should drop whatever does not help the prediction, such as
noise on the screen. The bonus is that KL divergence. The details follow the authors' released code.
"""

import tensorflow as tf

from ppo_db.bonuses.augmentation import random_shift
from ppo_db.bonuses.base import Bonus, BonusLoss
from ppo_db.config.bonuses.stateless import DynamicBottleneckSettings
from ppo_db.maths.bottleneck_losses import gaussian_kl, gaussian_negative_log_likelihood, info_nce
from ppo_db.models.batch import Observations, Transitions
from ppo_db.models.encoders import Encoder, feature_width, make_encoder
from ppo_db.models.layers import LayerNorm, Layers, ResidualBlock, float32, leaky_relu
from ppo_db.models.module import Module
from ppo_db_envs.spec import EnvSpec


class Posterior(Module):
    """Gives the mean and standard deviation of the latent z, from an observation's features and the action."""

    def __init__(self, layers: Layers, features: int, actions: int) -> None:
        width = features // 2
        self.input = layers.dense(features + actions, width)
        self.block1 = ResidualBlock(layers, width, actions)
        self.block2 = ResidualBlock(layers, width, actions)
        self.output = layers.precise().dense(width + actions, width)

    def __call__(self, features: tf.Tensor, actions: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        hidden = self.block2(self.block1(leaky_relu(self.input(features, actions)), actions), actions)
        mean, raw_scale = tf.split(self.output(hidden, actions), 2, axis=1)
        return mean, tf.clip_by_value(tf.nn.softplus(raw_scale), 1e-3, 1e5)


class Predictor(Module):
    """Gives the mean of the next observation's features from z, and one learned standard deviation for them all."""

    def __init__(self, layers: Layers, features: int) -> None:
        self.input = layers.dense(features // 4, features // 2)
        self.block1 = ResidualBlock(layers, features // 2)
        self.block2 = ResidualBlock(layers, features // 2)
        self.widen = layers.dense(features // 2, features)
        self.block3 = ResidualBlock(layers, features)
        self.raw_scale = layers.variable(1.0)

    def __call__(self, latent: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        hidden = self.block2(self.block1(leaky_relu(self.input(latent))))
        mean = self.block3(leaky_relu(self.widen(hidden)))
        return float32(mean), tf.clip_by_value(tf.nn.softplus(self.raw_scale), 0.1, 1e5)


class Projection(Module):
    """Maps features into the space in which the contrastive loss compares them."""

    def __init__(self, layers: Layers, features: int) -> None:
        self.dense1 = layers.dense(features, features // 2)
        self.norm1 = LayerNorm(layers, features // 2)
        self.dense2 = layers.dense(features // 2, features // 4)
        self.norm2 = LayerNorm(layers, features // 4)

    def __call__(self, features: tf.Tensor) -> tf.Tensor:
        return self.norm2(self.dense2(tf.nn.relu(self.norm1(self.dense1(features)))))


class DynamicBottleneck(Bonus):
    """Pays KL(posterior of z ‖ N(0, 1)), and trains on that KL, a prediction loss and a contrastive loss.

    The targets of the last two come from the momentum networks: copies of the encoder and the projection that get no
    gradients, and move a little toward the trained ones after each epoch.
    """

    Settings = DynamicBottleneckSettings

    def __init__(self, spec: EnvSpec, settings: DynamicBottleneckSettings, layers: Layers) -> None:
        super().__init__(spec, settings, layers)
        width = feature_width(layers, spec.observation)
        seen = spec.observation.frame if settings.newest_frame else spec.observation
        self.encoder = make_encoder(layers, seen, width)
        self.momentum_encoder = make_encoder(layers.frozen(), seen, width)
        self.posterior = Posterior(layers, width, spec.action.size)
        self.predictor = Predictor(layers, width)
        self.projection = Projection(layers, width)
        self.momentum_projection = Projection(layers.frozen(), width)
        self.bilinear = layers.variable(layers.rng.random((width // 4, width // 4)))
        self.max_gradient_norm = settings.db_grad_clip
        # By default one `embed` serves all epochs, so its targets lag slightly behind the momentum networks.
        self.embeds_every_epoch = settings.exact_targets or settings.no_momentum
        self._move_momentum_networks(1.0)  # They start as exact copies.

    def embed(self, observations: Observations) -> dict[str, tf.Tensor]:
        """The learner calls this on each new rollout. `loss` reads the stored results with `embedding(name)`."""
        targets = self._features(self.momentum_encoder, observations, "target_shift")
        return {"targets": float32(targets), "keys": self.momentum_projection(targets)}

    def score(self, batch: Transitions) -> tf.Tensor:
        latent = self.latent(batch)
        return gaussian_kl(latent["mean"], latent["std"])

    def latent(self, batch: Transitions) -> dict[str, tf.Tensor]:
        mean, std = self.posterior(self._features(self.encoder, batch.observations, "shift"), batch.action_vectors)
        return {"mean": mean, "std": std}

    def loss(self, batch: Transitions) -> BonusLoss:
        settings = self.settings
        features = self._features(self.encoder, batch.observations, "shift")
        mean, scale = self.posterior(features, batch.action_vectors)
        latent = mean + scale * batch.normal("latent_noise", mean.shape[1])
        prediction, prediction_scale = self.predictor(latent)
        targets = batch.next_observations.embedding("targets")

        # The contrastive loss: each prediction must pick its own next observation out of all those in the minibatch.
        sample = prediction
        if not settings.project_mean:
            sample += prediction_scale * batch.normal("prediction_noise", prediction.shape[1])
        queries = tf.matmul(self.projection(sample), self.bilinear)
        own_keys = batch.next_observations.embedding("keys")  # `batch` may be only a slice: some of the rows.
        all_keys = batch.minibatch.next_observations.embedding("keys")  # The rows of the whole minibatch
        contrastive_losses = info_nce(queries, own_keys, all_keys)

        kl = tf.reduce_mean(gaussian_kl(mean, scale))
        prediction_loss = tf.reduce_mean(gaussian_negative_log_likelihood(targets, prediction, prediction_scale))
        contrastive = tf.reduce_mean(contrastive_losses)
        # The columns have the names that the authors' code logs. Its "L2" is the prediction loss.
        weighted = {
            "DB_KLLoss_w": settings.loss_kl_weight * kl,
            "DB_L2Loss_w": settings.loss_l2_weight * prediction_loss,
            "DB_NCELoss_w": settings.loss_nce_weight * contrastive,
        }
        total = sum(weighted.values())
        unweighted = {"DB_KLLoss": kl, "DB_L2Loss": prediction_loss, "DB_NCELoss": contrastive}
        return BonusLoss(total, unweighted | weighted | {"DB_Loss": total}, features)

    def end_epoch(self) -> None:
        self._move_momentum_networks(1.0 if self.settings.no_momentum else self.settings.momentum_tau)

    def _move_momentum_networks(self, share: float) -> None:
        self.momentum_encoder.move_toward(self.encoder, share)
        self.momentum_projection.move_toward(self.projection, share)

    def _features(self, encoder: Encoder, observations: Observations, draw_name: str = "") -> tf.Tensor:
        """Encodes observations. With `--aug` and a `draw_name`, that seeds random offsets which shift them first."""
        shifts, newest_frame = self.settings.aug and draw_name, self.settings.newest_frame
        if not (shifts or newest_frame):
            return encoder(observations.scaled_for(encoder))
        images = observations.scaled_newest_frame if newest_frame else observations.scaled
        return encoder(random_shift(images, observations.uniform(draw_name, 2, 2)) if shifts else images)
