"""Imports TensorFlow quickly, and hides the notices that native libraries print before their log settings apply."""

import contextlib
import gc
import importlib
import os
import sys
from collections.abc import Iterator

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


def hides_tensorflows_logs() -> bool:
    """Returns True unless the user has asked for TensorFlow's logs."""
    return os.environ["TF_CPP_MIN_LOG_LEVEL"] == "3"


@contextlib.contextmanager
def without_keras() -> Iterator[None]:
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
    if hides_tensorflows_logs() and "tensorflow" not in sys.modules:
        with without_stderr(), without_keras(), without_garbage_collection():
            tensorflow = importlib.import_module("tensorflow")
            tensorflow.get_logger().setLevel("ERROR")
            tensorflow.config.list_physical_devices()
