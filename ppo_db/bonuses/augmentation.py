"""The random shift of `--aug`."""

import tensorflow as tf

MARGIN = 4


def random_shift(images: tf.Tensor, uniform: tf.Tensor) -> tf.Tensor:
    """Crops 4 pixels away, pads symmetrically by 4, and crops back to size.

    `uniform` [B, 2, 2] places each image's two crops, along its height and its width.
    """
    offsets = tf.cast(uniform * (MARGIN + 1), tf.int32)
    for axis in (1, 2):
        kept = images.shape[axis] - MARGIN
        first_crop, second_crop = offsets[:, axis - 1, :1], offsets[:, axis - 1, 1:]  # No GPU splits an int32.
        padded = second_crop + tf.range(images.shape[axis]) - MARGIN
        mirrored = tf.minimum(tf.maximum(padded, -1 - padded), 2 * kept - 1 - padded)
        images = tf.gather(images, first_crop + mirrored, axis=axis, batch_dims=1)
    return images
