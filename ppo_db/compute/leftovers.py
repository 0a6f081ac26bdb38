"""Frees what finished agents leave behind, so that memory stays level over many runs in one process."""

import contextlib
import gc
import itertools

_agents_so_far = itertools.count()


def release_earlier_agents() -> None:
    """Is called for each new agent. Graphs that are still in use are optimised again at their next call."""
    if not next(_agents_so_far):
        return
    gc.collect()  # Graphs are large reference cycles, which Python would collect only after a dozen runs.
    # TensorFlow never frees the kernels of direct calls, and only this private API does. Runs work without it.
    with contextlib.suppress(ImportError, AttributeError):
        from tensorflow.python.eager import context

        context.context().clear_kernel_cache()
