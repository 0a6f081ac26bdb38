"""Action distributions. Each object is a batch of B distributions, described by one [B, P] tensor of parameters.

`sample` is a pure function of noise from `sampling_noise`, and zero noise gives the most likely action.
`PARTS` names the equally wide parts of the parameters, as the outputs of an exported policy.
"""

import functools
import math
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from ppo_db.maths.bottleneck_losses import HALF_LOG_TAU
from ppo_db_envs.spec import ActionSpec

_IMPOSSIBLE = -1e9
"""A logit whose probability is 0, and whose gradients are still finite."""
ILLEGAL = -1e8
"""The logit or value of an option that an action mask forbids is this or lower."""


def only_legal(spec: ActionSpec, observations: tf.Tensor, preferences: tf.Tensor) -> tf.Tensor:
    """Makes illegal options impossible, given their logits or values [B, options] and the scaled observations.

    Input scaling leaves a mask as it is. A choice without a legal option, as of an agent that waits for its turn,
    is certain to take its first, and so has no gradient and no entropy.
    """
    if not spec.mask:
        return preferences
    illegal = np.full(spec.size, _IMPOSSIBLE, np.float32)
    illegal[spec.first_options] = ILLEGAL
    return tf.where(tf.gather(observations, spec.mask, axis=1) > 0, preferences, illegal)


