"""`db-local` gives each region of the screen a bottleneck of its own, and pays for what they hold together.

It is this project's own variant of the Dynamic Bottleneck, for noisy screens. docs/reproducing.md gives the reasons.
"""

import numpy as np
import tensorflow as tf

from ppo_db.bonuses.base import Bonus, BonusLoss
from ppo_db.config.bonuses.stateless import LocalBottleneckSettings
from ppo_db.maths.bottleneck_losses import gaussian_kl, regional_info_nce
from ppo_db.models.batch import Observations, Transitions
from ppo_db.models.initializers import orthogonal
from ppo_db.models.layers import ContrastConvolution, Layers, leaky_relu
from ppo_db_envs.spec import EnvSpec

FILTERS, LATENT_WIDTH, NEGATIVES = 32, 16, 64


class LocalBottleneck(Bonus):
    """Pays KL(posterior ‖ N(0, 1)), summed over 6 × 6 overlapping regions of the newest frame.

    Each region's latent must pick out that region's latent in the next frame, so only what lasts is worth its KL.
    """

    Settings = LocalBottleneckSettings

    def __init__(self, spec: EnvSpec, settings: LocalBottleneckSettings, layers: Layers) -> None:
        super().__init__(spec, settings, layers)
        self.conv1 = ContrastConvolution(layers, (6, 6, 1, FILTERS), 6, orthogonal())
        self.conv2 = layers.convolution(FILTERS, FILTERS, 4, 2, orthogonal())
        self.output = layers.precise().dense(FILTERS, 2 * LATENT_WIDTH)
        self.bilinear = layers.variable(0.1 * np.eye(LATENT_WIDTH))

    def embed(self, observations: Observations) -> dict[str, tf.Tensor]:
        """The targets stay as they are for a whole update, which takes the place of momentum networks."""
        mean, std = self._posterior(observations)
        return {"keys": mean, "kl": gaussian_kl(mean, std)}

    def score(self, batch: Transitions) -> tf.Tensor:
        return batch.observations.embedding("kl")

    def latent(self, batch: Transitions) -> dict[str, tf.Tensor]:
        mean, std = self._posterior(batch.observations)
        return {"mean": mean, "std": std}

    def loss(self, batch: Transitions) -> BonusLoss:
        mean, std = self._posterior(batch.observations)
        latent = _by_region(mean + std * batch.normal("latent_noise", mean.shape[1]))
        own_keys = _by_region(batch.next_observations.embedding("keys"))
        stride = max(1, batch.minibatch.size // NEGATIVES)
        other_keys = _by_region(batch.minibatch.next_observations.embedding("keys")[::stride])

        # Standardised keys stay apart even while the KL term shrinks the latent, so that it does not collapse.
        centre = tf.reduce_mean(other_keys, axis=0)
        factor = tf.math.rsqrt(tf.reduce_mean(tf.square(other_keys - centre)) + 1e-6)
        queries = tf.tensordot(latent, self.bilinear, 1)
        losses = regional_info_nce(queries, (own_keys - centre) * factor, (other_keys - centre) * factor)

        contrastive, kl = tf.reduce_mean(losses), tf.reduce_mean(gaussian_kl(mean, std))
        total = contrastive + self.settings.loss_kl_weight * kl / latent.shape[1]
        return BonusLoss(total, {"DB_KLLoss": kl, "DB_NCELoss": contrastive, "DB_Loss": total}, mean)

    def _posterior(self, observations: Observations) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the mean and the standard deviation, as [B, regions × LATENT_WIDTH]."""
        # Successive stacks share three frames, and with them their noise. Successive frames share none.
        maps = leaky_relu(self.conv2(leaky_relu(self.conv1(observations.scaled_newest_frame))))
        outputs = tf.split(self.output(tf.reshape(maps, (-1, FILTERS))), 2, axis=1)
        mean, raw_std = (tf.reshape(output, (observations.size, -1)) for output in outputs)
        return mean, tf.nn.softplus(raw_std) + 1e-3


def _by_region(latents: tf.Tensor) -> tf.Tensor:
    return tf.reshape(latents, (latents.shape[0], -1, LATENT_WIDTH))
