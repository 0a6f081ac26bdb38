"""The memory of a recurrent policy."""

import itertools

import tensorflow as tf

from ppo_db.compute.devices import on_gpu
from ppo_db.models.initializers import orthogonal
from ppo_db.models.layers import Layers, float32
from ppo_db.models.module import Module

_LONGEST_WITHOUT_A_LOOP = 128
"""The gradient of a loop makes a GPU's host wait at every step. Without a loop, long segments trace too slowly."""


class Gru(Module):
    """A GRU: [keep, reset] = sigmoid(gates(h, x)), and then h ← keep·h + (1 − keep)·tanh(candidate(reset·h, x))."""

    def __init__(self, layers: Layers, inputs: int, width: int) -> None:
        self.gates = layers.precise().dense(width + inputs, 2 * width, orthogonal(1.0))
        self.candidate = layers.precise().dense(width + inputs, width, orthogonal(1.0))

    def __call__(self, inputs: tf.Tensor, memory: tf.Tensor) -> tf.Tensor:
        keep, reset = tf.split(tf.sigmoid(self.gates(memory, inputs)), 2, axis=1)
        return keep * memory + (1 - keep) * tf.tanh(self.candidate(reset * memory, inputs))

    def unroll(self, inputs: tf.Tensor, memory: tf.Tensor, starts: tf.Tensor) -> tf.Tensor:
        """Runs S segments of L steps: inputs [S·L, D], first memory [S, W] and episode starts [S, L] -> [S·L, W]."""
        by_time = tf.transpose(tf.reshape(float32(inputs), (*starts.shape, -1)), (1, 0, 2))
        carries_on = 1.0 - float32(tf.transpose(starts))[..., None]

        def advance(state: tf.Tensor, step: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
            return self(step[0], state * step[1])

        if on_gpu() and starts.shape[1] <= _LONGEST_WITHOUT_A_LOOP:
            steps = zip(tf.unstack(by_time), tf.unstack(carries_on), strict=True)
            states = tf.stack(list(itertools.accumulate(steps, advance, initial=memory))[1:])
        else:
            states = tf.scan(advance, (by_time, carries_on), memory)
        return tf.reshape(tf.transpose(states, (1, 0, 2)), (-1, memory.shape[1]))
