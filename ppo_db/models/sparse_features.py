"""A linear layer for a few images at a time, as in acting. It reads only the weights of features that are not zero.

So small a batch spends its time fetching the layer's megabytes, and a ReLU leaves about half of them unused.
"""

from typing import NamedTuple

import tensorflow as tf

from ppo_db.models.layers import Dense

_FEATURES_AT_A_TIME = 448
"""Their weights stay in a core's own cache from being gathered to being multiplied."""


class FewImages(NamedTuple):
    """Scaled images, marked so that an `ImageEncoder` may use `skipping_zeros`."""

    scaled: tf.Tensor


def skipping_zeros(layer: Dense, features: tf.Tensor) -> tf.Tensor:
    """`layer(features)`, with its sums in another order."""
    width = features.shape[1]
    # The shapes below depend on the data. In bfloat16, oneDNN would compile a kernel for each.
    # So it would for a layer of one piece, whose product is fused with its bias.
    if features.dtype != tf.float32 or width <= _FEATURES_AT_A_TIME:
        return layer(features)
    kernel = tf.convert_to_tensor(layer.kernel)  # A gather from the variable itself would make all later reads copy it.
    is_used = tf.reduce_any(features != 0, axis=0)
    total = tf.zeros((features.shape[0], kernel.shape[1]))
    for first in range(0, width, _FEATURES_AT_A_TIME):
        with tf.control_dependencies([total]):  # Or all pieces would be gathered before the first is multiplied.
            used = first + tf.reshape(tf.where(is_used[first : first + _FEATURES_AT_A_TIME]), [-1])
            total += tf.matmul(tf.gather(features, used, axis=1), tf.gather(kernel, used))
    return total + layer.bias
