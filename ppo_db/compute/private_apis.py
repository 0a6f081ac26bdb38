"""The two things that only TensorFlow's private APIs can do. Runs still work if a later TensorFlow drops those."""

import contextlib
import gc
import itertools

import tensorflow as tf

_agents_so_far = itertools.count()


def release_earlier_agents() -> None:
    """Frees what finished agents left behind, so that memory stays level over many runs in one process."""
    if not next(_agents_so_far):
        return
    gc.collect()  # Graphs are large reference cycles, which Python would collect only after a dozen runs.
    # TensorFlow never frees the kernels of direct calls. Graphs still in use are optimised again.
    with contextlib.suppress(ImportError, AttributeError):
        from tensorflow.python.eager import context

        context.context().clear_kernel_cache()


def may_be_tracing_for_xla() -> bool:
    try:
        return tf.__internal__.get_enclosing_xla_context() is not None
    except AttributeError:
        return True
