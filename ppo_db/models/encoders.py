"""Encoders, which turn a scaled observation into a vector of features."""

import dataclasses
import math

import numpy as np
import tensorflow as tf

from ppo_db.errors import UsageError
from ppo_db.models.initializers import Initializer, glorot
from ppo_db.models.layers import Activation, Convolution, Layers, float32, leaky_relu, padded
from ppo_db.models.module import Module
from ppo_db.models.patches import BLOCK, Patches
from ppo_db_envs.spec import ObservationSpec, Picture, padding_for

CONVOLUTIONS = {
    "nature": ((32, 8, 4), (64, 4, 2), (64, 3, 1)),
    "small": ((16, 8, 4), (32, 4, 2)),
    "tiny": ((16, 6, 6), (32, 4, 2)),
    "rnd": ((32, 8, 4), (64, 4, 2), (64, 4, 1)),
}
"""The filters, size and stride of each layer."""


@dataclasses.dataclass(frozen=True)
class EncoderStyle:
    """The choices in which encoders differ. The defaults are those of the Dynamic Bottleneck."""

    activation: Activation = leaky_relu
    hidden_initializer: Initializer = glorot
    output_initializer: Initializer = glorot
    convolutions: tuple[tuple[int, int, int], ...] = ()  # Without them, `Layers.size` chooses.
    first_layer: type[Convolution] = Convolution


def feature_width(layers: Layers, spec: ObservationSpec) -> int:
    """Returns the width of a bonus's networks. The published one is for images, and vectors need less."""
    return 512 if spec.has_images and layers.size == "usual" else 128


class ImageEncoder(Module):
    """Convolutions and a linear layer. Without `pads`, their strides may leave out the last rows and columns."""

    def __init__(self, layers: Layers, shape: tuple[int, ...], width: int, style: EncoderStyle, pads: bool) -> None:
        sides, channels = np.add(shape[:2], padding_for(shape) if pads else 0).tolist(), shape[2]
        self._convolutions: list[Convolution] = []
        convolutions = style.convolutions or CONVOLUTIONS.get(layers.size, CONVOLUTIONS["nature"])
        for number, (filters, size, stride) in enumerate(convolutions, 1):
            kind = style.first_layer if number == 1 else Convolution
            self._convolutions.append(kind(layers, (size, size, channels, filters), stride, style.hidden_initializer))
            setattr(self, f"conv{number}", self._convolutions[-1])  # Weights are named after their attributes.
            sides, channels = [(side - size) // stride + 1 for side in sides], filters
        if min(sides) < 1:
            raise UsageError(f"images of shape {shape} are too small for this network. Use --network nature.")
        self.dense = layers.dense(math.prod(sides) * channels, width, style.output_initializer)
        self._sides, self._pads, self._activation = sides, pads, style.activation
        self.takes_patches = self._convolutions[0].stride == BLOCK and style.first_layer is Convolution

    def __call__(self, images: tf.Tensor | Patches) -> tf.Tensor:
        if isinstance(images, Patches):
            images = images.convolved(self._convolutions, self._activation, *self._sides)
        else:
            images = padded(images) if self._pads else images
            for convolution in self._convolutions:
                images = self._activation(convolution(images))
        return self.dense(tf.reshape(images, (-1, self.dense.kernel.shape[0])))


class VectorEncoder(Module):
    """Two hidden layers and a linear one. Images within the vector pass through convolutions first."""

    def __init__(self, layers: Layers, spec: ObservationSpec, width: int, style: EncoderStyle) -> None:
        self._pictures = spec.images_in_vector
        self.images = [ImageEncoder(layers, picture.shape, width, style, spec.padded) for picture in self._pictures]
        numbers = spec.shape[0] - sum(picture.size for picture in self._pictures)
        self.hidden1 = layers.dense(len(self.images) * width + numbers, width, style.hidden_initializer)
        self.hidden2 = layers.dense(width, width, style.hidden_initializer)
        self.dense = layers.dense(width, width, style.output_initializer)
        self._activation = style.activation

    def __call__(self, vectors: tf.Tensor) -> tf.Tensor:
        images, numbers = taken_apart(vectors, self._pictures)
        seen = [self._activation(encoder(image)) for encoder, image in zip(self.images, images, strict=True)]
        return self.dense(self._activation(self.hidden2(self._activation(self.hidden1(*seen, *numbers)))))


class GridEncoder(Module):
    """Three 2 × 2 convolutions on each small grid within a vector, as is usual for MiniGrid, and a linear layer."""

    FILTERS = (16, 32, 64)

    def __init__(self, layers: Layers, spec: ObservationSpec, width: int, style: EncoderStyle) -> None:
        self._grids = spec.grids
        self._activation = style.activation
        self.convolutions: list[list[Convolution]] = []
        features = spec.shape[0]
        for grid in self._grids:
            rows, columns, channels = grid.shape
            self.convolutions.append([])
            for filters in self.FILTERS:
                side = min(2, rows, columns)
                self.convolutions[-1].append(layers.convolution(channels, filters, side, 1, style.hidden_initializer))
                rows, columns, channels = rows - side + 1, columns - side + 1, filters
            features += rows * columns * channels - grid.size
        self.dense = layers.dense(features, width, style.output_initializer)

    def __call__(self, vectors: tf.Tensor) -> tf.Tensor:
        grids, features = taken_apart(vectors, self._grids)
        for grid, convolutions in zip(grids, self.convolutions, strict=True):
            for convolution in convolutions:
                grid = self._activation(convolution(grid))
            features.append(tf.reshape(grid, (-1, math.prod(grid.shape[1:]))))
        return self.dense(*features)


def taken_apart(vectors: tf.Tensor, pictures: list[Picture]) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
    """Splits flat observations into the images within them, [B, H, W, C] each, and the numbers between those."""
    edges = [edge for picture in pictures for edge in (picture.start, picture.start + picture.size)]
    stretches = tf.split(float32(vectors), np.diff([0, *edges, vectors.shape[1]]).tolist(), axis=1)
    images = []
    for flat, picture in zip(stretches[1::2], pictures, strict=True):
        if picture.before > 1:
            flat = tf.transpose(tf.reshape(flat, (-1, *picture[1:])), (0, 2, 3, 1, 4))
        images.append(tf.reshape(flat, (-1, *picture.shape)))
    return images, [stretch for stretch in stretches[::2] if stretch.shape[1]]


Encoder = ImageEncoder | VectorEncoder


def make_encoder(layers: Layers, spec: ObservationSpec, width: int, style: EncoderStyle | None = None) -> Encoder:
    """Builds the encoder that suits the observations. It ends in a linear layer with `width` outputs."""
    if spec.is_image:
        return ImageEncoder(layers, spec.shape, width, style or EncoderStyle(), spec.padded)
    return VectorEncoder(layers, spec, width, style or EncoderStyle())
