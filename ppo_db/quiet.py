"""Hides the notices that native libraries print, such as TensorFlow's before its own log settings apply."""

import contextlib
import importlib
import os
import sys
from collections.abc import Iterator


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
    """True unless the user has asked for them."""
    return os.environ["TF_CPP_MIN_LOG_LEVEL"] == "3"


def import_tensorflow() -> None:
    if hides_tensorflows_logs() and "tensorflow" not in sys.modules:
        with without_stderr():
            tensorflow = importlib.import_module("tensorflow")
            tensorflow.get_logger().setLevel("ERROR")
            tensorflow.config.list_physical_devices()
