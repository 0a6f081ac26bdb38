"""Frees what finished agents leave behind, so that memory stays level over many runs in one process."""

import gc
import itertools

from tensorflow.python.eager import context

_agents_so_far = itertools.count()


def release_earlier_agents() -> None:
    """Call it for each new agent. Graphs that are still in use are optimised again at their next call."""
    if next(_agents_so_far):
        gc.collect()  # Graphs are cycles of few objects and many bytes, which Python would leave for a dozen runs.
        context.context().clear_kernel_cache()  # TensorFlow keeps the kernels of direct calls for good.
