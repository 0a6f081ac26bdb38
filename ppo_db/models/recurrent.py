"""The memory of a recurrent policy."""

import tensorflow as tf

from ppo_db.compute.loops import stack_steps
from ppo_db.models.initializers import orthogonal
from ppo_db.models.layers import Layers, float32
from ppo_db.models.module import Module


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
        steps = [tf.TensorArray(tf.float32, starts.shape[1]).unstack(part) for part in (by_time, carries_on)]

        def step(time: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            state = self(steps[0].read(time), state * steps[1].read(time))
            return state, state

        states = stack_steps(step, starts.shape[1], memory, tf.float32, at_once=10)
        return tf.reshape(tf.transpose(states, (1, 0, 2)), (-1, memory.shape[1]))
