"""Lets envs render on a machine with no display, such as a cluster's node."""

import ctypes.util
import os
import sys

MUJOCO_ADVICE = "MuJoCo renders without a display if MUJOCO_GL is egl or osmesa, and libEGL or libOSMesa is installed"
_MUJOCO_LIBRARIES = {"egl": "EGL", "osmesa": "OSMesa"}


def draw_without_display() -> None:
    """Sets the variables that the user has not set. Call it before the env's libraries are imported."""
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")  # For envs that draw with pygame.
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    if sys.platform == "linux" and not any(map(os.environ.get, ("MUJOCO_GL", "DISPLAY", "WAYLAND_DISPLAY"))):
        # Naming a library that is absent could keep MuJoCo from loading at all.
        installed = [name for name, library in _MUJOCO_LIBRARIES.items() if ctypes.util.find_library(library)]
        if installed:
            os.environ["MUJOCO_GL"] = installed[0]
