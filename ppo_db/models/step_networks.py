"""Networks that read one step as a flat vector, as learned rewards do."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from ppo_db.models.encoders import make_encoder
from ppo_db.models.layers import Dense, Layers, float32
from ppo_db.models.module import Module
from ppo_db_envs.spec import ObservationSpec

_IMAGE_FEATURES = 64
_POWER_ITERATIONS = 5


class StepFeatures(Module):
    """Takes a step as flat observations followed by `numbers` more. It encodes images, and passes all else through."""

    def __init__(self, layers: Layers, spec: ObservationSpec, observations: int, numbers: int) -> None:
        self._shape = spec.shape
        self._widths = [math.prod(spec.shape)] * observations + [numbers]
        self.encoder = make_encoder(layers, spec, _IMAGE_FEATURES) if spec.has_images else None
        self.width = sum(self._widths) if self.encoder is None else observations * _IMAGE_FEATURES + numbers

    def __call__(self, steps: tf.Tensor) -> tf.Tensor:
        if self.encoder is None:
            return steps
        *observations, numbers = tf.split(steps, self._widths, axis=1)
        features = [float32(self.encoder(tf.reshape(flat, (-1, *self._shape)))) for flat in observations]
        return tf.concat([*features, numbers], axis=1)


class SpectralDense(Module):
    """A dense layer, divided by an estimate of its largest singular value (Miyato et al., 2018)."""

    def __init__(self, dense: Dense) -> None:
        self.dense = dense
        self.direction = tf.Variable(np.linalg.svd(dense.kernel.numpy(), full_matrices=False)[2][:1], trainable=False)

    def __call__(self, inputs: tf.Tensor) -> tf.Tensor:
        singular_value = tf.norm(tf.matmul(self.direction, self.dense.kernel, transpose_b=True))
        return self.dense(inputs / singular_value)

    def update_estimate(self) -> None:
        direction, kernel = self.direction, self.dense.kernel
        for _ in range(_POWER_ITERATIONS):
            direction = tf.math.l2_normalize(tf.matmul(direction, kernel, transpose_b=True) @ kernel)
        self.direction.assign(direction)


class Perceptron(Module):
    """An MLP with tanh between its layers. `widths` runs from the width of the inputs to that of the outputs."""

    def __init__(self, layers: Layers, widths: Sequence[int], *, spectral: bool = False) -> None:
        dense = [layers.precise().dense(*pair) for pair in itertools.pairwise(widths)]
        self.layers: list[Dense | SpectralDense] = [SpectralDense(layer) if spectral else layer for layer in dense]

    def __call__(self, inputs: tf.Tensor) -> tf.Tensor:
        for layer in self.layers[:-1]:
            inputs = tf.tanh(layer(inputs))
        return self.layers[-1](inputs)

    def update_spectral_norms(self) -> None:
        for layer in self.layers:
            if isinstance(layer, SpectralDense):
                layer.update_estimate()
