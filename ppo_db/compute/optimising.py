"""When and how thoroughly TensorFlow optimises a graph. It has no public way to choose either."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.eager.cancellation import CancellationManager


class BrieflyOptimised:
    """Stands in for a CPU's `tf.function`. Optimising it takes two fifths less time, and it runs as fast."""

    def __init__(self, function: Any) -> None:
        self._function = function
        self.get_concrete_function = function.get_concrete_function

    def __call__(self, *arguments: Any) -> Any:
        with optimising_briefly():
            return self._function(*arguments)


@contextlib.contextmanager
def optimising_briefly() -> Iterator[None]:
    """Holds for this thread's calls of graphs. A graph is optimised anew if it is also called outside."""
    runtime = context.context()
    usual = runtime.function_call_options
    brief = _without_idle_passes(usual.config_proto_serialized)
    runtime.function_call_options = context.FunctionCallOptions(usual.executor_type, brief)
    try:
        yield
    finally:
        runtime.function_call_options = usual


@functools.cache
def _without_idle_passes(serialised_config: bytes) -> Any:
    config = tf.compat.v1.ConfigProto.FromString(serialised_config)
    drop_idle_passes(config.graph_options.rewrite_options)
    return config


def drop_idle_passes(rewrites: Any) -> None:
    """A second round of the optimiser finds nothing in our graphs, and the other passes serve GPUs."""
    rewrites.meta_optimizer_iterations = rewrites.ONE
    rewrites.memory_optimization = rewrites.NO_MEM_OPT
    rewrites.layout_optimizer = rewrites.OFF
    rewrites.disable_tfg_optimizer = True


def optimise_now(concrete_function: Any, arguments: Sequence[Any]) -> None:
    """Does what the first call would, by a call that is cancelled before any op runs. XLA's graphs would run anyway."""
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
