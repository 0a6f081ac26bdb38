"""Imports TensorFlow quickly, and hides the notices that native libraries print before their log settings apply."""

import contextlib
import gc
import importlib
import os
import sys
from collections.abc import Iterator

LOG_LEVEL, ONLY_ERRORS, NOTHING = "TF_CPP_MIN_LOG_LEVEL", "2", "3"
_ONEDNN = "TF_ENABLE_ONEDNN_OPTS"
_KERAS_MODULE_THAT_TF_TRIES = "keras.src.optimizers"


@contextlib.contextmanager
def without_stderr() -> Iterator[None]:
    stderr = os.dup(2)
    with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


def lower_the_log(*, keep_errors: bool) -> None:
    """Quietens a TensorFlow that has yet to load. Its errors tell why cuDNN fails, but on a CPU they are only noise."""
    if "tensorflow" not in sys.modules:
        os.environ.setdefault(LOG_LEVEL, ONLY_ERRORS if keep_errors else NOTHING)


def without_notices() -> contextlib.AbstractContextManager[None]:
    """Hides what TensorFlow prints as it starts, unless the user has asked for its logs."""
    return contextlib.nullcontext() if os.environ.get(LOG_LEVEL) in ("0", "1") else without_stderr()


@contextlib.contextmanager
def _with_onednn() -> Iterator[None]:
    """Turns on TensorFlow's faster CPU kernels. It reads the variable as it loads, so that need not stay set."""
    if _ONEDNN in os.environ:
        yield
        return
    os.environ[_ONEDNN] = "1"
    try:
        yield
    finally:
        del os.environ[_ONEDNN]


@contextlib.contextmanager
def _without_keras() -> Iterator[None]:
    """Stops TensorFlow's import from loading Keras, which takes a third of its time. `tf.keras` still works later."""
    if "keras" in sys.modules:
        yield
        return
    sys.modules[_KERAS_MODULE_THAT_TF_TRIES] = None  # type: ignore[assignment]  # None makes the import fail.
    try:
        yield
    finally:
        del sys.modules[_KERAS_MODULE_THAT_TF_TRIES]


@contextlib.contextmanager
def without_garbage_collection() -> Iterator[None]:
    """Pauses the garbage collector, which would take a sixth of TensorFlow's import time and free nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # Or this would undo the program's own freeze.
            # Moves all objects to the oldest generation, which saves a search of each younger one.
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()


def import_tensorflow() -> None:
    if "tensorflow" not in sys.modules:
        with without_notices(), _with_onednn(), _without_keras(), without_garbage_collection():
            importlib.import_module("tensorflow")
