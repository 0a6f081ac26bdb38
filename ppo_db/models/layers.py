"""Layers that keep their weights in float32, and compute in the precision of the `Layers` factory that made them."""

import dataclasses
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from ppo_db.models.initializers import Initializer, glorot
from ppo_db.models.module import Module
from ppo_db_envs.spec import padding_for

Activation = Callable[[tf.Tensor], tf.Tensor]

LEAK = 0.2
_NORM_EPSILON = 1e-3


# `tf.custom_gradient` would register a new gradient for every use, and so keep each graph in memory for ever.
@tf.RegisterGradient("PpoDbLeakyRelu")
def _gradient_from_outputs(both: tf.Operation, upstream: tf.Tensor, _: tf.Tensor) -> tuple[None, tf.Tensor]:
    outputs = both.inputs[0]
    return None, tf.raw_ops.LeakyReluGrad(gradients=upstream, features=outputs, alpha=LEAK)


def leaky_relu(inputs: tf.Tensor) -> tf.Tensor:
    """A leaky ReLU whose gradient reads the output, so the input need not be kept and the op fuses into its layer."""
    outputs = tf.nn.leaky_relu(inputs, LEAK)
    with tf.compat.v1.get_default_graph().gradient_override_map({"IdentityN": "PpoDbLeakyRelu"}):
        return tf.identity_n([outputs, inputs])[0]


def float32(tensor: tf.Tensor) -> tf.Tensor:
    return tf.cast(tensor, tf.float32)


def padded(images: tf.Tensor) -> tf.Tensor:
    """Adds zeros below and to the right of images [..., H, W, C], until the CNN's strides reach every pixel."""
    rows, columns = padding_for(images.shape[-3:])
    if not rows and not columns:
        return images
    return tf.pad(images, [(0, 0)] * (len(images.shape) - 3) + [(0, rows), (0, columns), (0, 0)])


def mean_squared_error(predictions: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """Averages the squared error over the last axis: [..., D] -> [...]."""
    return tf.reduce_mean(tf.square(predictions - targets), axis=-1)


@dataclasses.dataclass(frozen=True)
class Layers:
    """A factory of layers, whose initial weights come from `rng` and which compute in `dtype`."""

    rng: np.random.Generator
    dtype: tf.DType = tf.float32
    trainable: bool = True
    size: str = "usual"
    """The size of the encoders that are built of these layers, as `--bonus_network` gives it."""

    def frozen(self) -> "Layers":
        """Returns a factory of layers that no optimiser changes."""
        return dataclasses.replace(self, trainable=False)

    def precise(self) -> "Layers":
        """Returns a factory of layers that compute in float32, whatever the run's precision."""
        return dataclasses.replace(self, dtype=tf.float32)

    def variable(self, value: np.ndarray | float) -> tf.Variable:
        return tf.Variable(np.asarray(value, np.float32), trainable=self.trainable)

    def dense(self, inputs: int, outputs: int, initializer: Initializer = glorot) -> "Dense":
        return Dense(self, (inputs, outputs), initializer)

    def convolution(
        self, channels: int, filters: int, size: int, stride: int = 1, initializer: Initializer = glorot
    ) -> "Convolution":
        return Convolution(self, (size, size, channels, filters), stride, initializer)


class Affine(Module):
    def __init__(self, layers: Layers, shape: tuple[int, ...], initializer: Initializer) -> None:
        self.kernel = layers.variable(initializer(layers.rng, shape))
        self.bias = layers.variable(np.zeros(shape[-1]))
        self._dtype = layers.dtype

    def _cast(self, tensor: tf.Tensor) -> tf.Tensor:
        return tf.cast(tensor, self._dtype)


class Dense(Affine):
    def __call__(self, *inputs: tf.Tensor) -> tf.Tensor:
        """Applies the layer to its inputs, each [B, width], concatenated."""
        joined = tf.concat([self._cast(part) for part in inputs], axis=1)
        return tf.nn.bias_add(tf.matmul(joined, self._cast(self.kernel)), self._cast(self.bias))


class Convolution(Affine):
    """A convolution without padding, on images [B, H, W, C]."""

    def __init__(self, layers: Layers, shape: tuple[int, ...], stride: int, initializer: Initializer) -> None:
        super().__init__(layers, shape, initializer)
        self.stride = stride

    def __call__(self, images: tf.Tensor) -> tf.Tensor:
        count, height, width, channels = images.shape
        if count == 1:  # On some CPUs, oneDNN takes 60 times longer for one image than for two.
            return Convolution.__call__(self, tf.concat([images, images], axis=0))[:1]
        size, _, _, filters = self.kernel.shape
        # Viewing `stride` neighbouring pixels as one gives the same sums from longer runs of memory.
        fold = self.stride if width % self.stride == 0 and size % self.stride == 0 else 1
        maps = tf.nn.conv2d(
            tf.reshape(self._cast(images), (-1, height, width // fold, channels * fold)),
            tf.reshape(self._cast(self._filters()), (size, size // fold, channels * fold, filters)),
            strides=(self.stride, self.stride // fold),
            padding="VALID",
        )
        return tf.nn.bias_add(maps, self._cast(self.bias))

    def of_patches(self, patches: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        """Convolves flat windows [N, size² · C] to [N, filters], with this layer's `kernel` in the windows' order."""
        matrix = tf.reshape(self._cast(kernel), (-1, self.kernel.shape[-1]))
        return tf.nn.bias_add(tf.matmul(self._cast(patches), matrix), self._cast(self.bias))

    def _filters(self) -> tf.Tensor:
        return self.kernel


class ContrastConvolution(Convolution):
    """A first layer to which a small, dim sprite matters about as much as a large, bright patch of noise.

    It compresses the inputs beyond ±KNEE, and each filter sums to 0 in each frame, so that an even patch gives nothing.
    """

    KNEE, EXTRA_SLOPE_WITHIN, GAIN = 0.75, 16.0, 0.25

    def __call__(self, images: tf.Tensor) -> tf.Tensor:
        return super().__call__(tf.clip_by_value(images, -self.KNEE, self.KNEE) * self.EXTRA_SLOPE_WITHIN + images)

    def _filters(self) -> tf.Tensor:
        return self.GAIN * (self.kernel - tf.reduce_mean(self.kernel, axis=(0, 1), keepdims=True))


def standardised(features: tf.Tensor, epsilon: float) -> tf.Tensor:
    """Returns the features with zero mean and unit variance along the last axis."""
    centred = float32(features) - tf.reduce_mean(float32(features), axis=-1, keepdims=True)
    return centred * tf.math.rsqrt(tf.reduce_mean(tf.square(centred), axis=-1, keepdims=True) + epsilon)


class LayerNorm(Module):
    def __init__(self, layers: Layers, width: int) -> None:
        self.gain = layers.variable(np.ones(width))
        self.offset = layers.variable(np.zeros(width))

    def __call__(self, features: tf.Tensor) -> tf.Tensor:
        return standardised(features, _NORM_EPSILON) * self.gain + self.offset


class ResidualBlock(Module):
    """Computes h + dense2(leaky_relu(dense1(h, context)), context), where the context is optional."""

    def __init__(self, layers: Layers, width: int, context_width: int = 0) -> None:
        self.dense1 = layers.dense(width + context_width, width)
        self.dense2 = layers.dense(width + context_width, width)

    def __call__(self, hidden: tf.Tensor, *context: tf.Tensor) -> tf.Tensor:
        return hidden + self.dense2(leaky_relu(self.dense1(hidden, *context)), *context)
