"""Has TensorFlow optimise a graph now, which it would otherwise do at the graph's first real call."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.eager.cancellation import CancellationManager


def optimise_now(concrete_function: Any, arguments: Sequence[Any]) -> None:
    """Makes a call that is cancelled before it can start, so no op runs. Not for XLA's graphs, which run anyway."""
    cancels_other_threads = tf.__version__.startswith("2.21.")
    fails_later_calls = not tf.config.experimental.get_synchronous_execution()
    if cancels_other_threads or fails_later_calls:
        return
    cancelled = CancellationManager()
    cancelled.start_cancel()
    try:
        cancelled.get_cancelable_function(concrete_function)(*arguments)
    except tf.errors.CancelledError:
        return
    raise RuntimeError("TensorFlow ran a cancelled graph, so weights may have moved")