class Categorical:
    """One discrete choice. The parameters are logits."""

    PARTS = ("logits",)
    _SUMMED_AXES: tuple[int, ...] = (1,)

    def __init__(self, parameters: tf.Tensor) -> None:
        self.parameters = parameters
        self._log_probs = tf.nn.log_softmax(self._by_choice(parameters))

    @staticmethod
    def draw_noise(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return rng.gumbel(size=shape).astype(np.float32)

    def sample(self, noise: tf.Tensor) -> tf.Tensor:
        return tf.argmax(self._by_choice(self.parameters + noise), axis=self._SUMMED_AXES[-1], output_type=tf.int32)

    def log_prob(self, actions: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(self._log_probs * tf.one_hot(actions, self._log_probs.shape[-1]), self._SUMMED_AXES)

    def entropy(self) -> tf.Tensor:
        return -tf.reduce_sum(tf.exp(self._log_probs) * self._log_probs, self._SUMMED_AXES)

    def kl(self, other: "Categorical") -> tf.Tensor:
        return tf.reduce_sum(tf.exp(self._log_probs) * (self._log_probs - other._log_probs), self._SUMMED_AXES)

    def _by_choice(self, logits: tf.Tensor) -> tf.Tensor:
        return logits


class MultiCategorical(Categorical):
    """Several independent choices. The parameters are their logits, one choice after another."""

    _SUMMED_AXES = (1, 2)

    def __init__(self, choices: tuple[int, ...], parameters: tf.Tensor) -> None:
        self._choices = choices
        super().__init__(parameters)

    def _by_choice(self, logits: tf.Tensor) -> tf.Tensor:
        """Returns logits [B, choices, options], where choices with fewer options are padded with impossible ones."""
        widest = max(self._choices)
        if len(set(self._choices)) == 1:
            return tf.reshape(logits, (-1, len(self._choices), widest))
        parts = tf.split(logits, self._choices, axis=1)
        with tf.device("CPU"):  # A GPU's kernel reads it on the host.
            impossible = tf.constant(_IMPOSSIBLE)
        padded = [tf.pad(part, [(0, 0), (0, widest - part.shape[1])], constant_values=impossible) for part in parts]
        return tf.stack(padded, axis=1)


class DiagonalGaussian:
    """Independent Gaussians. The parameters are the means, and then the logarithms of the standard deviations."""

    PARTS = ("mean", "log_std")

    def __init__(self, parameters: tf.Tensor) -> None:
        self.parameters = parameters
        self._mean, self._log_std = tf.split(parameters, 2, axis=1)

    @staticmethod
    def draw_noise(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return rng.standard_normal(shape, np.float32)

    def sample(self, noise: tf.Tensor) -> tf.Tensor:
        return self._mean + tf.exp(self._log_std) * noise

    def log_prob(self, actions: tf.Tensor) -> tf.Tensor:
        deviations = (actions - self._mean) * tf.exp(-self._log_std)
        return -tf.reduce_sum(0.5 * tf.square(deviations) + self._log_std + HALF_LOG_TAU, axis=1)

    def entropy(self) -> tf.Tensor:
        return tf.reduce_sum(self._log_std + (0.5 + HALF_LOG_TAU), axis=1)

    def kl(self, other: "DiagonalGaussian") -> tf.Tensor:
        spread = tf.exp(2 * self._log_std) + tf.square(self._mean - other._mean)
        terms = other._log_std - self._log_std + 0.5 * spread * tf.exp(-2 * other._log_std) - 0.5
        return tf.reduce_sum(terms, axis=1)


def _log_slopes_of_tanh(inputs: tf.Tensor) -> tf.Tensor:
    """Returns ln(1 − tanh²), in a form that stays exact where tanh has rounded to 1."""
    return 2 * (math.log(2) - inputs - tf.nn.softplus(-2 * inputs))


class SquashedGaussian:
    """The tanh of a diagonal Gaussian (Haarnoja et al., 2018). The parameters are the Gaussian's."""

    PARTS = ("mean_before_tanh", "log_std_before_tanh")

    def __init__(self, means: tf.Tensor, log_std: tf.Tensor, in_env_units: Callable[[tf.Tensor], tf.Tensor]) -> None:
        self.parameters = tf.concat([means, log_std], axis=1)
        self._means, self._log_std = means, log_std
        self._in_env_units = in_env_units

    def draw(self, noise: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns actions within ±1, through which gradients flow, and their log-probabilities."""
        unsquashed = self._means + tf.exp(self._log_std) * noise
        log_slopes = _log_slopes_of_tanh(unsquashed)
        log_probs = -tf.reduce_sum(0.5 * tf.square(noise) + HALF_LOG_TAU + self._log_std + log_slopes, axis=1)
        return tf.tanh(unsquashed), log_probs

    def sample(self, noise: tf.Tensor) -> tf.Tensor:
        """Returns actions in the env's units."""
        return self._in_env_units(self.draw(noise)[0])


class SquashedForRatios:
    """The tanh of a Gaussian for PPO, in the env's units. Probability ratios need only `gaussian`, as tanh cancels."""

    PARTS = SquashedGaussian.PARTS

    def __init__(self, centre: np.ndarray, reach: np.ndarray, parameters: tf.Tensor) -> None:
        self.parameters = parameters
        self.gaussian = DiagonalGaussian(parameters)
        self._centre, self._reach = centre, reach

    def sample(self, noise: tf.Tensor) -> tf.Tensor:
        return self._centre + self._reach * tf.tanh(self.gaussian.sample(noise))

    def log_prob(self, actions: tf.Tensor) -> tf.Tensor:
        """Inverts the tanh, which is inexact near the bounds. Training does not use this method."""
        draws = tf.atanh(tf.clip_by_value((actions - self._centre) / self._reach, -1 + 1e-6, 1 - 1e-6))
        return self.gaussian.log_prob(draws) - self._log_jacobian(draws)

    def entropy(self) -> tf.Tensor:
        """Estimates the entropy by Gauss-Hermite quadrature."""
        points, weights = (part.astype(np.float32) for part in np.polynomial.hermite_e.hermegauss(9))
        log_jacobians = self._log_jacobian(self.gaussian.sample(points[:, None, None]))
        return self.gaussian.entropy() + tf.reduce_sum(weights[:, None] / weights.sum() * log_jacobians, axis=0)

    def _log_jacobian(self, draws: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(_log_slopes_of_tanh(draws) + np.log(self._reach), axis=-1)


class Deterministic:
    """A policy's output without randomness. The parameters are the actions."""

    PARTS = ()

    def __init__(self, parameters: tf.Tensor) -> None:
        self.parameters = parameters

    def sample(self, noise: tf.Tensor) -> tf.Tensor:
        return self.parameters


Distribution = Categorical | DiagonalGaussian


def distribution_type(spec: ActionSpec) -> Callable[[tf.Tensor], Distribution]:
    """Returns the constructor that makes a distribution over these actions from its parameters."""
    if spec.choices:
        return functools.partial(MultiCategorical, spec.choices)
    return Categorical if spec.is_discrete else DiagonalGaussian


def sampling_noise(spec: ActionSpec, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Draws the noise that `sample` needs for an array of actions of this shape."""
    return (Categorical if spec.is_discrete else DiagonalGaussian).draw_noise(rng, (*shape, spec.size))
