"""The data augmentation of `--aug`, which shifts each image by a few pixels."""

import tensorflow as tf

MARGIN = 4


def random_shift(images: tf.Tensor, uniform: tf.Tensor) -> tf.Tensor:
    """Crops 4 pixels away at a random offset, pads by 4 with a mirror image, and crops back to the first size.

    `uniform` is noise [B, 2, 2]: for each image's height and width, it gives the offsets of the two crops.
    """
    offsets = tf.cast(uniform * (MARGIN + 1), tf.int64)  # Arithmetic on int32 would leave a GPU.
    for axis in (1, 2):
        kept = images.shape[axis] - MARGIN
        first_crop, second_crop = offsets[:, axis - 1, :1], offsets[:, axis - 1, 1:]
        padded = second_crop + tf.range(images.shape[axis], dtype=tf.int64) - MARGIN
        mirrored = tf.minimum(tf.maximum(padded, -1 - padded), 2 * kept - 1 - padded)
        images = tf.gather(images, first_crop + mirrored, axis=axis, batch_dims=1)
    return images
