"""The versions that a run's exact results depend on."""

import contextlib
import platform
from importlib import metadata

import ppo_db

_LIBRARIES = ("tensorflow", "numpy", "ale-py", "gymnasium", "pillow", "opencv-python-headless")
_GPU_LIBRARIES = ("nvidia-cudnn-cu12", "nvidia-cublas-cu12")


def versions() -> dict[str, str]:
    found = {"ppo-db": ppo_db.__version__, "python": platform.python_version()}
    for name in _LIBRARIES + _GPU_LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):  # Another build may provide it.
            found[name] = metadata.version(name)
    return found
