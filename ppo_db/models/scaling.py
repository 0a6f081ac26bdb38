"""Input scaling. Its statistics are weights, so every saved model carries them."""

import numpy as np
import tensorflow as tf

from ppo_db.models.layers import float32
from ppo_db.models.module import Module
from ppo_db_rollouts.moments import Moments


class Scaling(Module):
    """Computes (x − mean) / √(variance + epsilon) for each element, clipped to ±`limit` if there is one.

    The elements at the indices `mask` keep a mean of 0 and a variance of 1, so that a policy can read its action mask.
    """

    def __init__(
        self, shape: tuple[int, ...], limit: float | None = None, epsilon: float = 0.0, mask: tuple[int, ...] = ()
    ) -> None:
        self._mask = np.array(mask, np.intp)
        self.mean, self.variance, self.samples = (
            tf.Variable(np.asarray(value, np.float64), trainable=False) for value in Moments.prior(shape)
        )
        self._limit = limit
        self._epsilon = epsilon

    def __call__(self, inputs: tf.Tensor) -> tf.Tensor:
        return self.scale(inputs, *self.mean_and_factor())

    def of_newest_frame(self, frames: tf.Tensor) -> tf.Tensor:
        """Scales frames as it would the last of a stack."""
        return self.scale(frames, *(statistic[..., -frames.shape[-1] :] for statistic in self.mean_and_factor()))

    def mean_and_factor(self) -> tuple[tf.Tensor, tf.Tensor]:
        return float32(self.mean), tf.math.rsqrt(float32(self.variance) + self._epsilon)

    def with_context(self, frames: tf.Tensor) -> tf.Tensor:
        """Takes images as [B, frames per image, H, W, C], and appends any further frames that `scale` must see."""
        return frames

    def scale(self, inputs: tf.Tensor, mean: tf.Tensor, factor: tf.Tensor) -> tf.Tensor:
        """Scales any parts of what `with_context` returned, given the same parts of `mean_and_factor`."""
        scaled = (float32(inputs) - mean) * factor
        return scaled if self._limit is None else tf.clip_by_value(scaled, -self._limit, self._limit)

    @property
    def is_fitted(self) -> bool:
        return bool(self.samples >= 1)

    def fix(self, mean: np.ndarray | float, std: float) -> None:
        """Sets the statistics directly, with one standard deviation for all elements."""
        shape = self.mean.shape
        self.assign(Moments(np.broadcast_to(mean, shape), np.full(shape, float(std) ** 2), 1.0))

    def update(self, batch: Moments) -> None:
        self.assign(self.moments().merge(batch))

    def moments(self) -> Moments:
        return Moments(self.mean.numpy(), self.variance.numpy(), self.samples.numpy())

    def assign(self, moments: Moments) -> None:
        mean, variance = np.array(moments.mean, np.float64), np.array(moments.variance, np.float64)
        np.put(mean, self._mask, 0.0)
        np.put(variance, self._mask, 1.0)
        for variable, value in ((self.mean, mean), (self.variance, variance), (self.samples, moments.samples)):
            variable.assign(np.asarray(value, np.float64))
