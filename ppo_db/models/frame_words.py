"""Packs uint8 frames into 64-bit words, the form in which a GPU can gather them.

TensorFlow has no GPU kernel to gather bytes, and keeps 32-bit integers on the host. With either type, a whole rollout's
frames would be copied between host and GPU at every gradient step.
"""

import math

import numpy as np
import tensorflow as tf

_WORD_BYTES = 8


def as_words(frames: np.ndarray) -> np.ndarray:
    """Packs uint8 [frames, ...] into int64 [frames, words]. Zeros fill up each frame's last word."""
    rows = np.ascontiguousarray(frames).reshape(len(frames), -1)
    if missing := -rows.shape[1] % _WORD_BYTES:
        rows = np.pad(rows, ((0, 0), (0, missing)))
    return rows.view(np.int64)


def gather_stacks(words: tf.Tensor, stacks: tf.Tensor, frame_shape: tuple[int, ...]) -> tf.Tensor:
    """Returns the frames that `stacks` [B, S] names, joined along their channels: uint8 [B, H, W, S · C]."""
    count, depth = stacks.shape
    padded = tf.reshape(tf.bitcast(tf.gather(words, stacks), tf.uint8), (count, depth, -1))
    frames = tf.reshape(padded[:, :, : math.prod(frame_shape)], (count, depth, -1, frame_shape[-1]))
    return tf.reshape(tf.transpose(frames, (0, 2, 1, 3)), (count, *frame_shape[:-1], -1))
