"""A loop within a graph that never makes the host wait for a GPU.

The host decides whether a loop goes on. `tf.map_fn`, `tf.scan` and any loop with `maximum_iterations` compute that
answer on the GPU, so the host waits for all queued work before each pass. A plain int32 counter stays on the host.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf


def stack_steps(
    step: Callable[[tf.Tensor, Any], tuple[Any, Any]], count: int, state: Any, dtypes: Any, at_once: int = 1
) -> Any:
    """Calls `step(index, state)` `count` times, and stacks its results, which are nested as `dtypes` is.

    `step` returns its results and the next state. Up to `at_once` steps may overlap.
    """

    def one_pass(index: tf.Tensor, state: Any, arrays: list[tf.TensorArray]) -> tuple[Any, ...]:
        results, state = step(index, state)
        written = [array.write(index, result) for array, result in zip(arrays, tf.nest.flatten(results), strict=True)]
        return index + 1, state, written

    *_, arrays = tf.while_loop(
        lambda index, *_: index < count,
        one_pass,
        (tf.constant(0), tf.convert_to_tensor(state), [tf.TensorArray(one, count) for one in tf.nest.flatten(dtypes)]),
        parallel_iterations=at_once,
    )
    return tf.nest.pack_sequence_as(dtypes, [array.stack() for array in arrays])
