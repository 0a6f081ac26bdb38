"""Finds out why TensorFlow sees no GPU, and which cuDNN it uses."""

import ctypes
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

_DRIVER_FILE = Path("/proc/driver/nvidia/version")
_LIST_DEVICES = "import tensorflow; tensorflow.config.list_physical_devices()"
_COMPLAINT = re.compile(r"Could not load dynamic library '[^']+'|(?:failed call to cuInit|Ignoring visible gpu).*")
_INSTALL = 'Check that nvidia-smi lists a GPU and, in your ppo-db checkout, run: pip install ".[cuda]"'


def _is_switched_off() -> bool:
    return os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")


def sign_of_a_gpu() -> str:
    """Returns a reason to expect a GPU on this machine, or "" if nothing suggests one."""
    if _is_switched_off():
        return ""
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return f"CUDA_VISIBLE_DEVICES is {os.environ['CUDA_VISIBLE_DEVICES']}"
    return "an NVIDIA driver is installed" if _DRIVER_FILE.exists() or shutil.which("nvidia-smi") else ""


def why_no_gpu() -> str:
    """Returns the reason that TensorFlow lists no GPU, and the fix."""
    if _is_switched_off():
        return f"CUDA_VISIBLE_DEVICES={os.environ['CUDA_VISIBLE_DEVICES']!r} hides them all. Unset it"
    # TensorFlow names the cause once, as it starts, at a log level that we hide. So ask a fresh process.
    verbose = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "0", "TF_CPP_VMODULE": "dso_loader=1"}
    command = [sys.executable, "-c", _LIST_DEVICES]
    log = subprocess.run(command, env=verbose, stdin=subprocess.DEVNULL, capture_output=True, errors="replace").stderr
    complaints = dict.fromkeys(found.rstrip(".") for found in _COMPLAINT.findall(log))
    return f"{'; '.join(complaints) or 'It names no cause, so it may be a build without CUDA'}. {_INSTALL}"


def cudnn_version() -> str:
    """Returns the version of the cuDNN that is loaded, which may be a cluster's own rather than a Python package."""
    try:
        return str(ctypes.CDLL("libcudnn.so.9").cudnnGetVersion())
    except OSError:
        return "unknown"
